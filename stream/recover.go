package stream

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// recover brings the pipeline to where the log ends.
func (l *loop) recover(ctx context.Context) error {
	if err := l.open(ctx); err != nil {
		return err
	}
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
	if l.checkpoint == nil {
		l.checkpoint = newCheckpoint()
	}
	if err := l.compare(l.checkpoint).refusal(); err != nil && !l.options.AcceptChanges {
		return err
	}
	for err := l.load(ctx); err != nil; err = l.load(ctx) {
		if err := l.goBack(ctx, err); err != nil {
			return err
		}
	}
	if l.passed != nil {
		l.options.Log.Warn("going on from an earlier checkpoint and the log", "batch", l.checkpoint.Batch, "because", l.passed)
	}
	for _, s := range l.sources {
		if err := s.Open(ctx, l.checkpoint.Positions[s.name]); err != nil {
			return fmt.Errorf("source %s: %w", s.name, err)
		}
	}
	if err := l.inherit(ctx); err != nil {
		return err
	}
	if l.name == "" { // a new identity is durable before a sink sees it
		if err := l.saveOpening(ctx); err != nil {
			return err
		}
		return l.openSinks(ctx)
	}
	// Until the sinks and the replay have agreed, a file that is lost or damaged can still be restored.
	if err := l.openSinks(ctx); err != nil || l.passed != nil && len(l.plans) > 0 && l.checkpoint.Build == l.version {
		return err
	}
	return l.saveOpening(ctx)
}

func (l *loop) load(ctx context.Context) error {
	l.progress = l.checkpoint.clone()
	partitions := l.rc.Partitions()
	if len(l.plans) > 0 {
		partitions = l.plans[0].Partitions
	}
	if err := l.adaptState(ctx, partitions); err != nil {
		return err
	}
	return l.startFromCheckpoint(ctx, partitions)
}

// goBack changes to an earlier checkpoint, if this one failed to load for a damaged file which that can do without.
func (l *loop) goBack(ctx context.Context, failure error) error {
	for _, stored := range l.checkpoint.State {
		err := stored.Scan(ctx, l.store, state.RangeOf(0, 1), func(*state.Group) error { return nil })
		damage, found := errors.AsType[*storage.DamagedError](err)
		if !found || l.checkpoint.Build != l.version {
			continue
		}
		spoilt := func(c Checkpoint) bool {
			return slices.ContainsFunc(c.files, func(file string) bool { return l.store.Path(file) == damage.Path })
		}
		l.passed, l.kept = damage, slices.DeleteFunc(l.kept, spoilt)
		l.history, err = l.earlier(ctx, l.store, func(c *checkpoint) bool { return !spoilt(summarise("", c)) })
		return err
	}
	return failure
}

// saveOpening makes the program, and where each new source starts, durable before a batch relies on them.
func (l *loop) saveOpening(ctx context.Context) error {
	if err := storage.Ensure(ctx, l.store, "programs/"+l.program, []byte(l.text)); err != nil {
		return err
	}
	opened, err := l.capture()
	if err != nil {
		return err
	}
	name, err := l.save(ctx, opened)
	if err == nil {
		err = l.markEdit(ctx, name, opened)
	}
	if err != nil {
		return err
	}
	l.checkpoint = opened
	l.beginCleaning(ctx, name, opened)
	return nil
}

func newCheckpoint() *checkpoint {
	var id [8]byte
	_, _ = rand.Read(id[:]) // never fails
	return &checkpoint{
		Pipeline: hex.EncodeToString(id[:]), Positions: map[string]json.RawMessage{},
		progress: progress{Clocks: map[string]windows.Clock{}, Marks: map[string]operators.Mark{}, Tables: map[string]int64{}, Alarm: operators.Never},
	}
}

func (l *loop) startOf(partitions int) *start {
	return &start{identity: identity{l.checkpoint.Pipeline, l.epoch}, checkpoints: l.checkpoint.snapshots(), Partitions: partitions}
}

// startFromCheckpoint loads the checkpoint's state into so many partitions. Doing so before
// any batch finds a damaged file at once.
func (l *loop) startFromCheckpoint(ctx context.Context, partitions int) error {
	l.step(ctx, step{Start: l.startOf(partitions)})
	for _, load := range l.loads {
		if _, _, err := load.Submit(ctx, scheduler.Job{}); err != nil {
			return err
		}
	}
	return nil
}

func (l *loop) openSinks(ctx context.Context) error {
	from := Resume{Done: max(l.checkpoint.Batch, l.planned()-1), Planned: l.planned(), Share: l.options.ShareSink}
	positions := l.checkpoint.Outputs
	if len(l.plans) > 1 {
		positions = l.plans[len(l.plans)-1].Before.Outputs
	}
	for _, o := range l.sinks() {
		from.Position = positions[o.name]
		if err := l.openSink(ctx, o, from); errors.Is(err, ErrSinkAhead) {
			return fmt.Errorf("%w. If this is the newest checkpoint, it has lost %s or the last file in %s",
				err, l.store.Path(logName(from.Planned+1)), l.store.Path("checkpoints"))
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (l *loop) openSink(ctx context.Context, o *output, from Resume) error {
	if err := l.checkEpoch(ctx); err != nil {
		return err
	}
	if err := o.sink.Open(ctx, o.describe(l.start.identity), from); err != nil {
		return fmt.Errorf("sink %s: %w", o.name, err)
	}
	return nil
}

// replay runs the logged plans again, removing each that it finishes.
func (l *loop) replay(ctx context.Context) error {
	for ; len(l.plans) > 0; l.plans = l.plans[1:] {
		p := l.plans[0]
		var logged *completion
		if len(l.plans) > 1 {
			logged = l.plans[1].Before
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
	l.progress.Lent, l.passed = nil, nil
	return nil
}

// checkReplay compares the replay of a batch with what the log says of its first run.
func (l *loop) checkReplay(p *plan, logged, again *completion) error {
	if l.options.AcceptChanges || logged.matches(again) {
		return nil
	}
	cause := "the input, the variables or the program's code have changed since"
	if len(p.Kept) > 0 { // whose input is gone only if a checkpoint has covered it
		cause += fmt.Sprintf(", or the last file in %s is missing", l.store.Path("checkpoints"))
	}
	return fmt.Errorf("its replay differs from its first run (%s): %s. "+
		"Start once as before and stop cleanly, or pass --accept-changes to go on from the replay", logged.difference(again), cause)
}

func (c *completion) matches(again *completion) bool {
	return c.Read == again.Read && c.Written == again.Written && c.Checksum == again.Checksum
}

func (c *completion) difference(again *completion) string {
	return fmt.Sprintf("read %d, was %d; wrote %d, was %d; state %x, was %x", again.Read, c.Read, again.Written, c.Written, again.Checksum, c.Checksum)
}
