package operators

import (
	"encoding/binary"
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
)

// ChangeAggregation keeps an aggregate of changing rows up to date. It retracts the old
// result of each group that has changed, and adds the new one unless no row is left.
type ChangeAggregation[In, Out any] struct {
	// Measures says what each accumulator computes.
	Measures []string
	// Global says that there is no GROUP BY: every row has the empty key, and there is a result even if there are no rows.
	Global bool
	// New returns an aggregator for one task. Its Add takes the rows' weights into account.
	New func() ChangeAggregator[In, Out]
}

// A ChangeAggregator is an Aggregator whose results are changes.
type ChangeAggregator[In, Out any] interface {
	Aggregator[In, Out]
	// Weight returns the weight of one row of the loaded chunk.
	Weight(row int) int64
	// Weigh sets the weight of each row in a chunk that Results returned.
	Weigh(results Out, weights []int64) Out
}

// A Multiset is an Accumulator, such as a minimum, that cannot compute its result after a retraction from its partial result alone. It keeps
// all of its group's values in a [Collection]. Add and Merge only gather the changes to that collection, and Resolve applies them.
type Multiset interface {
	Accumulator
	// Resolve applies a slot's changes to the collection that open returns, and brings its partial
	// result up to date. The values must stay valid until the next call.
	Resolve(slot int32, open func() *Collection) error
}

// Traits implements Operator.
func (a *ChangeAggregation[In, Out]) Traits() (Traits, error) {
	return Traits{Kind: KindChangeAggregate, Layout: slices.Sorted(slices.Values(a.Measures)), Retracts: true}, nil
}

// combining returns a plain aggregation that does the map side for this one. It has one more measure,
// which counts the rows. That measure's name is empty, so it sorts first.
func (a *ChangeAggregation[In, Out]) combining() *Aggregation[In, Out] {
	return &Aggregation[In, Out]{Measures: slices.Concat([]string{""}, a.Measures), New: func() Aggregator[In, Out] {
		return &rowCounter[In, Out]{ChangeAggregator: a.New()}
	}}
}

// rowCounter adds the count of rows to an aggregator's measures.
type rowCounter[In, Out any] struct {
	ChangeAggregator[In, Out]
	counts []int64
}

func (c *rowCounter[In, Out]) Accumulators() []Accumulator {
	return slices.Concat([]Accumulator{c}, c.ChangeAggregator.Accumulators())
}

func (c *rowCounter[In, Out]) Add(slots []int32) error {
	for row, slot := range slots {
		c.counts[slot] += c.Weight(row)
	}
	return c.ChangeAggregator.Add(slots)
}

func (c *rowCounter[In, Out]) Resize(n int) {
	c.counts = append(c.counts, make([]int64, max(0, n-len(c.counts)))...)[:n]
}

func (c *rowCounter[In, Out]) Append(dst []byte, slot int32) []byte {
	return binary.AppendVarint(dst, c.counts[slot])
}

func (c *rowCounter[In, Out]) Merge(slots []int32, partials wire.List) error {
	for i, slot := range slots {
		count, _, _ := wire.Int(partials.At(i))
		c.counts[slot] += count
	}
	return nil
}

// Step implements Operator.
func (a *ChangeAggregation[In, Out]) Step(before *rdd.RDD[State], input *rdd.RDD[In], _ Marks) *rdd.RDD[State] {
	plain := a.combining()
	return step(before, plain.combine(input, before.Partitions(), Start), func(out *collector) reducer {
		_, measures := plain.start()
		return &groupReducer{totals: totals{measures: measures}, global: a.Global, out: changeWriter{results: out}}
	})
}

// Results implements Operator.
func (a *ChangeAggregation[In, Out]) Results(after *rdd.RDD[State], _ Mark) *rdd.RDD[Out] {
	return results(after, a.decoder)
}

func (a *ChangeAggregation[In, Out]) decoder() decoder[Out] {
	started, measures := a.combining().start()
	aggregator := started.(ChangeAggregator[In, Out])
	var run writtenChanges
	return func(results []state.Entry) (none Out, err error) {
		run.read(results)
		measures.resize(0)
		for slot, value := range run.more {
			measures.queue(int32(slot), value, len(results))
		}
		if err := measures.merge(len(results)); err != nil {
			return none, err
		}
		chunk, err := aggregator.Results(run.rows, nil)
		if err != nil {
			return none, err
		}
		return aggregator.Weigh(chunk, run.weights), nil
	}
}

// ScanResult implements ResultHolder.
func (a *ChangeAggregation[In, Out]) ScanResult(stored *state.Group, emit rdd.Emit[Out]) error {
	out := changeWriter{results: new(collector)}
	for e := range stored.Between(state.Forever, state.Forever) {
		out.emit(e.Key, 1, e.Value)
	}
	return decodeCollected(out.results, a.decoder, emit)
}

var groupOfEmptyKey = state.GroupOf(shuffle.Hash(nil))

type groupReducer struct {
	totals
	global bool
	out    changeWriter

	belowZero bool     // more rows have been retracted from a group than it had
	old       [][]byte // each slot's stored value, or nil
	members   Collection
	roots     rootWarmer
}

func (r *groupReducer) group(stored *state.Group, frames [][]byte, w *state.Writer) error {
	r.old = r.old[:0]
	if r.global && stored.Number() == groupOfEmptyKey {
		r.slotOf(stored, nil)
	}
	stored.Warm(frames...)
	for _, frame := range frames {
		for in := range state.Entries(frame) {
			slot := r.slotOf(stored, in.Key)
			r.queue(slot, in.Value, r.len())
		}
	}
	if r.len() == 0 {
		return nil
	}
	if err := r.resolve(stored, w); err != nil {
		return err
	}
	slot := 0
	err := r.drain(func(_ int64, key, value []byte) {
		r.replace(key, r.old[slot], value, w)
		slot++
	})
	if r.belowZero {
		return errNeverAdded
	}
	return err
}

// slotOf returns a key's slot, which starts from its stored value.
func (r *groupReducer) slotOf(stored *state.Group, key []byte) int32 {
	slot, added := r.intern(state.Forever, key)
	if added {
		old, found := stored.Get(state.Forever, r.hash(slot), key)
		r.old = append(r.old, old)
		if found {
			r.queue(slot, old, r.len())
		}
	}
	return slot
}

func (r *groupReducer) resolve(stored *state.Group, w *state.Writer) error {
	err := r.merge(r.len())
	for tag, accumulator := range r.accumulators {
		multiset, ok := accumulator.(Multiset)
		var key []byte
		var opened bool
		open := func() *Collection {
			r.members.open(stored, key, uint16(tag))
			opened = true
			return &r.members
		}
		for slot := int32(0); ok && err == nil && int(slot) < r.len(); slot++ {
			r.roots.before(slot, &r.index, stored, uint16(tag))
			_, key = r.at(slot)
			opened = false
			err = multiset.Resolve(slot, open)
			if opened {
				r.members.save(w)
			}
		}
	}
	return err
}

// replace stores a group's new value. It also retracts the old result and adds the new one, unless only the count of rows has changed.
func (r *groupReducer) replace(key, old, value []byte, w *state.Writer) {
	rows, measures, _ := wire.Bytes(value)
	_, oldMeasures, _ := wire.Bytes(old)
	count, _, _ := wire.Int(rows)
	had, has := old != nil, count > 0 || r.global
	r.belowZero = r.belowZero || count < 0 && !r.global
	if has && string(value) != string(old) {
		w.Put(state.Forever, key, value)
	} else if had && !has {
		w.Delete(state.Forever, key)
	}
	if had == has && string(measures) == string(oldMeasures) {
		return
	}
	if had {
		r.out.emit(key, -1, old)
	}
	if has {
		r.out.emit(key, 1, value)
	}
}

func (*groupReducer) finish() outcome { return outcome{alarm: Never} }
