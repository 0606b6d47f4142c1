package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/internal/rebuild"
	"github.com/streamd/streamd/stream/ledger"
)

// loop runs one version of a pipeline on the driver. It decides when to plan, run and checkpoint, and its parts do the work.
// The parts share the progress and the folder. Everything but the background checkpoint runs in one goroutine.
type loop struct {
	planner      *planner
	executor     *executor
	checkpointer *checkpointer
	recovery     *recovery

	graph    *driverGraph
	folder   *folder
	sources  *sourceSet
	sinks    *sinkSet
	tables   *tableSet
	progress *ledger.Progress
	options  *Options
	watchdog *watchdog

	epochPace storage.Pace // how often an idle driver checks whether it has been fenced off
	last      *outcome     // of the last batch, if this loop ran it

	requestsDue bool         // it is time to look for retry requests
	requestPace storage.Pace // how often the driver looks for them
}

func newLoop(p *Pipeline, f *folder, dog *watchdog) *loop {
	graph, progress, options := newDriverGraph(p), &ledger.Progress{}, p.options
	sources := &sourceSet{all: p.sources, watchdog: dog}
	sinks := newSinkSet(p, f, progress, dog)
	tables := &tableSet{lookups: p.lookups, ledger: f.Ledger, options: options}
	l := &loop{graph: graph, folder: f, sources: sources, sinks: sinks, tables: tables, progress: progress, options: options, watchdog: dog}
	l.requestsDue, l.requestPace.Most = true, slowestRequests
	l.planner = &planner{Pipeline: p, progress: progress, watchdog: dog, slots: graph.scheduler.Slots}
	l.executor = &executor{graph: graph, sources: sources, sinks: sinks, folder: f, progress: progress, options: options, watchdog: dog}
	l.checkpointer = &checkpointer{
		graph: graph, folder: f, progress: progress, sources: sources, tables: tables,
		maxHeld: l.planner.batchBytes, options: options, watchdog: dog,
	}
	l.recovery = &recovery{
		graph: graph, folder: f, progress: progress, sources: sources, sinks: sinks, tables: tables,
		checkpoints: l.checkpointer, runBatch: l.runBatch, options: options, watchdog: dog,
	}
	return l
}

// errStopped ends a run cleanly, and a rebuild too.
var errStopped = rebuild.ErrStopped

// serve runs batches until the options say to end.
func (l *loop) serve(ctx context.Context) error {
	l.graph.scheduler.Departures() // from now on, a worker that is told to stop waits for the loop
	if err := l.recovery.open(ctx); err != nil {
		return err
	}
	defer l.sources.measureLag(ctx, l.options)()
	err := l.recovery.resume(ctx)
	if err == nil {
		err = l.correctSinks(ctx)
	}
	if err == nil && l.options.Until == Retried {
		err = cmp.Or(l.serveRetries(ctx), errStopped)
	}
	if errors.Is(err, errStopped) {
		return l.finish(ctx)
	} else if err != nil {
		return err
	}
	// Without this check, a pipeline that stopped at the limit of rejected records would add another batch of them at each
	// restart.
	if err := l.boundRejected(ctx); err != nil {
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

	err = l.repeat(ctx, waiting)
	if errors.Is(err, errStopped) {
		err = nil
	} else if err == nil && l.options.Until == CaughtUp {
		l.planner.logOpenWindows()
	}
	err = l.folder.Cause(ctx, err)
	if ctx.Err() != nil || errors.Is(err, ledger.ErrFenced) {
		return err
	}
	// The last checkpoint is taken after a failure too, so that a restart has only the failed batch to run again.
	if err := cmp.Or(err, l.finish(ctx)); err != nil {
		return err
	}
	return l.checkDrain()
}

// ErrMostlyLate is wrapped by the error of a drain that finished, but rejected most of the input for its event times.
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

// repeat plans and runs batches. The context waiting ends when the run is told to stop, and ctx only in a crash.
func (l *loop) repeat(ctx, waiting context.Context) error {
	ticker := time.NewTicker(l.options.Interval)
	defer ticker.Stop()
	requests := time.NewTicker(requestsEvery)
	defer requests.Stop()
	bounded := l.options.Until != Stopped
	known := false // the next plan takes only the input that the sources have already seen
	behind := true // the last plan left a backlog
	for {
		select {
		case <-requests.C:
			l.requestsDue = true
		default:
		}
		if err := l.serveRetries(ctx); err != nil {
			return err
		}
		d, err := l.nextPlan(waiting, known)
		p, backlog := d.Plan, d.backlog
		if l.stopping() {
			return errStopped
		}
		if err == nil && p != nil {
			err = l.logAndRun(ctx, p)
		} else if err == nil {
			err = l.checkIdle(ctx)
		}
		if err == nil && p != nil && (backlog || l.checkpointer.isDue()) {
			err = l.release(ctx, d.offers)
		}
		if err == nil {
			err = l.maintain(ctx)
		}
		read := p != nil && len(p.Splits) > 0
		// The pipeline has caught up only one batch after the end of a backlog, since that batch writes the windows that the
		// backlog completed.
		if err == nil && !backlog && (!read || !behind) {
			err = l.sinks.repair.Settle(ctx, l.planner.blocked)
		}
		behind = backlog
		switch {
		// A bounded run asks a blocked source once more before it ends, since a source waits less long for input that it has
		// already seen.
		case err != nil || bounded && !read && (known || !l.planner.blocked):
			return err
		case backlog && read:
			known = bounded
		case bounded || read && l.options.Interval >= promptClosing:
			known = true
		default:
			known = false
			if err := l.pause(ctx, waiting, ticker.C, requests.C); err != nil {
				return err
			}
		}
	}
}

// At intervals of this length or more, a batch that completes windows is followed at once by the one that closes them.
const promptClosing = time.Second

func (l *loop) stopping() bool {
	select {
	case <-l.options.Stop:
		return true
	default:
		return false
	}
}

// nextPlan returns the zero draft if there is nothing to read and no window to close. With known, it plans only input that the
// sources have already seen.
func (l *loop) nextPlan(ctx context.Context, known bool) (draft, error) {
	l.watchdog.waitFor("the lookup tables")
	l.tables.refresh(ctx)
	defer l.sources.lag.hold()()
	d, err := l.planner.next(ctx, known)
	if err != nil {
		return draft{}, err
	}
	l.planner.reportStanding(d.offers)
	if !d.hasWork && !l.owesBatch() && len(l.progress.Unfilled) == 0 && !l.tables.haveChanges() {
		return draft{}, nil
	}
	l.complete(d.Plan)
	return d, nil
}

// complete adds to a plan the fields that the planner does not know.
func (l *loop) complete(p *ledger.Plan) {
	p.Program, p.Partitions, p.Tables = l.graph.program.digest, l.graph.start.Partitions, l.tables.files
	p.Owe(l.progress)
	if l.last != nil {
		p.Before = &l.last.Completion
	}
}

// release runs a batch without input, which frees the rows that the watermark has passed before a checkpoint stores them or
// another large batch is read. In a backlog, those rows are most of the last batch.
func (l *loop) release(ctx context.Context, offers map[string]connector.Offer) error {
	p := l.planner.release(offers)
	if p == nil {
		return nil
	}
	l.complete(p)
	return l.logAndRun(ctx, p)
}

// owesBatch reports whether the run needs a batch even if there is no input.
func (l *loop) owesBatch() bool {
	return !l.folder.appended && !l.planner.blocked && l.sinks.repair.OwesBatch()
}

func (l *loop) logAndRun(ctx context.Context, p *ledger.Plan) error {
	l.watchdog.waitFor(checkpointFolder)
	if err := l.tables.store(ctx, l.checkpointer.awaitCleaning); err != nil {
		return err
	}
	logged, err := l.folder.logPlan(ctx, p)
	if err != nil {
		return err
	}
	if logged == p {
		err = l.runBatch(ctx, p, nil)
	} else {
		l.folder.Plans = []*ledger.Plan{logged}
		err = l.recovery.catchUp(ctx)
	}
	if err != nil {
		return err
	}
	// A task only sees the streak of unusable records within its own split. This check finds a streak that spans several
	// splits.
	for source, example := range l.last.examples {
		if l.last.Streaks[source] >= maxStreak && !l.options.KeepGoing {
			return streakError(source, example)
		}
	}
	return nil
}

// runBatch runs a logged plan, and tells the planner and the checkpointer what it cost.
func (l *loop) runBatch(ctx context.Context, p *ledger.Plan, logged *ledger.Completion) error {
	done, err := l.executor.run(ctx, p, logged)
	if err != nil {
		return err
	}
	l.last = done
	l.epochPace.Reset()
	l.planner.resize(done)
	l.planner.due = done.due
	l.checkpointer.add(done)
	return nil
}

// correctSinks runs the first batch after a rebuild, which corrects the sinks and reads no input. After a rewind the
// corrections instead wait for the first batch with input, so that the sinks stay unchanged if that input no longer exists.
func (l *loop) correctSinks(ctx context.Context) error {
	if !l.progress.Handover.IsRebuild() {
		return nil
	}
	p := l.planner.still()
	l.complete(p)
	if err := l.logAndRun(ctx, p); err != nil {
		return err
	}
	// Until a checkpoint says that the handover is done, another rebuild is refused.
	return l.checkpointer.saveNow(ctx)
}

// finish checkpoints the last batch that is done, and makes the output visible.
func (l *loop) finish(ctx context.Context) error {
	if err := l.checkpointer.saveNow(ctx); err != nil {
		return err
	}
	if err := l.sinks.flush(ctx); err != nil {
		return err
	}
	return l.checkpointer.awaitCleaning()
}
