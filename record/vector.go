package record

import (
	"slices"

	"github.com/streamd/streamd/record/decimal"
)

// Vector is one column of a batch. Its type's [Layout] says which slices are in
// use. A null row still has a place in them, whose value means nothing.
type Vector struct {
	Type   Type
	Layout Layout

	// Nulls marks the null rows. It may be shorter than the vector, and is
	// usually empty: rows past its end are not null.
	Nulls []bool

	Ints     []int64
	Floats   []float64
	Wide     []decimal.Int128
	Offsets  []int32 // row i spans Offsets[i] to Offsets[i+1]; Offsets[0] is 0
	Data     []byte
	Children []*Vector // one for each of Type.Fields

	// Words is set if the vector is dictionary-encoded. The vector then holds no values itself, and its row i is row Codes[i] of Words. Such a
	// vector has no nulls, goes only to a reader that has asked for dictionaries, and can only be passed to AppendRows.
	Words *Vector
	Codes []int32

	structs int // the length of a struct vector, which may have no fields
}

// NewVector returns an empty vector.
func NewVector(t Type) *Vector {
	v := &Vector{Type: t, Layout: t.Layout()}
	if v.Layout == InBytes || v.Layout == InLists {
		v.Offsets = []int32{0}
	}
	for _, f := range t.Fields {
		v.Children = append(v.Children, NewVector(f.Type))
	}
	return v
}

// Len returns the number of rows.
func (v *Vector) Len() int {
	switch v.Layout {
	case InInts:
		return len(v.Ints)
	case InFloats:
		return len(v.Floats)
	case InWide:
		return len(v.Wide)
	case InChildren:
		return v.structs
	default:
		return len(v.Offsets) - 1
	}
}

// IsNull reports whether row i is null.
func (v *Vector) IsNull(i int) bool { return i < len(v.Nulls) && v.Nulls[i] }

// SetNull marks row i as null.
func (v *Vector) SetNull(i int) {
	if i == len(v.Nulls) {
		v.Nulls = append(v.Nulls, true)
		return
	}
	for len(v.Nulls) <= i {
		v.Nulls = append(v.Nulls, false)
	}
	v.Nulls[i] = true
}

// Bytes returns row i of a string or binary vector, without copying it.
func (v *Vector) Bytes(i int) []byte { return v.Data[v.Offsets[i]:v.Offsets[i+1]] }

// Span returns the rows of the children that make up row i of an array or map vector.
func (v *Vector) Span(i int) (from, to int) { return int(v.Offsets[i]), int(v.Offsets[i+1]) }

// AppendBytes adds a row to a string or binary vector.
func (v *Vector) AppendBytes(b []byte) {
	v.Data = append(v.Data, b...)
	v.EndBytes()
}

// EndBytes adds the row whose bytes were appended to Data.
func (v *Vector) EndBytes() { v.Offsets = append(v.Offsets, int32(len(v.Data))) }

// EndList adds the array or map whose elements were appended to Children.
func (v *Vector) EndList() { v.Offsets = append(v.Offsets, int32(v.Children[0].Len())) }

// EndStructs adds n structs whose fields were appended to Children.
func (v *Vector) EndStructs(n int) { v.structs += n }

// AppendNull adds a null row.
func (v *Vector) AppendNull() {
	v.SetNull(v.Len())
	switch v.Layout {
	case InInts:
		v.Ints = append(v.Ints, 0)
	case InFloats:
		v.Floats = append(v.Floats, 0)
	case InWide:
		v.Wide = append(v.Wide, decimal.Int128{})
	case InBytes:
		v.EndBytes()
	case InLists:
		v.EndList()
	case InChildren:
		for _, c := range v.Children {
			c.AppendNull()
		}
		v.structs++
	}
}

// AppendNulls adds n null rows.
func (v *Vector) AppendNulls(n int) {
	v.Nulls = appendCopies(appendCopies(v.Nulls, false, v.Len()-len(v.Nulls)), true, n)
	switch v.Layout {
	case InInts:
		v.Ints = appendCopies(v.Ints, 0, n)
	case InFloats:
		v.Floats = appendCopies(v.Floats, 0, n)
	case InWide:
		v.Wide = appendCopies(v.Wide, decimal.Int128{}, n)
	case InBytes, InLists:
		v.Offsets = appendCopies(v.Offsets, v.Offsets[len(v.Offsets)-1], n)
	case InChildren:
		for _, c := range v.Children {
			c.AppendNulls(n)
		}
		v.structs += n
	}
}

func appendCopies[T any](values []T, value T, n int) []T {
	for range n {
		values = append(values, value)
	}
	return values
}

// Truncate keeps the first n rows, and drops any row that was begun but not ended.
func (v *Vector) Truncate(n int) {
	v.Nulls = v.Nulls[:min(n, len(v.Nulls))]
	switch v.Layout {
	case InInts:
		v.Ints = v.Ints[:n]
	case InFloats:
		v.Floats = v.Floats[:n]
	case InWide:
		v.Wide = v.Wide[:n]
	case InBytes:
		v.Offsets, v.Data = v.Offsets[:n+1], v.Data[:v.Offsets[n]]
	case InLists:
		v.Offsets = v.Offsets[:n+1]
		n = int(v.Offsets[n])
	case InChildren:
		v.structs = n
	}
	for _, c := range v.Children {
		c.Truncate(n)
	}
}

// Reset empties the vector and keeps its memory.
func (v *Vector) Reset() {
	v.Truncate(0)
	v.Words = nil
}

// AppendRange adds the rows in [from, to) of src, which has the same type.
func (v *Vector) AppendRange(src *Vector, from, to int) {
	for i, base := from, v.Len()-from; i < min(to, len(src.Nulls)); i++ {
		if src.Nulls[i] {
			v.SetNull(base + i)
		}
	}
	switch v.Layout {
	case InInts:
		v.Ints = append(v.Ints, src.Ints[from:to]...)
	case InFloats:
		v.Floats = append(v.Floats, src.Floats[from:to]...)
	case InWide:
		v.Wide = append(v.Wide, src.Wide[from:to]...)
	case InChildren:
		v.structs += to - from
	default:
		shift := v.Offsets[len(v.Offsets)-1] - src.Offsets[from]
		for _, end := range src.Offsets[from+1 : to+1] {
			v.Offsets = append(v.Offsets, end+shift)
		}
		from, to = int(src.Offsets[from]), int(src.Offsets[to])
		if v.Layout == InBytes {
			v.Data = append(v.Data, src.Data[from:to]...)
		}
	}
	for i, c := range v.Children {
		c.AppendRange(src.Children[i], from, to)
	}
}

// AppendRows adds the given rows of src, which has the same type.
func (v *Vector) AppendRows(src *Vector, rows []int32) {
	if src.Words != nil {
		v.Codes = Gather(v.Codes[:0], src.Codes, rows)
		src, rows = src.Words, v.Codes
	}
	if len(src.Nulls) > 0 {
		base := v.Len()
		for i, row := range rows {
			if src.IsNull(int(row)) {
				v.SetNull(base + i)
			}
		}
	}
	switch v.Layout {
	case InInts:
		v.Ints = Gather(v.Ints, src.Ints, rows)
	case InFloats:
		v.Floats = Gather(v.Floats, src.Floats, rows)
	case InWide:
		v.Wide = Gather(v.Wide, src.Wide, rows)
	case InBytes:
		v.gatherBytes(src, rows)
	case InLists:
		for _, row := range rows {
			from, to := src.Span(int(row))
			for i, c := range v.Children {
				c.AppendRange(src.Children[i], from, to)
			}
			v.EndList()
		}
	case InChildren:
		for i, c := range v.Children {
			c.AppendRows(src.Children[i], rows)
		}
		v.structs += len(rows)
	}
}

// chunk is a fixed size that the compiler copies in a few instructions, whereas copying a short string's exact bytes calls memmove. Copy
// it through a local variable: otherwise the compiler must allow for an overlap, and calls memmove after all.
type chunk = [48]byte

// AppendPadded is AppendBytes for bytes whose spare capacity may be read too.
func (v *Vector) AppendPadded(b []byte) {
	const width = len(chunk{})
	if at := len(v.Data); len(b) <= width && cap(b) >= width && at+width <= cap(v.Data) {
		moved := chunk(b[:width])
		*(*chunk)(v.Data[at : at+width]) = moved
		v.Data = v.Data[:at+len(b)]
	} else {
		v.Data = append(v.Data, b...)
	}
	v.EndBytes()
}

// Padded returns bytes with the spare capacity that lets [Vector.AppendRows] read every short string as a chunk.
func Padded(data []byte) []byte { return slices.Grow(data, len(chunk{})) }

func (v *Vector) gatherBytes(src *Vector, rows []int32) {
	const width = len(chunk{})
	base := len(v.Offsets)
	v.Offsets = slices.Grow(v.Offsets, len(rows))[:base+len(rows)]
	ends, starts, text := v.Offsets[base:], src.Offsets, src.Data[:cap(src.Data)]
	data, at := v.Data[:cap(v.Data)], len(v.Data)
	for i, row := range rows {
		from, to := int(starts[row]), int(starts[row+1])
		if to-from <= width && from+width <= len(text) && at+width <= len(data) {
			moved := chunk(text[from : from+width])
			*(*chunk)(data[at : at+width]) = moved
		} else {
			data = Padded(append(data[:at], text[from:to]...))
			data = data[:cap(data)]
		}
		at += to - from
		ends[i] = int32(at)
	}
	v.Data = data[:at]
}

// Clone returns a copy that shares no memory with v.
func (v *Vector) Clone() *Vector {
	c := NewVector(v.Type)
	c.AppendRange(v, 0, v.Len())
	return c
}

// Gather appends src[row] to dst for each of rows.
func Gather[T any](dst, src []T, rows []int32) []T {
	base := len(dst)
	dst = slices.Grow(dst, len(rows))[:base+len(rows)]
	out := dst[base:]
	for i, row := range rows {
		out[i] = src[row]
	}
	return dst
}
