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
	// values holds integers, the bits of floats, the low words of wide decimals, the lengths
	// of strings and lists, or the dictionary codes of strings.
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

// tryWords stores strings with a dictionary if that is smaller, and reports whether it did.
func (c *column) tryWords(v *record.Vector) bool {
	var index state.Index
	words, codes := record.NewVector(v.Type), make([]int64, c.rows)
	for row := range codes {
		code, added := index.Intern(shuffle.Hash(v.Bytes(row)), v.Bytes(row))
		codes[row] = int64(code)
		if added {
			words.AppendBytes(v.Bytes(row))
			if hopeless(index.Len(), row, c.rows) {
				return false
			}
		}
	}
	values := compress(codes)
	if values.size()+words.Size() >= len(v.Data) {
		return false
	}
	c.values, c.words = values, words
	words.Data, words.Offsets = record.Padded(slices.Clone(words.Data)), slices.Clone(words.Offsets)
	return true
}

// scratch is the working memory of decoding.
type scratch struct {
	long  []int64
	short []int32
}

// code fills an empty vector with the column's dictionary and codes. It returns false if the column has no dictionary, or has nulls.
func (c *column) code(v *record.Vector) bool {
	if c.words == nil || c.nulls.size() > 0 {
		return false
	}
	v.Words, v.Codes = c.words, decode(c.values, v.Codes)
	return true
}

// decode fills an empty vector.
func (c *column) decode(v *record.Vector, s *scratch) {
	s.short = decode(c.nulls, s.short)
	for _, null := range s.short {
		v.Nulls = append(v.Nulls, null != 0)
	}
	switch {
	case v.Layout == record.InInts:
		v.Ints = decode(c.values, v.Ints)
	case v.Layout == record.InChildren:
		v.EndStructs(c.rows)
	case v.Layout == record.InFloats:
		floats := slices.Grow(v.Floats, c.rows)[:c.rows]
		for i, x := range c.values.view(&s.long)[:len(floats)] {
			floats[i] = math.Float64frombits(uint64(x))
		}
		v.Floats = floats
	case v.Layout == record.InWide:
		for _, low := range c.values.view(&s.long) {
			v.Wide = append(v.Wide, decimal.Int128{Lo: uint64(low)})
		}
		for i, high := range c.high.view(&s.long) {
			v.Wide[i].Hi = high
		}
	case c.words != nil:
		s.short = decode(c.values, s.short)
		v.AppendRows(c.words, s.short)
	default:
		end := int32(0)
		for _, length := range c.values.view(&s.long) {
			end += int32(length)
			v.Offsets = append(v.Offsets, end)
		}
		v.Data = append(v.Data, c.data...)
	}
	for i, child := range c.children {
		child.decode(v.Children[i], s)
	}
}

func (c *column) size() int {
	size := len(c.data) + c.nulls.size() + c.values.size() + c.high.size()
	if c.words != nil {
		size += c.words.Size()
	}
	for _, child := range c.children {
		size += child.size()
	}
	return size
}
