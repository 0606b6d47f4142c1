package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
)

// requests stands in for the executor and the checkpointer, and notes what recovery asks of them.
type requests []string

func (r *requests) note(request string) error {
	*r = append(*r, request)
	return nil
}

func (r *requests) saveOpening(context.Context) error { return r.note("save the opening") }
func (r *requests) saveNow(context.Context) error     { return r.note("save") }
func (*requests) awaitCleaning() error                { return nil }

func (r *requests) runBatch(_ context.Context, p *ledger.Plan, logged *ledger.Completion) error {
	return r.note(fmt.Sprintf("run %d, published: %t", p.Batch, logged != nil))
}

func (f *fixture) recover() (requests, error) {
	var asked requests
	r := &recovery{
		graph: f.graph, folder: f.folder, progress: f.progress, sources: f.sources, sinks: f.sinks, tables: &tableSet{},
		checkpoints: &asked, runBatch: asked.runBatch, options: f.options,
	}
	err := r.open(f.Context())
	if err == nil {
		err = r.replay(f.Context())
	}
	return asked, err
}

// crashed returns a folder with a checkpoint of batch 4, and the plans of batches 5 to 7.
func crashed(t *testing.T) storage.Store {
	f := started(t)
	c := f.folder.Checkpoint
	c.Batch, c.Positions["in"], c.Sources = 4, []byte("4"), []string{"in"}
	c.Program, c.Build, c.Operators = f.graph.program.digest, f.graph.program.version, f.graph.records()
	_, err := f.folder.Save(t.Context(), c)
	f.must(err)
	for batch := int64(5); batch <= 7; batch++ {
		p := f.plan(batch, "7")
		p.Before = &ledger.Completion{Batch: batch - 1}
		_, err := f.folder.logPlan(t.Context(), p)
		f.must(err)
	}
	return f.folder.Store
}

func TestRecoveryReplaysTheLogAndPublishesOnlyItsLastBatch(t *testing.T) {
	f := newFixture(t, crashed(t), "once")
	asked, err := f.recover()
	f.must(err)
	if want := (requests{"save the opening", "run 5, published: true", "run 6, published: true", "run 7, published: false"}); !slices.Equal(asked, want) {
		t.Errorf("recovery asked for %q, want %q", asked, want)
	}
	if f.progress.Batch != 4 || f.source.position != 4 || f.sink.opened != (connector.Resume{Done: 6, Planned: 7}) {
		t.Errorf("it began at batch %d, with the source at %d and the sink at %+v", f.progress.Batch, f.source.position, f.sink.opened)
	}
}

func TestRecoveryTouchesNothingWhenItRefusesAnEdit(t *testing.T) {
	f := newFixture(t, crashed(t), "renamed")
	asked, err := f.recover()
	if err == nil || !strings.Contains(err.Error(), `"once" has become "renamed"`) {
		t.Errorf("got the error %v", err)
	}
	if len(asked) > 0 || f.source.position != 0 || f.sink.opened != (connector.Resume{}) {
		t.Errorf("it asked for %q, and left the source at %d and the sink at %+v", asked, f.source.position, f.sink.opened)
	}
}
