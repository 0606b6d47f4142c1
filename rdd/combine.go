package rdd

import (
	"github.com/streamd/streamd/internal/codec"

	"github.com/streamd/streamd/internal/spill"
)

// MapValues gives each key with f of its value, and keeps the partitioner.
func MapValues[K comparable, V, U any](r *RDD[Pair[K, V]], f func(V) U) *RDD[Pair[K, U]] {
	return perChunk(r, "mapValues", func(out []Pair[K, U], chunk []Pair[K, V]) []Pair[K, U] {
		for i := range chunk {
			out = append(out, Pair[K, U]{chunk[i].Key, f(chunk[i].Value)})
		}
		return out
	}).watch(f).partitionedBy(r.partitioner)
}

// Keys gives the key of each row.
func Keys[K comparable, V any](r *RDD[Pair[K, V]]) *RDD[K] {
	return Map(r, func(row Pair[K, V]) K { return row.Key })
}

// Values gives the value of each row.
func Values[K comparable, V any](r *RDD[Pair[K, V]]) *RDD[V] {
	return Map(r, func(row Pair[K, V]) V { return row.Value })
}

// Combiner folds the values of a key into a C. Add and Merge may change their first argument and return it,
// provided that Start returns a value which shares no memory with its argument.
type Combiner[V, C any] struct {
	Start func(first V) C
	Add   func(sum C, value V) C
	Merge func(earlier, later C) C
}

func reducer[V any](f func(a, b V) V) Combiner[V, V] {
	return Combiner[V, V]{func(first V) V { return first }, f, f}
}

// CombineByKey gives one row for each key. It combines within each task before it shuffles. In every function that
// takes an optional partitioner, the default is a parent's partitioner, or else [ByHash].
func CombineByKey[K comparable, V, C any](r *RDD[Pair[K, V]], c Combiner[V, C], by ...Partitioner[K]) *RDD[Pair[K, C]] {
	return combineByKey(r, "combineByKey", c, by)
}

// ReduceByKey gives one row for each key, with its values reduced by f, which must be associative.
// It may change its first argument and return it.
func ReduceByKey[K comparable, V any](r *RDD[Pair[K, V]], f func(a, b V) V, by ...Partitioner[K]) *RDD[Pair[K, V]] {
	return combineByKey(r, "reduceByKey", Combiner[V, V]{codec.Copier[V](), f, f}, by)
}

// Distinct gives each row once.
func Distinct[T comparable](r *RDD[T], by ...Partitioner[T]) *RDD[T] {
	keyed := Map(r, func(row T) Pair[T, bool] { return Pair[T, bool]{Key: row} })
	return Keys(combineByKey(keyed, "distinct", reducer(func(a, _ bool) bool { return a }), by))
}

func combineByKey[K comparable, V, C any](r *RDD[Pair[K, V]], name string, combiner Combiner[V, C], by []Partitioner[K]) *RDD[Pair[K, C]] {
	p := partitionerFor(r.ctx, by, PartitionerOf(r))
	c := combining[K, V, C]{combiner, keyerFor(r), r.encoding(), encodingFor[Pair[K, C]](r)}
	if samePartitioner(r.partitioner, p) {
		return Transform(r, name, c.all).watch(combiner).partitionedBy(p)
	}
	partial := exchange(r, name, p.Partitions(), func(t *Task, in Partition[Pair[K, V]], to *scatter[Pair[K, C]]) error {
		place := placer(c.keyer, p, to)
		rest, err := c.some(in, t.Allowance(), place)
		if err != nil {
			return err
		}
		return place(rest)
	}, combiner, p)
	return Transform(partial, "merge", c.merging().all).watch(combiner.Merge).partitionedBy(p)
}

// combining keeps keys and sums as Go values, and works with any partitioner. It does not reuse the combiner of streams,
// which encodes each row's key, and so takes 2.7 times the CPU to add up integers by 10,000 keys.
type combining[K comparable, V, C any] struct {
	Combiner[V, C]
	keyer keyer[K]
	in    codec.Rows[Pair[K, V]]
	out   codec.Rows[Pair[K, C]]
}

func (c combining[K, V, C]) merging() combining[K, C, C] {
	return combining[K, C, C]{reducer(c.Merge), c.keyer, c.out, c.out}
}

// some combines rows until the sums outgrow the given bytes, then passes the sums to full and starts again. It
// returns the sums that are left at the end, so a key may appear more than once in all.
func (c combining[K, V, C]) some(in Partition[Pair[K, V]], bytes int, full Emit[Pair[K, C]]) ([]Pair[K, C], error) {
	x := &table[K, C]{keyer: c.keyer}
	sums, _ := codec.RowsOf[C]() // this cannot fail, since c.out encodes C too
	sumBytes := 0                // a guess, from the values that went into them
	err := inSteps(in, func(rows []Pair[K, V]) {
		known := int32(len(x.entries))
		ids, add := number(x, rows, true), c.Add
		entries := x.entries
		for i, id := range ids {
			if sum := &entries[id].Value; id < known {
				*sum = add(*sum, rows[i].Value)
			} else {
				*sum, known = c.Start(rows[i].Value), known+1
			}
		}
		if !sums.Fixed() {
			sumBytes += weigh(c.in, rows)
		}
	}, func() error {
		if x.weight()+sumBytes <= bytes {
			return nil
		}
		sumBytes = 0
		for i := 0; i < len(x.entries) && !sums.Fixed(); i++ {
			sumBytes += sums.Weigh(&x.entries[i].Value)
		}
		if len(x.entries) == 1 {
			bytes = max(bytes, 2*sumBytes)
		} else if x.weight()+sumBytes > bytes/2 {
			defer x.reset()
			sumBytes = 0
			return full(x.entries)
		}
		return nil
	})
	return x.entries, err
}

// all combines a whole partition and emits each key once. It spills to buckets if the sums do not fit in memory.
func (c combining[K, V, C]) all(t *Task, in Partition[Pair[K, V]], emit Emit[Pair[K, C]]) error {
	return c.split(t, in, 0, emit)
}

func (c combining[K, V, C]) split(t *Task, in Partition[Pair[K, V]], splits int, emit Emit[Pair[K, C]]) error {
	overflow := &buckets[K, C]{keyer: c.keyer, t: t, rows: c.out, splits: splits}
	defer overflow.free()
	rest, err := c.some(in, spill.Allowance(t.Allowance(), splits), overflow.add)
	if err != nil {
		return err
	} else if !overflow.used() {
		return emitAll(t, rest, emit)
	}
	_ = overflow.add(rest) // seal reports a failure
	parts, err := overflow.seal()
	for i := 0; i < len(parts) && err == nil; i++ {
		err = c.merging().split(t, parts[i], splits+1, emit)
	}
	return err
}
