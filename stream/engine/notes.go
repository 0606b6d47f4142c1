package engine

import (
	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/state"
)

// note is what a task tells the driver about a partition that it has computed.
type note struct {
	Results   *tally // the counts of an operator's results, if any were rejected
	Reading   *reading
	Held      int64 // the bytes that stay in memory until a checkpoint
	Checksum  uint64
	State     *stateNote
	Unmatched int64
	Dropped   int64 // how many of the unmatched rows the join dropped
}

// stateNote is about one partition of an operator's state.
type stateNote struct {
	Operator string
	Alarm    int64
	Due      *int64
	state.Size
}

// reading is about one split.
type reading struct {
	Reader, Split int
	Latest        int64
	tally
}

var notes = codec.Must[note]()

// A notebook holds one operator's notes in one batch. A later note on the same page replaces the earlier one, so a task that
// runs twice counts once.
type notebook scheduler.ID

// notebooks returns the scope of the batch's notebooks, which differs from that of every RDD.
func (b *Batch) notebooks() string { return b.rc.Name() + " notes" }

func (b *Batch) notebook() notebook {
	b.noted++
	return notebook{Scope: b.notebooks(), N: b.noted}
}

func (book notebook) write(t *rdd.Task, page int, n note) {
	t.Note(scheduler.Part{Node: scheduler.ID(book), Partition: page}, notes.Encode(n))
}

// Unmatched is called while a lookup join is built. Each of the join's tasks calls the returned function at its end, with the
// number of rows that had no match, and the number of those that it dropped.
func (b *Batch) Unmatched() func(t *rdd.Task, rows, dropped int64) {
	book := b.notebook()
	return func(t *rdd.Task, rows, dropped int64) {
		if rows > 0 {
			book.write(t, t.Partition(), note{Unmatched: rows, Dropped: dropped})
		}
	}
}

// observe takes the outcome of each action of the batch. A program may run several at once.
func (b *Batch) observe(outcome scheduler.Outcome) {
	b.observing.Lock()
	defer b.observing.Unlock()
	b.shuffled, b.runs = b.shuffled+outcome.Shuffled, append(b.runs, outcome.Runs...)
	for about, encoded := range outcome.Notes {
		// Notes in other scopes are a program's own, or come from recomputing an earlier batch.
		if about.Node.Scope == b.notebooks() {
			b.notes[about] = encoded
		}
	}
}
