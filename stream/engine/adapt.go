package engine

import (
	"context"
	"slices"

	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// adaptState gives each operator its stored state, rewritten if its measures have changed or it is of format 1.
func (l *loop) adaptState(ctx context.Context, partitions int) error {
	adapted, layouts := map[string]ledger.State{}, map[string][]string{}
	for _, op := range l.operators {
		stored, ok := l.storedState(op)
		switch {
		case ok && slices.Equal(stored.Layout, op.Layout) && !stored.Unsorted():
		case ok && (op.Convert != nil || slices.Equal(stored.Layout, op.Layout)):
			layouts[op.id] = stored.Layout
		default:
			// Its marks stay, so that no window is written again.
			mark := l.joinMarks(op)
			stored, mark.Batches, mark.Added, mark.Whole = ledger.State{}, 0, false, 0
			if whole, skips := l.skipsUntil(op, l.Checkpoint); skips {
				mark.Added, mark.Whole = true, whole
			}
			l.progress.Marks[op.id] = mark
		}
		adapted[op.id] = ledger.State{Layout: op.Layout, Snapshot: stored.Snapshot}
	}
	if l.Checkpoint.State = adapted; len(layouts) == 0 {
		return nil
	}

	s := l.startOf(partitions)
	s.Layouts = layouts
	l.step(ctx, step{Start: s})
	for i, op := range l.operators {
		if _, converted := layouts[op.id]; converted {
			saved, _, err := l.saves[i].Submit(ctx, scheduler.Job{})
			if err != nil {
				return err
			}
			adapted[op.id] = ledger.State{Layout: op.Layout, Snapshot: adapted[op.id].Next(saved)}
		}
	}
	return nil
}

// storedState finds an operator's state in the checkpoint. The keys of a sink that was renamed go with it.
func (l *loop) storedState(op *operator) (ledger.State, bool) {
	c := l.Checkpoint
	stored, ok := c.State[op.id]
	if ok || !op.MirrorsSink {
		return stored, ok
	}
	var renamed []ledger.State
	after := l.places()[op.id].After
	for id, other := range c.State {
		if c.Places[id].MirrorsSink && !l.uses(id) && slices.Equal(c.Places[id].After, after) {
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
func (l *loop) joinMarks(op *operator) operators.Mark {
	mark := l.progress.Mark(op.id)
	for _, later := range l.operators {
		if op.Closed != nil && slices.Contains(later.input.operators, op) {
			mark.Closed = max(mark.Closed, op.Closed(windows.Add(l.progress.Mark(later.id).Closed, op.Lag)))
			mark.Expired = max(mark.Expired, mark.Closed)
		}
	}
	return mark
}
