package rdd

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"reflect"
	"slices"
	"unsafe"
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

// rank stands for a row while it is sorted.
type rank struct {
	digit uint64
	row   int
}

// sorter keeps its buffers from one run to the next.
type sorter[T any] struct {
	order[T]
	ranks, spare []rank
}

// sort gives rows in order, and equal ones as they came.
func (s *sorter[T]) sort(t *Task, rows []T) Partition[T] {
	s.ranks = slices.Grow(s.ranks[:0], len(rows))[:len(rows)]
	for i := range s.ranks {
		s.ranks[i].row = i
	}
	if s.digit == nil {
		slices.SortFunc(s.ranks, func(a, b rank) int { return cmp.Or(s.compare(&rows[a.row], &rows[b.row]), a.row-b.row) })
	} else {
		s.spare = slices.Grow(s.spare[:0], len(rows))[:len(rows)]
		s.byDigits(rows, s.ranks, 0)
	}
	return func(emit Emit[T]) error {
		chunk := make([]T, min(chunkRows, len(rows)))
		for ranks := range slices.Chunk(s.ranks, chunkRows) {
			for i, r := range ranks {
				chunk[i] = rows[r.row]
			}
			if err := emitAll(t, chunk[:len(ranks)], emit); err != nil {
				return err
			}
		}
		return nil
	}
}

func (s *sorter[T]) byDigits(rows []T, ranks []rank, depth int) {
	for i := range ranks {
		ranks[i].digit = s.digit(&rows[ranks[i].row], depth)
	}
	radixSort(ranks, s.spare[:len(ranks)], false)
	for s.text && len(ranks) > 0 {
		tied := 1
		for tied < len(ranks) && ranks[tied].digit == ranks[0].digit {
			tied++
		}
		if tied > 1 && uint8(ranks[0].digit) == moreText {
			s.byDigits(rows, ranks[:tied], depth+1)
		}
		ranks = ranks[tied:]
	}
}

// radixSort is stable. It starts from the highest bit in which the digits differ, and
// leaves the result in ranks or, with move, in spare.
func radixSort(ranks, spare []rank, move bool) {
	const fewRanks, mostBits = 24, 10
	var differing uint64
	for i := 1; i < len(ranks) && len(ranks) > fewRanks; i++ {
		differing |= ranks[i].digit ^ ranks[0].digit
	}
	if differing == 0 {
		if !move {
			spare = ranks
		}
		insertionSort(spare, ranks)
		return
	}
	distribute(ranks, spare, move, bits.Len64(differing), min(mostBits, bits.Len(uint(len(ranks)))-1))
}

// distribute sorts by so many bits below the top one, and then each bucket.
func distribute(ranks, spare []rank, move bool, top, width int) {
	var counts [1 << 10]int
	shift, mask := uint(max(0, top-width))&63, uint64(1<<width-1)&uint64(len(counts)-1)
	for i := range ranks {
		counts[ranks[i].digit>>shift&mask]++
	}
	start := 0
	for bucket, count := range counts[:mask+1] {
		counts[bucket], start = start, start+count
	}
	for _, r := range ranks {
		at := &counts[r.digit>>shift&mask]
		spare[*at] = r
		*at++
	}
	start = 0
	for _, end := range counts[:mask+1] {
		if end > start {
			radixSort(spare[start:end], ranks[start:end], !move)
		}
		start = end
	}
}

// insertionSort may sort in place.
func insertionSort(to, from []rank) {
	for i, r := range from {
		for ; i > 0 && to[i-1].digit > r.digit; i-- {
			to[i] = to[i-1]
		}
		to[i] = r
	}
}
