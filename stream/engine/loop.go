package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/stream/ledger"
)

// loop is the driver at work on one pipeline. All of it but the background
// checkpoint runs in one goroutine.
type loop struct {
	*driver
	*graph
	scheduler              *scheduler.Scheduler
	journal                int // how many of its entries are not this loop's
	text, program, version string
	tables                 map[string]string // each lookup table's file

	appended  bool   // it has logged a plan
	settled   bool   // the sinks know that it has caught up
	unsettled string // why they do not, as last logged
	progress  ledger.Progress
	last      *outcome // of the last batch, if this loop ran it
	torn      error    // set if the sources' positions are between two batches
	sampled   time.Time

	planner *planner
	lag     lagMeter
	checkpointer
	background sync.WaitGroup
}

// step takes a step on the workers and here. They come first, since building a batch may
// run a program's own actions.
func (l *loop) step(ctx context.Context, s step) {
	if l.scheduler.Local() {
		l.take(ctx, s)
		return
	}
	at := l.scheduler.Published()
	l.scheduler.Publish(steps.Encode(s.forWorkers()))
	if l.take(ctx, s); s.Run != nil {
		l.batches[len(l.batches)-1].entry = at
	} else if s.Start != nil || s.Saved != nil {
		l.abridge()
	}
}

// abridge has the workers yet to come start from the last checkpoint.
func (l *loop) abridge() {
	end := l.scheduler.Published()
	if len(l.batches) > 0 {
		end = l.batches[0].entry
	}
	l.scheduler.Abridge(l.journal, end, steps.Encode(step{Start: &l.start}))
	for _, b := range l.batches {
		b.entry -= end - l.journal - 1
	}
}

var errStopped = errors.New("stopped")

// serve runs batches until the options say to end.
func (l *loop) serve(ctx context.Context) error {
	l.scheduler.Departures() // from now on, a worker that is told to stop waits for the loop
	if err := l.open(ctx); err != nil {
		return err
	}
	defer l.measureLag(ctx)()
	if err := l.recover(ctx); errors.Is(err, errStopped) {
		return l.finish(ctx)
	} else if err != nil {
		return err
	}
	// Or each restart of a pipeline that stopped at the bound would add a batch's worth.
	if err := l.boundRejected(ctx, l.options.RejectedBytes); err != nil {
		return err
	}
	// Stopping interrupts the waits between batches, and never a batch.
	waiting, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	go func() {
		select {
		case <-l.options.Stop:
			l.options.Log.Info("stopping once the batch at hand is published")
			interrupt(errStopped)
		case <-waiting.Done():
		}
	}()

	err := l.repeat(ctx, waiting)
	if errors.Is(err, errStopped) {
		err = nil
	} else if err == nil && l.options.Until == CaughtUp {
		l.planner.logOpenWindows()
	}
	if err = l.Cause(ctx, err); ctx.Err() != nil || errors.Is(err, ledger.ErrFenced) {
		return err
	}
	// After a failure too, so that a restart has only the failed batch to run again.
	if err := cmp.Or(err, l.finish(ctx)); err != nil {
		return err
	}
	return l.checkDrain()
}

// ErrMostlyLate is in the error of a drain that has ended, but whose results lack most of the input.
var ErrMostlyLate = errors.New("the results lack most of the input")

func (l *loop) checkDrain() error {
	t := l.progress.Totals
	late, future := t.Rejected[record.Late], t.Rejected[record.Future]
	if !l.progress.Drained || l.options.KeepGoing || t.Partial || 2*(late+future) <= t.Read {
		return nil
	}
	return fmt.Errorf("the pipeline is drained, but %w: of %d records, %d were rejected as late and %d as too far in the future. They are in streamd.rejected. "+
		"Run it again on a new checkpoint, with a watermark delay that covers the disorder of the input; or pass --keep-going to accept the results",
		ErrMostlyLate, t.Read, late, future)
}

func (l *loop) repeat(ctx, waiting context.Context) error {
	ticker := time.NewTicker(l.options.Interval)
	defer ticker.Stop()
	bounded := l.options.Until != Stopped
	for known, behind := false, true; ; {
		p, backlog, err := l.nextPlan(waiting, known)
		if l.stopping() {
			return errStopped
		}
		if err == nil && p != nil {
			err = l.logAndRun(ctx, p)
		} else if err == nil {
			err = l.checkIdle(ctx)
		}
		if err == nil {
			err = l.maintain(ctx)
		}
		read := p != nil && len(p.Splits) > 0
		// The windows that a batch completes are written by the next.
		if err == nil && !backlog && (!read || !behind) {
			err = l.settleSinks(ctx)
		}
		behind = backlog
		switch {
		// A blocked source is asked once more, since it waits less long for input that it knows.
		case err != nil || bounded && !read && (known || !l.planner.blocked):
			return err
		case backlog && read:
			known = bounded
		case bounded || read && l.options.Interval >= promptClosing:
			known = true
		default:
			if known, err = false, l.pause(ctx, waiting, ticker.C); err != nil {
				return err
			}
		}
	}
}

// From this interval up, the windows that a batch has completed do not wait for the next.
const promptClosing = time.Second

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
		l.watchdog.rest()
		var err error
		select {
		case <-tick:
			return nil
		case <-waiting.Done():
			return context.Cause(waiting)
		case result := <-l.saving:
			err = l.adopt(ctx, result)
		case <-l.scheduler.Departures():
			err = l.maintain(ctx)
		case <-time.After(checkpointEvery):
			err = l.maintain(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// nextPlan returns nil if there is nothing to read and no window to close. Known limits it to the input seen before.
func (l *loop) nextPlan(ctx context.Context, known bool) (p *ledger.Plan, backlog bool, err error) {
	l.watchdog.waitFor("the lookup tables")
	l.refreshTables(ctx)
	defer l.lag.hold()()
	d, err := l.planner.next(ctx, known)
	if err != nil {
		return nil, false, err
	}
	l.tell(d.offers, l.planner.waits)
	if !d.hasWork && !l.owesBatch() {
		return nil, false, nil
	}
	d.Program, d.Partitions, d.Tables = l.program, l.start.Partitions, l.tables
	if l.last != nil {
		d.Before = &l.last.Completion
	}
	return d.Plan, d.backlog, nil
}

func (l *loop) logAndRun(ctx context.Context, p *ledger.Plan) error {
	l.watchdog.waitFor(checkpointFolder)
	if err := l.storeTables(ctx); err != nil {
		return err
	}
	logged, err := l.Append(ctx, p)
	if err != nil {
		return err
	}
	if l.appended = true; logged == p {
		err = l.runBatch(ctx, p, nil)
	} else {
		l.Plans = []*ledger.Plan{logged}
		err = l.catchUp(ctx)
	}
	if err != nil {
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
	for _, o := range l.sinks() {
		l.watchdog.waitFor("the sink " + o.name)
		if err := o.sink.Flush(ctx); err != nil {
			return fmt.Errorf("sink %s: %w", o.name, err)
		}
	}
	return l.awaitCleaning()
}
