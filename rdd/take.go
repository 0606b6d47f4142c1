package rdd

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/streamd/streamd/internal/spill"
)

// Take returns the first n rows, or all if there are fewer. It computes 1 partition, then 4 more, then 16, and so on until it has enough rows.
func Take[T any](ctx context.Context, r *RDD[T], n int) (rows []T, err error) {
	left, err := r.node.AllPartitions(), r.err
	for wave := 1; len(rows) < n && len(left) > 0 && err == nil; wave *= 4 {
		var more []T
		wanted, partitions := n-len(rows), left[:min(wave, len(left))]
		first := func(_ *Task, in Partition[T]) ([]T, error) { return in.first(wanted) }
		more, err = compute(ctx, r, "take", partitions, first, func(parts [][]T) ([]T, error) {
			all := slices.Concat(parts...)
			return all[:min(wanted, len(all))], nil
		}, n)
		rows, left = append(rows, more...), left[len(partitions):]
	}
	return rows, err
}

func (p Partition[T]) first(n int) (rows []T, err error) {
	enough := errors.New("there are enough rows")
	err = p(func(chunk []T) error {
		rows = append(rows, chunk[:min(len(chunk), n-len(rows))]...)
		if len(rows) == n {
			return enough
		}
		return nil
	})
	if errors.Is(err, enough) {
		err = nil
	}
	return rows, err
}

// First returns the first row. If there is none the error is [ErrEmpty].
func First[T any](ctx context.Context, r *RDD[T]) (row T, err error) {
	rows, err := Take(ctx, r, 1)
	if len(rows) == 0 {
		return row, cmp.Or(err, ErrEmpty)
	}
	return rows[0], err
}

// TakeOrdered returns the n least rows in order. Equal rows keep their order in r.
func TakeOrdered[T any](ctx context.Context, r *RDD[T], n int, compare func(a, b T) int) ([]T, error) {
	return compute(ctx, r, "takeOrdered", nil, func(_ *Task, in Partition[T]) ([]T, error) {
		l := least[T]{n: n, compare: compare}
		err := in(l.addAll)
		return l.sorted(), err
	}, func(parts [][]T) ([]T, error) {
		l := least[T]{n: n, compare: compare, rows: slices.Concat(parts...)}
		return l.sorted(), nil
	}, n, compare)
}

// least finds the n least of many rows, holding twice as many at most.
type least[T any] struct {
	n       int
	compare func(a, b T) int
	rows    []T
	bounded bool // the first n rows are in order
}

func (l *least[T]) addAll(chunk []T) error {
	for i := 0; i < len(chunk) && l.n > 0; i++ {
		if l.bounded && l.compare(chunk[i], l.rows[l.n-1]) >= 0 {
			continue
		}
		l.rows = append(l.rows, chunk[i])
		if len(l.rows)/2 >= l.n {
			l.rows, l.bounded = l.sorted(), true
		}
	}
	return nil
}

func (l *least[T]) sorted() []T {
	slices.SortStableFunc(l.rows, l.compare)
	return l.rows[:min(max(0, l.n), len(l.rows))]
}

// TakeSample returns n rows drawn at random without replacement, or all if there are fewer.
// The same seed gives the same rows.
func TakeSample[T any](ctx context.Context, r *RDD[T], n int, seed uint64) ([]T, error) {
	return compute(ctx, r, "takeSample", nil, func(t *Task, in Partition[T]) ([]Pair[uint64, T], error) {
		drawn, _, err := draw(in, n, seeded(seed, t.Partition()))
		return drawn, err
	}, func(parts [][]Pair[uint64, T]) (rows []T, _ error) {
		l := least[Pair[uint64, T]]{n: n, compare: byLot[T], rows: slices.Concat(parts...)}
		for _, drawn := range l.sorted() {
			rows = append(rows, drawn.Value)
		}
		return rows, nil
	}, n, seed)
}

func byLot[T any](a, b Pair[uint64, T]) int { return cmp.Compare(a.Key, b.Key) }

// draw gives each row a random number, its lot. It returns the n rows with the lowest lots, and the count of all rows.
func draw[T any](in Partition[T], n int, random *rand.Rand) (drawn []Pair[uint64, T], rows int, err error) {
	l, lots := least[Pair[uint64, T]]{n: n, compare: byLot[T]}, random.Uint64()
	err = in(func(chunk []T) error {
		for i := range chunk {
			if lot := spill.Mix(lots + uint64(rows+i)); !l.bounded || lot < l.rows[n-1].Key {
				_ = l.addAll([]Pair[uint64, T]{{lot, chunk[i]}}) // it cannot fail
			}
		}
		rows += len(chunk)
		return nil
	})
	return l.sorted(), rows, err
}
