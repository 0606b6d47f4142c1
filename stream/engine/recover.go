package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
)

// recover brings a pipeline that has been opened to where the log ends.
func (l *loop) recover(ctx context.Context) error {
	l.watchdog.waitFor("the lookup tables")
	if err := l.loadTables(ctx); err != nil {
		return err
	}
	return l.catchUp(ctx)
}

// catchUp runs the logged plans, and only then changes to the run's own number of partitions.
func (l *loop) catchUp(ctx context.Context) error {
	if err := l.replay(ctx); err != nil {
		return err
	}
	if err := l.checkpointNow(ctx); err != nil {
		return err
	}
	return l.repartition(ctx, l.rc.Partitions())
}

func (l *loop) repartition(ctx context.Context, partitions int) error {
	if partitions == l.start.Partitions {
		return nil
	}
	if err := l.checkpointNow(ctx); err != nil {
		return err
	}
	return l.startFromCheckpoint(ctx, partitions)
}

// open starts the state, the sources and the sinks from the checkpoint.
func (l *loop) open(ctx context.Context) error {
	if l.Checkpoint == nil {
		l.Checkpoint = ledger.NewCheckpoint()
	}
	if err := l.identify(l.Checkpoint); err != nil {
		return err
	}
	effects := l.compare(l.Checkpoint, l.version)
	if err := effects.refusal(); err != nil && !l.options.AcceptChanges {
		return err
	} else if r := l.Checkpoint.Rewound; err != nil && r != nil {
		r.Unnoted, r.Unmirrored = "", false // so that the next start does not ask again
	}
	if l.Checkpoint.Build != l.version {
		for _, e := range effects {
			l.options.Log.Info(e.Text)
		}
	}
	for err := l.load(ctx); err != nil; err = l.load(ctx) {
		if err := l.goBack(ctx, err); err != nil {
			return err
		}
	}
	if l.Passed != nil {
		l.options.Log.Warn("going on from an earlier checkpoint and the log", "batch", l.Checkpoint.Batch, "because", l.Passed)
	}
	for _, s := range l.sources {
		if err := l.openSource(ctx, s); err != nil {
			return fmt.Errorf("source %s: %w", s.name, err)
		}
	}
	if err := l.inherit(ctx); err != nil {
		return err
	}
	if l.Name == "" { // a new identity is durable before a sink sees it
		if err := l.saveOpening(ctx); err != nil {
			return err
		}
		return l.openSinks(ctx)
	}
	// Until the sinks and the replay have agreed, a file that is lost or damaged can still be restored.
	if err := l.openSinks(ctx); err != nil || l.Passed != nil && len(l.Plans) > 0 && l.Checkpoint.Build == l.version {
		return err
	}
	return l.saveOpening(ctx)
}

func (l *loop) load(ctx context.Context) (err error) {
	l.progress = l.Checkpoint.Clone()
	l.progress.Totals, err = ledger.TotalsOf(ctx, l.Store, l.Checkpoint)
	if err != nil {
		return err
	}
	l.forgetStaleClocks()
	partitions := l.rc.Partitions()
	if len(l.Plans) > 0 {
		partitions = l.Plans[0].Partitions
	}
	if err := l.verifyIfFlagged(ctx); err != nil {
		return err
	}
	if err := l.adaptState(ctx, partitions); err != nil {
		return err
	}
	return l.startFromCheckpoint(ctx, partitions)
}

// flagDamage returns a failure. If that is a damaged file, the next start reads all of the state, and so can go back
// to an earlier checkpoint. A start otherwise reads only part of a large state.
func (l *loop) flagDamage(ctx context.Context, failure error) error {
	if _, damaged := errors.AsType[*storage.DamagedError](failure); damaged {
		return errors.Join(failure, l.Raise(ctx, ledger.Damaged, l.progress.Batch+1))
	}
	return failure
}

func (l *loop) verifyIfFlagged(ctx context.Context) error {
	raised, err := l.RaisedAfter(ctx, ledger.Damaged, l.Checkpoint.Batch)
	if err != nil || !raised {
		return err
	}
	for _, stored := range l.Checkpoint.State {
		if err := stored.Verify(ctx, l.Store); err != nil {
			return err
		}
	}
	return nil
}

// goBack changes to an earlier checkpoint, if this one failed to load for a damaged file which that can do without.
func (l *loop) goBack(ctx context.Context, failure error) error {
	for _, stored := range l.Checkpoint.State {
		err := stored.Verify(ctx, l.Store)
		damage, found := errors.AsType[*storage.DamagedError](err)
		if !found || l.Checkpoint.Build != l.version {
			continue
		}
		spoilt := func(c ledger.Summary) bool {
			return slices.ContainsFunc(c.Files, func(file string) bool { return l.Store.Path(file) == damage.Path })
		}
		l.Passed, l.kept = damage, slices.DeleteFunc(l.kept, spoilt)
		l.History, err = l.Earlier(ctx, l.Store, func(c *ledger.Checkpoint) bool { return !spoilt(ledger.Summarise("", c)) })
		return err
	}
	return failure
}

// saveOpening makes the program, and where each new source starts, durable before a batch relies on them.
func (l *loop) saveOpening(ctx context.Context) error {
	if err := storage.Ensure(ctx, l.Store, ledger.ProgramName(l.program), []byte(l.text)); err != nil {
		return err
	}
	if c := l.Checkpoint; c.Batch > 0 && c.Build != l.version && c.Rewound == nil {
		l.options.Log.Info("the program has changed", "after_batch", c.Batch)
	}
	opened, err := l.capture()
	if err != nil {
		return err
	}
	name, err := l.Save(ctx, opened)
	if err == nil {
		err = l.MarkEdit(ctx, name, opened)
	}
	if err != nil {
		return err
	}
	l.Checkpoint = opened
	l.beginCleaning(ctx, name, opened)
	return nil
}

func (l *loop) startOf(partitions int) *start {
	return &start{identity: identity{l.Checkpoint.Pipeline, l.Epoch}, checkpoints: snapshotsOf(l.Checkpoint), Partitions: partitions, Operators: l.labels()}
}

// startFromCheckpoint loads the checkpoint's state into so many partitions. Doing so before
// any batch finds a damaged file at once.
func (l *loop) startFromCheckpoint(ctx context.Context, partitions int) error {
	l.watchdog.waitFor("the state to be loaded")
	l.step(ctx, step{Start: l.startOf(partitions)})
	for _, load := range l.loads {
		if _, _, err := load.Submit(ctx, scheduler.Job{}); err != nil {
			return err
		}
	}
	return nil
}

func (l *loop) openSinks(ctx context.Context) error {
	from := connector.Resume{Done: max(l.Checkpoint.Batch, l.Planned()-1), Planned: l.Planned(), Share: l.options.ShareSink}
	positions := l.Checkpoint.Outputs
	if len(l.Plans) > 1 {
		positions = l.Plans[len(l.Plans)-1].Before.Outputs
	}
	for _, o := range l.sinks() {
		from.Position = positions[o.name]
		if err := l.openSink(ctx, o, from); errors.Is(err, connector.ErrSinkAhead) {
			return fmt.Errorf("%w. If this is the newest checkpoint, it has lost %s or the last file in %s",
				err, l.Store.Path(ledger.LogName(from.Planned+1)), l.Store.Path("checkpoints"))
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (l *loop) openSink(ctx context.Context, o *output, from connector.Resume) error {
	if err := l.CheckEpoch(ctx); err != nil {
		return err
	}
	l.watchdog.waitFor("the sink " + o.name)
	if err := o.sink.Open(ctx, o.describe(l.start.identity), from); err != nil {
		return fmt.Errorf("sink %s: %w", o.name, err)
	}
	return nil
}

// replay runs the logged plans again, removing each that it finishes.
func (l *loop) replay(ctx context.Context) error {
	for ; len(l.Plans) > 0; l.Plans = l.Plans[1:] {
		p := l.Plans[0]
		var logged *ledger.Completion
		if len(l.Plans) > 1 {
			logged = l.Plans[1].Before
		}
		// The batch may have failed for lack of room in rejected/, and files may have been moved away since.
		if logged == nil {
			if err := l.boundRejected(ctx, l.options.RejectedBytes/4); err != nil {
				return err
			}
		}
		l.takeOver(p)
		// A sink knows the partitions of a batch by their numbers.
		if err := l.repartition(ctx, p.Partitions); err != nil {
			return err
		}
		if err := l.runBatch(ctx, p, logged); err != nil {
			return err
		}
	}
	l.progress.Lent, l.Passed = nil, nil
	return nil
}

// checkReplay compares the replay of a batch with what the log says of its first run.
func (l *loop) checkReplay(p *ledger.Plan, logged, again *ledger.Completion) error {
	if l.options.AcceptChanges || logged.Matches(again, p) {
		return nil
	}
	// The release that wrote format 1 dropped some rows wrongly. SQL is replayed by its stored text, so only the input can have changed.
	if p.Format == 0 && l.text != "" && logged.Read == again.Read {
		return nil
	}
	cause := "the input, the variables or the program's code have changed since"
	if len(p.Kept) > 0 { // whose input is gone only if a checkpoint has covered it
		cause += fmt.Sprintf(", or the last file in %s is missing", l.Store.Path("checkpoints"))
	}
	return fmt.Errorf("its replay differs from its first run (%s): %s. "+
		"Start once as before and stop cleanly, or pass --accept-changes to go on from the replay", logged.Difference(again), cause)
}
