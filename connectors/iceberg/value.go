package iceberg

import (
	"encoding/binary"
	"math"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
)

// appendValue appends a non-null value in Iceberg's single-value binary form for the kind as, which may be wider than the vector's.
func appendValue(dst []byte, as record.Kind, v *record.Vector, row int) []byte {
	switch as {
	case record.Boolean:
		return append(dst, byte(v.Ints[row]))
	case record.Int, record.Date:
		return binary.LittleEndian.AppendUint32(dst, uint32(v.Ints[row]))
	case record.Float:
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(v.Floats[row])))
	case record.Double:
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(v.Floats[row]))
	case record.Decimal:
		b, needed := v.Decimal(row).BigEndian()
		return append(dst, b[len(b)-needed:]...)
	case record.String, record.Binary:
		return append(dst, v.Bytes(row)...)
	}
	return binary.LittleEndian.AppendUint64(dst, uint64(v.Ints[row]))
}

// decodeValue appends a value in that binary form to a vector, and reports whether it could. A value that was written before its
// column was widened is shorter.
func decodeValue(v *record.Vector, b []byte) bool {
	switch {
	case v.Type.Kind == record.Decimal:
		x, ok := decimal.FromBigEndian(b)
		return ok && v.AppendDecimal(x)
	case v.Layout == record.InBytes:
		v.AppendBytes(b)
	case v.Layout == record.InInts && len(b) == 4:
		v.Ints = append(v.Ints, int64(int32(binary.LittleEndian.Uint32(b))))
	case v.Layout == record.InInts && len(b) == 8:
		v.Ints = append(v.Ints, int64(binary.LittleEndian.Uint64(b)))
	default:
		return false
	}
	return true
}
