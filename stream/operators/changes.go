package operators

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// The operators over changing rows take and give changes. A change is a row with a weight, which says how many
// copies of the row are added, or are retracted if it is negative. An update is a retraction and an addition.
// The changes of one batch have no order: together they lead from one version of a table to the next.

// A ChangeEncoder takes changes from chunks of type C, for one task.
type ChangeEncoder[C any] interface {
	// Load takes a chunk and describes its rows.
	Load(chunk C) (Rows, error)
	// Change returns one row of the loaded chunk as the fields of a [Member], with the row's weight as the
	// count. Equal rows must have equal values. The value is valid until the next call.
	Change(row int) (value []byte, count, note int64)
}

// A ChangeDecoder builds a chunk from encoded rows and their weights, for one task. The
// chunk is valid until the next call.
type ChangeDecoder[C any] func(rows [][]byte, weights []int64) (C, error)

// changeAsRow makes an Encoder of a ChangeEncoder, so that route can shuffle changes.
type changeAsRow[C any] struct{ ChangeEncoder[C] }

func (e changeAsRow[C]) Append(dst []byte, row int) []byte {
	value, count, note := e.Change(row)
	return appendMember(dst, value, count, note)
}

func changesAsRows[C any](start func() ChangeEncoder[C]) func() Encoder[C] {
	return func() Encoder[C] { return changeAsRow[C]{start()} }
}

func routeChanges[C any](input *rdd.RDD[C], partitions int, start func() ChangeEncoder[C]) *rdd.RDD[[]byte] {
	return route(input, partitions, windows.Beginning, changesAsRows(start), skipNone)
}

// flagBits is how many bits fromRight and nullKey take.
const flagBits = 2

// changeReducer calls turn once for each key that has changes. The function may reorder the changes.
type changeReducer struct {
	turn    func(stored *state.Group, key []byte, changes []Member, w *state.Writer) error
	tags    []uint16 // the tags of the collections that turn opens, so that they can be prefetched
	sided   bool     // the changes come from an EitherEncoder, whose flags become the last flagBits of their notes
	results *collector

	inbox
	roots   rootWarmer
	changes []Member
}

func (r *changeReducer) group(stored *state.Group, frames [][]byte, w *state.Writer) error {
	if len(frames) == 0 {
		return nil
	}
	stored.Sweep(frames...)
	r.keys.Reset()
	r.fill(frames)
	for id, arrivals := range r.byKey() {
		r.roots.before(id, &r.keys, stored, r.tags...)
		r.changes = slices.Grow(r.changes[:0], len(arrivals))[:len(arrivals)]
		for i, number := range arrivals {
			r.take(&r.changes[i], r.valueOf(number))
		}
		if err := r.turn(stored, r.keys.Key(id), r.changes, w); err != nil {
			return err
		}
	}
	return r.results.cancelled()
}

func (r *changeReducer) take(m *Member, change []byte) {
	if r.sided {
		m.take(change[1:])
		m.Note = m.Note<<flagBits | int64(change[0])
	} else {
		m.take(change)
	}
}

func (*changeReducer) finish() outcome { return outcome{alarm: Never} }

// changeWriter adds changes to a task's results. Each change is an entry whose key is the row. Its
// value is the weight, followed by any bytes that the operator adds.
type changeWriter struct {
	results *collector
	value   []byte
}

func (c *changeWriter) emit(row []byte, weight int64, more ...[]byte) {
	c.value = binary.AppendVarint(c.value[:0], weight)
	for _, part := range more {
		c.value = append(c.value, part...)
	}
	c.results.put(state.Forever, row, c.value)
}

// writtenChanges is some of the entries that a changeWriter wrote, decoded.
type writtenChanges struct {
	rows, more [][]byte
	weights    []int64
}

func (c *writtenChanges) read(results []state.Entry) {
	c.rows, c.more, c.weights = c.rows[:0], c.more[:0], c.weights[:0]
	for _, e := range results {
		weight, more, _ := wire.Int(e.Value)
		c.rows, c.more, c.weights = append(c.rows, e.Key), append(c.more, more), append(c.weights, weight)
	}
}

// changeDecoder returns the decoder for an operator whose results are only rows and weights.
func changeDecoder[C any](start func() ChangeDecoder[C]) func() decoder[C] {
	return func() decoder[C] {
		decode := start()
		var run writtenChanges
		return func(results []state.Entry) (C, error) {
			run.read(results)
			return decode(run.rows, run.weights)
		}
	}
}

// HeldRow is a row in the state of an operator over changes.
type HeldRow struct {
	Side   int // of a join: 0 is the left
	Row    []byte
	Copies int64
}

// A RowHolder is an operator over changes whose state is rows.
type RowHolder interface {
	// HeldRows gives the rows in one group of the state.
	HeldRows(stored *state.Group) iter.Seq[HeldRow]
}

// A ResultHolder is an operator over changes that can give its whole result from its state, as a refill needs.
type ResultHolder[Out any] interface {
	// ScanResult gives the part of the result that belongs to one group of the state. All the weights are positive.
	ScanResult(stored *state.Group, emit rdd.Emit[Out]) error
}

// collections yields the key and the tag of each of a group's collections.
func collections(stored *state.Group) iter.Seq2[[]byte, uint16] {
	return func(yield func([]byte, uint16) bool) {
		for _, e := range slices.Collect(stored.Between(rootBucket, rootBucket)) {
			if !yield(e.Key[:len(e.Key)-2], binary.BigEndian.Uint16(e.Key[len(e.Key)-2:])) {
				return
			}
		}
	}
}

// rowsInCollections yields the members of all of a group's collections. The lowest bit of a collection's tag says which side of a join it is.
func rowsInCollections(stored *state.Group, rowOf func(Member) []byte) iter.Seq[HeldRow] {
	return func(yield func(HeldRow) bool) {
		var c Collection
		for key, tag := range collections(stored) {
			c.open(stored, key, tag)
			for m := range c.All() {
				if !yield(HeldRow{int(tag & fromRight), rowOf(m), m.Count}) {
					return
				}
			}
		}
	}
}

// afterSortKey returns the row of a member whose value is a sort key and then a row. The member's note is the sort key's length.
func afterSortKey(m Member) []byte { return m.Value[m.Note:] }
