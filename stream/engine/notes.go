package engine

import (
	"cmp"
	"maps"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
)

// note is what a task tells the driver about a partition that it has computed.
type note struct {
	Results   *tally // of an operator, if any were rejected
	Reading   *reading
	Held      int64 // bytes, until a checkpoint
	Checksum  uint64
	State     *stateNote
	Unmatched int64
}

// stateNote is about one partition of an operator's state.
type stateNote struct {
	Operator string
	Alarm    int64
	state.Size
}

// reading is about one split.
type reading struct {
	Reader, Split int
	Latest        int64
	tally
}

var notes = codec.Must[note]()

// A notebook takes one operator's notes in one batch. It keeps the last for each page.
type notebook scheduler.ID

// notebooks is the scope of the batch's notebooks, which no node has.
func (b *Batch) notebooks() string { return b.rc.Name() + " notes" }

func (b *Batch) notebook() notebook {
	b.noted++
	return notebook{Scope: b.notebooks(), N: b.noted}
}

func (book notebook) write(t *rdd.Task, page int, n note) {
	t.Note(scheduler.Part{Node: scheduler.ID(book), Partition: page}, notes.Encode(n))
}

// Unmatched returns, for an operator that is being built, the function by which each of its
// tasks says at its end how many rows a lookup table had nothing for.
func (b *Batch) Unmatched() func(t *rdd.Task, rows int64) {
	book := b.notebook()
	return func(t *rdd.Task, rows int64) {
		if rows > 0 {
			book.write(t, t.Partition(), note{Unmatched: rows})
		}
	}
}

// observe takes the outcome of each action of the batch. A program may run several at once.
func (b *Batch) observe(outcome scheduler.Outcome) {
	b.observing.Lock()
	defer b.observing.Unlock()
	b.shuffled, b.runs = b.shuffled+outcome.Shuffled, append(b.runs, outcome.Runs...)
	for about, encoded := range outcome.Notes {
		// Others are a program's own, or come from recomputing an earlier batch.
		if about.Node.Scope == b.notebooks() {
			b.notes[about] = encoded
		}
	}
}

// outcome is how a batch ended, with what is not logged.
type outcome struct {
	ledger.Completion
	held     int64                 // bytes that it takes until a checkpoint
	samples  map[string][]string   // by output
	sizes    map[string]state.Size // by operator
	examples map[string]string     // by source, of a rejected record
}

// account fills in an outcome from the batch's notes.
func (b *Batch) account(done *outcome) error {
	// A split is seen by each stage that needs it. Its records count once.
	splits := map[string][]tally{}
	var results []tally
	done.sizes = map[string]state.Size{}
	done.Latest, done.Alarm, done.held = map[string]map[string]int64{}, operators.Never, done.held+b.shuffled
	for _, encoded := range b.notes {
		n, err := notes.Decode(encoded)
		if err != nil {
			return err
		}
		done.held, done.Checksum, done.Unmatched = done.held+n.Held, done.Checksum+n.Checksum, done.Unmatched+n.Unmatched
		if s := n.State; s != nil {
			done.Alarm, done.sizes[s.Operator] = min(done.Alarm, s.Alarm), done.sizes[s.Operator].Plus(s.Size)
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
			splits[source] = make([]tally, len(planned))
		}
		if splits[source][n.Reading.Split].include(n.Reading.tally); r.eventTime != nil {
			done.observe(r.clock(), planned[n.Reading.Split].Partition, n.Reading.Latest)
		}
	}
	done.count(splits, b.plan.Streaks)
	done.Filtered = max(0, done.Read-done.Used-total(done.Rejected))
	for _, t := range results {
		done.reject("", t)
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
		if c.Streaks[source] += unusable; unusable < read {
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
	t.Used = min(t.Used, max(0, t.Read-total(t.Rejected)))
}

func total(rejected map[record.Reason]int64) (n int64) {
	for _, some := range rejected {
		n += some
	}
	return n
}

func (c *outcome) observe(clock, partition string, latest int64) {
	if c.Latest[clock] == nil {
		c.Latest[clock] = map[string]int64{}
	}
	if known, ok := c.Latest[clock][partition]; !ok || latest > known {
		c.Latest[clock][partition] = latest
	}
}
