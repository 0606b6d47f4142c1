package rdd

import (
	"slices"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/internal/spill"
)

// stepRows is how many rows an operator takes between two checks of its memory.
const stepRows = 256

// inSteps passes a partition to add, and calls check after every stepRows rows. The points at which an operator
// spills decide the order of its output, so they must not depend on the sizes of the chunks.
func inSteps[T any](in Partition[T], add func(rows []T), check func() error) error {
	left := stepRows
	return in(func(chunk []T) error {
		for len(chunk) > 0 {
			n := min(left, len(chunk))
			add(chunk[:n])
			chunk, left = chunk[n:], left-n
			if left > 0 {
				break
			}
			left = stepRows
			if err := check(); err != nil {
				return err
			}
		}
		return nil
	})
}

// doubled appends to a slice that may grow large, with less copying than append.
func doubled[T any](to []T, rows ...T) []T { return append(withRoom(to, len(rows)), rows...) }

func withRoom[T any](s []T, more int) []T {
	if len(s)+more > cap(s) {
		return append(make([]T, 0, max(len(s)+more, 2*len(s))), s...)
	}
	return s
}

// inRuns collects rows, and calls full each time that they reach the given bytes. It returns the rows left over.
func inRuns[T any](in Partition[T], rows codec.Rows[T], bytes int, full func(run []T) error) (rest []T, err error) {
	weight := 0
	err = inSteps(in, func(more []T) {
		rest, weight = doubled(rest, more...), weight+weigh(rows, more)
	}, func() error {
		if weight < bytes {
			return nil
		}
		err := full(rest)
		clear(rest)
		rest, weight = rest[:0], 0
		return err
	})
	return rest, err
}

// buckets is rows that a task has split by key, on the disk. It is empty until it is given rows.
type buckets[K comparable, V any] struct {
	keyer[K]
	t      *Task
	rows   codec.Rows[Pair[K, V]]
	splits int // how many times these rows have already been split into buckets
	disk   *scatter[Pair[K, V]]
}

func (b *buckets[K, V]) used() bool { return b.disk != nil }

func (b *buckets[K, V]) add(chunk []Pair[K, V]) error {
	if b.disk == nil {
		b.disk = newScatter(b.t, b.rows, spill.NewBuckets(&b.t.Memory().Scratch))
	}
	for i := range chunk {
		b.disk.add(spill.Bucket(b.hash(&chunk[i].Key), b.splits), &chunk[i])
	}
	return nil
}

// seal returns the buckets.
func (b *buckets[K, V]) seal() ([]Partition[Pair[K, V]], error) {
	parts := slices.Repeat([]Partition[Pair[K, V]]{func(Emit[Pair[K, V]]) error { return nil }}, spill.BucketCount)
	if !b.used() {
		return parts, nil
	}
	for i := range parts {
		parts[i] = func(emit Emit[Pair[K, V]]) error { return decodeAll(b.t, b.rows, b.disk.out.Frames(i), emit) }
	}
	b.disk.finish()
	return parts, b.disk.out.Seal()
}

func (b *buckets[K, V]) free() {
	if b.used() {
		b.disk.out.Free()
	}
}
