package rdd

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/scheduler"
)

// Broadcast returns, in every process, a deep copy of the driver's value as it is now. Tasks
// that read the copy give the same rows when they are run again, whatever becomes of the
// original. Nothing may change it.
func Broadcast[T any](c *Context, value T) (frozen T, err error) {
	values, err := codec.For[T]()
	if err != nil {
		return frozen, err
	}
	encoded, err := Outside(c, func() ([]byte, error) { return values.Encode(value), nil })
	if err != nil {
		return frozen, err
	}
	return values.Decode(encoded)
}

// Copier returns a function that makes deep copies of an encodable type, such as a [Combiner]'s Start may need.
func Copier[T any]() func(T) T { return codec.Copier[T]() }

// Accumulator sums what tasks add to it. An operator's additions for a partition count once that partition
// has been computed in full, and they count only once, even if it is recomputed.
type Accumulator[V any] struct {
	ctx    *Context
	node   *scheduler.Node
	merge  func(a, b V) V
	values codec.Codec[V]
	err    error

	mu    sync.Mutex
	heard map[scheduler.Part][]byte
}

// NewAccumulator returns an accumulator that starts from the zero value and sums with merge,
// which may change its first argument and return it.
func NewAccumulator[V any](c *Context, merge func(sum, value V) V) *Accumulator[V] {
	a := &Accumulator[V]{ctx: c, node: c.node("accumulator", 0), merge: merge, heard: map[scheduler.Part][]byte{}}
	a.values, a.err = codec.For[V]()
	a.node.Hear = func(n scheduler.Note) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.heard[n.About] = n.Value
	}
	c.graph.Add(a.node)
	return a
}

// NewCounter returns an accumulator of integers.
func NewCounter(c *Context) *Accumulator[int] {
	return NewAccumulator(c, func(sum, n int) int { return sum + n })
}

type tally[V any] struct {
	of  *Accumulator[V]
	sum V
}

func (t *tally[V]) Encode() []byte { return t.of.values.Encode(t.sum) }

// Add adds a value, for the operator that was given t.
func (a *Accumulator[V]) Add(t *Task, value V) {
	if a.err == nil {
		own := t.Tally(a.node, func() scheduler.Tally { return &tally[V]{of: a} }).(*tally[V])
		own.sum = a.merge(own.sum, value)
	}
}

// Value returns the sum so far. Every process calls it, outside any task.
func (a *Accumulator[V]) Value() (V, error) {
	return Outside(a.ctx, func() (sum V, _ error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		for _, part := range slices.SortedFunc(maps.Keys(a.heard), func(a, b scheduler.Part) int {
			return cmp.Or(cmp.Compare(a.Node.Scope, b.Node.Scope), a.Node.N-b.Node.N, a.Partition-b.Partition)
		}) {
			value, err := a.values.Decode(a.heard[part])
			if err != nil {
				return sum, err
			}
			sum = a.merge(sum, value)
		}
		return sum, nil
	})
}
