package engine

import (
	"context"
	"fmt"
	"maps"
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
	to, c, err := l.Revisit(ctx, early)
	if err != nil {
		return to, err
	}
	last, err := l.LastBatch(ctx)
	if err != nil {
		return to, err
	}
	c.Reached = latest.Reach()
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

// undoers returns the outputs whose sinks can take back what an edit wrote.
func (p *Pipeline) undoers() []*output {
	return slices.DeleteFunc(p.sinks(), func(o *output) bool {
		_, undoes := o.sink.(connector.Undoer)
		return !undoes || !connector.Upserts(o.sink, o.schema)
	})
}

// abandon takes back the batches that a rewind went past. That waits until the first batch after it is computed,
// so that a rewind to input which is gone costs nothing, and can be replaced by one to a later checkpoint.
func (l *loop) abandon(ctx context.Context) (err error) {
	if l.progress.Rewound == nil {
		return nil
	}
	from, to := l.progress.Rewound.To, l.progress.Batch
	if l.kept, err = l.Abandon(ctx, l.kept, from, to); err != nil {
		return err
	}
	for _, o := range l.undoers() {
		if err := o.sink.(connector.Undoer).Undo(ctx, from, to); err != nil {
			return fmt.Errorf("sink %s: %w", o.name, err)
		}
	}
	l.progress.Rewound, l.settled = nil, false
	return nil
}

// settleSinks follows a batch that left no backlog. It tells the sinks, once, if the pipeline has caught up.
func (l *loop) settleSinks(ctx context.Context) error {
	if l.settled || l.blocked {
		return nil
	}
	if err := l.checkReadAgain(); err != nil || slices.ContainsFunc(l.operators, l.hasYetToClose) {
		return err
	}
	for _, o := range l.undoers() {
		if err := o.sink.(connector.Undoer).Settle(ctx); err != nil {
			return fmt.Errorf("sink %s: %w", o.name, err)
		}
	}
	l.settled, l.progress.Reached = true, ledger.Reach{}
	return nil
}

// checkReadAgain fails if input that was read before a rewind is gone, as files are that were moved away.
func (l *loop) checkReadAgain() error {
	for _, s := range l.sources {
		c, compacts := s.Source.(connector.Compacter)
		if missing := l.progress.Reached.Read[s.name] - l.progress.Read[s.name]; missing > 0 && !l.options.AcceptChanges && (!compacts || !c.Compacted()) {
			return fmt.Errorf("source %s has given %d records fewer than before the rewind, so the results lack them; "+
				"put that input back, or pass --accept-changes to go on without it", s.name, missing)
		}
	}
	l.progress.Reached.Read = nil
	return nil
}

// hasYetToClose reports whether windows that were written before a rewind are still open, as when a quiet partition holds them.
func (l *loop) hasYetToClose(op *operator) bool {
	if op.Closed == nil || len(l.progress.Reached.Closed) == 0 {
		return false
	}
	reached, same := l.progress.Reached.Closed[op.id]
	if !same {
		reached = op.Closed(slices.Min(slices.Collect(maps.Values(l.progress.Reached.Closed))))
	}
	return l.progress.Mark(op.id).Closed < reached
}
