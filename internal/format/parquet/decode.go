package parquet

import (
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
)

// decodeFunc fills an empty vector with the values of a page.
type decodeFunc func(v *record.Vector, data encoding.Values, count int) error

var errRange = errors.New("a value is out of its type's range")

// decoderOf returns the type that holds a column's values as they are, and how to put them there.
func decoderOf(c *parquet.Column) (record.Type, decodeFunc) {
	physical := c.Type().Kind()
	switch t := logicalType(c).(type) {
	case *format.StringType, *format.EnumType, *format.JsonType:
		return record.Type{Kind: record.String}, decodeBytes
	case *format.UUIDType:
		return record.Type{Kind: record.String}, eachBytes(func(v *record.Vector, b []byte) bool {
			v.Data = fmt.Appendf(v.Data, "%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
			v.EndBytes()
			return true
		})
	case *format.DateType:
		return record.Type{Kind: record.Date}, decodeInts
	case *format.TimestampType:
		return record.Type{Kind: record.Timestamp}, toMicros(t.Unit)
	case *format.TimeType:
		return record.Type{Kind: record.Interval}, toMicros(t.Unit)
	case *format.IntType:
		return integerOf(t)
	case *format.DecimalType:
		if t.Precision <= decimal.MaxPrecision && 0 <= t.Scale && t.Scale <= t.Precision {
			return record.DecimalOf(int(t.Precision), int(t.Scale)), decimalOf(physical)
		}
	}
	switch physical {
	case parquet.Boolean:
		return record.Type{Kind: record.Boolean}, decodeBooleans
	case parquet.Int32:
		return record.Type{Kind: record.Int}, decodeInts
	case parquet.Int64:
		return record.Type{Kind: record.BigInt}, decodeInts
	case parquet.Int96:
		return record.Type{Kind: record.Timestamp}, decodeJulian
	case parquet.Float:
		return record.Type{Kind: record.Float}, decodeFloats
	case parquet.Double:
		return record.Type{Kind: record.Double}, decodeFloats
	}
	return record.Type{Kind: record.Binary}, decodeBytes
}

func decodeBooleans(v *record.Vector, data encoding.Values, count int) error {
	bits := data.Boolean()
	for i := range count {
		v.Ints = append(v.Ints, int64(bits[i/8]>>(i%8)&1))
	}
	return nil
}

func decodeInts(v *record.Vector, data encoding.Values, count int) error {
	if data.Kind() == encoding.Int64 {
		v.Ints = append(v.Ints, data.Int64()[:count]...)
		return nil
	}
	for _, n := range data.Int32()[:count] {
		v.Ints = append(v.Ints, int64(n))
	}
	return nil
}

func decodeFloats(v *record.Vector, data encoding.Values, count int) error {
	if data.Kind() == encoding.Double {
		v.Floats = append(v.Floats, data.Double()[:count]...)
		return nil
	}
	for _, f := range data.Float()[:count] {
		v.Floats = append(v.Floats, float64(f))
	}
	return nil
}

func decodeBytes(v *record.Vector, data encoding.Values, count int) error {
	if data.Kind() != encoding.ByteArray {
		return eachBytes(func(v *record.Vector, b []byte) bool { v.AppendBytes(b); return true })(v, data, count)
	}
	text, offsets := data.ByteArray()
	if count == 0 {
		return nil
	}
	v.Data = text[offsets[0]:offsets[count]] // not copied, since the page is held for as long as its values are used
	for _, end := range offsets[1 : count+1] {
		v.Offsets = append(v.Offsets, int32(end-offsets[0]))
	}
	if v.Type.Kind == record.String && !utf8.Valid(v.Data) {
		return errors.New("the file says that it is text, but it is not UTF-8")
	}
	return nil
}

// eachBytes decodes byte arrays, of one length or not, with a function that reports whether one fits.
func eachBytes(add func(*record.Vector, []byte) bool) decodeFunc {
	return func(v *record.Vector, data encoding.Values, count int) error {
		at := func(i int) []byte {
			all, size := data.FixedLenByteArray()
			return all[i*size : (i+1)*size]
		}
		if data.Kind() == encoding.ByteArray {
			all, offsets := data.ByteArray()
			at = func(i int) []byte { return all[offsets[i]:offsets[i+1]] }
		}
		for i := range count {
			if !add(v, at(i)) {
				return errRange
			}
		}
		return nil
	}
}

func decimalOf(physical parquet.Kind) decodeFunc {
	if physical == parquet.Int32 || physical == parquet.Int64 {
		return decodeInts
	}
	return eachBytes(func(v *record.Vector, b []byte) bool {
		x, ok := decimal.FromBigEndian(b)
		return ok && v.AppendDecimal(x)
	})
}

// integerOf gives an unsigned integer the next wider type.
func integerOf(t *format.IntType) (record.Type, decodeFunc) {
	kind := map[int8]record.Kind{8: record.TinyInt, 16: record.SmallInt, 32: record.Int, 64: record.BigInt}[t.BitWidth]
	switch {
	case t.IsSigned:
		return record.Type{Kind: kind}, decodeInts
	case kind != record.BigInt:
		return record.Type{Kind: kind + 1}, mapInts(func(n int64) (int64, bool) { return int64(uint32(n)), true })
	}
	return record.DecimalOf(20, 0), func(v *record.Vector, data encoding.Values, count int) error {
		for _, n := range data.Int64()[:count] {
			v.Wide = append(v.Wide, decimal.Int128{Lo: uint64(n)})
		}
		return nil
	}
}

func mapInts(f func(int64) (int64, bool)) decodeFunc {
	return func(v *record.Vector, data encoding.Values, count int) error {
		err := decodeInts(v, data, count)
		for i, n := range v.Ints {
			var fits bool
			v.Ints[i], fits = f(n)
			if !fits {
				return errRange
			}
		}
		return err
	}
}

func toMicros(unit format.TimeUnit) decodeFunc {
	switch unit.Value.(type) {
	case *format.MilliSeconds:
		return mapInts(func(n int64) (int64, bool) { return n * 1e3, math.MinInt64/1000 <= n && n <= math.MaxInt64/1000 })
	case *format.NanoSeconds:
		return mapInts(func(n int64) (int64, bool) { return n/1e3 + (n%1e3)>>63, true }) // rounded down
	}
	return decodeInts
}

// decodeJulian reads the timestamps that Spark writes by default: nanoseconds, and a Julian day.
func decodeJulian(v *record.Vector, data encoding.Values, count int) error {
	const julian1970, microsPerDay = 2440588, 86400e6
	for _, t := range data.Int96()[:count] {
		v.Ints = append(v.Ints, (int64(int32(t[2]))-julian1970)*microsPerDay+(int64(t[1])<<32|int64(t[0]))/1e3)
	}
	return nil
}
