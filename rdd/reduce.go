package rdd

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/scheduler"
)

// ErrEmpty says that an action needs a row, and the RDD has none.
var ErrEmpty = errors.New("the RDD is empty")

// compute calls f on the given partitions, or on all if there are none. The driver passes the values to finish, and every process gets its
// result. A straggler may run twice at once, so f must have no side effects. Watched lists the user's functions and values that f uses.
func compute[T, V, R any](
	ctx context.Context, r *RDD[T], name string, partitions []int,
	f func(*Task, Partition[T]) (V, error), finish func([]V) (R, error), watched ...any,
) (R, error) {
	return gather(ctx, NewAction(r, name, f).watch(watched...), scheduler.Job{Partitions: partitions, Speculate: true}, finish)
}

//nolint:unparam // it is a finish function
func concat[T any](parts [][]T) ([]T, error) { return slices.Concat(parts...), nil }

// Collect returns all rows of r, in order.
func Collect[T any](ctx context.Context, r *RDD[T]) ([]T, error) {
	return compute(ctx, r, "collect", nil, func(_ *Task, in Partition[T]) ([]T, error) { return in.Rows() }, concat)
}

// Count returns how many rows r has.
func Count[T any](ctx context.Context, r *RDD[T]) (int, error) {
	return compute(ctx, r, "count", nil, func(_ *Task, in Partition[T]) (rows int, err error) {
		err = in(func(chunk []T) error {
			rows += len(chunk)
			return nil
		})
		return rows, err
	}, func(counts []int) (total int, _ error) {
		for _, n := range counts {
			total += n
		}
		return total, nil
	})
}

// Reduce combines the rows, in order, with f, which must be associative. It may change its first
// argument and return it. With no rows the error is [ErrEmpty].
func Reduce[T any](ctx context.Context, r *RDD[T], f func(a, b T) T) (T, error) {
	copyOf := codec.Copier[T]() // f may change its first argument, and the first row may belong to a cache.
	reduce := func(sum Maybe[T], rows []T) Maybe[T] {
		if !sum.OK && len(rows) > 0 {
			sum, rows = Maybe[T]{copyOf(rows[0]), true}, rows[1:]
		}
		for _, row := range rows {
			sum.Value = f(sum.Value, row)
		}
		return sum
	}
	sum, err := compute(ctx, r, "reduce", nil, func(_ *Task, in Partition[T]) (sum Maybe[T], err error) {
		err = in(func(chunk []T) error {
			sum = reduce(sum, chunk)
			return nil
		})
		return sum, err
	}, func(sums []Maybe[T]) (total Maybe[T], _ error) {
		for _, sum := range sums {
			if sum.OK {
				total = reduce(total, []T{sum.Value})
			}
		}
		return total, nil
	}, f)
	if err == nil && !sum.OK {
		err = ErrEmpty
	}
	return sum.Value, err
}

// Fold is [Aggregate] with one function, of which zero must be the identity.
func Fold[T any](ctx context.Context, r *RDD[T], zero T, f func(sum, row T) T) (T, error) {
	return Aggregate(ctx, r, zero, f, f)
}

// Aggregate adds the rows of each partition to a copy of zero, and merges the sums in order.
// Both functions may change their first argument and return it.
func Aggregate[T, S any](ctx context.Context, r *RDD[T], zero S, add func(sum S, row T) S, merge func(a, b S) S) (S, error) {
	sums, err := codec.For[S]()
	if err != nil {
		return zero, err
	}
	frozen := sums.Encode(zero)
	return compute(ctx, r, "aggregate", nil, func(_ *Task, in Partition[T]) (S, error) {
		sum, err := sums.Decode(frozen)
		if err != nil {
			return sum, err
		}
		err = in(func(chunk []T) error {
			s := sum
			for i := range chunk {
				s = add(s, chunk[i])
			}
			sum = s
			return nil
		})
		return sum, err
	}, func(parts []S) (S, error) {
		if len(parts) == 0 {
			return sums.Decode(frozen)
		}
		for _, part := range parts[1:] {
			parts[0] = merge(parts[0], part)
		}
		return parts[0], nil
	}, zero, add)
}

// Foreach calls f with each row, on the worker that computes it. After a failure it calls f again for
// the whole partition, but it never runs a partition twice at once.
func Foreach[T any](ctx context.Context, r *RDD[T], f func(t *Task, row T) error) error {
	_, err := gather(ctx, NewAction(r, "foreach", func(t *Task, in Partition[T]) (bool, error) {
		return true, in.Each(func(row T) error { return f(t, row) })
	}).watch(f), scheduler.Job{}, func([]bool) (bool, error) { return true, nil })
	return err
}

// CountByKey returns how many rows have each key. A key that is a time is in UTC.
func CountByKey[K comparable, V any](ctx context.Context, r *RDD[Pair[K, V]]) (map[K]int, error) {
	rows, err := Collect(ctx, ReduceByKey(MapValues(r, func(V) int { return 1 }), func(a, b int) int { return a + b }))
	counts := make(map[K]int, len(rows))
	keys, _ := codec.ForKey[K]() // there are no rows if K cannot be encoded
	plain := codec.Plain(reflect.TypeFor[K]())
	for _, row := range rows {
		if !plain {
			row.Key, _ = keys.Decode(keys.Encode(row.Key))
		}
		counts[row.Key] = row.Value
	}
	return counts, err
}
