package keys

import (
	"math"
	"math/bits"

	"github.com/streamd/streamd/record"
)

// Set holds the values of one column. Once made it is only read, by any number of tasks.
type Set struct {
	// Integers within a narrow range are stored as a bitmap that starts at least. Any other values are stored in numbers.
	least   int64
	bits    []uint64
	numbers Numbers

	hasNull bool
	first   []int32 // the row at which each value first came
}

// NewSet returns the values of a vector, with its null only if that is asked for.
func NewSet(v *record.Vector, withNull bool) *Set {
	s := new(Set)
	least, span, isDense := spanOf(v)
	var numbers []int32
	if isDense {
		s.least, s.bits = least, make([]uint64, span/64+2) // the last word stands for all values out of range
	} else {
		numbers = s.numbers.Add(new(Cursor), []*record.Vector{v}, v.Len())
	}
	next := int32(0) // the number of a value that is new
	for row := range v.Len() {
		isNew := !isDense && numbers[row] == next
		if isNew {
			next++
		}
		if v.IsNull(row) {
			s.hasNull = withNull
		} else if isNew || isDense && s.addBit(uint64(v.Ints[row]-least)) {
			s.first = append(s.first, int32(row))
		}
	}
	return s
}

// spanOf returns the least integer of a vector, and the distance from it to the greatest. It also
// reports whether that range is small enough for a bitmap.
func spanOf(v *record.Vector) (least int64, span uint64, isDense bool) {
	if v.Layout != record.InInts {
		return 0, 0, false
	}
	least, greatest := int64(math.MaxInt64), int64(math.MinInt64)
	for row, x := range v.Ints {
		if !v.IsNull(row) {
			least, greatest = min(least, x), max(greatest, x)
		}
	}
	const alwaysDense = 1 << 23
	span = uint64(greatest - least)
	return least, span, span < max(alwaysDense, bits.UintSize*uint64(len(v.Ints)))
}

func (s *Set) addBit(at uint64) (isNew bool) {
	word, bit := &s.bits[at/64], uint64(1)<<(at%64)
	isNew = *word&bit == 0
	*word |= bit
	return isNew
}

// Rows returns, for each distinct value but null, the first row of the vector that has it.
func (s *Set) Rows() []int32 { return s.first }

// HasNull reports whether null is in the set.
func (s *Set) HasNull() bool { return s.hasNull }

// IsCheap reports whether a test costs much less than a search of a hash table.
func (s *Set) IsCheap() bool { return s.bits != nil }

// Test sets each of out to 1 if that row of v is in the set, and otherwise to 0.
func (s *Set) Test(c *Cursor, v *record.Vector, out []int64) {
	if words := s.bits; words != nil {
		last := uint64(len(words) - 1)
		for row, x := range v.Ints[:len(out)] {
			at := uint64(x - s.least)
			out[row] = int64(words[min(at/64, last)] >> (at % 64) & 1)
		}
	} else {
		for row, number := range s.numbers.Find(c, []*record.Vector{v}, len(out)) {
			out[row] = int64(uint32(^number) >> 31)
		}
	}
	var ofNull int64
	if s.hasNull {
		ofNull = 1
	}
	for row, null := range v.Nulls {
		if null {
			out[row] = ofNull
		}
	}
}
