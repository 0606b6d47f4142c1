package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/streamd/streamd/internal/storage"
)

// LateStart is the place in the input at which an edit started some operators empty. Such operators may give keys that the
// whole input does not give, such as the start of half a session. A rebuild finds those keys by running the program from here.
// It is stored as JSON, beside the program.
type LateStart struct {
	Positions map[string]json.RawMessage `json:"positions"`
	Outputs   []string                   `json:"outputs"` // that those operators feed
}

// Save stores a late start after a batch for the program with a digest, unless one is stored already.
func (s LateStart) Save(ctx context.Context, store storage.Store, program string, batch int64) error {
	return storage.EnsureJSON(ctx, store, fmt.Sprintf("%s-%012d", ProgramName(program), batch), s)
}

// LateStarts returns the late starts of the program with a digest, oldest first.
func LateStarts(ctx context.Context, store storage.Store, program string) (starts []LateStart, err error) {
	names, err := store.List(ctx, "programs")
	for i := 0; i < len(names) && err == nil; i++ {
		if strings.HasPrefix(names[i], program+"-") {
			var s LateStart
			s, err = storage.GetJSON[LateStart](ctx, store, ProgramName(names[i]))
			starts = append(starts, s)
		}
	}
	return starts, err
}
