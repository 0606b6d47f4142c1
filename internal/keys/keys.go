// Package keys encodes SQL values as keys, which define their equality and their order. Equal values encode to equal
// bytes, and the bytes sort as the values do: nulls first, NaN after every other number, and -0 equal to 0. Each key is
// self-delimiting, so the key of several columns is the concatenation of their keys.
//
// Checkpoints hold these bytes, so the encoding must not change:
//
//	null     00
//	integer  80+n, or 7f-n if negative; then its n low bytes, big-endian
//	float    01, 8 bytes that sort
//	wide     01, 16 bytes that sort
//	bytes    01, the bytes with 00 as 00 ff, then 00 00
//	list     01, each entry after an 01, then 00
//	struct   01, each field
package keys

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
)

const (
	null    = 0x00
	present = 0x01
	sign    = 1 << 63
	oneNaN  = 0x7ff8 << 48
)

// Append appends the key of one row of v.
func Append(dst []byte, v *record.Vector, row int) []byte { return appendValue(dst, v, row, false) }

// AppendRow appends the key of one row of several columns.
func AppendRow(dst []byte, columns []*record.Vector, row int) []byte {
	return appendRow(dst, columns, row, false)
}

// AppendExact is AppendRow for values that are stored and not compared: it keeps the sign of a zero.
func AppendExact(dst []byte, columns []*record.Vector, row int) []byte {
	return appendRow(dst, columns, row, true)
}

func appendValue(dst []byte, v *record.Vector, row int, exact bool) []byte {
	if v.IsNull(row) {
		return append(dst, null)
	}
	if v.Layout == record.InInts {
		return appendInt(dst, v.Ints[row])
	}
	dst = append(dst, present)
	switch v.Layout {
	case record.InBytes:
		return appendBytes(dst, v.Bytes(row))
	case record.InFloats:
		place := PlaceOf(v.Floats[row])
		if exact {
			place = flipIfNegative(int64(math.Float64bits(v.Floats[row])))
		}
		return binary.BigEndian.AppendUint64(dst, uint64(place)^sign)
	case record.InWide:
		dst = binary.BigEndian.AppendUint64(dst, uint64(v.Wide[row].Hi)^sign)
		return binary.BigEndian.AppendUint64(dst, v.Wide[row].Lo)
	case record.InLists:
		for i, end := v.Span(row); i < end; i++ {
			dst = appendRow(append(dst, present), v.Children, i, exact)
		}
		return append(dst, null)
	default:
		return appendRow(dst, v.Children, row, exact)
	}
}

func appendRow(dst []byte, columns []*record.Vector, row int, exact bool) []byte {
	for _, v := range columns {
		if v.Layout == record.InInts && !v.IsNull(row) { // the most common, without a call
			dst = appendInt(dst, v.Ints[row])
		} else {
			dst = appendValue(dst, v, row, exact)
		}
	}
	return dst
}

// Direction is how one column sorts.
type Direction struct{ Descending, NullsFirst bool }

// Append appends a key that sorts in this direction. It cannot be decoded.
func (d Direction) Append(dst []byte, v *record.Vector, row int) []byte {
	if v.IsNull(row) {
		if d.NullsFirst {
			return append(dst, null)
		}
		return append(dst, ^byte(null))
	}
	if d.Descending && v.Layout == record.InInts {
		return appendInt(dst, ^v.Ints[row]) // which has each byte inverted
	}
	start := len(dst)
	dst = Append(dst, v, row)
	if d.Descending {
		for i := start; i < len(dst); i++ {
			dst[i] = ^dst[i]
		}
	}
	return dst
}

// Compare orders row i of a and row j of b as their keys in this direction would.
func (d Direction) Compare(a *record.Vector, i int, b *record.Vector, j int) int {
	order, reversed := record.Compare(a, i, b, j), d.Descending
	if a.IsNull(i) || b.IsNull(j) {
		reversed = !d.NullsFirst
	}
	if reversed {
		return -order
	}
	return order
}

// Normalize changes each float in v to the one that its key decodes to, so that -0 becomes 0.
func Normalize(v *record.Vector) {
	for i, x := range v.Floats {
		v.Floats[i] = FloatAt(PlaceOf(x))
	}
	for _, child := range v.Children {
		Normalize(child)
	}
}

func appendInt(dst []byte, x int64) []byte {
	negative := x >> 63
	n := (bits.Len64(uint64(x^negative)) + 7) / 8
	dst = append(dst, byte(0x80+n)^byte(negative))
	return binary.BigEndian.AppendUint64(dst, uint64(x)<<(64-8*n))[:len(dst)+n]
}

func appendBytes(dst, b []byte) []byte {
	for {
		zero := bytes.IndexByte(b, 0)
		if zero < 0 {
			return append(append(dst, b...), 0, 0)
		}
		dst, b = append(append(dst, b[:zero]...), 0, 0xff), b[zero+1:]
	}
}

// PlaceOf returns an integer that sorts as x does.
func PlaceOf(x float64) int64 {
	switch {
	case x == 0:
		return 0
	case math.IsNaN(x):
		return oneNaN
	}
	return flipIfNegative(int64(math.Float64bits(x)))
}

// FloatAt is the inverse of PlaceOf.
func FloatAt(place int64) float64 { return math.Float64frombits(uint64(flipIfNegative(place))) }

func flipIfNegative(bits int64) int64 { return bits ^ bits>>63&math.MaxInt64 }

// Decode adds the value at the start of key to v, and returns the rest of key.
func Decode(v *record.Vector, key []byte) []byte {
	if key[0] == null {
		v.AppendNull()
		return key[1:]
	}
	if v.Layout == record.InInts {
		x, size := intAt(key)
		v.Ints = append(v.Ints, x)
		return key[size:]
	}
	key = key[1:]
	switch v.Layout {
	case record.InFloats:
		v.Floats = append(v.Floats, FloatAt(int64(binary.BigEndian.Uint64(key)^sign)))
		return key[8:]
	case record.InWide:
		v.Wide = append(v.Wide, decimal.Int128{Hi: int64(binary.BigEndian.Uint64(key) ^ sign), Lo: binary.BigEndian.Uint64(key[8:])})
		return key[16:]
	case record.InBytes:
		return decodeBytes(v, key)
	case record.InLists:
		for key[0] == present {
			key = DecodeRow(v.Children, key[1:])
		}
		v.EndList()
		return key[1:]
	default:
		v.EndStructs(1)
		return DecodeRow(v.Children, key)
	}
}

// DecodeRow adds a value to each column, and returns the rest of key.
func DecodeRow(columns []*record.Vector, key []byte) []byte {
	for _, v := range columns {
		key = Decode(v, key)
	}
	return key
}

func decodeBytes(v *record.Vector, key []byte) []byte {
	for {
		zero := bytes.IndexByte(key, 0)
		if key[zero+1] == 0 {
			v.AppendBytes(key[:zero])
			return key[zero+2:]
		}
		v.Data, key = append(v.Data, key[:zero+1]...), key[zero+2:]
	}
}

// Encode makes dst, a binary vector, the keys of the first n rows of the columns.
func Encode(dst *record.Vector, columns []*record.Vector, n int) {
	dst.Reset()
	if len(columns) == 1 && columns[0].Layout == record.InBytes && len(columns[0].Nulls) == 0 && bytes.IndexByte(columns[0].Data, 0) < 0 {
		encodePlain(dst, columns[0], n)
		return
	}
	for row := range n {
		dst.Data = AppendRow(dst.Data, columns, row)
		dst.EndBytes()
	}
}

// encodePlain is Encode for one column of strings that have no null and no zero byte.
func encodePlain(dst, v *record.Vector, n int) {
	size := int(v.Offsets[n]) + 3*n
	data, ends := slices.Grow(dst.Data, size+wire.Padding)[:size], slices.Grow(dst.Offsets, n)[:n+1]
	at := 0
	for row := range n {
		text := v.Bytes(row)
		data[at] = present
		wire.CopyPadded(data[at+1:], text)
		at += len(text) + 3
		data[at-2], data[at-1], ends[row+1] = 0, 0, int32(at)
	}
	dst.Data, dst.Offsets = data[:at], ends
}

// DecodeRows is DecodeRow for many keys, a column at a time. A nil key decodes as a row of nulls.
func DecodeRows(columns []*record.Vector, rows [][]byte) {
	const runRows = 128
	for run := range slices.Chunk(rows, runRows) {
		var read [runRows]int // how many bytes of each row have been decoded
		for _, v := range columns {
			if v.Layout == record.InInts {
				decodeInts(v, run, read[:])
				continue
			}
			for i, row := range run {
				if row == nil {
					v.AppendNull()
				} else {
					read[i] = len(row) - len(Decode(v, row[read[i]:]))
				}
			}
		}
	}
}

// decodeInts decodes the integer at offset read[i] of each row i, adds it to v, and advances read[i].
func decodeInts(v *record.Vector, rows [][]byte, read []int) {
	first := len(v.Ints)
	v.Ints = slices.Grow(v.Ints, len(rows))[:first+len(rows)]
	ints := v.Ints[first:]
	for i, row := range rows {
		size := 1
		if row == nil || row[read[i]] == null {
			ints[i] = 0
			v.SetNull(first + i)
		} else {
			ints[i], size = intAt(row[read[i]:])
		}
		read[i] += size
	}
}

// intAt returns the integer that key starts with, and how many bytes that takes.
func intAt(key []byte) (x int64, size int) {
	negative := int64(key[0]>>7) - 1 // all ones or none
	n := uint(key[0]^byte(negative)) - 0x80
	if cap(key) > 8 {
		return int64((binary.BigEndian.Uint64(key[1:9])^uint64(negative))>>(64-8*n)) ^ negative, 1 + int(n)
	}
	x = negative
	for _, b := range key[1 : 1+n] {
		x = x<<8 | int64(b)
	}
	return x, 1 + int(n)
}
