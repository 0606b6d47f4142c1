package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
)

// executor runs a plan that is in the log: it builds the batch's RDDs, has the sinks commit, and moves
// the sources and the progress past the batch. It neither plans nor checkpoints.
type executor struct {
	graph    *driverGraph
	sources  *sourceSet
	sinks    *sinkSet
	folder   *folder // for the flags of a batch that fails
	progress *ledger.Progress
	options  *Options
	watchdog *watchdog

	sampled      time.Time // when rows were last sampled
	lastDropping int64     // the last batch in which a join dropped rows
}

// run runs a plan. If the batch's completion is in the log too, the sinks already have the batch, and it runs only to restore
// the state.
func (e *executor) run(ctx context.Context, p *ledger.Plan, logged *ledger.Completion) (*outcome, error) {
	published := logged != nil
	p.KeepGoing = e.options.KeepGoing || published || p.Retry != nil
	p.Sample = e.options.Sample && e.options.Now().Sub(e.sampled) >= sampleEvery
	e.allowRejects(p, published)
	e.watchdog.waitFor(fmt.Sprint("batch ", p.Batch))
	running, end := e.untilGivenUp(ctx)
	defer end()
	e.graph.step(running, step{Run: &run{Plan: p, Published: published}})
	b := e.graph.batches[len(e.graph.batches)-1]
	done, err := e.complete(running, b, logged)
	if err != nil && errors.Is(context.Cause(running), errStopped) {
		return nil, cmp.Or(e.folder.Raise(ctx, ledger.GivenUp, p.Batch), errStopped)
	} else if err != nil {
		return nil, e.folder.flagDamage(ctx, p.Batch, fmt.Errorf("batch %d: %w", p.Batch, err))
	}
	if err := e.sinks.repair.AfterCommit(ctx); err != nil {
		return nil, err
	}
	if p.Retry != nil && !published {
		if err := e.markRetried(ctx, b); err != nil {
			return nil, fmt.Errorf("batch %d: %w", p.Batch, err)
		}
	}
	if err := e.sources.advance(ctx, b, !published && e.options.Redirect == nil); err != nil {
		return nil, err
	}
	e.watchdog.finished()
	for _, action := range b.actions() {
		e.graph.scheduler.Discard(action)
	}
	e.progress.Advance(p, &done.Completion)
	if !published {
		e.report(b, done)
	}
	return done, nil
}

// complete computes as much of a batch as is needed, and compares a replay with the log.
func (e *executor) complete(ctx context.Context, b *Batch, logged *ledger.Completion) (*outcome, error) {
	switch {
	case b.err != nil:
		return nil, b.err
	case logged == nil:
		return e.execute(ctx, b)
	case len(e.graph.operators) == 0: // there is no state to rebuild
		return &outcome{Completion: *logged}, nil
	}
	done, err := e.execute(ctx, b)
	if err != nil {
		return nil, err
	}
	done.Took, done.Outputs = logged.Took, logged.Outputs
	return done, e.checkReplay(b.plan, logged, &done.Completion)
}

// checkReplay compares the replay of a batch with what the log says of its first run.
func (e *executor) checkReplay(p *ledger.Plan, logged, again *ledger.Completion) error {
	if e.options.AcceptChanges || logged.Matches(again, p) {
		return nil
	}
	// The release that wrote format 1 dropped some rows wrongly, so its results may differ. SQL is replayed from its stored
	// text, so the replay is accepted if it read as many records.
	if p.Format == 0 && e.graph.program.text != "" && logged.Read == again.Read {
		return nil
	}
	cause := "the input, the variables or the program's code have changed since"
	if len(p.Kept) > 0 { // stored input is removed only once a checkpoint covers it
		cause += fmt.Sprintf(", or the last file in %s is missing", e.folder.Store.Path("checkpoints"))
	}
	return fmt.Errorf("its replay differs from its first run (%s): %s. "+
		"Start once as before and stop cleanly, or pass --accept-changes to go on from the replay", logged.Difference(again), cause)
}

func (e *executor) untilGivenUp(ctx context.Context) (_ context.Context, end func()) {
	if e.options.GiveUp == nil {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(e.options.GiveUp, func() { cancel(errStopped) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// execute runs each output's job and commits it.
func (e *executor) execute(ctx context.Context, b *Batch) (*outcome, error) {
	began := time.Now()
	done := &outcome{Completion: ledger.Completion{Batch: b.plan.Batch, Time: b.plan.Time, Outputs: map[string]string{}}, samples: map[string][]string{}}
	for _, read := range b.reads {
		if _, _, err := read.Submit(ctx, scheduler.Job{}); err != nil {
			return nil, err
		}
	}
	for i, o := range b.outputs {
		e.watchdog.waitFor(fmt.Sprintf("batch %d of the output %s", b.plan.Batch, o.name))
		partitions, err := e.publish(ctx, b, o, b.writes[i])
		if err != nil {
			return nil, err
		}
		for _, w := range partitions {
			if len(done.samples[o.name]) < sampleRows && w.Sample != nil {
				done.samples[o.name], e.sampled = append(done.samples[o.name], w.Sample...), e.options.Now()
			}
			done.Written, done.held = done.Written+w.Rows, done.held+int64(len(w.Receipt))
		}
		if position := o.properties.Position; position != nil && !b.published {
			done.Outputs[o.name] = position()
		}
	}
	err := b.account(done)
	done.Took = time.Since(began).Microseconds()
	return done, err
}

// maxRewrites is how many times a batch is written again for a sink that has lost a part of it.
const maxRewrites = 3

// publish writes each partition of an output, and commits them.
func (e *executor) publish(ctx context.Context, b *Batch, o *output, write *rdd.Action[written]) ([]written, error) {
	for rewrites := 0; ; rewrites++ {
		partitions, outcome, err := write.Submit(ctx, scheduler.Job{})
		if len(outcome.Recomputed) > 0 {
			e.options.Log.Info("recomputed lost partitions from their lineage", "batch", b.plan.Batch, "partitions", outcome.Recomputed)
		}
		if err == nil && !b.published {
			e.folder.kept, err = e.sinks.repair.BeforeCommit(ctx, e.folder.kept)
		}
		if err != nil || b.published || o.sink == nil {
			return partitions, err
		}
		err = e.sinks.commit(ctx, o, b.plan.Batch, partitions)
		if err == nil {
			return partitions, nil
		}
		if !connector.IsRetry(err) || rewrites == maxRewrites {
			return nil, fmt.Errorf("sink %s: %w", o.name, err)
		}
		e.options.Log.Warn("writing a batch again", "sink", o.name, "because", err)
	}
}

// allowRejects sets how much a batch may add to rejected/. The batch may exceed the limit by a quarter, so that a nearly full
// folder stops the pipeline between two batches and not within one.
func (e *executor) allowRejects(p *ledger.Plan, published bool) {
	limit := e.options.RejectedBytes
	p.RejectedRoom = max(limit-e.progress.RejectedBytes, limit/4, 1)
	p.DropRejected = e.options.DropRejected || published
}
