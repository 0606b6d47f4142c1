package record

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"

	"github.com/streamd/streamd/record/calendar"
	"github.com/streamd/streamd/record/decimal"
)

// AppendText appends a value as output spells it, without quotes: timestamps as
// RFC 3339 in UTC, or in SQL's form if they have no zone, intervals as literals with all their units,
// decimals exactly, binary as base64, and null as "null".
// An array is [1, 2], a map {a -> 1} and a struct {1, a}, as Spark casts them.
func AppendText(dst []byte, v *Vector, row int) []byte {
	if v.IsNull(row) {
		return append(dst, "null"...)
	}
	switch kind := v.Type.Kind; kind {
	case Boolean:
		return strconv.AppendBool(dst, v.Ints[row] != 0)
	case TinyInt, SmallInt, Int, BigInt:
		return AppendInt(dst, v.Ints[row])
	case Float, Double:
		return appendFloat(dst, v.Floats[row], 32<<(kind-Float))
	case Decimal:
		return decimal.Append(dst, v.Decimal(row), v.Type.Scale)
	case String:
		return append(dst, v.Bytes(row)...)
	case Binary:
		return base64.StdEncoding.AppendEncode(dst, v.Bytes(row))
	case Date:
		return appendDate(dst, v.Ints[row])
	case Timestamp:
		if v.Type.NoZone {
			return appendDateTime(dst, ' ', v.Ints[row])
		}
		return AppendTimestamp(dst, v.Ints[row])
	case Interval, MonthInterval:
		return AppendInterval(dst, Type{Kind: kind}, v.Ints[row])
	case CalendarInterval:
		return append(v.Period(row).appendText(append(dst, intervalStart...)), '\'')
	case Array, Map, Struct:
		return speller(AppendText).nested(dst, v, row)
	default:
		return append(dst, "null"...)
	}
}

// AppendShown appends a value as a person is shown it. That differs from [AppendText] for an interval, which has only its type's units.
func AppendShown(dst []byte, v *Vector, row int) []byte {
	switch {
	case v.IsNull(row):
	case v.Type.IsInterval():
		return AppendInterval(dst, v.Type, v.Ints[row])
	case v.Type.Kind == CalendarInterval:
		return v.Period(row).appendText(dst)
	case v.Type.Kind.IsNested():
		return speller(AppendShown).nested(dst, v, row)
	}
	return AppendText(dst, v, row)
}

// AppendString appends a value as a cast to STRING spells it. That differs from [AppendShown]
// for a timestamp, which is 2026-01-31 23:59:59, and for binary, whose bytes stay as they are.
func AppendString(dst []byte, v *Vector, row int) []byte {
	switch kind := v.Type.Kind; {
	case v.IsNull(row):
	case kind == Timestamp:
		return appendDateTime(dst, ' ', v.Ints[row])
	case kind == Binary:
		return append(dst, v.Bytes(row)...)
	case kind.IsNested():
		return speller(AppendString).nested(dst, v, row)
	}
	return AppendShown(dst, v, row)
}

// A speller is AppendText, AppendShown or AppendString.
type speller func(dst []byte, v *Vector, row int) []byte

func (s speller) nested(dst []byte, v *Vector, row int) []byte {
	switch v.Type.Kind {
	case Array:
		return append(s.entries(append(dst, '['), v, row), ']')
	case Map:
		return append(s.entries(append(dst, '{'), v, row), '}')
	default:
		return append(s.joined(append(dst, '{'), v.Children, row, ", "), '}')
	}
}

func (s speller) entries(dst []byte, v *Vector, row int) []byte {
	from, to := v.Span(row)
	for i := from; i < to; i++ {
		if i > from {
			dst = append(dst, ", "...)
		}
		dst = s.joined(dst, v.Children, i, " -> ")
	}
	return dst
}

func (s speller) joined(dst []byte, vectors []*Vector, row int, separator string) []byte {
	for i, v := range vectors {
		if i > 0 {
			dst = append(dst, separator...)
		}
		dst = s(dst, v, row)
	}
	return dst
}

// appendFloat spells a float as Spark does: 1.0, 0.001, 1.0E7, NaN, -Infinity.
func appendFloat(dst []byte, f float64, bits int) []byte {
	start := len(dst)
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, "NaN"...)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size == 0 || 1e-3 <= size && size < 1e7:
		return withPoint(strconv.AppendFloat(dst, f, 'f', -1, bits), start)
	}
	dst = strconv.AppendFloat(dst, f, 'E', -1, bits)
	e := bytes.LastIndexByte(dst, 'E')
	if bytes.IndexByte(dst[start:], '.') < 0 { // Java writes at least two digits, and the nearest two: 4.9E-324
		dst, e = strconv.AppendFloat(dst[:start], f, 'E', 1, bits), e+len(".0")
	}
	exponent, _ := strconv.ParseInt(view(dst[e+1:]), 10, 64)
	return strconv.AppendInt(dst[:e+1], exponent, 10)
}

func withPoint(dst []byte, start int) []byte {
	if bytes.IndexByte(dst[start:], '.') < 0 {
		return append(dst, ".0"...)
	}
	return dst
}

// AppendInt is strconv.AppendInt in base 10, but eight digits at a time.
func AppendInt(dst []byte, n int64) []byte {
	if 0 <= n && n <= 9 {
		return append(dst, '0'+byte(n))
	}
	if n < 0 {
		if n == math.MinInt64 {
			return strconv.AppendInt(dst, n, 10)
		}
		dst, n = append(dst, '-'), -n
	}
	if n >= 1e8 {
		return binary.LittleEndian.AppendUint64(AppendInt(dst, n/1e8), eightDigits(uint64(n%1e8))|zeroDigits)
	}
	digits := eightDigits(uint64(n))
	leading := bits.TrailingZeros64(digits) / 8
	dst = binary.LittleEndian.AppendUint64(dst, digits>>(8*leading)|zeroDigits)
	return dst[:len(dst)-leading]
}

const zeroDigits = 0x3030303030303030

// eightDigits returns the digits of n, a byte each, with the first in the lowest.
// It cuts n into fours, twos and ones, dividing all the parts with one multiplication.
func eightDigits(n uint64) uint64 {
	fours := n/1e4 | n%1e4<<32
	high := fours * 10486 >> 20 & 0x0000007f0000007f
	twos := high | (fours-100*high)<<16
	high = twos * 103 >> 10 & 0x000f000f000f000f
	return high | (twos-10*high)<<8
}

func appendTwo(dst []byte, before byte, n uint64) []byte {
	return append(dst, before, '0'+byte(n/10), '0'+byte(n%10))
}

// appendDate appends a date as YYYY-MM-DD.
func appendDate(dst []byte, days int64) []byte {
	year, month, day := calendar.CivilFromDays(days)
	switch {
	case year < 0:
		dst, year = append(dst, '-'), -year
	case year > 9999:
		dst = append(dst, '+')
	}
	if year > 9999 {
		dst = strconv.AppendInt(dst, int64(year/10000), 10)
	}
	y := uint64(year) % 10000
	dst = appendTwo(append(dst, '0'+byte(y/1000)), '0'+byte(y/100%10), y%100)
	return appendTwo(appendTwo(dst, '-', uint64(month)), '-', uint64(day))
}

// AppendTimestamp appends a timestamp as RFC 3339 in UTC, with no trailing zeros
// in the fraction of its second.
func AppendTimestamp(dst []byte, micros int64) []byte {
	return append(appendDateTime(dst, 'T', micros), 'Z')
}

func appendDateTime(dst []byte, between byte, micros int64) []byte {
	days, rest := calendar.DayOf(micros)
	return appendClock(appendDate(dst, days), between, uint64(rest))
}

// TimestampWriter is [AppendTimestamp] for many timestamps, most of which have the date of the one before.
type TimestampWriter struct {
	days int64
	date []byte
}

// Append appends a timestamp as RFC 3339 in UTC.
func (w *TimestampWriter) Append(dst []byte, micros int64) []byte {
	days, rest := calendar.DayOf(micros)
	if days != w.days || w.date == nil {
		w.days, w.date = days, appendDate(w.date[:0], days)
	}
	return append(appendClock(append(dst, w.date...), 'T', uint64(rest)), 'Z')
}

func appendClock(dst []byte, before byte, micros uint64) []byte {
	seconds, fraction := micros/microsPerSecond, micros%microsPerSecond
	// Hours, minutes and seconds lie three bytes apart in one word, and are split into digits together.
	parts := seconds/3600 | seconds/60%60<<24 | seconds%60<<48
	tens := parts * 103 >> 10 & 0x000f00000f00000f
	dst = binary.LittleEndian.AppendUint64(append(dst, before), tens|(parts-10*tens)<<8|0x30303a30303a3030)
	if fraction == 0 {
		return dst
	}
	return appendFraction(dst, fraction)
}

// appendFraction appends the point and the digits of less than a second, with no trailing zeros.
func appendFraction(dst []byte, micros uint64) []byte {
	if micros == 0 {
		return dst
	}
	digits := eightDigits(micros * 100)
	dst = binary.LittleEndian.AppendUint64(append(dst, '.'), digits|zeroDigits)
	return dst[:len(dst)-bits.LeadingZeros64(digits)/8]
}
