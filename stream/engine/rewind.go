package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
)

// Rewind takes a pipeline's state, and its sources' positions, back to the last kept checkpoint
// that is early enough, and returns that. The next run processes the input again from there, under
// new batch numbers. A sink that replaces rows by key is so corrected; any other gets those rows
// a second time, which needs acceptDuplicates. A driver that is running is fenced off.
func Rewind(ctx context.Context, program Program, o Options, early func(ledger.Summary) bool, acceptDuplicates bool) (to ledger.Summary, err error) {
	options, err := o.withDefaults()
	if err != nil {
		return to, err
	}
	p, latest, err := declareStored(ctx, program, options)
	if err != nil {
		return to, err
	}
	defer p.close()
	if _, err := ledger.Choose(ctx, options.Checkpoint, early); err != nil {
		return to, err // before a running driver is fenced off for nothing
	}
	for _, o := range p.outputs {
		if _, keeps := o.sink.(connector.Log); !acceptDuplicates && (keeps || !connector.Upserts(o.sink, o.schema)) {
			return to, fmt.Errorf("%s does not overwrite rows by key, so it would keep the rows that were written since, beside the new ones; "+
				"remove them from it, and pass --accept-duplicates", o.name)
		}
	}

	l, err := ledger.Claim(ctx, options.Checkpoint)
	if err != nil {
		return to, err
	}
	if to, err = ledger.Choose(ctx, l.Store, early); err != nil {
		return to, err
	}
	c, err := ledger.ReadCheckpoint(ctx, l.Store, to.Name)
	if err != nil {
		return to, err
	}
	last, err := l.LastBatch(ctx)
	if err != nil {
		return to, err
	}
	c.Rewound = cmp.Or(c.Rewound, new(c.Batch))
	// The sinks' markers never go back, so neither do the batch numbers. One is left out: a driver
	// that was just fenced off may yet log a plan under it, which must not run.
	c.Batch, c.Recent, c.Tables, c.RejectedBytes = last+1, latest.Recent, latest.Tables, latest.RejectedBytes
	c.Build, c.Time = fmt.Sprint("rewound in epoch ", l.Epoch), options.Now().UnixMicro()
	name, err := l.Save(ctx, c)
	if err == nil {
		err = l.MarkEdit(ctx, name, c)
	}
	return to, err
}

// undo has a sink take back the edits that a rewind went past. That waits for the first batch after it to be
// computed, so that a rewind to input which is gone costs nothing, and can be replaced by one to a later checkpoint.
func (l *loop) undo(ctx context.Context, sink connector.Undoer) error {
	if l.progress.Rewound == nil {
		return nil
	}
	from, to := *l.progress.Rewound, l.progress.Batch
	// The checkpoints between count on the rows that are about to go.
	between := func(c ledger.Summary) bool { return c.Batch > from && c.Batch < to }
	err := l.CheckEpoch(ctx)
	for _, c := range l.kept {
		if between(c) && err == nil {
			err = l.Store.Remove(ctx, c.Name)
		}
	}
	if err == nil {
		err = l.Store.Sync(ctx, "checkpoints")
	}
	if err != nil {
		return err
	}
	l.kept = slices.DeleteFunc(l.kept, between)
	return sink.Undo(ctx, from, to)
}
