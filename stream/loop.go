package stream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/streamd/streamd/scheduler"
)

// loop is the driver at work on one pipeline. All of it but the background
// checkpoint runs in one goroutine.
type loop struct {
	*driver
	*graph
	scheduler     *scheduler.Scheduler
	journal       int // how many of its entries are not this loop's
	text, program string
	tables        map[string]string // each lookup table's file; nil until they are loaded

	progress progress
	last     *completion         // of the last batch, if this loop ran it
	torn     error               // set if the sources' positions are between two batches
	backlog  map[string][]string // by source, the partitions that had one at the last offer

	checkpointer
	background sync.WaitGroup
}

// step takes a step here and on the workers.
func (l *loop) step(s step) {
	l.take(s)
	if l.scheduler.Local() {
		return
	}
	l.scheduler.Publish(steps.Encode(s))
	if s.Start != nil || s.Saved != nil {
		l.scheduler.Abridge(l.journal, l.abridged())
	}
}

var errStopped = errors.New("stopped")

// serve runs batches until the options say to end.
func (l *loop) serve(ctx context.Context) error {
	if err := l.recover(ctx); err != nil {
		return err
	}
	// Stopping interrupts the waits between batches, and never a batch.
	waiting, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	go func() {
		select {
		case <-l.options.Stop:
			interrupt(errStopped)
		case <-waiting.Done():
		}
	}()

	err := l.repeat(ctx, waiting)
	if errors.Is(err, errStopped) {
		err = nil
	}
	if ctx.Err() != nil || errors.Is(err, ErrFenced) {
		return err
	}
	// After a failure too, so that a restart has only the failed batch to run again.
	if finishing := l.finish(ctx); err == nil {
		return finishing
	}
	return err
}

func (l *loop) repeat(ctx, waiting context.Context) error {
	ticker := time.NewTicker(l.options.Interval)
	defer ticker.Stop()
	bounded := l.options.Until != Stopped
	for known := false; ; known = bounded {
		p, backlog, err := l.nextPlan(waiting, known)
		if l.stopping() {
			return errStopped
		}
		if err == nil && p != nil {
			err = l.logAndRun(ctx, p)
		} else if err == nil {
			err = l.checkEpoch(ctx)
		}
		if err == nil {
			err = l.maintain(ctx)
		}
		switch {
		case err != nil || bounded && p == nil:
			return err
		case bounded || backlog && p != nil:
			continue
		}
		if err := l.pause(ctx, waiting, ticker.C); err != nil {
			return err
		}
	}
}

func (l *loop) stopping() bool {
	select {
	case <-l.options.Stop:
		return true
	default:
		return false
	}
}

// pause waits for the next interval, and does not let a long one delay checkpoints.
func (l *loop) pause(ctx, waiting context.Context, tick <-chan time.Time) error {
	for {
		var err error
		select {
		case <-tick:
			return nil
		case <-waiting.Done():
			return context.Cause(waiting)
		case result := <-l.saving:
			err = l.adopt(ctx, result)
		case <-time.After(checkpointEvery):
			err = l.maintain(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func (l *loop) logAndRun(ctx context.Context, p *plan) error {
	p, err := l.append(ctx, p)
	if err != nil {
		return err
	}
	if err := l.runBatch(ctx, p, nil); err != nil {
		// A fenced driver's tasks fail in many ways, and this is the cause.
		if fenced := l.checkEpoch(ctx); errors.Is(fenced, ErrFenced) {
			return fenced
		}
		return err
	}
	// A task sees a streak within its own split. This one runs across several.
	for source, example := range l.last.examples {
		if l.last.Streaks[source] >= maxStreak && !l.options.KeepGoing {
			return streakError(source, example)
		}
	}
	return nil
}

// finish checkpoints the last batch that is done, and makes the output visible.
func (l *loop) finish(ctx context.Context) error {
	if err := l.checkpointNow(ctx); err != nil {
		return err
	}
	for _, o := range l.outputs {
		if err := o.sink.Flush(ctx); err != nil {
			return fmt.Errorf("sink %s: %w", o.name, err)
		}
	}
	return l.awaitCleaning()
}
