package rdd

import (
	"cmp"
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"unsafe"

	"github.com/streamd/streamd/internal/radix"
)

// order is how rows are sorted.
type order[T any] struct {
	compare func(a, b *T) int
	// digit, if set, gives a row's key as numbers that sort as it does. Only text has more than one.
	digit func(row *T, depth int) uint64
	text  bool
}

func orderBy[T any, K cmp.Ordered](key func(*T) K) order[T] {
	o := order[T]{compare: func(a, b *T) int { return cmp.Compare(key(a), key(b)) }}
	switch kind := reflect.TypeFor[K]().Kind(); {
	case kind == reflect.String:
		o.text, o.digit = true, func(row *T, depth int) uint64 { return textDigit(as[string](key(row)), depth) }
	case kind == reflect.Float64:
		o.digit = func(row *T, _ int) uint64 { return floatDigit(as[float64](key(row))) }
	case kind == reflect.Float32:
		o.digit = func(row *T, _ int) uint64 { return floatDigit(float64(as[float32](key(row)))) }
	case kind <= reflect.Int64:
		o.digit = func(row *T, _ int) uint64 { return integerDigit(key(row)) ^ 1<<63 }
	default:
		o.digit = func(row *T, _ int) uint64 { return integerDigit(key(row)) }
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

// floatDigit puts NaN first and the zeros together, as cmp.Compare does.
func floatDigit(f float64) uint64 {
	switch {
	case math.IsNaN(f):
		return 0
	case f < 0:
		return ^math.Float64bits(f)
	}
	return math.Float64bits(f) | 1<<63
}

// A digit of text is its next seven bytes, then how many are left, up to moreText.
const textDigitBytes, moreText = 7, 8

func textDigit(s string, depth int) uint64 {
	var word [8]byte
	if s = s[depth*textDigitBytes:]; len(s) >= moreText {
		return binary.BigEndian.Uint64([]byte(s[:8]))&^0xff | moreText
	}
	copy(word[:], s)
	return binary.BigEndian.Uint64(word[:]) | uint64(len(s))
}

// sorter keeps its buffers from one run to the next.
type sorter[T any] struct {
	order[T]
	ranks, spare []radix.Rank
}

// sort gives rows in order, and equal ones as they came.
func (s *sorter[T]) sort(t *Task, rows []T) Partition[T] {
	s.ranks = slices.Grow(s.ranks[:0], len(rows))[:len(rows)]
	for i := range s.ranks {
		s.ranks[i].Row = i
	}
	if s.digit == nil {
		slices.SortFunc(s.ranks, func(a, b radix.Rank) int { return cmp.Or(s.compare(&rows[a.Row], &rows[b.Row]), a.Row-b.Row) })
	} else {
		s.spare = slices.Grow(s.spare[:0], len(rows))[:len(rows)]
		s.byDigits(rows, s.ranks, 0)
	}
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

func (s *sorter[T]) byDigits(rows []T, ranks []radix.Rank, depth int) {
	for i := range ranks {
		ranks[i].Digit = s.digit(&rows[ranks[i].Row], depth)
	}
	radix.Sort(ranks, s.spare)
	for s.text && len(ranks) > 0 {
		tied := 1
		for tied < len(ranks) && ranks[tied].Digit == ranks[0].Digit {
			tied++
		}
		if tied > 1 && uint8(ranks[0].Digit) == moreText {
			s.byDigits(rows, ranks[:tied], depth+1)
		}
		ranks = ranks[tied:]
	}
}
