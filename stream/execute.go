package stream

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/scheduler"
)

// Report describes a batch that is done.
type Report struct {
	Batch    int64
	Took     time.Duration
	Read     int64
	Written  int64
	Rejected map[record.Reason]int64
	// Lineage draws the RDDs behind each output. It works only during the callback.
	Lineage func() string
}

// runBatch runs a logged plan and moves past it. If its completion is logged too,
// the sinks have it already, and it runs only to rebuild the state.
func (l *loop) runBatch(ctx context.Context, p *plan, logged *completion) error {
	p.KeepGoing = l.options.KeepGoing || logged != nil
	l.step(step{Run: &run{p, logged != nil}})
	b, done := l.batches[len(l.batches)-1], logged
	var err error
	if logged == nil || len(l.operators) > 0 {
		if done, err = l.execute(ctx, b); err == nil && logged != nil {
			done.Took, err = logged.Took, l.checkReplay(logged, done)
		}
	}
	if err != nil {
		return fmt.Errorf("batch %d: %w", p.Batch, err)
	}
	for _, s := range l.sources {
		if l.torn = s.Advance(p.Splits[s.name]); l.torn != nil {
			return fmt.Errorf("source %s: %w", s.name, l.torn)
		}
	}
	l.progress.advance(p, done)
	l.last, l.unsaved = done, l.unsaved+time.Duration(done.Took)*time.Microsecond
	if logged == nil {
		l.report(b, done)
	}
	return nil
}

// execute runs each output's job and commits it.
func (l *loop) execute(ctx context.Context, b *Batch) (*completion, error) {
	began := time.Now()
	done := &completion{Batch: b.plan.Batch, Time: b.plan.Time}
	notes := map[scheduler.Part][]byte{}
	for i, o := range l.outputs {
		partitions, outcome, err := b.writes[i].Submit(ctx, scheduler.Job{})
		if err != nil {
			return nil, err
		}
		l.logRecomputed(b, outcome)
		maps.Copy(notes, outcome.Notes)
		receipts := make([][]byte, len(partitions))
		for p, w := range partitions {
			receipts[p] = w.Receipt
			done.Written += w.Rows
		}
		if b.published {
			continue
		}
		if err := o.sink.Commit(ctx, b.plan.Batch, receipts); err != nil {
			return nil, fmt.Errorf("sink %s: %w", o.name, err)
		}
	}
	err := b.account(done, notes)
	done.Took = time.Since(began).Microseconds()
	return done, err
}

// account fills in a completion from what the batch's tasks noted.
func (b *Batch) account(done *completion, notes map[scheduler.Part][]byte) error {
	for _, r := range b.states {
		for p := range r.Partitions() {
			about := scheduler.Part{Node: r.Node().ID, Partition: p}
			done.Checksum += binary.LittleEndian.Uint64(notes[about])
			delete(notes, about)
		}
	}
	// A split is read once for each stage that needs it. Its records count once.
	splits := map[string][]tally{}
	done.Latest, done.examples = map[string]map[string]int64{}, map[string]string{}
	for about, note := range notes {
		if about.Node.Scope != b.rc.Name() {
			continue // from recomputing an earlier batch
		}
		read, err := readings.Decode(note)
		if err != nil {
			return err
		}
		r := b.readers[read.Reader]
		if splits[r.source] == nil {
			splits[r.source] = make([]tally, len(b.plan.Splits[r.source]))
		}
		splits[r.source][read.Split].include(read.tally)
		if r.eventTime != nil {
			done.observe(r.clock(), b.plan.Splits[r.source][read.Split].Partition, read.Latest)
		}
	}
	done.Rejected, done.Streaks = map[record.Reason]int64{}, map[string]int64{}
	maps.Copy(done.Streaks, b.plan.Streaks)
	for source, tallies := range splits {
		var read, unusable, longest int64
		for _, t := range tallies {
			read, unusable, longest = read+t.Read, unusable+t.Streak, max(longest, t.Streak)
			for reason, n := range t.Rejected {
				done.Rejected[reason] += n
			}
			done.examples[source] = cmp.Or(done.examples[source], t.Example)
		}
		done.Read += read
		if done.Streaks[source] += unusable; unusable < read {
			done.Streaks[source] = longest
		}
	}
	return nil
}

// include merges in another stage's reading of the same split.
func (t *tally) include(other tally) {
	t.Read, t.Streak, t.Example = other.Read, max(t.Streak, other.Streak), max(t.Example, other.Example)
	for reason, n := range other.Rejected {
		if t.Rejected == nil {
			t.Rejected = map[record.Reason]int64{}
		}
		t.Rejected[reason] = max(t.Rejected[reason], n)
	}
}

func (c *completion) observe(clock, partition string, latest int64) {
	if c.Latest[clock] == nil {
		c.Latest[clock] = map[string]int64{}
	}
	if known, ok := c.Latest[clock][partition]; !ok || latest > known {
		c.Latest[clock][partition] = latest
	}
}

func (l *loop) report(b *Batch, done *completion) {
	if len(done.Rejected) > 0 {
		attrs := []any{"batch", done.Batch}
		for _, reason := range slices.Sorted(maps.Keys(done.Rejected)) {
			attrs = append(attrs, string(reason), done.Rejected[reason])
		}
		l.options.Log.Warn("kept rejected records in streamd.rejected", append(attrs, "example", slices.Max(slices.Collect(maps.Values(done.examples))))...)
	}
	took := time.Duration(done.Took) * time.Microsecond
	l.options.Log.Debug("batch done", "batch", done.Batch, "read", done.Read, "written", done.Written, "took", took)
	if l.options.OnBatch != nil {
		l.options.OnBatch(Report{done.Batch, took, done.Read, done.Written, done.Rejected, func() (text string) {
			for _, w := range b.writes {
				text += w.Lineage()
			}
			return text
		}})
	}
}

func (l *loop) logRecomputed(b *Batch, outcome scheduler.Outcome) {
	if len(outcome.Recomputed) > 0 {
		l.options.Log.Info("recomputed lost partitions from their lineage", "batch", b.plan.Batch, "partitions", outcome.Recomputed)
	}
}
