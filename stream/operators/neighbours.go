package operators

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/state"
)

// Neighbours keeps each key's rows in order, for a function such as lag whose result for a row depends on the rows
// around it. For each run of rows around some changes, called a stretch, it gives the rows twice: as they were, and as
// they are. The caller computes the function on both, and retracts the old results.
type Neighbours[In, Out any] struct {
	// A row's result depends on at most so many rows before it and after it. Either may be AllRows.
	Before, After int64
	// NewNear, unless it is nil, returns one task's test of the sort keys of two adjacent rows. If the test returns
	// false, no result depends on rows from both sides of that gap, as between two sessions.
	NewNear func() func(earlier, later []byte) bool

	// A change's value is a key that sorts as bytes, and then the row. Its note is the length of that key.
	NewEncoder func() ChangeEncoder[In]
	NewDecoder func() func(*Stretches) (Out, error)
}

// AllRows is more rows than any key has.
const AllRows = 1 << 60

// Stretches is some of the results of [Neighbours], in order. Each copy of a row is listed separately.
type Stretches struct {
	Rows [][]byte
	// Numbers is the same for the rows of one version of one stretch, and differs among a key's stretches and versions in a batch.
	Numbers []int64
	// Weights is -1 if the row's result is to be retracted, 1 if it is to be added, and 0 if the row is
	// only an input to its neighbours' results.
	Weights []int64
}

// Traits implements Operator.
func (*Neighbours[In, Out]) Traits() (Traits, error) {
	return Traits{Kind: KindNeighbours, Retracts: true}, nil
}

// Step implements Operator.
func (n *Neighbours[In, Out]) Step(before *rdd.RDD[State], input *rdd.RDD[In], _ Marks) *rdd.RDD[State] {
	return step(before, routeChanges(input, before.Partitions(), n.NewEncoder), func(out *collector) reducer {
		t := &stretchTurn{before: n.Before, after: n.After, out: changeWriter{results: out}}
		if n.NewNear != nil {
			t.near = n.NewNear()
		}
		return &changeReducer{turn: t.run, tags: []uint16{0}, results: out}
	})
}

// Results implements Operator.
func (n *Neighbours[In, Out]) Results(after *rdd.RDD[State], _ Mark) *rdd.RDD[Out] {
	return results(after, n.decoder)
}

func (n *Neighbours[In, Out]) decoder() decoder[Out] {
	decode := n.NewDecoder()
	var run writtenChanges
	var stretches Stretches
	return func(results []state.Entry) (Out, error) {
		run.read(results)
		stretches = Stretches{run.rows, stretches.Numbers[:0], run.weights}
		for _, more := range run.more {
			number, _, _ := wire.Int(more)
			stretches.Numbers = append(stretches.Numbers, number)
		}
		return decode(&stretches)
	}
}

// HeldRows implements RowHolder.
func (*Neighbours[In, Out]) HeldRows(stored *state.Group) iter.Seq[HeldRow] {
	return rowsInCollections(stored, afterSortKey)
}

// ScanResult implements ResultHolder. All the rows of a key are one stretch, with a number that no batch gives.
func (n *Neighbours[In, Out]) ScanResult(stored *state.Group, emit rdd.Emit[Out]) error {
	out, number := changeWriter{results: new(collector)}, binary.AppendVarint(nil, -1)
	for held := range n.HeldRows(stored) {
		for range held.Copies {
			out.emit(held.Row, 1, number)
		}
	}
	return decodeCollected(out.results, n.decoder, emit)
}

// stretchTurn applies the changes of one key. On each side of its changes, a stretch includes before+after unchanged
// rows: the rows whose results may change, and the rows that those results depend on.
type stretchTurn struct {
	before, after int64
	near          func(earlier, later []byte) bool
	out           changeWriter

	rows              Collection
	stretch           []versioned
	leading, trailing int64 // how many unchanged rows it has at each end
	number            []byte
}

// versioned is a row with its number of copies before the batch and after it.
type versioned struct {
	Member
	copies [2]int64
}

func (t *stretchTurn) run(stored *state.Group, key []byte, changes []Member, w *state.Writer) error {
	changes = Consolidate(changes)
	t.rows.open(stored, key, 0)
	for rest, number := changes, int64(0); len(rest) > 0; number += 2 {
		t.gatherBefore(rest[0])
		rest = t.gatherFrom(rest)
		t.emit(0, number, -1)
		t.emit(1, number+1, 1)
	}
	if err := t.rows.Apply(changes, nil); err != nil {
		return err
	}
	t.rows.save(w)
	return nil
}

// reaches reports whether a stretch continues across the gap between two rows, given how many unchanged rows it already has at that end.
func (t *stretchTurn) reaches(unchanged int64, earlier, later Member) bool {
	return unchanged < t.before+t.after && (t.near == nil || t.near(earlier.Value[:earlier.Note], later.Value[:later.Note]))
}

// addUnchanged adds as many copies of a row as an end of the stretch still needs.
func (t *stretchTurn) addUnchanged(m Member, unchanged *int64) {
	copies := min(m.Count, t.before+t.after-*unchanged)
	t.stretch, *unchanged = append(t.stretch, versioned{m, [2]int64{copies, copies}}), *unchanged+copies
}

// gatherBefore starts a stretch with the rows before its first change.
func (t *stretchTurn) gatherBefore(change Member) {
	t.stretch, t.leading, t.trailing = t.stretch[:0], 0, 0
	later := change
	for m := range t.rows.below(change.Value) {
		if !t.reaches(t.leading, m, later) {
			break
		}
		t.addUnchanged(m, &t.leading)
		later = m
	}
	slices.Reverse(t.stretch)
}

// gatherFrom completes the stretch, and returns the changes that are beyond it.
func (t *stretchTurn) gatherFrom(changes []Member) (rest []Member) {
	rest = changes
	// take adds the next row, which had so many copies before the batch. It returns false if the stretch ends before that row.
	take := func(m Member, copies int64) bool {
		if len(rest) < len(changes) && !t.reaches(t.trailing, t.stretch[len(t.stretch)-1].Member, m) {
			return false
		}
		if len(rest) == 0 || byValue(rest[0], m) != 0 {
			t.addUnchanged(m, &t.trailing)
			return true
		}
		t.stretch, t.trailing, rest = append(t.stretch, versioned{m, [2]int64{copies, copies + rest[0].Count}}), 0, rest[1:]
		return true
	}
	for m := range t.rows.from(changes[0].Value) {
		for len(rest) > 0 && byValue(rest[0], m) < 0 {
			if !take(rest[0], 0) {
				return rest
			}
		}
		if !take(m, m.Count) {
			return rest
		}
	}
	for len(rest) > 0 && take(rest[0], 0) {
		continue
	}
	return rest
}

// emit gives one version of the stretch.
func (t *stretchTurn) emit(version int, number, sign int64) {
	var rows, at int64
	for _, m := range t.stretch {
		rows += m.copies[version]
	}
	from, to := t.leading-t.after, rows-max(t.trailing-t.before, 0)
	t.number = binary.AppendVarint(t.number[:0], number)
	for _, m := range t.stretch {
		for range m.copies[version] {
			weight := sign
			if at < from || at >= to {
				weight = 0
			}
			t.out.emit(afterSortKey(m.Member), weight, t.number)
			at++
		}
	}
}
