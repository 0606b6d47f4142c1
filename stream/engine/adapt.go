package engine

import (
	"context"
	"slices"

	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/stream/internal/format1"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// adaptState gives each operator its stored state, rewritten if its measures have changed or it is of format 1.
func (r *recovery) adaptState(ctx context.Context, partitions int) error {
	adapted, layouts := map[string]ledger.State{}, map[string][]string{}
	for _, op := range r.graph.operators {
		stored, ok := r.storedState(op)
		switch {
		case ok && slices.Equal(stored.Layout, op.Layout) && !format1.Is(stored.Snapshot):
		case ok && (op.Convert != nil || slices.Equal(stored.Layout, op.Layout)):
			layouts[op.id] = stored.Layout
		default:
			// The operator starts empty, but keeps its marks so that no window is written again.
			mark := r.joinMarks(op)
			stored, mark.Batches, mark.Added, mark.Whole = ledger.State{}, 0, false, 0
			if whole, skips := r.graph.skipsUntil(op, r.folder.Checkpoint); skips {
				mark.Added, mark.Whole = true, whole
			}
			r.progress.Marks[op.id] = mark
		}
		adapted[op.id] = ledger.State{Layout: op.Layout, Snapshot: stored.Snapshot}
	}
	r.folder.Checkpoint.State = adapted
	if len(layouts) == 0 {
		return nil
	}

	s := r.startOf(partitions)
	s.Layouts = layouts
	r.graph.step(ctx, step{Start: s})
	for i, op := range r.graph.operators {
		if _, converted := layouts[op.id]; converted {
			saved, _, err := r.graph.saves[i].Submit(ctx, scheduler.Job{})
			if err != nil {
				return err
			}
			adapted[op.id] = ledger.State{Layout: op.Layout, Snapshot: adapted[op.id].Next(saved)}
		}
	}
	return nil
}

// storedState finds an operator's state in the checkpoint. The state that holds a sink's keys is also found after the sink has
// been renamed.
func (r *recovery) storedState(op *operator) (ledger.State, bool) {
	c := r.folder.Checkpoint
	stored, ok := c.State[op.id]
	if ok || !op.MirrorsSink {
		return stored, ok
	}
	var renamed []ledger.State
	after := r.graph.places()[op.id].After
	for id, other := range c.State {
		if c.Places[id].MirrorsSink && !r.graph.uses(id) && slices.Equal(c.Places[id].After, after) {
			renamed = append(renamed, other)
		}
	}
	if len(renamed) != 1 {
		return ledger.State{}, false
	}
	return renamed[0], true
}

// joinMarks returns the mark of an operator that starts empty. It starts at the watermark of the
// operators after it, so that it rejects late rows itself.
func (r *recovery) joinMarks(op *operator) operators.Mark {
	mark := r.progress.Mark(op.id)
	for _, later := range r.graph.operators {
		if op.Closed == nil || !slices.Contains(later.input.holders, op) {
			continue
		}
		from := op.Closed(windows.Add(later.openFrom(r.progress.Mark(later.id)), op.Lag))
		mark.Closed = max(mark.Closed, from)
		mark.Expired = max(mark.Expired, from, op.openFrom(mark))
	}
	return mark
}

// openFrom returns the operator's watermark. A join has one for each side, and this is the earlier one.
func (op *operator) openFrom(mark operators.Mark) int64 {
	if op.Kind == operators.KindJoin {
		return mark.Expired
	}
	return mark.Closed
}
