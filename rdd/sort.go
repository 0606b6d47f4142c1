package rdd

import (
	"cmp"
	"context"
	"sort"
	"unsafe"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/internal/radix"
	"github.com/streamd/streamd/internal/spill"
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

// sortBy shuffles r into ranges of keys, and sorts each range. Watched is the user's function that key, compare and o call.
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

// sortEach sorts each partition. If a partition does not fit in memory, it spills sorted runs and merges them.
func sortEach[T any](r *RDD[T], o order[T]) *RDD[T] {
	rows := r.encoding()
	return Transform(r, "sort", func(t *Task, in Partition[T], emit Emit[T]) error {
		s, disk := &sorter[T]{order: o}, spill.NewRuns(runFormat[T]{rows, o.compare}, &t.Memory().Scratch)
		defer disk.Free()
		addRun := func(run []T) error {
			return disk.Add(func(emit func(*[]T) error) error {
				return s.sort(t, run)(func(chunk []T) error { return emit(&chunk) })
			})
		}
		size := int(unsafe.Sizeof(*new(T))) + 1
		bytes := t.Allowance() / (size + int(unsafe.Sizeof(radix.Rank{}))) * size
		rest, err := inRuns(in, rows, bytes, addRun)
		if err != nil {
			return err
		} else if disk.Len() == 0 {
			return s.sort(t, rest)(emit)
		}
		if err := addRun(rest); err != nil {
			return err
		}
		*s = sorter[T]{}
		return disk.Merge(t.Allowance(), func(chunk *[]T) error { return emitAll(t, *chunk, emit) })
	}).partitionedBy(r.partitioner)
}

// runFormat implements spill.Format.
type runFormat[T any] struct {
	rows    codec.Rows[T]
	compare func(a, b *T) int
}

func (runFormat[T]) New() *[]T          { return new([]T) }
func (runFormat[T]) Len(chunk *[]T) int { return len(*chunk) }
func (runFormat[T]) Reset(chunk *[]T)   { *chunk = (*chunk)[:0] }

func (runFormat[T]) Append(to, from *[]T, row int) (full bool) {
	*to = append(*to, (*from)[row])
	return len(*to) == chunkRows
}

func (f runFormat[T]) Compare(a *[]T, i int, b *[]T, j int) int { return f.compare(&(*a)[i], &(*b)[j]) }

func (f runFormat[T]) Encode(chunk *[]T, add func(frame []byte)) {
	var frame []byte
	for rest := *chunk; len(rest) > 0; add(frame) {
		frame, rest = f.rows.Fill(frame[:0], frameBytes, rest)
	}
}

func (f runFormat[T]) Decode(chunk *[]T, frame []byte) (err error) {
	*chunk, err = f.rows.Read((*chunk)[:0], frame)
	return err
}
