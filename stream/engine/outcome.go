package engine

import (
	"cmp"
	"maps"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
)

// outcome is a batch's logged completion, plus the details that are not logged.
type outcome struct {
	ledger.Completion
	held     int64                 // the bytes that the batch holds in memory until a checkpoint
	dropped  int64                 // rows that a join left out, since a lookup table had nothing for them
	samples  map[string][]string   // by output
	sizes    map[string]state.Size // by operator
	due      map[string]int64      // by operator, the least operators.State.Due of its partitions
	examples map[string]string     // by source, one rejected record's position and error

	rejectedResults int64
}

// account fills in an outcome from the batch's notes.
func (b *Batch) account(done *outcome) error {
	// A split is seen by each stage that needs it. Its records count once.
	splits := map[string][]tally{}
	var results []tally
	done.sizes, done.due = map[string]state.Size{}, map[string]int64{}
	done.Latest, done.Alarm, done.held = map[string]map[string]int64{}, operators.Never, done.held+b.shuffled
	for _, encoded := range b.notes {
		n, err := notes.Decode(encoded)
		if err != nil {
			return err
		}
		done.held, done.Checksum, done.Unmatched = done.held+n.Held, done.Checksum+n.Checksum, done.Unmatched+n.Unmatched
		done.dropped += n.Dropped
		if s := n.State; s != nil {
			done.Alarm, done.sizes[s.Operator] = min(done.Alarm, s.Alarm), done.sizes[s.Operator].Plus(s.Size)
			if due, known := done.due[s.Operator]; s.Due != nil && (!known || *s.Due < due) {
				done.due[s.Operator] = *s.Due
			}
		}
		if n.Results != nil {
			results = append(results, *n.Results)
		}
		if n.Reading == nil {
			continue
		}
		r := b.readers[n.Reading.Reader]
		source, planned := r.source.name, b.plan.Splits[r.source.name]
		if splits[source] == nil {
			splits[source] = make([]tally, max(1, len(planned))) // the records of a retry count as one split
		}
		splits[source][n.Reading.Split].include(n.Reading.tally)
		// Retried records are out of their order, so they do not move the watermark.
		if r.eventTime != nil && b.plan.Retry == nil {
			done.observe(r.clock(), planned[n.Reading.Split].Partition, n.Reading.Latest)
		}
	}
	done.count(splits, b.plan.Streaks)
	if b.plan.Retry != nil {
		done.Retried = done.Read
	}
	done.Filtered = max(0, done.Read-done.Used-ledger.CountRejected(done.Rejected))
	for _, t := range results {
		done.reject("", t)
		done.rejectedResults += ledger.CountRejected(t.Rejected)
	}
	return nil
}

func (c *outcome) count(splits map[string][]tally, streaks map[string]int64) {
	c.Rejected, c.Streaks, c.examples = map[record.Reason]int64{}, map[string]int64{}, map[string]string{}
	maps.Copy(c.Streaks, streaks)
	for source, tallies := range splits {
		var read, unusable, longest int64
		for _, t := range tallies {
			read, unusable, longest = read+t.Read, unusable+t.Streak, max(longest, t.Streak)
			c.Used += t.Used
			c.reject(source, t)
		}
		c.Read += read
		c.Streaks[source] += unusable
		if unusable < read {
			c.Streaks[source] = longest
		}
	}
}

func (c *outcome) reject(source string, t tally) {
	for reason, n := range t.Rejected {
		c.Rejected[reason] += n
	}
	c.Stored, c.examples[source] = c.Stored+t.Stored, cmp.Or(c.examples[source], t.Example)
}

// include merges in another stage's reading of the same split.
func (t *tally) include(other tally) {
	t.Read, t.Streak, t.Example = other.Read, max(t.Streak, other.Streak), max(t.Example, other.Example)
	t.Used, t.Stored = max(t.Used, other.Used), t.Stored+other.Stored
	for reason, n := range other.Rejected {
		if t.Rejected == nil {
			t.Rejected = map[record.Reason]int64{}
		}
		t.Rejected[reason] = max(t.Rejected[reason], n)
	}
	// A record that one stage used and another rejected counts as rejected.
	t.Used = min(t.Used, max(0, t.Read-ledger.CountRejected(t.Rejected)))
}

func (c *outcome) observe(clock, partition string, latest int64) {
	if c.Latest[clock] == nil {
		c.Latest[clock] = map[string]int64{}
	}
	if known, ok := c.Latest[clock][partition]; !ok || latest > known {
		c.Latest[clock][partition] = latest
	}
}
