package engine

import (
	"context"
	"time"
)

// pause waits for the next interval. Meanwhile it takes checkpoints and serves retries, so that a long interval does not delay
// them.
func (l *loop) pause(ctx, waiting context.Context, tick, requests <-chan time.Time) error {
	checkpoints := time.NewTicker(checkpointEvery)
	defer checkpoints.Stop()
	for {
		l.watchdog.rest()
		var err error
		select {
		case <-tick:
			return nil
		case <-waiting.Done():
			return context.Cause(waiting)
		case result := <-l.checkpointer.saving:
			err = l.checkpointer.adopt(ctx, result)
		case <-l.graph.scheduler.Departures():
			err = l.maintain(ctx)
		case <-checkpoints.C:
			err = l.maintain(ctx)
		case <-requests:
			l.requestsDue = true
			err = l.serveRetries(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// checkIdle runs when there is no batch. It finds the failures that a batch would have met: a later driver, or a failed sink.
func (l *loop) checkIdle(ctx context.Context) error {
	l.watchdog.waitFor(checkpointFolder)
	if l.epochPace.Due(l.folder.Store.Path("")) {
		if err := l.folder.CheckEpoch(ctx); err != nil {
			return err
		}
	}
	return l.sinks.poll(ctx)
}

// maintain does what is due between batches.
func (l *loop) maintain(ctx context.Context) error {
	l.watchdog.waitFor("a checkpoint")
	if leaving := l.graph.scheduler.Leaving(); len(leaving) > 0 {
		// After a checkpoint, the remaining workers can load the leaving workers' state instead of recomputing it.
		if err := l.checkpointer.saveNow(ctx); err != nil {
			return err
		}
		l.graph.scheduler.Dismiss(leaving)
	}
	if err := l.boundRejected(ctx); err != nil {
		return err
	}
	for _, op := range l.graph.operators {
		if l.graph.scheduler.Uneven(op.state.Node()) {
			return l.spread(ctx)
		}
	}
	return l.checkpointer.saveIfDue(ctx)
}

func (l *loop) boundRejected(ctx context.Context) error {
	return l.folder.boundRejected(ctx, l.progress, l.options, l.options.RejectedBytes)
}

// spread gives new workers their share of the state, by way of a checkpoint.
func (l *loop) spread(ctx context.Context) error {
	if err := l.checkpointer.saveNow(ctx); err != nil {
		return err
	}
	for _, op := range l.graph.operators {
		l.graph.scheduler.Spread(op.state.Node())
	}
	return nil
}
