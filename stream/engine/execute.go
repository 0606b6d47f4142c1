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

// runBatch runs a logged plan and moves past it. If its completion is logged too,
// the sinks have it already, and it runs only to rebuild the state.
func (l *loop) runBatch(ctx context.Context, p *ledger.Plan, logged *ledger.Completion) error {
	p.KeepGoing = l.options.KeepGoing || logged != nil
	l.allowRejects(p, logged != nil)
	if now := l.options.Now(); l.options.Sample && now.Sub(l.sampled) >= sampleEvery {
		p.Sample = true
	}
	l.watchdog.waitFor(fmt.Sprint("batch ", p.Batch))
	running, end := l.untilGivenUp(ctx)
	defer end()
	l.step(running, step{Run: &run{Plan: p, Published: logged != nil}})
	b, done := l.batches[len(l.batches)-1], &outcome{}
	if logged != nil {
		done.Completion = *logged
	}
	err := b.err
	if err == nil && (logged == nil || len(l.operators) > 0) {
		if done, err = l.execute(running, b); err == nil && logged != nil {
			done.Took, done.Outputs, err = logged.Took, logged.Outputs, l.checkReplay(p, logged, &done.Completion)
		}
	}
	if err != nil && errors.Is(context.Cause(running), errStopped) {
		return cmp.Or(l.Raise(ctx, ledger.GivenUp, p.Batch), errStopped)
	} else if err != nil {
		return l.flagDamage(ctx, fmt.Errorf("batch %d: %w", p.Batch, err))
	}
	if err := l.advanceSources(ctx, b, logged == nil); err != nil {
		return err
	}
	l.watchdog.finished()
	for _, action := range b.actions() {
		l.scheduler.Discard(action)
	}
	l.progress.Advance(p, &done.Completion)
	l.planner.resize(done)
	l.held += done.held
	l.last, l.unsaved = done, l.unsaved+time.Duration(done.Took)*time.Microsecond
	if logged == nil {
		l.report(b, done)
	}
	return nil
}

func (l *loop) untilGivenUp(ctx context.Context) (_ context.Context, end func()) {
	if l.options.GiveUp == nil {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(l.options.GiveUp, func() { cancel(errStopped) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// advanceSources moves the sources past a batch, and tells them if it has just been committed.
func (l *loop) advanceSources(ctx context.Context, b *Batch, committed bool) error {
	defer l.lag.hold()()
	for _, s := range l.sources {
		l.torn = s.Advance(b.plan.Splits[s.name])
		if l.torn != nil {
			return fmt.Errorf("source %s: %w", s.name, l.torn)
		}
	}
	for _, s := range l.sources {
		if report := s.Properties().Committed; report != nil && committed && l.options.Redirect == nil {
			report(ctx, b.Pipeline)
		}
	}
	return nil
}

// execute runs each output's job and commits it.
func (l *loop) execute(ctx context.Context, b *Batch) (*outcome, error) {
	began := time.Now()
	done := &outcome{Completion: ledger.Completion{Batch: b.plan.Batch, Time: b.plan.Time, Outputs: map[string]string{}}, samples: map[string][]string{}}
	for _, read := range b.reads {
		if _, _, err := read.Submit(ctx, scheduler.Job{}); err != nil {
			return nil, err
		}
	}
	for i, o := range l.outputs {
		l.watchdog.waitFor(fmt.Sprintf("batch %d of the output %s", b.plan.Batch, o.name))
		partitions, err := l.publish(ctx, b, o, b.writes[i])
		if err != nil {
			return nil, err
		}
		for _, w := range partitions {
			if len(done.samples[o.name]) < sampleRows && w.Sample != nil {
				done.samples[o.name], l.sampled = append(done.samples[o.name], w.Sample...), l.options.Now()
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

// maxRewrites is how often a batch is written again for a sink that has lost a part of it.
const maxRewrites = 3

// publish writes each partition of an output, and commits them.
func (l *loop) publish(ctx context.Context, b *Batch, o *output, write *rdd.Action[written]) ([]written, error) {
	for rewrites := 0; ; rewrites++ {
		partitions, outcome, err := write.Submit(ctx, scheduler.Job{})
		if len(outcome.Recomputed) > 0 {
			l.options.Log.Info("recomputed lost partitions from their lineage", "batch", b.plan.Batch, "partitions", outcome.Recomputed)
		}
		if err == nil && !b.published {
			err = l.abandon(ctx)
		}
		if err != nil || b.published || o.sink == nil {
			return partitions, err
		}
		if err = l.commit(ctx, o, b.plan.Batch, partitions); err == nil {
			return partitions, nil
		}
		if !connector.IsRetry(err) || rewrites == maxRewrites {
			return nil, fmt.Errorf("sink %s: %w", o.name, err)
		}
		l.options.Log.Warn("writing a batch again", "sink", o.name, "because", err)
	}
}

func (l *loop) commit(ctx context.Context, o *output, batch int64, partitions []written) error {
	if u := o.properties.Undoer; u != nil {
		u.Edited(ledger.Edits(l.kept))
	}
	receipts := make([][]byte, len(partitions))
	for p, w := range partitions {
		receipts[p] = w.Receipt
	}
	return o.sink.Commit(ctx, batch, receipts)
}
