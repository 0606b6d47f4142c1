package keys

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
)

// Numbers gives each distinct row of some columns a number, from 0 in the order they come. Two
// rows are the same if their keys are. It works a column at a time, and encodes few values.
// It holds at most 16 million rows. The zero value is empty.
//
// Encoding each row and numbering it with a [state.Index] would be simpler. But a batch query then takes two
// to three times the CPU to group or join by 500,000 integers, and 1.5 times to group by two short strings.
type Numbers struct {
	columns []columnNumbers
	pairs   []wordTable // pairs[i] numbers the first i+2 columns, from the first i+1 and the next
}

// Cursor is one task's working memory for a [Numbers]. Several tasks may call Find at once, each with its own Cursor.
type Cursor struct {
	numbers, next []int32
	key           []byte
}

// Add returns the number of each of n rows. They are valid until the cursor is used again.
func (x *Numbers) Add(c *Cursor, columns []*record.Vector, n int) []int32 {
	if x.columns == nil && len(columns) > 0 {
		x.columns, x.pairs = make([]columnNumbers, len(columns)), make([]wordTable, len(columns)-1)
	}
	return x.number(c, columns, n, true)
}

// AddAll numbers any count of rows, and returns their numbers and how many are distinct. The Numbers
// must be empty. It stops early once more than limit rows are distinct.
func (x *Numbers) AddAll(columns []*record.Vector, rows, limit int) (numbers []int32, count int) {
	var c Cursor
	some := make([]*record.Vector, len(columns))
	for i, v := range columns {
		some[i] = record.NewVector(v.Type)
	}
	numbers = make([]int32, 0, rows)
	for from := 0; from < rows && count <= limit; from += record.BatchRows {
		to := min(from+record.BatchRows, rows)
		for i, v := range some {
			v.Reset()
			v.AppendRange(columns[i], from, to)
		}
		numbers = append(numbers, x.Add(&c, some, to-from)...)
		count = max(count, int(slices.Max(numbers[from:]))+1)
	}
	return numbers, count
}

// Reset forgets the rows and keeps some of the memory.
func (x *Numbers) Reset() {
	for i := range x.columns {
		c := &x.columns[i]
		c.short.reset()
		c.long.Reset()
		c.longNumbers = c.longNumbers[:0]
	}
	for i := range x.pairs {
		x.pairs[i].reset()
	}
}

// Find is Add, but gives -1 for a row that is new.
func (x *Numbers) Find(c *Cursor, columns []*record.Vector, n int) []int32 {
	if len(x.columns) < len(columns) {
		return slices.Repeat([]int32{-1}, n)
	}
	return x.number(c, columns, n, false)
}

func (x *Numbers) number(c *Cursor, columns []*record.Vector, n int, add bool) []int32 {
	c.numbers, c.next = slices.Grow(c.numbers[:0], n)[:n], slices.Grow(c.next[:0], n)[:n]
	if len(columns) == 0 {
		clear(c.numbers)
		return c.numbers
	}
	x.columns[0].number(c, c.numbers, columns[0], add)
	for i, v := range columns[1:] {
		x.columns[i+1].number(c, c.next, v, add)
		for row, before := range c.numbers {
			c.numbers[row] = x.pairs[i].number(uint64(uint32(before))<<32|uint64(uint32(c.next[row])), 0, add)
		}
	}
	return c.numbers
}

// columnNumbers numbers the values of one column.
type columnNumbers struct {
	short       wordTable // the values that fit in 96 bits; its count covers the long values too
	long        state.Index
	longNumbers []int32
}

const (
	shortBytes = 11 // with one byte for the length, they fill 96 bits
	nullWord   = 0xff << 24
)

func (x *columnNumbers) number(c *Cursor, out []int32, v *record.Vector, add bool) {
	if v.Layout == record.InInts && len(v.Nulls) == 0 {
		x.short.numberInts(out, v.Ints, add)
		return
	}
	for row := range out {
		switch {
		case v.IsNull(row):
			out[row] = x.short.number(0, nullWord, add)
		case v.Layout == record.InBytes:
			from, to := v.Span(row)
			if to-from > shortBytes {
				out[row] = x.numberLong(v.Data[from:to], add)
				continue
			}
			low, high := pack(v.Data[from:], uint(to-from))
			out[row] = x.short.number(low, high, add)
		case v.Layout == record.InInts:
			out[row] = x.short.number(uint64(v.Ints[row]), 0, add)
		case v.Layout == record.InFloats:
			out[row] = x.short.number(uint64(PlaceOf(v.Floats[row])), 0, add)
		default:
			c.key = Append(c.key[:0], v, row)
			out[row] = x.numberLong(c.key, add)
		}
	}
}

// pack returns the first n bytes of data and the length n, as 96 bits.
func pack(data []byte, n uint) (low uint64, high uint32) {
	if len(data) <= shortBytes {
		var padded [shortBytes + 1]byte
		copy(padded[:], data)
		data = padded[:]
	}
	low = binary.LittleEndian.Uint64(data) & (1<<(8*n) - 1)
	return low, binary.LittleEndian.Uint32(data[8:])&(1<<(8*(max(n, 8)-8))-1) | uint32(n)<<24
}

func (x *columnNumbers) numberLong(key []byte, add bool) int32 {
	id := x.long.Find(shuffle.Hash(key), key)
	switch {
	case id >= 0:
		return x.longNumbers[id]
	case !add:
		return -1
	}
	x.long.Intern(shuffle.Hash(key), key)
	x.longNumbers = append(x.longNumbers, x.short.count)
	x.short.count++
	return x.short.count - 1
}

// wordTable numbers keys of 96 bits. A key lies in its slot, so that a search misses the cache once.
type wordTable struct {
	slots []slot // a power of two, at most two thirds in use
	used  int
	count int32
}

type slot struct {
	low   uint64
	high  uint32
	after int32 // the key's number plus one, or 0 if the slot is free
}

// scramble mixes every bit of x into every other.
func scramble(x uint64) uint64 {
	hi, lo := bits.Mul64(x, 0x9e3779b97f4a7c15)
	return hi ^ lo
}

// home returns a key's first slot. Integers that are close together, as identifiers often are, get neighbouring slots and do not collide.
func home(low uint64, high uint32, mask uint64) uint64 {
	return (low + scramble(low&^mask^uint64(high)<<29)) & mask
}

// find returns the slot that has a key, or else the free one for it. Each key has a
// stride of its own, since a run of taken slots may be very long.
func (t *wordTable) find(low uint64, high uint32) *slot {
	mask := uint64(len(t.slots) - 1)
	for at := home(low, high, mask); ; at = (at + (scramble(low^scramble(uint64(high)))>>32 | 1)) & mask {
		if s := &t.slots[at]; s.low == low && s.high == high || s.after == 0 {
			return s
		}
	}
}

func (t *wordTable) number(low uint64, high uint32, add bool) int32 {
	if add && 3*t.used >= 2*len(t.slots) {
		t.grow()
	} else if t.slots == nil {
		return -1
	}
	s := t.find(low, high)
	if s.after == 0 && add {
		t.used, t.count = t.used+1, t.count+1
		*s = slot{low, high, t.count}
	}
	return s.after - 1
}

// numberInts first probes each row's home slot, in a loop so short that the cache misses overlap. It
// then handles the rows that were not there.
func (t *wordTable) numberInts(out []int32, values []int64, add bool) {
	clear(out)
	if slots := t.slots; slots != nil {
		for row, x := range values[:len(out)] {
			if s := &slots[home(uint64(x), 0, uint64(len(slots)-1))]; s.low == uint64(x) && s.high == 0 {
				out[row] = s.after
			}
		}
	}
	for row, after := range out {
		out[row] = after - 1
		if after == 0 {
			out[row] = t.number(uint64(values[row]), 0, add)
		}
	}
}

// reset keeps the slots unless they were mostly free, since clearing them would then cost more than the keys did.
func (t *wordTable) reset() {
	if 4*t.used < len(t.slots) {
		t.slots = nil
	}
	clear(t.slots)
	t.used, t.count = 0, 0
}

func (t *wordTable) grow() {
	old := t.slots
	t.slots = make([]slot, max(64, 2*len(old)))
	for _, s := range old {
		if s.after != 0 {
			*t.find(s.low, s.high) = s
		}
	}
}
