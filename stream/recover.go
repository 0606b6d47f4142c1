package stream

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// finishEdited replays, with the program that planned them, the batches that an
// edit must not apply to. If that program fails on the batch in doubt, as when the
// edit mends it, that batch is left to the new program.
func (l *loop) finishEdited(ctx context.Context, edited *Pipeline) error {
	if err := l.open(ctx); err != nil {
		return err
	}
	err := l.replay(ctx)
	failure, _ := errors.AsType[*scheduler.Failure](err)
	if passing := ctx.Err() != nil || failure != nil && failure.Retry; len(l.plans) == 1 && !passing && l.cutsLike(edited) {
		l.options.Log.Warn("the edited program takes over the last batch, on which the earlier one fails", "error", err)
	} else if err != nil {
		return err
	}
	return l.finish(ctx)
}

// cutsLike reports whether the partitions of each output that two programs share have the same
// records behind them. A sink may already have some partitions of the batch in doubt.
func (p *Pipeline) cutsLike(other *Pipeline) bool {
	return !slices.ContainsFunc(p.outputs, func(o *output) bool {
		return slices.ContainsFunc(other.outputs, func(theirs *output) bool {
			return theirs.name == o.name && (len(theirs.operators) != len(o.operators) ||
				!slices.EqualFunc(theirs.direct, o.direct, func(a, b *reader) bool { return a.source.name == b.source.name }))
		})
	})
}

// recover brings the pipeline to where the log ends.
func (l *loop) recover(ctx context.Context) error {
	if err := l.open(ctx); err != nil {
		return err
	}
	if err := l.loadTables(ctx); err != nil {
		return err
	}
	if len(l.plans) == 0 {
		return nil
	}
	if err := l.replay(ctx); err != nil {
		return err
	}
	if err := l.checkpointNow(ctx); err != nil || l.start.Partitions == l.rc.Partitions() {
		return err
	}
	return l.startFromCheckpoint(ctx, l.rc.Partitions())
}

// open starts the sources, the state and the sinks from the checkpoint.
func (l *loop) open(ctx context.Context) error {
	c := l.checkpoint
	if c == nil {
		c = newCheckpoint()
	}
	if err := l.compare(c).refusal(); err != nil && !l.options.AcceptChanges {
		return err
	}
	for _, s := range l.sources {
		if err := s.Open(ctx, c.Positions[s.name]); err != nil {
			return fmt.Errorf("source %s: %w", s.name, err)
		}
	}
	l.checkpoint, l.progress = c, c.clone()
	partitions := l.rc.Partitions()
	if len(l.plans) > 0 {
		partitions = l.plans[0].Partitions
	}
	if err := l.adaptState(ctx, partitions); err != nil {
		return err
	}
	if err := l.startFromCheckpoint(ctx, partitions); err != nil {
		return err
	}
	// The identity, and where each new source starts, are durable before they are used.
	if err := l.storeProgram(ctx, l.text); err != nil {
		return err
	}
	opened, err := l.capture()
	if err != nil {
		return err
	}
	name, err := l.save(ctx, opened)
	if err != nil {
		return err
	}
	l.checkpoint = opened
	l.beginCleaning(ctx, name, opened)
	return l.openSinks(ctx)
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
	from := Resume{Done: l.checkpoint.Batch, Planned: l.checkpoint.Batch, Share: l.options.ShareSink}
	if len(l.plans) > 0 {
		from.Planned += int64(len(l.plans))
		from.Done = from.Planned - 1
	}
	for _, o := range l.sinks() {
		if err := l.checkEpoch(ctx); err != nil {
			return err
		}
		if err := o.sink.Open(ctx, o.describe(l.start.identity), from); err != nil {
			return fmt.Errorf("sink %s: %w", o.name, err)
		}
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
		if err := l.runBatch(ctx, p, logged); err != nil {
			return err
		}
	}
	return nil
}

// takeOver fits a plan to the program that is to run it, which may have been edited since. A Go
// job's plans do not show that.
func (l *loop) takeOver(p *plan) {
	tables := map[string]string{}
	if maps.Copy(tables, l.tables); p.Program == l.program {
		maps.Copy(tables, p.Tables)
	}
	p.Program, p.Tables = l.program, tables
	marks := map[string]operators.Marks{}
	for _, op := range l.operators {
		m, planned := p.Marks[op.id]
		if before := l.progress.mark(op); !planned || m.Before != before {
			m = op.advance(before, windows.Beginning, p.Time)
		}
		marks[op.id] = m
	}
	p.Marks = marks
}

// checkReplay compares the replay of a batch with what the log says of its first run.
func (l *loop) checkReplay(logged, again *completion) error {
	if l.options.AcceptChanges || logged.matches(again) {
		return nil
	}
	return fmt.Errorf("its replay differs from its first run (%s): the input, the variables or the program's code have changed since. "+
		"Start once as before and stop cleanly, or pass --accept-changes to go on from the replay", logged.difference(again))
}

func (c *completion) matches(again *completion) bool {
	return c.Read == again.Read && c.Written == again.Written && c.Checksum == again.Checksum
}

func (c *completion) difference(again *completion) string {
	return fmt.Sprintf("read %d, was %d; wrote %d, was %d; state %x, was %x", again.Read, c.Read, again.Written, c.Written, again.Checksum, c.Checksum)
}
