package rdd

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"unsafe"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/internal/radix"
)

// SortByKey sorts the rows by key into at most so many partitions, and has [ByRange] for a
// partitioner. Like the other sorts it is stable, and computes r at once to sample it.
func SortByKey[K cmp.Ordered, V any](ctx context.Context, r *RDD[Pair[K, V]], partitions int) (*RDD[Pair[K, V]], error) {
	p, err := ByRange(ctx, r, partitions)
	if err != nil {
		return nil, err
	}
	return sortEach(partitionBy(r, "sortByKey", p), orderBy(func(row *Pair[K, V]) K { return row.Key })), nil
}

// SortBy sorts the rows by a key of each.
func SortBy[T any, K cmp.Ordered](ctx context.Context, r *RDD[T], key func(T) K, partitions int) (*RDD[T], error) {
	keyOf := func(row *T) K { return key(*row) }
	return sortBy(ctx, r, partitions, keyOf, cmp.Compare[K], orderBy(keyOf), key)
}

// SortFunc sorts the rows in any order. It is slower than sorting by a key.
func SortFunc[T any](ctx context.Context, r *RDD[T], compare func(a, b T) int, partitions int) (*RDD[T], error) {
	return sortBy(ctx, r, partitions, func(row *T) T { return *row }, compare, order[T]{compare: func(a, b *T) int { return compare(*a, *b) }}, compare)
}

// sortBy takes in watched the user's function that the others call.
func sortBy[T, K any](ctx context.Context, r *RDD[T], partitions int, key func(*T) K, compare func(a, b K) int, o order[T], watched any) (*RDD[T], error) {
	bounds, err := boundsOf(ctx, r, partitions, key, compare, watched)
	if err != nil {
		return nil, err
	}
	return sortEach(exchange(r, "sortBy", len(bounds)+1, func(_ *Task, in Partition[T], to *scatter[T]) error {
		return in(func(chunk []T) error {
			for i := range chunk {
				k := key(&chunk[i])
				to.add(sort.Search(len(bounds), func(b int) bool { return compare(k, bounds[b]) < 0 }), &chunk[i])
			}
			return nil
		})
	}, watched), o).watch(watched), nil
}

// sortEach sorts each partition. What is too much for memory it sorts in runs, and merges.
func sortEach[T any](r *RDD[T], o order[T]) *RDD[T] {
	rows := r.encoding()
	return Transform(r, "sort", func(t *Task, in Partition[T], emit Emit[T]) error {
		s, disk := &sorter[T]{order: o}, &runs[T]{t: t, rows: rows, compare: o.compare}
		defer disk.free()
		size := int(unsafe.Sizeof(*new(T))) + 1
		bytes := t.Allowance() / (size + int(unsafe.Sizeof(radix.Rank{}))) * size
		rest, err := inRuns(in, rows, bytes, func(run []T) error { return disk.add(s.sort(t, run)) })
		if err != nil {
			return err
		} else if len(disk.sorted) == 0 {
			return s.sort(t, rest)(emit)
		}
		if err := disk.add(s.sort(t, rest)); err != nil {
			return err
		}
		*s = sorter[T]{}
		return disk.mergeAll(emit)
	}).partitionedBy(r.partitioner)
}

// runs is sorted rows on the disk.
type runs[T any] struct {
	t       *Task
	rows    codec.Rows[T]
	compare func(a, b *T) int
	sorted  []*spilled[T]
}

func (r *runs[T]) add(in Partition[T]) error {
	run := newSpilled(r.t, r.rows, 1)
	r.sorted = append(r.sorted, run)
	err := encodeAll(r.rows, in, func(frame []byte) error {
		run.out.Add(0, frame)
		return nil
	})
	return cmp.Or(err, run.seal())
}

func (r *runs[T]) free() {
	for _, run := range r.sorted {
		run.out.Free()
	}
}

// mergeAll first merges neighbours, while there are too many runs to have a frame of each in memory.
func (r *runs[T]) mergeAll(emit Emit[T]) error {
	width := min(256, max(4, r.t.Allowance()/(3*frameBytes)))
	for len(r.sorted) > width {
		shorter := *r
		r.sorted = nil
		var err error
		for group := range slices.Chunk(shorter.sorted, width) {
			if err == nil {
				err = r.add(func(emit Emit[T]) error { return r.merge(group, emit) })
			}
		}
		if shorter.free(); err != nil {
			return err
		}
	}
	return r.merge(r.sorted, emit)
}
