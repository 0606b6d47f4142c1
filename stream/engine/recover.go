package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/stream/internal/format1"
	"github.com/streamd/streamd/stream/internal/rebuild"
	"github.com/streamd/streamd/stream/ledger"
)

// recovery brings a pipeline from its checkpoint to where the log ends. It fits the stored state to the program, opens the
// sources and sinks, and has the logged plans run again.
type recovery struct {
	graph       *driverGraph
	folder      *folder
	progress    *ledger.Progress // which it sets from the checkpoint
	sources     *sourceSet
	sinks       *sinkSet
	tables      *tableSet
	checkpoints checkpointSaver
	runBatch    func(ctx context.Context, p *ledger.Plan, logged *ledger.Completion) error
	options     *Options
	watchdog    *watchdog
}

// checkpointSaver is what recovery needs of the checkpointer.
type checkpointSaver interface {
	saveOpening(ctx context.Context) error
	saveNow(ctx context.Context) error
	awaitCleaning() error
}

// resume reads the lookup tables and catches up with the log. It must be called after open.
func (r *recovery) resume(ctx context.Context) error {
	r.watchdog.waitFor("the lookup tables")
	if err := r.tables.loadAll(ctx); err != nil {
		return err
	}
	return r.catchUp(ctx)
}

// catchUp runs the logged plans with the number of partitions that they were planned for, and then changes to the number that
// this run asks for.
func (r *recovery) catchUp(ctx context.Context) error {
	if err := r.replay(ctx); err != nil {
		return err
	}
	if err := r.checkpoints.saveNow(ctx); err != nil {
		return err
	}
	return r.repartition(ctx, r.graph.rc.Partitions())
}

func (r *recovery) repartition(ctx context.Context, partitions int) error {
	if partitions == r.graph.start.Partitions {
		return nil
	}
	if err := r.checkpoints.saveNow(ctx); err != nil {
		return err
	}
	return r.startFromCheckpoint(ctx, partitions)
}

// open starts the state, the sources and the sinks from the checkpoint.
func (r *recovery) open(ctx context.Context) error {
	if r.folder.Checkpoint == nil {
		r.folder.Checkpoint = ledger.NewCheckpoint()
	}
	if err := r.graph.pair(r.folder.Checkpoint); err != nil {
		return err
	}
	if err := r.sinks.repair.Begin(ctx, r.folder.Checkpoint); err != nil {
		return err
	}
	if err := r.checkEdit(); err != nil {
		return err
	}
	for err := r.load(ctx); err != nil; err = r.load(ctx) {
		if err := r.goBack(ctx, err); err != nil {
			return err
		}
	}
	if r.folder.Passed != nil {
		r.options.Log.Warn("going on from an earlier checkpoint and the log", "batch", r.folder.Checkpoint.Batch, "because", r.folder.Passed)
	}
	r.graph.joinSubscribers(r.folder.Checkpoint.Pipeline, r.folder.Epoch)
	if err := r.sources.open(ctx, r.folder.Checkpoint); err != nil {
		return err
	}
	if err := r.sinks.findUnfilled(ctx); err != nil {
		return err
	}
	if err := r.inherit(ctx); err != nil {
		return err
	}
	// If the earlier program has published a part of the unfinished batch, neither program's rejected records say for sure
	// which rows the sinks lack.
	if len(r.folder.Plans) > 0 && r.folder.Checkpoint.Build != r.graph.program.version {
		if err := r.folder.DoubtRejected(ctx, r.folder.Planned()); err != nil {
			return err
		}
	}
	if r.folder.Name == "" { // a new pipeline, whose identity must be durable before a sink sees it
		if err := r.checkpoints.saveOpening(ctx); err != nil {
			return err
		}
		return r.sinks.openAll(ctx)
	}
	if err := r.sinks.openAll(ctx); err != nil {
		return err
	}
	// After going back past a damaged checkpoint, nothing is saved until the replay has agreed with the log.
	// Until then the user can still restore the damaged file.
	if r.folder.Passed != nil && len(r.folder.Plans) > 0 && r.folder.Checkpoint.Build == r.graph.program.version {
		return nil
	}
	return r.checkpoints.saveOpening(ctx)
}

// checkEdit refuses a program that would lose state or give wrong results, unless the user accepts that.
func (r *recovery) checkEdit() error {
	c := r.folder.Checkpoint
	if err := r.graph.checkRetractions(c); err != nil {
		return err
	}
	effects := r.graph.compare(c)
	refusal := r.graph.refusalOf(effects, c)
	if refusal != nil && !r.options.AcceptChanges {
		return refusal
	}
	if refusal != nil {
		rebuild.AcceptRewindEffects(c)
	}
	// A rebuild has logged its own effects, and the state that it computed is not "kept".
	if c.Build != r.graph.program.version && !c.Handover.IsRebuild() {
		for _, e := range effects {
			r.options.Log.Info(e.Text)
		}
	}
	for _, warning := range r.graph.warnings {
		r.options.Log.Warn(warning.Text)
	}
	return nil
}

// load takes the progress and the state from the checkpoint.
func (r *recovery) load(ctx context.Context) (err error) {
	*r.progress = r.folder.Checkpoint.Clone()
	r.progress.Totals, err = ledger.TotalsOf(ctx, r.folder.Store, r.folder.Checkpoint)
	if err != nil {
		return err
	}
	r.forgetStaleClocks()
	partitions := r.graph.rc.Partitions()
	if len(r.folder.Plans) > 0 {
		partitions = r.folder.Plans[0].Partitions
	}
	if err := r.folder.verifyIfFlagged(ctx); err != nil {
		return err
	}
	if err := r.adaptState(ctx, partitions); err != nil {
		return err
	}
	return r.startFromCheckpoint(ctx, partitions)
}

// goBack switches to an earlier checkpoint if this one has a damaged state file that the earlier one does not need. Otherwise
// it returns the failure.
func (r *recovery) goBack(ctx context.Context, failure error) error {
	for _, stored := range r.folder.Checkpoint.State {
		err := format1.Readable(stored.Snapshot).Verify(ctx, r.folder.Store)
		damage, found := errors.AsType[*storage.DamagedError](err)
		if !found || r.folder.Checkpoint.Build != r.graph.program.version {
			continue
		}
		spoilt := func(c ledger.Summary) bool {
			return slices.ContainsFunc(c.Files, func(file string) bool { return r.folder.Store.Path(file) == damage.Path })
		}
		r.folder.Passed, r.folder.kept = damage, slices.DeleteFunc(r.folder.kept, spoilt)
		r.folder.History, err = r.folder.Earlier(ctx, r.folder.Store, func(c *ledger.Checkpoint) bool { return !spoilt(ledger.Summarise("", c)) })
		return err
	}
	return failure
}

func (r *recovery) startOf(partitions int) *start {
	c := r.folder.Checkpoint
	return &start{identity: identity{c.Pipeline, r.folder.Epoch}, checkpoints: snapshotsOf(c), Partitions: partitions, Operators: r.graph.labels()}
}

// startFromCheckpoint loads the checkpoint's state into the given number of partitions. Loading before the first batch finds a
// damaged file at once.
func (r *recovery) startFromCheckpoint(ctx context.Context, partitions int) error {
	r.watchdog.waitFor("the state to be loaded")
	r.graph.step(ctx, step{Start: r.startOf(partitions)})
	for _, load := range r.graph.loads {
		if _, _, err := load.Submit(ctx, scheduler.Job{}); err != nil {
			return err
		}
	}
	return nil
}

// replay runs the logged plans again, and drops each from folder.Plans once it is done.
func (r *recovery) replay(ctx context.Context) error {
	for ; len(r.folder.Plans) > 0; r.folder.Plans = r.folder.Plans[1:] {
		p := r.folder.Plans[0]
		var logged *ledger.Completion
		if len(r.folder.Plans) > 1 {
			logged = r.folder.Plans[1].Before
		}
		// The batch may have failed for lack of room in rejected/, and files may have been moved away since.
		if logged == nil {
			if err := r.folder.boundRejected(ctx, r.progress, r.options, r.options.RejectedBytes/4); err != nil {
				return err
			}
		}
		r.takeOver(p)
		if h := r.progress.Handover; h.IsRebuild() && p.Retry != nil {
			p.Retry.Rebuild = &ledger.Rebuild{After: r.progress.Batch, Silent: h.Silent}
		}
		if logged == nil {
			p.Owe(r.progress)
		}
		// A sink's markers identify the partitions of a batch by number, so the batch must have as many as when it first ran.
		if err := r.repartition(ctx, p.Partitions); err != nil {
			return err
		}
		if err := r.runBatch(ctx, p, logged); err != nil {
			return err
		}
	}
	r.progress.Lent, r.folder.Passed = nil, nil
	return nil
}
