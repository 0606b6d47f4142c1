package rdd

import (
	"cmp"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/internal/spill"
)

// GroupByKey gives each key with all its values, in their order in r. The values of one key must fit in memory.
func GroupByKey[K comparable, V any](r *RDD[Pair[K, V]], by ...Partitioner[K]) *RDD[Pair[K, []V]] {
	p := partitionerFor(r.ctx, by, PartitionerOf(r))
	m := matching[K, V, V]{keyerFor(r), r.encoding(), r.encoding()}
	return Transform(partitionBy(r, "groupByKey", p), "group", func(t *Task, in Partition[Pair[K, V]], emit Emit[Pair[K, []V]]) error {
		out := &chunker[Pair[K, []V]]{t: t, emit: emit}
		none := func(Emit[Pair[K, V]]) error { return nil }
		return out.finish(m.cogroup(t, in, none, 0, func(key K, values, _ []V) { out.add(Pair[K, []V]{key, values}) }, out.drain))
	}).partitionedBy(p)
}

// Cogroup gives each key of either RDD with its values in both.
func Cogroup[K comparable, V, W any](a *RDD[Pair[K, V]], b *RDD[Pair[K, W]], by ...Partitioner[K]) *RDD[Pair[K, Joined[[]V, []W]]] {
	type row = Pair[K, Joined[[]V, []W]]
	return match(a, b, "cogroup", by, func(t *Task, m matching[K, V, W], a Partition[Pair[K, V]], b Partition[Pair[K, W]], out *chunker[row]) error {
		return m.cogroup(t, a, b, 0, func(key K, left []V, right []W) { out.add(row{key, Joined[[]V, []W]{left, right}}) }, out.drain)
	})
}

// matching brings together the rows of two partitions that have the same key.
type matching[K comparable, V, W any] struct {
	keyer keyer[K]
	left  codec.Rows[Pair[K, V]]
	right codec.Rows[Pair[K, W]]
}

// match calls f with the corresponding partitions of a and b. It first shuffles each input that does not yet have the result's partitioner.
func match[K comparable, V, W, U any](a *RDD[Pair[K, V]], b *RDD[Pair[K, W]], name string, by []Partitioner[K],
	f func(t *Task, m matching[K, V, W], a Partition[Pair[K, V]], b Partition[Pair[K, W]], out *chunker[Pair[K, U]]) error,
) *RDD[Pair[K, U]] {
	c := inner(a.ctx, b.ctx)
	p, m := partitionerFor(c, by, PartitionerOf(a), PartitionerOf(b)), matching[K, V, W]{keyerFor(a), a.encoding(), b.encoding()}
	a, b = alignedIn(c, a, name, p), alignedIn(c, b, name, p)
	return Zip(a, b, name, func(t *Task, a Partition[Pair[K, V]], b Partition[Pair[K, W]], emit Emit[Pair[K, U]]) error {
		out := &chunker[Pair[K, U]]{t: t, emit: emit}
		return out.finish(f(t, m, a, b, out))
	}).partitionedBy(p)
}

func alignedIn[K comparable, V any](c *Context, r *RDD[Pair[K, V]], name string, p Partitioner[K]) *RDD[Pair[K, V]] {
	if r.ctx != c && !samePartitioner(r.partitioner, p) {
		r = r.In(c)
	}
	return partitionBy(r, name, p)
}

// cogroup calls each for every key. It calls drain before it moves on to another bucket, so that the caller can emit and release the values.
func (m matching[K, V, W]) cogroup(t *Task, a Partition[Pair[K, V]], b Partition[Pair[K, W]], splits int, each func(K, []V, []W), drain func() error) error {
	keys := &keySet[K]{table: table[K, struct{}]{keyer: m.keyer}}
	left, right := newBag(t, keys, m.left, splits), newBag(t, keys, m.right, splits)
	defer left.overflow.free()
	defer right.overflow.free()
	err := left.load(a, spill.Allowance(t.Allowance(), splits))
	if left.overflow.used() {
		right.spill()
	}
	if err == nil {
		err = right.load(b, spill.Allowance(t.Allowance(), splits))
	}
	if err != nil {
		return err
	}
	if right.overflow.used() {
		left.spill()
		*keys = keySet[K]{}
		return eachBucket(left, right, func(a Partition[Pair[K, V]], b Partition[Pair[K, W]]) error {
			return m.cogroup(t, a, b, splits+1, each, drain)
		})
	}
	left.group()
	right.group()
	for id := range int32(len(keys.entries)) {
		each(keys.entries[id].Key, left.of(id), right.of(id))
	}
	return drain()
}

func eachBucket[K comparable, V, W any](left *bag[K, V], right *bag[K, W], f func(Partition[Pair[K, V]], Partition[Pair[K, W]]) error) error {
	as, leftErr := left.overflow.seal()
	bs, rightErr := right.overflow.seal()
	err := cmp.Or(leftErr, rightErr)
	for i := 0; i < len(as) && err == nil; i++ {
		err = f(as[i], bs[i])
	}
	return err
}
