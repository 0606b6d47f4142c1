package record

import (
	"encoding/binary"
	"math"
	"slices"
)

// A Predicate is a condition on rows, in a form simple enough for a source to skip input by. The zero value is true of every row.
type Predicate struct {
	Op Op
	// Parts are the operands of All and Any.
	Parts []Predicate
	// Column is the position of the column that the other operators test. They compare it with
	// Values, which have its type and no null. In takes any number of values, and the inequalities take one.
	Column int
	Values *Vector
}

// Op is the operator of a [Predicate].
type Op uint8

// The operators.
const (
	All Op = iota
	Any
	IsNull
	IsNotNull
	In
	Less
	LessOrEqual
	Greater
	GreaterOrEqual
)

// IsTrue reports whether p is the predicate that every row meets.
func (p Predicate) IsTrue() bool { return p.Op == All && len(p.Parts) == 0 }

// And returns the predicate that holds where both p and other do.
func (p Predicate) And(other Predicate) Predicate {
	switch {
	case p.IsTrue():
		return other
	case other.IsTrue():
		return p
	}
	return Predicate{Op: All, Parts: []Predicate{p, other}}
}

// Columns returns the columns that p tests, in order.
func (p Predicate) Columns() (columns []int) {
	if p.Op != All && p.Op != Any {
		return []int{p.Column}
	}
	for _, part := range p.Parts {
		columns = append(columns, part.Columns()...)
	}
	slices.Sort(columns)
	return slices.Compact(columns)
}

// Bounds is what is known of one column in some rows. The zero value says nothing.
type Bounds struct {
	// Range, unless it is nil, has two rows. No value is less than the first or greater than the second.
	Range *Vector
	// NoNulls and OnlyNulls are set where that is sure.
	NoNulls, OnlyNulls bool
}

// BoundsOf returns the exact bounds of a vector.
func BoundsOf(v *Vector) Bounds {
	first := 0
	for first < v.Len() && v.IsNull(first) {
		first++
	}
	b := Bounds{NoNulls: !slices.Contains(v.Nulls, true), OnlyNulls: first == v.Len()}
	if b.OnlyNulls {
		return b
	}
	b.Range = NewVector(v.Type)
	switch {
	case v.Layout == InInts && b.NoNulls:
		least, greatest := v.Ints[0], v.Ints[0]
		for _, x := range v.Ints {
			least, greatest = min(least, x), max(greatest, x)
		}
		b.Range.Ints = []int64{least, greatest}
	case v.Layout == InInts:
		b.Range.AppendRows(v, extremes(v, first, func(i, j int) bool { return v.Ints[i] < v.Ints[j] }))
	case v.Layout == InBytes:
		b.Range.AppendRows(v, extremeBytes(v, first))
	default:
		b.Range.AppendRows(v, extremes(v, first, func(i, j int) bool { return Compare(v, i, v, j) < 0 }))
	}
	return b
}

// extremeBytes is extremes for strings. For most strings, comparing the first eight bytes shows that
// they are neither the least nor the greatest.
func extremeBytes(v *Vector, first int) []int32 {
	least, greatest := first, first
	above, below := prefixOf(v.Bytes(first)), prefixOf(v.Bytes(first))
	for row, end := first+1, v.Len(); row < end; row++ {
		text := v.Bytes(row)
		switch prefix := prefixOf(text); {
		case above < prefix && prefix < below || v.IsNull(row):
		case prefix >= below && string(text) > string(v.Bytes(greatest)):
			greatest, below = row, prefix
		case prefix <= above && string(text) < string(v.Bytes(least)):
			least, above = row, prefix
		}
	}
	return []int32{int32(least), int32(greatest)}
}

// prefixOf returns the first eight bytes of a string, padded with zeros, as a number.
func prefixOf(text []byte) uint64 {
	if cap(text) < 8 {
		text = append(make([]byte, 0, 8), text...)
	}
	return binary.BigEndian.Uint64(text[:8]) &^ (math.MaxUint64 >> (8 * uint(len(text))))
}

// extremes returns the rows of the least and the greatest value, given the first row that has one.
func extremes(v *Vector, first int, less func(i, j int) bool) []int32 {
	least, greatest := first, first
	for row, end := first+1, v.Len(); row < end; row++ {
		switch {
		case v.IsNull(row):
		case less(greatest, row):
			greatest = row
		case less(row, least):
			least = row
		}
	}
	return []int32{int32(least), int32(greatest)}
}

// MayHold reports whether p may be true of any row within the given bounds. If it returns false, the rows can be skipped.
func (p Predicate) MayHold(boundsOf func(column int) Bounds) bool {
	switch p.Op {
	case All:
		return !slices.ContainsFunc(p.Parts, func(part Predicate) bool { return !part.MayHold(boundsOf) })
	case Any:
		return slices.ContainsFunc(p.Parts, func(part Predicate) bool { return part.MayHold(boundsOf) })
	case IsNull:
		return !boundsOf(p.Column).NoNulls
	default:
		b := boundsOf(p.Column)
		return !b.OnlyNulls && (b.Range == nil || p.mayHoldIn(b.Range))
	}
}

func (p Predicate) mayHoldIn(within *Vector) bool {
	const least, greatest = 0, 1
	switch p.Op {
	case In:
		for i := range p.Values.Len() {
			if Compare(within, least, p.Values, i) <= 0 && Compare(within, greatest, p.Values, i) >= 0 {
				return true
			}
		}
		return false
	case Less:
		return Compare(within, least, p.Values, 0) < 0
	case LessOrEqual:
		return Compare(within, least, p.Values, 0) <= 0
	case Greater:
		return Compare(within, greatest, p.Values, 0) > 0
	case GreaterOrEqual:
		return Compare(within, greatest, p.Values, 0) >= 0
	default:
		return true
	}
}
