package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/ledger"
)

// A checkpoint starts once the batches since the last one took maxReplay, are
// maxLineage many, hold as much memory as one batch may, or have waited for
// checkpointEvery. The loop goes on meanwhile, unless it gets as far ahead again.
const (
	maxReplay       = 500 * time.Millisecond
	maxLineage      = 64
	checkpointEvery = 10 * time.Second
)

type checkpointer struct {
	unsaved  time.Duration // how long the batches took that no checkpoint has begun to cover
	held     int64         // and how many bytes they hold
	saving   chan saved    // nil unless a checkpoint is being taken
	cleaning chan error    // nil unless old files are being removed
}

type saved struct {
	name       string
	checkpoint *ledger.Checkpoint
	err        error
}

// maintain does what is due between batches.
func (l *loop) maintain(ctx context.Context) error {
	l.watchdog.waitFor("a checkpoint")
	if leaving := l.scheduler.Leaving(); len(leaving) > 0 {
		// The others then restore what these held, and have nothing to recompute.
		if err := l.checkpointNow(ctx); err != nil {
			return err
		}
		l.scheduler.Dismiss(leaving)
	}
	if err := l.boundRejected(ctx, l.options.RejectedBytes); err != nil {
		return err
	}
	for _, op := range l.operators {
		if l.scheduler.Uneven(op.state.Node()) {
			return l.spread(ctx)
		}
	}
	if l.saving != nil && (len(l.saving) > 0 || len(l.batches) >= 2*maxLineage || l.unsaved >= 2*maxReplay || l.held >= l.planner.batchBytes()) {
		if err := l.adopt(ctx, <-l.saving); err != nil {
			return err
		}
	}
	if l.saving != nil || len(l.batches) == 0 {
		return nil
	}
	if l.unsaved >= maxReplay || l.held >= l.planner.batchBytes() || len(l.batches) >= maxLineage || l.options.Now().Sub(l.batches[0].Time()) >= checkpointEvery {
		return l.beginCheckpoint(ctx)
	}
	return nil
}

// spread gives new workers their share of the state, by way of a checkpoint.
func (l *loop) spread(ctx context.Context) error {
	if err := l.checkpointNow(ctx); err != nil {
		return err
	}
	for _, op := range l.operators {
		l.scheduler.Spread(op.state.Node())
	}
	return nil
}

// checkpointNow returns once a checkpoint covers every batch that is done.
func (l *loop) checkpointNow(ctx context.Context) (err error) {
	l.watchdog.waitFor("a checkpoint")
	for err == nil && (l.saving != nil || l.Checkpoint.Batch < l.progress.Batch) {
		if l.saving == nil {
			err = l.beginCheckpoint(ctx)
		} else {
			err = l.adopt(ctx, <-l.saving)
		}
	}
	return err
}

func (l *loop) beginCheckpoint(ctx context.Context) error {
	// Cleaning takes any state file that the last checkpoint does not name for an old one.
	if err := l.awaitCleaning(); err != nil {
		return err
	}
	c, err := l.capture()
	if err != nil {
		return err
	}
	l.step(ctx, step{Save: &c.Batch})
	saves, result := l.saves, make(chan saved, 1)
	l.saving, l.unsaved, l.held = result, 0, 0
	l.background.Go(func() {
		for i, op := range l.operators {
			partitions, _, err := saves[i].Submit(ctx, scheduler.Job{Background: true})
			if err != nil {
				result <- saved{err: err}
				return
			}
			c.State[op.id] = ledger.State{Layout: op.Layout, Snapshot: c.State[op.id].Next(partitions)}
		}
		name, err := l.Save(ctx, c)
		result <- saved{name, c, err}
	})
	return nil
}

// adopt cuts the lineage behind a finished checkpoint, and removes what it replaces.
func (l *loop) adopt(ctx context.Context, s saved) error {
	l.saving = nil
	if s.err != nil {
		return l.flagDamage(ctx, s.err)
	}
	l.Checkpoint = s.checkpoint
	l.step(ctx, step{Saved: new(snapshotsOf(s.checkpoint))})
	l.beginCleaning(ctx, s.name, s.checkpoint)
	return nil
}

func (l *loop) beginCleaning(ctx context.Context, name string, c *ledger.Checkpoint) {
	result, needed := make(chan error, 1), l.retain(name, c)
	l.cleaning = result
	l.background.Go(func() { result <- l.Clean(ctx, needed) })
}

func (l *loop) awaitCleaning() (err error) {
	if l.cleaning != nil {
		err, l.cleaning = <-l.cleaning, nil
	}
	return err
}

// capture copies all that a checkpoint of the last batch holds, but with the state of
// the checkpoint before.
func (l *loop) capture() (c *ledger.Checkpoint, err error) {
	if l.torn != nil {
		return nil, l.torn
	}
	c = &ledger.Checkpoint{
		Pipeline: l.Checkpoint.Pipeline, Program: l.program, Build: l.version, Time: l.options.Now().UnixMicro(),
		Progress: l.progress.Clone(), Sources: l.sourceNames(), Sinks: l.sinkSources(), Appending: l.appending(), Places: l.places(), Operators: l.records(), Memos: l.memos,
		Positions: maps.Clone(l.Checkpoint.Positions), State: maps.Clone(l.Checkpoint.State),
	}
	defer l.lag.hold()()
	for _, s := range l.sources {
		if c.Positions[s.name], err = s.Position(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func snapshotsOf(c *ledger.Checkpoint) checkpoints {
	snapshots := map[string]state.Snapshot{}
	for id, s := range c.State {
		snapshots[id] = s.Snapshot
	}
	return checkpoints{c.Batch, snapshots}
}

// replayable is how many batches back the log goes at most, once checkpoints cover them.
const replayable = 1000

// retain adds a checkpoint to the history, and returns what the folder must then keep.
func (l *loop) retain(name string, c *ledger.Checkpoint) ledger.Needs {
	l.kept = ledger.Thin(append(l.kept, ledger.Summarise(name, c)), l.options.History)
	needed := ledger.Needs{Files: map[string]bool{}, Log: c.Batch}
	// A fenced driver may yet log the next plan, with tables of its own.
	needed.AllTables = !l.appended
	for _, kept := range l.kept {
		if needed.Files[kept.Name] = true; kept.Batch >= c.Batch-replayable {
			needed.Log = min(needed.Log, kept.Batch)
		}
		for _, file := range kept.Files {
			needed.Files[file] = true
		}
	}
	// From an earlier checkpoint, the log can check the replay of every batch but the last.
	needed.Input = max(needed.Log, c.Batch-1)
	maps.DeleteFunc(l.progress.Tables, func(_ string, lastUse int64) bool { return lastUse <= needed.Log })
	tables := slices.AppendSeq(slices.Collect(maps.Keys(l.progress.Tables)), maps.Values(l.tables))
	tables = slices.AppendSeq(tables, maps.Values(l.progress.Lent))
	for _, p := range l.Plans {
		tables = slices.AppendSeq(tables, maps.Values(p.Tables))
	}
	for _, b := range l.batches {
		tables = slices.AppendSeq(tables, maps.Values(b.plan.Tables))
	}
	for _, file := range tables {
		needed.Files[file] = true
	}
	if l.options.OnCheckpoint != nil {
		l.options.OnCheckpoint(slices.Clone(l.kept))
	}
	return needed
}
