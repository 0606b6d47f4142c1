package cache

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/streamd/streamd/record"
)

// ints is a compressed list of integers. All of a column's data except the bytes of strings is held in such lists.
type ints struct {
	encoding encoding
	values   []int64
	packed   packed
}

type encoding uint8

const (
	plain      encoding = iota // values holds the list
	bitPacked                  // packed holds the list
	deltas                     // packed holds the differences between neighbours; the first is from values[0]
	runs                       // packed holds how many times each of values comes in a row
	dictionary                 // packed holds positions in values
)

func uncompressed(values []int64) ints { return ints{values: slices.Clone(values)} }

// compress tries each encoding and keeps the smallest. An encoder gives up by returning no list.
func compress(values []int64) ints {
	best := uncompressed(values)
	smallDictionary := func(values []int64) (encoding, []int64, []int64) { return encodeDictionary(values, best.size()) }
	for _, encode := range []func([]int64) (encoding, []int64, []int64){encodeBits, encodeDeltas, encodeRuns, smallDictionary} {
		encoding, kept, rest := encode(values)
		if p, ok := pack(rest, best.size()-8*len(kept)); ok {
			best = ints{encoding, slices.Clone(kept), p}
		}
	}
	return best
}

func (c ints) size() int { return 8*len(c.values) + len(c.packed.data) }

// view returns the list, which the caller must not change. It decodes into buffer if the list is compressed.
func (c ints) view(buffer *[]int64) []int64 {
	if c.encoding == plain {
		return c.values
	}
	*buffer = decode(c, *buffer)
	return *buffer
}

// decode returns a list whose values fit T, in the memory of buffer.
func decode[T int32 | int64](c ints, buffer []T) []T {
	if c.encoding == plain {
		list := slices.Grow(buffer[:0], len(c.values))[:len(c.values)]
		for i, x := range c.values {
			list[i] = T(x)
		}
		return list
	}
	list := unpack(c.packed, buffer)
	switch c.encoding {
	case deltas:
		x := T(c.values[0])
		for i, step := range list {
			x += step
			list[i] = x
		}
	case dictionary:
		for i, at := range list {
			list[i] = T(c.values[at])
		}
	case runs:
		for i, x := range c.values {
			for range int(list[i]) {
				list = append(list, T(x))
			}
		}
		return slices.Delete(list, 0, len(c.values))
	}
	return list
}

func encodeBits(values []int64) (_ encoding, kept, rest []int64) { return bitPacked, nil, values }

func encodeDeltas(values []int64) (_ encoding, start, steps []int64) {
	if len(values) < 2 {
		return deltas, nil, nil
	}
	steps = make([]int64, len(values))
	for i := 1; i < len(values); i++ {
		steps[i] = values[i] - values[i-1]
	}
	steps[0] = steps[1] // repeat a step, so that the range of the steps does not grow
	return deltas, []int64{values[0] - steps[0]}, steps
}

func encodeRuns(values []int64) (_ encoding, repeated, lengths []int64) {
	for i, x := range values {
		if i == 0 || x != values[i-1] {
			repeated, lengths = append(repeated, x), append(lengths, 0)
		}
		lengths[len(lengths)-1]++
		if len(lengths) > len(values)/2 {
			return runs, nil, nil
		}
	}
	return runs, repeated, lengths
}

// encodeDictionary gives up once it would take limit bytes.
func encodeDictionary(values []int64, limit int) (_ encoding, different, positions []int64) {
	positions, known := make([]int64, len(values)), map[int64]int64{}
	for i, x := range values {
		at, found := known[x]
		if !found {
			at = int64(len(known))
			if hopeless(len(known), i, len(values)) || 8*len(known)+len(values)*bits.Len(uint(at))/8 >= limit {
				return dictionary, nil, nil
			}
			known[x], different = at, append(different, x)
		}
		positions[i] = at
	}
	return dictionary, different, positions
}

// hopeless reports whether so many of the values seen were distinct that a dictionary will not save space.
func hopeless(different, seen, all int) bool {
	return different > all*3/4 || different > record.BatchRows && different > seen*63/64
}

// packed holds each value's distance from the least, in as few bits as the greatest needs.
type packed struct {
	least    int64
	n, width int
	data     []byte // with room to read 8 bytes at any value
}

// mostBits is the widest value that always fits in 8 bytes, whichever bit of a byte it starts at.
const mostBits = 56

// pack fails for an empty list, for values wider than mostBits, and if the result would take limit bytes or more.
func pack(values []int64, limit int) (p packed, ok bool) {
	if len(values) == 0 {
		return p, false
	}
	p = packed{least: slices.Min(values), n: len(values)}
	p.width = bits.Len64(uint64(slices.Max(values) - p.least))
	size := p.n*p.width/8 + 8
	if p.width > mostBits || size >= limit {
		return p, false
	}
	p.data = make([]byte, size)
	var pending uint64 // the bits from the start of the byte at
	var at, filled uint
	for _, x := range values {
		pending |= uint64(x-p.least) << filled
		binary.LittleEndian.PutUint64(p.data[at:], pending)
		filled += uint(p.width)
		at, pending, filled = at+filled/8, pending>>(filled&^7), filled%8
	}
	return p, true
}

func unpack[T int32 | int64](p packed, buffer []T) []T {
	list := slices.Grow(buffer[:0], p.n)[:p.n]
	data, least, width := p.data, T(p.least), uint(p.width)%64
	mask, bit, rest := uint64(1)<<width-1, uint(0), list
	at := func(bit uint) uint64 { return binary.LittleEndian.Uint64(data[bit/8:bit/8+8]) >> (bit % 8) }
	for ; 4*width <= mostBits && len(rest) >= 4; rest, bit = rest[4:], bit+4*width { // four to a load
		x := at(bit)
		rest[0], x = least+T(x&mask), x>>width
		rest[1], x = least+T(x&mask), x>>width
		rest[2], x = least+T(x&mask), x>>width
		rest[3] = least + T(x&mask)
	}
	for i := range rest {
		rest[i], bit = least+T(at(bit)&mask), bit+width
	}
	return list
}
