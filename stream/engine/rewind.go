package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/windows"
)

// Rewind takes a pipeline's state, and its sources' positions, back to the last kept checkpoint
// that is early enough, and returns that. The next run processes the input again from there, under
// new batch numbers. A sink that replaces rows by key is so corrected; any other gets those rows
// a second time, which needs acceptDuplicates. A driver that is running is fenced off.
func Rewind(ctx context.Context, o Options, early func(ledger.Summary) bool, acceptDuplicates bool) (to ledger.Summary, err error) {
	options, err := o.withDefaults()
	if err != nil {
		return to, err
	}
	// These come before a running driver is fenced off for nothing.
	to, kept, err := ledger.Choose(ctx, options.Checkpoint, early)
	if err != nil {
		return to, err
	}
	for i, c := range kept {
		if ranSince := c.Batch > to.Batch || i == len(kept)-1; ranSince && len(c.Appending) > 0 && !acceptDuplicates {
			return to, fmt.Errorf("this goes back to the checkpoint of batch %d, taken at %s. %s does not overwrite rows by key, so it would get a second time "+
				"all that was written since then; remove those rows from it, and pass --accept-duplicates", to.Batch, to.Time.Format(time.RFC3339), c.Appending[0])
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
	c.Build, c.Time = fmt.Sprint("rewound in epoch ", l.Epoch), options.Now().UnixMicro()
	name, err := l.Save(ctx, c)
	if err == nil {
		err = l.MarkEdit(ctx, name, c)
	}
	return to, err
}

// appending names the sinks whose readers would see a row twice if it were written again.
func (p *Pipeline) appending() (names []string) {
	for _, o := range p.sinks() {
		if sink := o.properties; sink.KeepsReplaced || !sink.Upserts {
			names = append(names, o.name)
		}
	}
	return names
}

// undoers returns the outputs whose sinks can take back what an edit wrote.
func (p *Pipeline) undoers() []*output {
	return slices.DeleteFunc(p.sinks(), func(o *output) bool {
		sink := o.properties
		return sink.Undoer == nil || !sink.Upserts
	})
}

// openSource also tells a source how far it had come, while the pipeline catches up after a rewind.
func (l *loop) openSource(ctx context.Context, s *namedSource) error {
	l.watchdog.waitFor("the source " + s.name)
	err := s.Open(ctx, l.Checkpoint.Positions[s.name])
	for _, reached := range l.Checkpoint.Reached.Input[s.name] {
		if reread := s.Properties().Reread; reread != nil && err == nil {
			err = reread(reached.Position, reached.Splits)
		}
	}
	return err
}

// owesBatch reports whether the run needs a batch even if there is no input. Sinks take rows back
// in the first after a rewind, and only a batch gets a checkpoint to record that it has caught up.
func (l *loop) owesBatch() bool {
	return !l.appended && !l.planner.blocked && (l.progress.Rewound != nil || l.progress.Reached.Input != nil)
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
		if err := o.properties.Undoer.Undo(ctx, from, to); err != nil {
			return fmt.Errorf("sink %s: %w", o.name, err)
		}
	}
	l.progress.Rewound, l.settled = nil, false
	return nil
}

// settleSinks follows a batch that left no backlog. It tells the sinks, once, if the pipeline has caught up.
func (l *loop) settleSinks(ctx context.Context) error {
	if l.settled {
		return nil
	} else if l.planner.blocked {
		l.logUnsettled("some input is still being written, or cannot be reached")
		return nil
	}
	if l.progress.Reached = (ledger.Reach{Closed: l.yetToClose()}); l.progress.Reached.Closed != nil {
		l.logUnsettled("some windows that were written before it have yet to close again")
		return nil
	}
	for _, o := range l.undoers() {
		l.watchdog.waitFor("the sink " + o.name)
		if err := o.properties.Undoer.Settle(ctx); err != nil {
			return fmt.Errorf("sink %s: %w", o.name, err)
		}
	}
	l.settled = true
	return nil
}

func (l *loop) logUnsettled(why string) {
	if r := l.progress.Reached; (r.Input != nil || r.Closed != nil) && len(l.undoers()) > 0 && why != l.unsettled {
		l.unsettled = why
		l.options.Log.Warn("rows that the rewind is to delete stay for now", "because", why)
	}
}

// yetToClose returns the watermark that each operator must reach to have closed the windows that were
// written before a rewind, if it has not, as when a quiet partition holds it back. The input has been
// read again, so windows beyond it, which a drain or a wrong event time closed, are not waited for.
func (l *loop) yetToClose() map[string]int64 {
	closed, open := l.progress.Reached.Closed, map[string]int64{}
	for _, op := range l.operators {
		if op.Closed == nil || len(closed) == 0 {
			continue
		}
		reached, same := closed[op.id]
		if !same {
			reached = op.Closed(slices.Min(slices.Collect(maps.Values(closed))))
		}
		greatest := windows.Beginning
		for _, c := range op.input.clocks {
			greatest = max(greatest, l.progress.Clock(c.clock()).Greatest())
		}
		open[op.id] = min(reached, op.Closed(greatest))
	}
	for id, reached := range open {
		if l.progress.Mark(id).Closed < reached {
			return open
		}
	}
	return nil
}
