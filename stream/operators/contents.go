package operators

import (
	"encoding/binary"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
)

// The operators in this file go between the changes of a table and its whole contents. Both store
// each row as a key, with its number of copies.

func storedCopies(stored *state.Group, row []byte) int64 {
	encoded, _ := stored.Get(state.Forever, shuffle.Hash(row), row)
	copies, _ := takeInt(encoded)
	return copies
}

func putCopies(w *state.Writer, row []byte, copies int64) {
	if copies == 0 {
		w.Delete(state.Forever, row)
		return
	}
	var encoded [binary.MaxVarintLen64]byte
	w.Put(state.Forever, row, binary.AppendVarint(encoded[:0], copies))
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
			copies, _ := takeInt(k.State)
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
	return rdd.Zip(input, before, "state", func(t *rdd.Task, input rdd.Partition[Snapshot], before rdd.Partition[State], emit rdd.Emit[State]) error {
		return input.Each(func(snapshot Snapshot) error {
			return before.Each(func(before State) error {
				noFrames := func(rdd.Emit[[]byte]) error { return nil }
				after, err := reduce(before.Version, noFrames, &collector{task: t}, func(out *collector) reducer {
					return &differenceReducer{Snapshot: snapshot, Range: before.Range, out: changeWriter{results: out}}
				})
				if err != nil {
					return err
				}
				return emit.One(after)
			})
		})
	}).Pin()
}

// Results implements Operator.
func (d *Differences[Out]) Results(after *rdd.RDD[State], _ Mark) *rdd.RDD[Out] {
	return results(after, changeDecoder(d.NewDecoder))
}

type differenceReducer struct {
	Snapshot
	state.Range
	out     changeWriter
	byGroup [][]byte // the snapshot's rows as members, once a group has needed them
}

// Each group keeps the version that it has under the empty key in versionBucket.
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
	for e := range stored.Between(state.Forever, state.Forever) {
		copies, _ := takeInt(e.Value)
		changes = append(changes, Member{Value: e.Key, Count: -copies})
	}
	w.Put(versionBucket, nil, []byte(r.Version))
	for _, c := range Consolidate(changes) {
		r.out.emit(c.Value, c.Count)
		putCopies(w, c.Value, storedCopies(stored, c.Value)+c.Count)
	}
	return nil
}

func (*differenceReducer) finish() outcome { return outcome{alarm: Never} }
