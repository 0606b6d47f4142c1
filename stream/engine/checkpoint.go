package engine

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/ledger"
)

// A checkpoint starts once the batches since the last checkpoint reach any of these limits, or hold as much memory as one batch
// may. The loop goes on meanwhile, and waits for the checkpoint only if it gets too far ahead.
const (
	maxReplay       = 500 * time.Millisecond // the time that they took to run
	maxLineage      = 64                     // their number
	checkpointEvery = 10 * time.Second       // the age of the first
)

// checkpointer saves the state and the progress of the batches that are done, cuts their lineage, and removes
// the files that are then no longer needed. It saves and removes in the background. Its methods are for one goroutine.
type checkpointer struct {
	graph    *driverGraph
	folder   *folder
	progress *ledger.Progress
	sources  *sourceSet
	tables   *tableSet
	maxHeld  func() int64 // how many bytes one batch may hold
	options  *Options
	watchdog *watchdog

	unsaved    time.Duration // the running time of the batches since the last checkpoint began
	held       int64         // the bytes that those batches hold
	saving     chan saved    // nil unless a checkpoint is being taken
	cleaning   chan error    // nil unless old files are being removed
	background sync.WaitGroup
}

type saved struct {
	name       string
	checkpoint *ledger.Checkpoint
	err        error
}

// add counts a batch that is done towards the next checkpoint.
func (cp *checkpointer) add(done *outcome) {
	cp.held += done.held
	cp.unsaved += time.Duration(done.Took) * time.Microsecond
}

// isDue reports whether the batches since the last checkpoint have done enough work for another.
func (cp *checkpointer) isDue() bool { return cp.unsaved >= maxReplay || cp.held >= cp.maxHeld() }

// saveIfDue adopts a checkpoint that has finished, and begins the next if that is due. It waits only if the batches
// have got too far ahead.
func (cp *checkpointer) saveIfDue(ctx context.Context) error {
	tooFarAhead := len(cp.graph.batches) >= 2*maxLineage || cp.unsaved >= 2*maxReplay || cp.held >= cp.maxHeld()
	if cp.saving != nil && (len(cp.saving) > 0 || tooFarAhead) {
		if err := cp.adopt(ctx, <-cp.saving); err != nil {
			return err
		}
	}
	if cp.saving != nil || len(cp.graph.batches) == 0 {
		return nil
	}
	age := cp.options.Now().Sub(cp.graph.batches[0].Time())
	if cp.isDue() || len(cp.graph.batches) >= maxLineage || age >= checkpointEvery {
		return cp.begin(ctx)
	}
	return nil
}

// saveOpening saves a checkpoint at the start of a run, so that the program and the start position of each new source are
// durable before a batch relies on them.
func (cp *checkpointer) saveOpening(ctx context.Context) error {
	if err := storage.Ensure(ctx, cp.folder.Store, ledger.ProgramName(cp.graph.program.digest), []byte(cp.graph.program.text)); err != nil {
		return err
	}
	opened, err := cp.capture()
	if err != nil {
		return err
	}
	if err := cp.noteLateStart(ctx, opened); err != nil {
		return err
	}
	if err := cp.noteStint(ctx, opened); err != nil {
		return err
	}
	name, err := cp.folder.Save(ctx, opened)
	if err == nil {
		err = cp.folder.MarkEdit(ctx, name, opened)
	}
	if err != nil {
		return err
	}
	// The edit is reported only once it is saved. Otherwise the next start after a crash would report it again.
	if c := cp.folder.Checkpoint; c.Batch > 0 && c.Build != cp.graph.program.version && c.Rewound == nil {
		cp.options.Log.Info("the program has changed", "after_batch", c.Batch)
		if cp.options.OnEdit != nil {
			cp.options.OnEdit(c.Batch)
		}
	}
	cp.folder.Checkpoint = opened
	cp.beginCleaning(ctx, name, opened)
	return nil
}

// noteLateStart stores the sources' positions if some operators start empty although input has been read.
func (cp *checkpointer) noteLateStart(ctx context.Context, c *ledger.Checkpoint) error {
	start := ledger.LateStart{Positions: c.Positions}
	for _, o := range cp.graph.sinks() {
		if slices.ContainsFunc(o.operators, func(op *operator) bool { return c.Mark(op.id).Batches == 0 && op.missed(c).any }) {
			start.Outputs = append(start.Outputs, o.name)
		}
	}
	if start.Outputs == nil || cp.graph.program.text == "" {
		return nil
	}
	return start.Save(ctx, cp.folder.Store, c.Program, c.Batch)
}

// noteStint adds the previous program's stint to the first checkpoint of an edited program.
func (cp *checkpointer) noteStint(ctx context.Context, c *ledger.Checkpoint) error {
	before := cp.folder.Checkpoint
	ended := ledger.Stint{Program: before.Program, Batch: before.Batch, Sinks: slices.Sorted(maps.Keys(before.Sinks))}
	if before.Handover == nil && before.Rewound == nil { // after a rebuild or a rewind, Build names that event and no program
		ended.Build = before.Build
	}
	edited := ended.Program != c.Program || ended.Build != "" && ended.Build != c.Build
	if !edited || ended.Batch == 0 || cp.graph.program.text == "" {
		return nil
	}
	c.Stints = append(slices.Clip(c.Stints), ended)
	return ended.SaveEnd(ctx, cp.folder.Store, before.Positions)
}

// saveNow returns once a checkpoint covers every batch that is done.
func (cp *checkpointer) saveNow(ctx context.Context) (err error) {
	cp.watchdog.waitFor("a checkpoint")
	for err == nil && (cp.saving != nil || cp.folder.Checkpoint.Batch < cp.progress.Batch) {
		if cp.saving == nil {
			err = cp.begin(ctx)
		} else {
			err = cp.adopt(ctx, <-cp.saving)
		}
	}
	return err
}

func (cp *checkpointer) begin(ctx context.Context) error {
	// Cleaning removes every state file that the last checkpoint does not name, so it must end before new files are written.
	if err := cp.awaitCleaning(); err != nil {
		return err
	}
	c, err := cp.capture()
	if err != nil {
		return err
	}
	cp.graph.step(ctx, step{Save: &c.Batch})
	saves, result := cp.graph.saves, make(chan saved, 1)
	cp.saving, cp.unsaved, cp.held = result, 0, 0
	cp.background.Go(func() {
		for i, op := range cp.graph.operators {
			partitions, _, err := saves[i].Submit(ctx, scheduler.Job{Background: true})
			if err != nil {
				result <- saved{err: err}
				return
			}
			c.State[op.id] = ledger.State{Layout: op.Layout, Snapshot: c.State[op.id].Next(partitions)}
		}
		name, err := cp.folder.Save(ctx, c)
		result <- saved{name, c, err}
	})
	return nil
}

// adopt cuts the lineage behind a finished checkpoint, and removes the files that the checkpoint replaces.
func (cp *checkpointer) adopt(ctx context.Context, s saved) error {
	cp.saving = nil
	if s.err != nil {
		return cp.folder.flagDamage(ctx, cp.progress.Batch+1, s.err)
	}
	cp.folder.Checkpoint = s.checkpoint
	cp.graph.step(ctx, step{Saved: new(snapshotsOf(s.checkpoint))})
	cp.beginCleaning(ctx, s.name, s.checkpoint)
	return nil
}

func (cp *checkpointer) beginCleaning(ctx context.Context, name string, c *ledger.Checkpoint) {
	result, needed := make(chan error, 1), cp.retain(name, c)
	cp.cleaning = result
	cp.background.Go(func() {
		err := cp.folder.Clean(ctx, needed) // which checks the epoch
		if err == nil {
			err = cp.graph.cleanSpool(ctx, c)
		}
		result <- err
	})
}

func (cp *checkpointer) awaitCleaning() (err error) {
	if cp.cleaning != nil {
		err, cp.cleaning = <-cp.cleaning, nil
	}
	return err
}

// capture returns a checkpoint of the last batch. Its State is still that of the previous checkpoint, until the caller has
// saved the new state.
func (cp *checkpointer) capture() (*ledger.Checkpoint, error) {
	p, before := cp.graph.Pipeline, cp.folder.Checkpoint
	c := &ledger.Checkpoint{
		Pipeline: before.Pipeline, Program: p.program.digest, Build: p.program.version, Time: cp.options.Now().UnixMicro(),
		Sources: p.sourceNames(), Subscriptions: p.subscriptions(), Sinks: p.sinkSources(), Appending: p.outline.Appending(),
		Operators: p.records(), Places: p.places(), Memos: p.memos,
		Progress: cp.progress.Clone(), Positions: maps.Clone(before.Positions), State: maps.Clone(before.State),
	}
	c.Settled = sets.Without(before.Settled, []string{c.Program})
	c.Stints, c.FormerSinks = before.Stints, sets.Without(before.SinksSoFar(), slices.Collect(maps.Keys(c.Sinks)))
	if before.Rebuilt == c.Build {
		c.Rebuilt = c.Build
	}
	return c, cp.sources.storePositions(c)
}

func snapshotsOf(c *ledger.Checkpoint) checkpoints {
	snapshots := map[string]state.Snapshot{}
	for id, s := range c.State {
		snapshots[id] = s.Snapshot
	}
	return checkpoints{c.Batch, snapshots}
}

// replayable is the greatest number of checkpointed batches whose plans stay in the log.
const replayable = 1000

// retain adds a checkpoint to the history, and returns what the folder must then keep.
func (cp *checkpointer) retain(name string, c *ledger.Checkpoint) ledger.Needs {
	cp.folder.kept = ledger.Thin(append(cp.folder.kept, ledger.Summarise(name, c)), cp.options.History)
	needed := ledger.Needs{Files: map[string]bool{}, Log: c.Batch}
	// A fenced driver may yet log the next plan, with tables of its own.
	needed.AllTables = !cp.folder.appended
	for _, kept := range cp.folder.kept {
		needed.Files[kept.Name] = true
		if kept.Batch >= c.Batch-replayable {
			needed.Log = min(needed.Log, kept.Batch)
		}
		for _, file := range kept.Files {
			needed.Files[file] = true
		}
	}
	// If recovery goes back to an earlier checkpoint, the log can verify the replay of every batch but the last. So the stored
	// input of the last batch stays.
	needed.Input = max(needed.Log, c.Batch-1)
	maps.DeleteFunc(cp.progress.Tables, func(_ string, lastUse int64) bool { return lastUse <= needed.Log })
	tables := slices.AppendSeq(slices.Collect(maps.Keys(cp.progress.Tables)), maps.Values(cp.tables.files))
	tables = slices.AppendSeq(tables, maps.Values(cp.progress.Lent))
	for _, p := range cp.folder.Plans {
		tables = slices.AppendSeq(tables, maps.Values(p.Tables))
	}
	for _, b := range cp.graph.batches {
		tables = slices.AppendSeq(tables, maps.Values(b.plan.Tables))
	}
	for _, file := range tables {
		needed.Files[file] = true
	}
	if cp.options.OnCheckpoint != nil {
		cp.options.OnCheckpoint(slices.Clone(cp.folder.kept))
	}
	return needed
}
