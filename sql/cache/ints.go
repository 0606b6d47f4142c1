package cache

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/streamd/streamd/record"
)

// ints is a compressed list of integers. Everything but the bytes of strings is held as some of these.
type ints interface {
	// appendTo appends the list to dst, which is empty.
	appendTo(dst []int64) []int64
	size() int
}

// compress tries each encoding and keeps the smallest.
func compress(values []int64) ints {
	best := pack(values)
	for _, encode := range []func([]int64) ints{encodeDeltas, encodeRuns, encodeDictionary} {
		if other := encode(values); other != nil && other.size() < best.size() {
			best = other
		}
	}
	return best
}

type plain []int64

func (p plain) appendTo(dst []int64) []int64 { return append(dst, p...) }
func (p plain) size() int                    { return 8 * len(p) }

// packed holds each value's distance from the least, in as few bits as the greatest needs.
type packed struct {
	least    int64
	n, width int
	data     []byte // with room to read 8 bytes at any value
}

func pack(values []int64) ints {
	if len(values) == 0 {
		return plain(nil)
	}
	p := packed{least: slices.Min(values), n: len(values)}
	if p.width = bits.Len64(uint64(slices.Max(values) - p.least)); p.width > 56 {
		return plain(slices.Clone(values))
	}
	p.data = make([]byte, p.n*p.width/8+8)
	for i, x := range values {
		word := p.data[i*p.width/8:]
		binary.LittleEndian.PutUint64(word, binary.LittleEndian.Uint64(word)|uint64(x-p.least)<<(i*p.width%8))
	}
	return p
}

func (p packed) appendTo(dst []int64) []int64 {
	dst = slices.Grow(dst, p.n)[:p.n]
	mask, bit := uint64(1)<<p.width-1, uint(0)
	for i := range dst {
		dst[i] = p.least + int64(binary.LittleEndian.Uint64(p.data[bit/8:])>>(bit%8)&mask)
		bit += uint(p.width)
	}
	return dst
}

func (p packed) size() int { return len(p.data) }

// deltas holds each value's step from the one before.
type deltas struct {
	first int64
	steps ints
}

func encodeDeltas(values []int64) ints {
	if len(values) < 2 {
		return nil
	}
	steps := make([]int64, len(values))
	for i := 1; i < len(values); i++ {
		steps[i] = values[i] - values[i-1]
	}
	steps[0] = steps[1] // which widens nothing
	return deltas{values[0] - steps[0], pack(steps)}
}

func (d deltas) appendTo(dst []int64) []int64 {
	dst = d.steps.appendTo(dst)
	x := d.first
	for i, step := range dst {
		x += step
		dst[i] = x
	}
	return dst
}

func (d deltas) size() int { return 8 + d.steps.size() }

// runs holds a value and a length for each stretch of equal values.
type runs struct {
	values  []int64
	lengths []int32
}

func encodeRuns(values []int64) ints {
	var r runs
	for i, x := range values {
		if i == 0 || x != values[i-1] {
			r.values, r.lengths = append(r.values, x), append(r.lengths, 0)
		}
		if r.lengths[len(r.lengths)-1]++; len(r.values) > len(values)/2 {
			return nil
		}
	}
	return r
}

func (r runs) appendTo(dst []int64) []int64 {
	for i, x := range r.values {
		for range r.lengths[i] {
			dst = append(dst, x)
		}
	}
	return dst
}

func (r runs) size() int { return 12 * len(r.values) }

// dictionary holds each different value once, and a number for each row.
type dictionary struct {
	values []int64
	codes  ints
}

func encodeDictionary(values []int64) ints {
	var d dictionary
	codes, known := make([]int64, len(values)), map[int64]int64{}
	for i, x := range values {
		code, found := known[x]
		if !found {
			if code = int64(len(known)); hopeless(len(known), i, len(values)) {
				return nil
			}
			known[x], d.values = code, append(d.values, x)
		}
		codes[i] = code
	}
	d.codes = pack(codes)
	return d
}

// hopeless reports that so many values have differed that a dictionary will not pay.
func hopeless(different, seen, all int) bool {
	return different > all*3/4 || different > record.BatchRows && different > seen*63/64
}

func (d dictionary) appendTo(dst []int64) []int64 {
	dst = d.codes.appendTo(dst)
	for i, code := range dst {
		dst[i] = d.values[code]
	}
	return dst
}

func (d dictionary) size() int { return 8*len(d.values) + d.codes.size() }
