package parquet

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
)

// foreign is a Parquet type that no streamd type matches, such as FLOAT16. Its values are read as their exact
// text and then converted, so a value that does not fit rejects only its own row.
type foreign struct {
	nearest record.Type // what a table without declared columns gets
	text    func(dst, stored []byte) (_ []byte, ok bool)
}

func foreignOf(c *parquet.Column) (foreign, bool) {
	switch t := logicalType(c).(type) {
	case *format.Float16Type:
		return foreign{record.Type{Kind: record.Float}, appendFloat16}, true
	case *format.DecimalType:
		precision, scale := int(t.Precision), int(t.Scale)
		if precision > decimal.MaxPrecision && 0 <= scale && scale <= precision {
			text := func(dst, stored []byte) ([]byte, bool) { return decimal.AppendLong(dst, stored, scale) }
			return foreign{record.DecimalOf(decimal.MaxPrecision, decimal.ScaleOfLong(precision, scale)), text}, true
		}
	}
	converted := c.Type().ConvertedType()
	return foreign{record.Type{Kind: record.Interval}, appendInterval}, converted != nil && *converted == deprecated.Interval
}

func (f foreign) decoder() decodeFunc {
	return eachBytes(func(v *record.Vector, stored []byte) (ok bool) {
		v.Data, ok = f.text(v.Data, stored)
		v.EndBytes()
		return ok
	})
}

// appendFloat16 reads IEEE 754 half precision: a sign, 5 bits of exponent and 10 of fraction.
func appendFloat16(dst, stored []byte) ([]byte, bool) {
	bits := binary.LittleEndian.Uint16(stored)
	exponent, fraction := int(bits>>10&0x1f), float64(bits&0x3ff)
	var value float64
	switch {
	case exponent == 0x1f && fraction != 0:
		value = math.NaN()
	case exponent == 0x1f:
		value = math.Inf(1)
	case exponent == 0:
		value = math.Ldexp(fraction, -24)
	default:
		value = math.Ldexp(1024+fraction, exponent-25)
	}
	if bits>>15 == 1 {
		value = -value
	}
	return strconv.AppendFloat(dst, value, 'f', -1, 64), true
}

// appendInterval reads months, days and milliseconds. No type of interval has both months and days.
func appendInterval(dst, stored []byte) ([]byte, bool) {
	part := func(i int) int64 { return int64(binary.LittleEndian.Uint32(stored[4*i:])) }
	months, millis := part(0), part(1)*86400e3+part(2)
	switch {
	case months == 0:
		return fmt.Appendf(dst, "%d %02d:%02d:%02d.%03d", millis/86400e3, millis/3600e3%24, millis/60e3%60, millis/1e3%60, millis%1e3), true
	case millis == 0:
		return fmt.Appendf(dst, "%d-%d", months/12, months%12), true
	}
	return fmt.Appendf(dst, "%d months and %d ms", months, millis), true
}
