package parquet

import (
	"encoding/binary"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamd/streamd/record"
)

// Bounds returns what the footer says of a column in one row group. It says nothing of a column that is nested or
// must be converted. It gives no range for floats, since writers leave NaN out of theirs.
func (f *File) Bounds(group int, column record.Field) (b record.Bounds) {
	at := f.fields.Index(column.Name)
	if at < 0 {
		return b
	}
	c := f.file.Root().Columns()[at]
	if _, isForeign := foreignOf(c); !c.Leaf() || c.Repeated() || isForeign {
		return b
	}
	t, decode := decoderOf(c)
	if !column.Type.Holds(t) {
		return b
	}
	// A null count of 0 looks the same as a missing count, so only a required column is sure to have no nulls.
	chunk := &f.file.Metadata().RowGroups[group].Columns[c.Index()].MetaData
	b.NoNulls, b.OnlyNulls = c.Required(), chunk.Statistics.NullCount == chunk.NumValues
	values, ok := pairOf(c, chunk.Statistics.MinValue, chunk.Statistics.MaxValue)
	within := record.NewVector(t)
	if ok && decode(within, values, 2) == nil && record.Compare(within, 0, within, 1) <= 0 {
		b.Range = within
	}
	return b
}

// pairOf returns two values of a column's statistics as a page would hold them.
func pairOf(c *parquet.Column, least, greatest []byte) (_ encoding.Values, ok bool) {
	t, both := c.Type(), slices.Concat(least, greatest)
	_, isDecimal := logicalType(c).(*format.DecimalType)
	haveSize := func(size int) bool { return size > 0 && len(least) == size && len(greatest) == size }
	switch kind := t.Kind(); {
	case kind == parquet.Int32 && haveSize(4):
		return encoding.Int32Values([]int32{int32(binary.LittleEndian.Uint32(least)), int32(binary.LittleEndian.Uint32(greatest))}), true
	case kind == parquet.Int64 && haveSize(8):
		return encoding.Int64Values([]int64{int64(binary.LittleEndian.Uint64(least)), int64(binary.LittleEndian.Uint64(greatest))}), true
	case kind == parquet.FixedLenByteArray && haveSize(t.Length()) && isDecimal:
		return encoding.FixedLenByteArrayValues(both, t.Length()), true
	case kind == parquet.ByteArray && len(greatest) > 0 && !isDecimal:
		return encoding.ByteArrayValues(both, []uint32{0, uint32(len(least)), uint32(len(both))}), true
	}
	return encoding.Values{}, false
}
