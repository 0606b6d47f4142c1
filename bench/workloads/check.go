package workloads

import (
	"fmt"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"
)

// Answer is the rows that a workload must give, in any order.
type Answer struct {
	// Revised says that a key's row may be written several times, and only the last is compared. Any
	// counters must grow from one version to the next.
	Revised       bool
	key, counters []string // columns
	// keyed says that a message replaces the row with the same message key, and a tombstone deletes it.
	keyed bool

	rows     map[digest]int32 // how often each comes
	optional []digest         // of windows that only the end of the input closes
}

func newAnswer() Answer { return Answer{rows: map[digest]int32{}} }

func (a *Answer) add(row digest) { a.rows[row]++ }

// addWindow adds the row of a window, which is optional if it holds the closing records.
func (a *Answer) addWindow(spec Spec, end int64, row digest) {
	if end > spec.time(spec.Records)+closingDelay {
		a.optional = append(a.optional, row)
	} else {
		a.add(row)
	}
}

// Check compares one run's output with the answer.
type Check struct {
	answer Answer
	reader rowReader
	owed   map[digest]int32    // rows that may still come
	latest map[digest]revision // by key, if rows are revised
}

type revision struct {
	row      digest
	counters [3]int64
}

// follows fails for a row that is written twice, or out of order.
func (r revision) follows(last revision) bool {
	for i, counter := range r.counters {
		if counter < last.counters[i] {
			return false
		}
	}
	return r.counters[0] > last.counters[0]
}

// NewCheck starts checking one run's output.
func (a Answer) NewCheck() *Check {
	c := &Check{answer: a, reader: rowReader{names: map[string]string{}}}
	if a.Revised || a.keyed {
		c.latest = make(map[digest]revision, len(a.rows))
	} else {
		c.owed = a.all()
	}
	return c
}

func (a Answer) all() map[digest]int32 {
	rows := maps.Clone(a.rows)
	for _, row := range a.optional {
		rows[row]++
	}
	return rows
}

// Add takes the next row, a JSON object. The rows of one key must come in the order written.
func (c *Check) Add(row []byte) error { return c.AddMessage(nil, row) }

// AddMessage is Add for a row that has a message key. A nil row is a tombstone.
func (c *Check) AddMessage(messageKey, row []byte) error {
	if c.answer.keyed && row == nil {
		delete(c.latest, digest(xxh3.Hash(messageKey)))
		return nil
	}
	fields, err := c.reader.read(row)
	if err != nil {
		return fmt.Errorf("the row %q: %w", row, err)
	}
	var next revision
	for _, f := range fields {
		next.row += f.digest
	}
	if c.answer.keyed {
		c.latest[digest(xxh3.Hash(messageKey))] = next
		return nil
	}
	if !c.answer.Revised {
		if left, known := c.owed[next.row]; !known {
			return fmt.Errorf("the row %s is not in the answer", row)
		} else if left == 0 {
			return fmt.Errorf("the row %s repeats an earlier one", row)
		}
		c.owed[next.row]--
		return nil
	}

	var key digest
	for _, f := range fields {
		if slices.Contains(c.answer.key, f.name) {
			key += f.digest
		} else if i := slices.Index(c.answer.counters, f.name); i >= 0 {
			next.counters[i] = f.integer
		}
	}
	if last, seen := c.latest[key]; seen && c.answer.counters != nil && !next.follows(last) {
		return fmt.Errorf("the row %s repeats or undoes an earlier one", row)
	}
	c.latest[key] = next
	return nil
}

// Done says whether the rows so far are the whole answer.
func (c *Check) Done() error {
	owed := c.owed
	if c.latest != nil {
		owed = c.answer.all()
		wrong := 0
		for _, last := range c.latest {
			owed[last.row]--
			if owed[last.row] < 0 {
				wrong++
			}
		}
		if wrong > 0 {
			return fmt.Errorf("%d keys end with a row that is not in the answer", wrong)
		}
	}
	missing := 0
	for row, left := range owed {
		if left > 0 && !slices.Contains(c.answer.optional, row) {
			missing += int(left)
		}
	}
	if missing > 0 {
		return fmt.Errorf("%d rows are missing", missing)
	}
	return nil
}
