package connect

import (
	"errors"
	"fmt"
	"math"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/calendar"
	"github.com/streamd/streamd/record/decimal"
)

// A Unit describes a number that stands for a date, a timestamp or a time of day, such as milliseconds since 1970.
type Unit struct {
	Kind record.Kind // Date, Timestamp or Interval
	// The number times factor, over divisor, is the value as a vector holds it.
	factor, divisor int64
}

// Days is the unit of every date.
var Days = Unit{record.Date, 1, 1}

// UnitOf returns the unit of timestamps or intervals that the option epoch names.
func UnitOf(kind record.Kind, epoch record.EpochUnit) Unit {
	switch epoch {
	case record.EpochSeconds:
		return Unit{kind, 1e6, 1}
	case record.EpochMillis:
		return Unit{kind, 1e3, 1}
	case record.EpochNanos:
		return Unit{kind, 1, 1e3}
	}
	return Unit{kind, 1, 1}
}

// Units gives the unit of each logical type that is a count. A time of day is the interval since midnight.
var Units = map[string]Unit{
	"org.apache.kafka.connect.data.Date":      Days,
	"org.apache.kafka.connect.data.Time":      UnitOf(record.Interval, record.EpochMillis),
	"org.apache.kafka.connect.data.Timestamp": UnitOf(record.Timestamp, record.EpochMillis),
	"io.debezium.time.Date":                   Days,
	"io.debezium.time.Time":                   UnitOf(record.Interval, record.EpochMillis),
	"io.debezium.time.MicroTime":              UnitOf(record.Interval, record.EpochMicros),
	"io.debezium.time.NanoTime":               UnitOf(record.Interval, record.EpochNanos),
	"io.debezium.time.MicroDuration":          UnitOf(record.Interval, record.EpochMicros),
	"io.debezium.time.NanoDuration":           UnitOf(record.Interval, record.EpochNanos),
	"io.debezium.time.Timestamp":              UnitOf(record.Timestamp, record.EpochMillis),
	"io.debezium.time.MicroTimestamp":         UnitOf(record.Timestamp, record.EpochMicros),
	"io.debezium.time.NanoTimestamp":          UnitOf(record.Timestamp, record.EpochNanos),
}

// Converts reports whether a count becomes a time in a column of this type. A column of numbers takes the count itself.
func (u Unit) Converts(t record.Type) bool {
	return u.Kind != record.Null && !t.IsNumber() && !t.Kind.IsNested()
}

const microsPerDay = 24 * 60 * 60 * 1e6

var firstDay, endDay = calendar.DaysFromCivil(0, 1, 1), calendar.DaysFromCivil(10000, 1, 1)

// value returns a count as a vector holds it, rounded down, and reports whether it is in range.
func (u Unit) value(n int64) (int64, bool) {
	if u.divisor > 1 {
		n = n/u.divisor + (n%u.divisor)>>63
	}
	fits := u.factor == 1 || math.MinInt64/u.factor <= n && n <= math.MaxInt64/u.factor
	n *= u.factor
	switch u.Kind {
	case record.Date:
		return n, firstDay <= n && n < endDay
	case record.Timestamp:
		return n, fits && firstDay*microsPerDay <= n && n < endDay*microsPerDay
	}
	return n, fits
}

// Values appends Connect's values to vectors of any type. It is not safe for concurrent use.
type Values struct {
	// Exact refuses a decimal with more places than its column has, which is otherwise rounded.
	Exact bool

	text []byte
}

// AppendCount appends the time that a number stands for.
func (c *Values) AppendCount(v *record.Vector, count int64, unit Unit) error {
	n, fits := unit.value(count)
	switch {
	case !fits:
		return fmt.Errorf("%d is out of range for a %s", count, unit.Kind)
	case v.Type.Holds(record.Type{Kind: unit.Kind}):
		v.Ints = append(v.Ints, n)
		return nil
	}
	own := record.Vector{Type: record.Type{Kind: unit.Kind}, Ints: []int64{n}}
	c.text = record.AppendText(c.text[:0], &own, 0)
	return v.AppendParsed(c.text)
}

var errDecimal = errors.New("it is a decimal with no digits, too many of them, or an impossible scale")

// AppendDecimal appends an unscaled value in two's complement.
func (c *Values) AppendDecimal(v *record.Vector, unscaled []byte, scale int) error {
	const mostScale = 1 << 10
	if len(unscaled) == 0 || scale < -mostScale || scale > mostScale {
		return errDecimal
	}
	x, fits := decimal.FromBigEndian(unscaled)
	if fits && scale < v.Type.Scale && v.Type.Scale-scale <= decimal.MaxPrecision {
		x, fits = x.Rescale(scale, v.Type.Scale)
	} else if scale != v.Type.Scale {
		fits = false
	}
	if fits && v.Type.Kind == record.Decimal && v.AppendDecimal(x) {
		return nil
	}
	var sane bool
	c.text, sane = decimal.AppendLong(c.text[:0], unscaled, max(0, scale))
	if !sane {
		return errDecimal
	}
	for range -scale {
		c.text = append(c.text, '0')
	}
	text := record.Vector{Type: record.Type{Kind: record.String}, Layout: record.InBytes, Offsets: []int32{0, int32(len(c.text))}, Data: c.text}
	return (&record.Converter{Exact: c.Exact}).Append(v, &text, 0)
}

// Notation settles what is ambiguous in JSON that comes without its schema.
type Notation struct {
	record.Notation
	// GuessEpoch lets record.EpochAuto tell a timestamp's unit by its size. Otherwise a number
	// needs a stated unit, since a database holds times such as 1970-02-01 and 9999-12-31.
	GuessEpoch bool
	Decimals   Decimals
}

// Decimals says how to read a string in a decimal column.
type Decimals uint8

// The values follow Debezium's setting decimal.handling.mode.
const (
	// EitherDecimals reads base64 and digits, and refuses a string such as "1234" that could be both.
	EitherDecimals Decimals = iota
	PreciseDecimals
	StringDecimals
)
