package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/streamd/streamd/internal/storage"
)

// A Stint is the batches that one version of a program ran, from one edit to the next. A rebuild needs them to tell
// what each sink was given. It is stored as JSON in checkpoints, and its sources' positions lie beside the program.
type Stint struct {
	Program string   `json:"program"`
	Build   string   `json:"build,omitempty"` // empty if it is not known
	Batch   int64    `json:"batch"`           // the last batch of the stint
	Sinks   []string `json:"sinks"`
}

func (s Stint) name() string { return fmt.Sprintf("%s.%012d", ProgramName(s.Program), s.Batch) }

// SaveEnd stores the positions at which the stint ended, unless they are stored already.
func (s Stint) SaveEnd(ctx context.Context, store storage.Store, positions map[string]json.RawMessage) error {
	return storage.EnsureJSON(ctx, store, s.name(), positions)
}

// End returns the positions at which the stint ended.
func (s Stint) End(ctx context.Context, store storage.Store) (map[string]json.RawMessage, error) {
	return storage.GetJSON[map[string]json.RawMessage](ctx, store, s.name())
}

// SinksSoFar names all the sinks that the pipeline has or has had, sorted.
func (c *Checkpoint) SinksSoFar() []string {
	return slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(c.FormerSinks), maps.Keys(c.Sinks))))
}
