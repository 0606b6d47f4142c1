package rdd

import (
	"cmp"
	"slices"
)

// Zip computes each partition from the same partition of a and of b, which must have equally many
// partitions. A task runs where a's partition is cached or pinned, or else where b's is.
func Zip[A, B, U any](a *RDD[A], b *RDD[B], name string, f func(t *Task, a Partition[A], b Partition[B], emit Emit[U]) error) *RDD[U] {
	zipped := New(inner(a.ctx, b.ctx), name, a.Partitions(), func(t *Task, p int, emit Emit[U]) error {
		return f(t, a.Partition(t, p), b.Partition(t, p), emit)
	}, a.OneToOne(), b.OneToOne()).watch(f)
	if a.Partitions() != b.Partitions() {
		zipped.fail("its parents have %d and %d partitions", a.Partitions(), b.Partitions())
	}
	return zipped
}

// Union has the partitions of first, and then those of each RDD in rest. If all of them have the same partitioner,
// the union keeps it, and its partition i is the concatenation of their partitions i.
func Union[T any](first *RDD[T], rest ...*RDD[T]) *RDD[T] {
	type source struct {
		r         *RDD[T]
		partition int
	}
	var sources [][]source
	var parents []Parent
	c, aligned := first.ctx, !slices.ContainsFunc(rest, func(r *RDD[T]) bool { return !samePartitioner(first.partitioner, r.partitioner) })
	for _, r := range append([]*RDD[T]{first}, rest...) {
		from := len(sources)
		c = inner(c, r.ctx)
		if aligned {
			from = 0
		}
		sources = append(sources, make([][]source, from+r.Partitions()-len(sources))...)
		for p := range r.Partitions() {
			sources[from+p] = append(sources[from+p], source{r, p})
		}
		parents = append(parents, r.Narrow(func(p int) []int {
			if p < from || p >= from+r.Partitions() {
				return nil
			}
			return []int{p - from}
		}))
	}
	union := New(c, "union", len(sources), func(t *Task, p int, emit Emit[T]) error {
		for _, s := range sources[p] {
			if err := s.r.Partition(t, s.partition)(emit); err != nil {
				return err
			}
		}
		return nil
	}, parents...)
	if aligned {
		union.partitioner = first.partitioner
	}
	return union
}

// Coalesce merges neighbouring partitions, without a shuffle, until there are at most the given number. The rows keep their order.
func Coalesce[T any](r *RDD[T], partitions int) *RDD[T] {
	partitions = min(cmp.Or(partitions, r.ctx.partitions), r.Partitions())
	members := func(p int) (run []int) {
		for m := share(r.Partitions(), p, partitions); m < share(r.Partitions(), p+1, partitions); m++ {
			run = append(run, m)
		}
		return run
	}
	return New(r.ctx, "coalesce", partitions, func(t *Task, p int, emit Emit[T]) error {
		for _, m := range members(p) {
			if err := r.Partition(t, m)(emit); err != nil {
				return err
			}
		}
		return nil
	}, r.Narrow(members))
}

// Joined is a row of each of two RDDs.
type Joined[L, R any] struct {
	Left  L
	Right R
}

// Cartesian pairs every row of a with every row of b, without a shuffle. It has one partition for each pair of a partition of a
// and a partition of b. Each input partition is therefore read many times, so persist both inputs.
func Cartesian[A, B any](a *RDD[A], b *RDD[B]) *RDD[Joined[A, B]] {
	width, rows := b.Partitions(), b.encoding()
	return New(inner(a.ctx, b.ctx), "cartesian", a.Partitions()*width, func(t *Task, p int, emit Emit[Joined[A, B]]) error {
		cross := func(held []B) error {
			return Expand(t, a.Partition(t, p/width), emit, func(left A, emit func(Joined[A, B])) {
				for _, right := range held {
					emit(Joined[A, B]{left, right})
				}
			})
		}
		rest, err := inRuns(b.Partition(t, p%width), rows, t.Allowance(), cross)
		if err != nil || len(rest) == 0 {
			return err
		}
		return cross(rest)
	}, a.Narrow(func(p int) []int { return []int{p / width} }), b.Narrow(func(p int) []int { return []int{p % width} }))
}
