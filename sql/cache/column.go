package cache

import (
	"math"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
)

// column is a compressed vector.
type column struct {
	rows  int
	nulls ints // empty if there are none
	// values holds integers, the bits of floats, the low words of wide decimals, the
	// lengths of strings and lists, or the rows of words that strings are.
	values   ints
	high     ints
	data     []byte
	words    *record.Vector
	children []*column
}

func mapped[T any](values []T, f func(T) int64) []int64 {
	out := make([]int64, len(values))
	for i, x := range values {
		out[i] = f(x)
	}
	return out
}

func newColumn(v *record.Vector, compressed bool) *column {
	encode := uncompressed
	if compressed {
		encode = compress
	}
	c := &column{rows: v.Len()}
	if slices.Contains(v.Nulls, true) {
		c.nulls = compress(mapped(v.Nulls, func(null bool) int64 {
			if null {
				return 1
			}
			return 0
		}))
	}
	switch v.Layout {
	case record.InInts:
		c.values = encode(v.Ints)
	case record.InFloats:
		c.values = encode(mapped(v.Floats, func(x float64) int64 { return int64(math.Float64bits(x)) }))
	case record.InWide:
		c.values = encode(mapped(v.Wide, func(x decimal.Int128) int64 { return int64(x.Lo) }))
		c.high = encode(mapped(v.Wide, func(x decimal.Int128) int64 { return x.Hi }))
	case record.InBytes, record.InLists:
		if compressed && v.Layout == record.InBytes && c.tryWords(v) {
			break
		}
		end := int32(0)
		c.data, c.values = slices.Clone(v.Data), encode(mapped(v.Offsets[1:], func(next int32) (length int64) {
			length, end = int64(next-end), next
			return length
		}))
	}
	for _, child := range v.Children {
		c.children = append(c.children, newColumn(child, compressed))
	}
	return c
}

// tryWords holds strings as a dictionary, if that is smaller.
func (c *column) tryWords(v *record.Vector) bool {
	var index state.Index
	words, codes := record.NewVector(v.Type), make([]int64, c.rows)
	for row := range codes {
		code, added := index.Intern(shuffle.Hash(v.Bytes(row)), v.Bytes(row))
		if codes[row] = int64(code); added {
			if words.AppendBytes(v.Bytes(row)); hopeless(index.Len(), row, c.rows) {
				return false
			}
		}
	}
	values := compress(codes)
	if values.size()+sizeOf(words) >= len(v.Data) {
		return false
	}
	words.Data = append(words.Data, make([]byte, len(chunk{}))...) // so that a chunk can be read at any word
	c.values, c.words = values, words
	words.Data, words.Offsets = slices.Clone(words.Data), slices.Clone(words.Offsets)
	return true
}

// decode fills an empty vector. It returns scratch, for use again.
func (c *column) decode(v *record.Vector, scratch []int64) []int64 {
	scratch = c.nulls.decode(scratch)
	for _, null := range scratch {
		v.Nulls = append(v.Nulls, null != 0)
	}
	switch v.Layout {
	case record.InInts:
		v.Ints = c.values.decode(v.Ints)
	case record.InChildren:
		v.EndStructs(c.rows)
	default:
		scratch = c.expand(v, c.values.decode(scratch))
	}
	for i, child := range c.children {
		scratch = child.decode(v.Children[i], scratch)
	}
	return scratch
}

func (c *column) expand(v *record.Vector, values []int64) []int64 {
	switch {
	case v.Layout == record.InFloats:
		v.Floats = slices.Grow(v.Floats, c.rows)[:c.rows]
		for i, x := range values {
			v.Floats[i] = math.Float64frombits(uint64(x))
		}
	case v.Layout == record.InWide:
		for _, low := range values {
			v.Wide = append(v.Wide, decimal.Int128{Lo: uint64(low)})
		}
		values = c.high.decode(values)
		for i, high := range values {
			v.Wide[i].Hi = high
		}
	case c.words != nil:
		c.spell(v, values)
	default:
		end := int32(0)
		for _, length := range values {
			end += int32(length)
			v.Offsets = append(v.Offsets, end)
		}
		v.Data = append(v.Data, c.data...)
	}
	return values
}

// chunk is moved in one instruction, where a copy of just a word's bytes would be a call.
type chunk = [16]byte

// spell fills an empty vector with words.
func (c *column) spell(v *record.Vector, codes []int64) {
	words, starts, end := c.words.Data, c.words.Offsets, int32(0)
	v.Offsets = slices.Grow(v.Offsets, len(codes))[:len(codes)+1]
	ends := v.Offsets[1:]
	for i, code := range codes {
		end += starts[code+1] - starts[code]
		ends[i] = end
	}
	data, at := slices.Grow(v.Data, int(end)+len(chunk{}))[:int(end)+len(chunk{})], int32(0)
	for i, code := range codes {
		if word := words[starts[code]:]; ends[i]-at <= int32(len(chunk{})) {
			*(*chunk)(data[at:]) = chunk(word)
		} else {
			copy(data[at:ends[i]], word)
		}
		at = ends[i]
	}
	v.Data = data[:end]
}

func (c *column) size() int {
	size := len(c.data) + c.nulls.size() + c.values.size() + c.high.size()
	if c.words != nil {
		size += sizeOf(c.words)
	}
	for _, child := range c.children {
		size += child.size()
	}
	return size
}

func sizeOf(v *record.Vector) int {
	size := len(v.Nulls) + 8*(len(v.Ints)+len(v.Floats)) + 16*len(v.Wide) + 4*len(v.Offsets) + len(v.Data)
	for _, child := range v.Children {
		size += sizeOf(child)
	}
	return size
}
