package rdd

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"unsafe"

	"github.com/streamd/streamd/internal/radix"
)

// order is how rows are sorted.
type order[T any] struct {
	compare func(a, b *T) int
	// At most one of digit and text is set, and allows a radix sort. It gives a row's key as a number, or
	// as bytes, with the same order as the key.
	digit func(row *T) uint64
	text  func(row *T) string
}

func orderBy[T any, K cmp.Ordered](key func(*T) K) order[T] {
	o := order[T]{compare: func(a, b *T) int { return cmp.Compare(key(a), key(b)) }}
	switch kind := reflect.TypeFor[K]().Kind(); {
	case kind == reflect.String:
		o.text = func(row *T) string { return as[string](key(row)) }
	case kind == reflect.Float64:
		o.digit = func(row *T) uint64 { return floatDigit(as[float64](key(row))) }
	case kind == reflect.Float32:
		o.digit = func(row *T) uint64 { return floatDigit(float64(as[float32](key(row)))) }
	case kind <= reflect.Int64:
		o.digit = func(row *T) uint64 { return integerDigit(key(row)) ^ 1<<63 }
	default:
		o.digit = func(row *T) uint64 { return integerDigit(key(row)) }
	}
	return o
}

// as converts a key to its underlying type.
func as[U, K any](key K) U { return *(*U)(unsafe.Pointer(&key)) }

// integerDigit puts an integer's bits at the top of a word.
func integerDigit[K any](key K) uint64 {
	switch unsafe.Sizeof(key) {
	case 1:
		return uint64(as[uint8](key)) << 56
	case 2:
		return uint64(as[uint16](key)) << 48
	case 4:
		return uint64(as[uint32](key)) << 32
	}
	return as[uint64](key)
}

// floatDigit maps a float to an integer of the same order. NaN comes first and -0 equals 0, as in cmp.Compare.
func floatDigit(f float64) uint64 {
	switch {
	case math.IsNaN(f):
		return 0
	case f < 0:
		return ^math.Float64bits(f)
	}
	return math.Float64bits(f) | 1<<63
}

// sorter keeps its buffers from one run to the next.
type sorter[T any] struct {
	order[T]
	ranks, spare []radix.Rank
}

// sort gives the rows in order. It is stable.
func (s *sorter[T]) sort(t *Task, rows []T) Partition[T] {
	s.ranks = slices.Grow(s.ranks[:0], len(rows))[:len(rows)]
	for i := range s.ranks {
		s.ranks[i].Row = i
	}
	s.rank(rows)
	return func(emit Emit[T]) error {
		chunk := make([]T, min(chunkRows, len(rows)))
		for ranks := range slices.Chunk(s.ranks, chunkRows) {
			for i, r := range ranks {
				chunk[i] = rows[r.Row]
			}
			if err := emitAll(t, chunk[:len(ranks)], emit); err != nil {
				return err
			}
		}
		return nil
	}
}

func (s *sorter[T]) rank(rows []T) {
	if s.digit == nil && s.text == nil {
		slices.SortFunc(s.ranks, func(a, b radix.Rank) int { return cmp.Or(s.compare(&rows[a.Row], &rows[b.Row]), a.Row-b.Row) })
		return
	}
	s.spare = slices.Grow(s.spare[:0], len(rows))[:len(rows)]
	if s.text != nil {
		radix.SortText(s.ranks, s.spare, func(row int) string { return s.text(&rows[row]) })
		return
	}
	for i := range s.ranks {
		s.ranks[i].Digit = s.digit(&rows[i])
	}
	radix.Sort(s.ranks, s.spare)
}
