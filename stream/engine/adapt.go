package engine

import (
	"context"
	"slices"

	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// adaptState gives each operator its stored state, converted if its measures have changed.
func (l *loop) adaptState(ctx context.Context, partitions int) error {
	adapted, layouts := map[string]ledger.State{}, map[string][]string{}
	for _, op := range l.operators {
		stored, ok := l.Checkpoint.State[op.id]
		switch {
		case ok && slices.Equal(stored.Layout, op.Layout):
		case ok && op.Convert != nil:
			layouts[op.id] = stored.Layout
		default:
			// Its marks stay, so that no window is written again.
			mark := l.joinMarks(op)
			stored, mark.Batches = ledger.State{}, 0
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

// joinMarks returns the mark of an operator that starts empty. It rejects the rows for which those
// after it have closed, since they could not.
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
