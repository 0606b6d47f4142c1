package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/internal/rebuild"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
)

// A pass is one run of a program in a rebuild. The driver tells the workers of each.
type pass struct {
	Kind passKind
	rebuild.Pass
}

type passKind uint8

const (
	retracing passKind = iota // reads the input again, from a checkpoint of its own
	holding                   // gives the results that the pipeline's state holds
	finishing                 // runs the pipeline's unfinished batches, as after any edit
)

// An order is the next pass, or else the end of the rebuild.
type order struct {
	Pass *pass
	GoOn bool // after the last pass, whether the pipeline runs
}

func (r *rebuilder) tell(o order) error {
	_, err := rdd.Outside(r.rc, func() (order, error) { return o, nil })
	return err
}

// follow is a worker's part in a rebuild.
func (r *rebuilder) follow(ctx context.Context) (goOn bool, err error) {
	for {
		o, err := rdd.Outside[order](r.rc, nil)
		if err != nil || o.Pass == nil {
			return o.GoOn, err
		}
		if err := r.perform(ctx, *o.Pass, nil, nil); err != nil {
			return false, err
		}
	}
}

// run performs a pass in every process. The driver does its part by calling work.
func (r *rebuilder) run(ctx context.Context, p pass, f *folder, work func(*loop, context.Context) error) error {
	if err := r.tell(order{Pass: &p}); err != nil {
		return err
	}
	return r.perform(ctx, p, f, work)
}

// perform declares the program of a pass, and leads or follows it. On a worker f is nil.
func (r *rebuilder) perform(ctx context.Context, p pass, f *folder, work func(*loop, context.Context) error) error {
	r.passes++
	rc, program := r.rc.Scope(fmt.Sprint("rebuild ", r.passes)), Program{Text: p.Text, Build: r.program.Build, Declare: r.program.Declare}
	if p.Kind == finishing {
		return runUnedited(ctx, rc, f, r.watchdog, program, r.options)
	}
	if p.Earlier {
		program = program.recalling(p.Memos)
	}
	pipeline, err := declare(rc, program, p.Text, r.optionsOf(p))
	if err != nil && f == nil {
		return nil // the driver has the same error, and says what comes next
	} else if err != nil {
		return err
	}
	return pipeline.lead(ctx, f, r.watchdog, work)
}

// quiet returns options without a log or callbacks.
func (o *Options) quiet() *Options {
	q := *o
	q.Log, q.Sample = slog.New(slog.DiscardHandler), false
	q.OnEdit, q.OnBatch, q.OnPlan, q.OnLag, q.OnCheckpoint = nil, nil, nil, nil, nil
	return &q
}

func (r *rebuilder) optionsOf(p pass) *Options {
	o, whole := r.options.quiet(), r.options.Checkpoint
	o.Until, o.History, o.FollowClock, o.AcceptChanges = CaughtUp, 0, false, false
	o.Redirect = func(output string) connector.Sink { return p.Recorder(whole, output) }
	if p.Kind == retracing {
		o.Checkpoint = p.Folder(whole)
	}
	if p.Earlier {
		// Nobody reads the records that an earlier program rejects in a pass.
		o.KeepGoing, o.DropRejected, o.RejectedBytes = true, true, 1<<20
		o.only = func(output string) bool { return p.Tables[output] != nil }
	}
	return o
}

// Retrace implements rebuild.Engine.
func (r *rebuilder) Retrace(ctx context.Context, t rebuild.Retrace) error {
	p := pass{retracing, t.Pass}
	f, err := claimFolder(ctx, p.Folder(r.options.Checkpoint))
	if err != nil {
		return err
	}
	if f.Checkpoint == nil && t.From != nil {
		f.Checkpoint = ledger.NewCheckpoint()
		f.Checkpoint.Positions = maps.Clone(t.From)
	}
	return f.Cause(ctx, r.run(ctx, p, f, func(l *loop, ctx context.Context) error {
		l.planner.goals, l.planner.goalsFollowClock = t.Goals, r.options.FollowClock
		l.sources.reached = t.Until
		if t.Drain {
			l.options.Until = Drained
		}
		l.options.OnPlan = r.progressOf(l, t.Doing)
		if err := l.serve(ctx); err != nil {
			return err
		}
		if l.stopping() {
			return errStopped
		}
		if err := l.planner.checkAlarms(t.NoAlarms); err != nil {
			return err
		}
		return l.planner.checkRetraced(t.Until)
	}))
}

// checkAlarms fails if the past input has set alarms that could give a silent output the same rows a second time.
func (pl *planner) checkAlarms(silent []string) error {
	for _, op := range pl.operators {
		if pl.progress.Alarm != operators.Never && op.Kind == operators.KindProcess && sets.Overlap(outputNames(pl.outputsAfter(op)), silent) {
			return fmt.Errorf("the past input has set alarms again, for which the state %q may give a sink the same rows twice; "+
				"pass --accept-changes too, to go on like that", op.name)
		}
	}
	return nil
}

// progressEvery is how often the log says how far a rebuild has come.
const progressEvery = 10 * time.Second

// progressOf returns the function that says how far a pass has come.
func (r *rebuilder) progressOf(l *loop, doing string) func(Standing) {
	logged := r.options.Now().Add(-progressEvery)
	return func(standing Standing) {
		progress := Rebuilding{Pass: doing, Read: l.progress.Totals.Read}
		for _, offer := range l.planner.offered {
			for _, split := range offer.Splits {
				progress.Left += split.Records
			}
		}
		for _, p := range standing.Partitions {
			progress.Left += p.Lag
		}
		if now := r.options.Now(); now.Sub(logged) >= progressEvery && progress.Left > 0 {
			logged = now
			r.options.Log.Info("rebuilding: "+doing, "read", progress.Read, "left", progress.Left)
		}
		if r.options.OnRebuild != nil {
			r.options.OnRebuild(progress)
		}
	}
}

// checkRetraced fails if a pass has ended early because a partition was blocked.
func (pl *planner) checkRetraced(reached map[string]json.RawMessage) error {
	for source, offer := range pl.offered {
		for _, p := range offer.Partitions {
			if p.Blocked && reached[source] != nil {
				return fmt.Errorf("partition %s of %s cannot be read just now; try again, and the rebuild goes on from where it is", p.Name, source)
			}
		}
	}
	return nil
}

// RecordHeld implements rebuild.Engine.
func (r *rebuilder) RecordHeld(ctx context.Context, p rebuild.Pass, claimed *ledger.Ledger, from ledger.History) error {
	return r.run(ctx, pass{holding, p}, &folder{Ledger: claimed, History: from}, func(l *loop, ctx context.Context) error {
		if err := l.graph.pair(from.Checkpoint); err != nil {
			return err
		}
		*l.progress = from.Checkpoint.Clone()
		if err := l.recovery.startFromCheckpoint(ctx, r.rc.Partitions()); err != nil {
			return err
		}
		for _, plan := range from.Plans {
			l.recovery.takeOver(plan)
			plan.Partitions = r.rc.Partitions()
			if err := l.record(ctx, run{Plan: plan}); err != nil {
				return err
			}
		}
		if err := l.tables.loadAll(ctx); err != nil {
			return err
		}
		if err := l.tables.store(ctx, l.checkpointer.awaitCleaning); err != nil {
			return err
		}
		plan := l.planner.still()
		l.complete(plan)
		return l.record(ctx, run{Plan: plan, Held: true})
	})
}

// record runs a batch of a pass that has no log or checkpoint of its own.
func (l *loop) record(ctx context.Context, r run) error {
	r.Plan.KeepGoing, r.Plan.DropRejected = true, true
	l.graph.step(ctx, step{Run: &r})
	done, err := l.executor.complete(ctx, l.graph.batches[len(l.graph.batches)-1], nil)
	if err == nil {
		l.progress.Advance(r.Plan, &done.Completion)
	}
	return err
}
