package rdd

import "github.com/streamd/streamd/internal/spill"

// Maybe is the side of an outer join that may have no row.
type Maybe[T any] struct {
	Value T
	OK    bool
}

func maybe[T any](v *T) Maybe[T] {
	if v == nil {
		return Maybe[T]{}
	}
	return Maybe[T]{*v, true}
}

// Join pairs each row of a with each row of b that has the same key. Every join builds a hash table of b's
// partition, spilling if it must, and streams a's rows past it. So pass the smaller RDD as b.
func Join[K comparable, V, W any](a *RDD[Pair[K, V]], b *RDD[Pair[K, W]], by ...Partitioner[K]) *RDD[Pair[K, Joined[V, W]]] {
	return join(a, b, "join", outer{}, by, func(v *V, w *W) Joined[V, W] { return Joined[V, W]{*v, *w} })
}

// LeftJoin also gives the rows of a that match none.
func LeftJoin[K comparable, V, W any](a *RDD[Pair[K, V]], b *RDD[Pair[K, W]], by ...Partitioner[K]) *RDD[Pair[K, Joined[V, Maybe[W]]]] {
	return join(a, b, "leftJoin", outer{left: true}, by, func(v *V, w *W) Joined[V, Maybe[W]] { return Joined[V, Maybe[W]]{*v, maybe(w)} })
}

// RightJoin also gives the rows of b that match none.
func RightJoin[K comparable, V, W any](a *RDD[Pair[K, V]], b *RDD[Pair[K, W]], by ...Partitioner[K]) *RDD[Pair[K, Joined[Maybe[V], W]]] {
	return join(a, b, "rightJoin", outer{right: true}, by, func(v *V, w *W) Joined[Maybe[V], W] { return Joined[Maybe[V], W]{maybe(v), *w} })
}

// FullJoin also gives the rows of either that match none.
func FullJoin[K comparable, V, W any](a *RDD[Pair[K, V]], b *RDD[Pair[K, W]], by ...Partitioner[K]) *RDD[Pair[K, Joined[Maybe[V], Maybe[W]]]] {
	return join(a, b, "fullJoin", outer{true, true}, by, func(v *V, w *W) Joined[Maybe[V], Maybe[W]] {
		return Joined[Maybe[V], Maybe[W]]{maybe(v), maybe(w)}
	})
}

// outer says which sides' unmatched rows a join gives.
type outer struct{ left, right bool }

func join[K comparable, V, W, U any](
	a *RDD[Pair[K, V]], b *RDD[Pair[K, W]], name string, keep outer, by []Partitioner[K], pair func(*V, *W) U,
) *RDD[Pair[K, U]] {
	return match(a, b, name, by, func(t *Task, m matching[K, V, W], a Partition[Pair[K, V]], b Partition[Pair[K, W]], out *chunker[Pair[K, U]]) error {
		return joining[K, V, W, U]{m, keep, pair, out}.run(t, a, b, 0)
	})
}

type joining[K comparable, V, W, U any] struct {
	matching[K, V, W]
	keep outer
	pair func(*V, *W) U
	out  *chunker[Pair[K, U]]
}

func (j joining[K, V, W, U]) run(t *Task, a Partition[Pair[K, V]], b Partition[Pair[K, W]], splits int) error {
	keys := &keySet[K]{table: table[K, struct{}]{keyer: j.keyer}}
	left, right := newBag(t, keys, j.left, splits), newBag(t, keys, j.right, splits)
	defer left.overflow.free()
	defer right.overflow.free()
	if err := right.load(b, spill.Allowance(t.Allowance(), splits)); err != nil {
		return err
	}
	if !right.overflow.used() {
		return j.probe(a, right)
	}
	*keys = keySet[K]{}
	if err := a(left.overflow.add); err != nil {
		return err
	}
	return eachBucket(left, right, func(a Partition[Pair[K, V]], b Partition[Pair[K, W]]) error { return j.run(t, a, b, splits+1) })
}

func (j joining[K, V, W, U]) probe(a Partition[Pair[K, V]], right *bag[K, W]) error {
	right.group()
	keys, matched := right.keys, make([]bool, len(right.keys.entries))
	err := a(func(chunk []Pair[K, V]) error {
		for i, id := range number(&keys.table, chunk, false) {
			if row := &chunk[i]; id != absent {
				matched[id] = true
				j.emit(row.Key, &row.Value, right.of(id))
			} else if j.keep.left {
				j.out.add(Pair[K, U]{row.Key, j.pair(&row.Value, nil)})
			}
		}
		return j.out.err
	})
	for id := 0; id < len(matched) && j.keep.right && err == nil; id++ {
		if !matched[id] {
			j.emit(keys.entries[id].Key, nil, right.of(int32(id)))
		}
	}
	if err != nil {
		return err
	}
	return j.out.drain()
}

func (j *joining[K, V, W, U]) emit(key K, left *V, rights []W) {
	for i := range rights {
		j.out.add(Pair[K, U]{key, j.pair(left, &rights[i])})
	}
}
