package operators

import (
	"encoding/binary"
	"iter"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
)

// The operators in this file convert between the changes of a table and its whole contents. Both store
// each row as a key, whose value is the row's number of copies.

// countedRows gives the rows in one group of such a state.
func countedRows(stored *state.Group) iter.Seq[HeldRow] {
	return func(yield func(HeldRow) bool) {
		for row, value := range Keys(stored) {
			copies, _, _ := wire.Int(value)
			if !yield(HeldRow{Row: row, Copies: copies}) {
				return
			}
		}
	}
}

// Contents takes the changes of a table, and gives all of its rows in every batch.
type Contents[In, Out any] struct {
	// The key of each change is its whole row.
	NewEncoder func() ChangeEncoder[In]
	NewDecoder func() ChangeDecoder[Out]
}

// Traits implements Operator.
func (*Contents[In, Out]) Traits() (Traits, error) {
	return Traits{Kind: KindContents, Retracts: true, Revises: true}, nil
}

// Step implements Operator.
func (c *Contents[In, Out]) Step(before *rdd.RDD[State], input *rdd.RDD[In], marks Marks) *rdd.RDD[State] {
	return step(before, routeChanges(input, before.Partitions(), c.NewEncoder), func(results *collector) reducer {
		out := changeWriter{results: results}
		var changes []Member
		var value []byte
		return &keyReducer{results: results, marks: marks, unsorted: true, everyKey: true, alarm: Never, handle: func(k *Key) error {
			copies, _, _ := wire.Int(k.State)
			for _, e := range k.Events {
				changes = DecodeMembers(changes[:0], e.Value)
				copies += changes[0].Count
			}
			if copies < 0 {
				return errNeverAdded
			}
			k.State = nil
			if copies > 0 {
				out.emit(k.Bytes, copies)
				value = binary.AppendVarint(value[:0], copies)
				k.State = value
			}
			return nil
		}}
	})
}

// Results implements Operator.
func (c *Contents[In, Out]) Results(after *rdd.RDD[State], _ Mark) *rdd.RDD[Out] {
	return results(after, changeDecoder(c.NewDecoder))
}

// HeldRows implements RowHolder.
func (*Contents[In, Out]) HeldRows(stored *state.Group) iter.Seq[HeldRow] { return countedRows(stored) }

// A Snapshot is one version of the whole contents of a table.
type Snapshot struct {
	// Version differs whenever the rows do.
	Version string
	// Rows calls add with each encoded row.
	Rows func(add func(row []byte)) error
}

// Differences takes versions of a table that is read whole, and gives the changes from each to the next.
// Its input has the same Snapshot in each partition of the state, so it needs no shuffle.
type Differences[Out any] struct {
	NewDecoder func() ChangeDecoder[Out]
}

// Traits implements Operator.
func (*Differences[Out]) Traits() (Traits, error) {
	return Traits{Kind: KindSnapshot, Retracts: true}, nil
}

// Step implements Operator.
func (*Differences[Out]) Step(before *rdd.RDD[State], input *rdd.RDD[Snapshot], _ Marks) *rdd.RDD[State] {
	return stepWith(before, input, func(input rdd.Partition[Snapshot], before *state.Version, out *collector) (State, error) {
		snapshots, err := input.Rows()
		if err != nil {
			return State{}, err
		}
		noFrames := func(rdd.Emit[[]byte]) error { return nil }
		return reduce(before, noFrames, out, func(out *collector) reducer {
			return &differenceReducer{Snapshot: snapshots[0], Range: before.Range, out: changeWriter{results: out}}
		})
	})
}

// Results implements Operator.
func (d *Differences[Out]) Results(after *rdd.RDD[State], _ Mark) *rdd.RDD[Out] {
	return results(after, changeDecoder(d.NewDecoder))
}

// HeldRows implements RowHolder.
func (*Differences[Out]) HeldRows(stored *state.Group) iter.Seq[HeldRow] { return countedRows(stored) }

// ScanResult implements ResultHolder.
func (d *Differences[Out]) ScanResult(stored *state.Group, emit rdd.Emit[Out]) error {
	out := changeWriter{results: new(collector)}
	for held := range countedRows(stored) {
		out.emit(held.Row, held.Copies)
	}
	return decodeCollected(out.results, changeDecoder(d.NewDecoder), emit)
}

type differenceReducer struct {
	Snapshot
	state.Range
	out     changeWriter
	byGroup [][]byte // the snapshot's rows as members, once a group has needed them
}

// Each group stores the Version of the snapshot that it holds, under the empty key in versionBucket.
const versionBucket = 0

func (r *differenceReducer) group(stored *state.Group, _ [][]byte, w *state.Writer) error {
	if version, _ := stored.Get(versionBucket, shuffle.Hash(nil), nil); string(version) == r.Version {
		return nil
	}
	if r.byGroup == nil {
		r.byGroup = make([][]byte, state.Groups)
		err := r.Rows(func(row []byte) {
			if group := state.GroupOf(shuffle.Hash(row)); r.From <= group && group < r.To {
				r.byGroup[group] = AppendMember(r.byGroup[group], Member{Value: row, Count: 1})
			}
		})
		if err != nil {
			return err
		}
	}
	changes := DecodeMembers(nil, r.byGroup[stored.Number()])
	for held := range countedRows(stored) {
		changes = append(changes, Member{Value: held.Row, Count: -held.Copies})
	}
	w.Put(versionBucket, nil, []byte(r.Version))
	for _, c := range Consolidate(changes) {
		r.out.emit(c.Value, c.Count)
		addCopies(stored, c, w)
	}
	return nil
}

// addCopies stores a row as a keyReducer would, with no timers.
func addCopies(stored *state.Group, change Member, w *state.Writer) {
	old, _ := stored.Get(state.Forever, shuffle.Hash(change.Value), change.Value)
	_, _, old = splitTimers(old)
	copies, _, _ := wire.Int(old)
	if copies+change.Count == 0 {
		w.Delete(state.Forever, change.Value)
		return
	}
	w.Put(state.Forever, change.Value, binary.AppendVarint(appendTimers(nil, Never, Never), copies+change.Count))
}

func (*differenceReducer) finish() outcome { return outcome{alarm: Never} }
