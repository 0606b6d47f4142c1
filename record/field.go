package record

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/streamd/streamd/record/calendar"
	"github.com/streamd/streamd/record/decimal"
)

// Notation settles what is ambiguous in a table's text. Under the zero value such
// text is an error, which names the table option to set.
type Notation struct {
	Epoch        EpochUnit    // the option epoch
	Dates        DateOrder    // the option dates
	DecimalComma bool         // the option decimal: 1,5 is one and a half
	Thousands    byte         // the option thousands: the character between groups of three digits, or 0
	Times        *TimeFormats // nil for the usual forms, in UTC
}

// TimeFormats says how a table's text spells dates and times. A nil pattern stands for the usual forms.
type TimeFormats struct {
	// The options dateFormat, timestampFormat and timestampNTZFormat, from [calendar.CompileForParsing].
	Date, Timestamp, TimestampNTZ *calendar.Pattern
	// Zone is the option timeZone, which applies to a time whose text names no zone. Nil is UTC.
	Zone *time.Location
}

// patternOf returns the pattern of a type, which may be nil, and the name of the option that sets it.
func (f *TimeFormats) patternOf(t Type) (*calendar.Pattern, string) {
	switch {
	case t.Kind == Date:
		return f.Date, "dateFormat"
	case t.NoZone:
		return f.TimestampNTZ, "timestampNTZFormat"
	}
	return f.Timestamp, "timestampFormat"
}

// DateOrder says what 01/02/2026 means. A date that starts with its year is always read.
type DateOrder uint8

// The orders.
const (
	YearFirst DateOrder = iota
	DayFirst
	MonthFirst
)

var (
	errNotUTF8   = errors.New("it is not UTF-8; for a file, set the option encoding, such as 'windows-1252'")
	errNotBase64 = errors.New("it is not base64")
	errDateOrder = errors.New("write it year first, or set the option dates to 'dmy' or 'mdy'")
	errComma     = errors.New("for a comma in a number in CSV, set the option decimal or the option thousands to ','")
	errPoint     = errors.New("the option decimal is ',', so it cannot have a point; if that separates thousands, set the option thousands to '.'")
	errGroups    = errors.New("its thousands separators do not divide the whole part into groups of three digits")
)

// AppendField parses a field of a file or message, and adds its value. It is like [Vector.AppendParsed], but also accepts forms that occur in
// data and that a cast refuses: integers written as 3.0, binary in base64, and the forms that a Notation allows.
func (v *Vector) AppendField(text []byte, n Notation) (err error) {
	switch v.Type.Kind {
	case String:
		err = errNotUTF8
		if utf8.Valid(text) {
			v.AppendBytes(text)
			return nil
		}
	case Binary:
		err = v.appendBase64(text)
	case Date, Timestamp:
		err = v.appendTime(trimSpace(text), n)
	case TinyInt, SmallInt, Int, BigInt, Float, Double, Decimal:
		err = v.appendNumber(trimSpace(text), n)
	default:
		err = v.appendScalar(trimSpace(text))
	}
	if err != nil {
		return valueError(text, v.Type, err)
	}
	return nil
}

func (v *Vector) appendBase64(text []byte) error {
	data, err := base64.StdEncoding.AppendDecode(v.Data, text)
	if err != nil {
		return errNotBase64
	}
	v.Data = data
	v.EndBytes()
	return nil
}

func (v *Vector) appendTime(text []byte, n Notation) error {
	formats := n.Times
	if formats == nil {
		if micros, ok := UsualTimestamp(text); ok && v.Type.Kind == Timestamp {
			return v.appendInt(micros, nil)
		}
		formats = new(TimeFormats)
	}
	pattern, option := formats.patternOf(v.Type)
	if pattern != nil {
		if value, ok := parseInPattern(text, v.Type, pattern, formats.Zone); ok {
			return v.appendInt(value, nil)
		}
	}
	// A pattern such as yyyyMMdd also matches digits. So if there is a pattern, a number is read as time
	// since 1970 only if the option epoch is set.
	isDashed := len(text) > 4 && text[4] == '-'
	if v.Type.Kind == Timestamp && !isDashed && (pattern == nil || n.Epoch != EpochAuto) {
		if micros, err := n.Epoch.parse(text); !errors.Is(err, errSyntax) {
			return v.appendInt(micros, err)
		}
	}
	if pattern != nil {
		return fmt.Errorf("it does not fit the option %s, which is %q", option, pattern)
	}
	c := cursor{text: text, inField: true, region: formats.Zone}
	days, ok, err := c.yearLast(n.Dates)
	if !ok {
		c.at, c.bad = 0, false
		days, err = c.date()
	}
	if err == nil {
		days, err = c.finish(v.Type, days)
	}
	if errors.Is(err, errDateForm) {
		err = fmt.Errorf("%w, or give its pattern in the option %s", err, option)
	}
	return v.appendInt(days, err)
}

func parseInPattern(text []byte, t Type, pattern *calendar.Pattern, zone *time.Location) (int64, bool) {
	if t.Kind == Timestamp && !t.NoZone {
		return pattern.Parse(text, cmp.Or(zone, time.UTC))
	}
	value, ok := pattern.Parse(text, nil)
	if t.Kind == Date {
		value, _ = calendar.DayOf(value)
	}
	return value, ok
}

func (v *Vector) appendInt(n int64, err error) error {
	if err == nil {
		v.Ints = append(v.Ints, n)
	}
	return err
}

// yearLast reads a date such as 31.01.2026, and reports whether the text has that form.
func (c *cursor) yearLast(order DateOrder) (days int64, ok bool, err error) {
	day := c.number(1, 2)
	if !c.skip('/') && !c.skip('.') && !c.skip('-') {
		return 0, false, nil
	}
	separator := c.text[c.at-1]
	month := c.number(1, 2)
	c.expect(separator)
	year := c.number(4, 4)
	switch order {
	case YearFirst:
		return 0, !c.bad, errDateOrder
	case MonthFirst:
		day, month = month, day
	}
	days, err = checkedDay(year, month, day)
	return days, !c.bad, err
}

// Ungrouped returns a number without its thousands separators, and reports whether they were all in their right places.
func (n Notation) Ungrouped(text []byte) ([]byte, bool) {
	if n.Thousands == 0 || bytes.IndexByte(text, n.Thousands) < 0 {
		return text, true
	}
	c := cursor{text: text}
	_ = c.skip('-') || c.skip('+')
	zero := c.skip('0')
	c.number(1, 3)
	for !c.bad && c.skip(n.Thousands) {
		c.number(3, 3)
	}
	rest := text[min(c.at, len(text)):]
	if zero || c.bad || len(rest) > 0 && rest[0] != '.' && rest[0] != ',' || bytes.IndexByte(rest, n.Thousands) >= 0 {
		return text, false
	}
	return bytes.ReplaceAll(text, []byte{n.Thousands}, nil), true
}

func (v *Vector) appendNumber(text []byte, n Notation) error {
	text, ok := n.Ungrouped(text)
	if !ok {
		return errGroups
	}
	if n.DecimalComma {
		if bytes.IndexByte(text, '.') >= 0 {
			return errPoint
		}
		text = bytes.Replace(text, []byte(","), []byte("."), 1)
	}
	err := v.appendScalar(text)
	if err == nil {
		return nil
	}
	if whole, ok := wholeNumber(text); ok {
		return v.appendScalar(whole)
	}
	if bytes.IndexByte(text, ',') >= 0 {
		return errComma
	}
	return err
}

// wholeNumber respells 3.0 or 1e3 as an integer. It declines 1.000, which may be
// a thousand, and a large exponent, which is how a spreadsheet shows a long
// number whose last digits it has dropped.
func wholeNumber(text []byte) ([]byte, bool) {
	var d decimal.Decimal
	if d.UnmarshalText(text) != nil || bytes.HasSuffix(text, []byte(".000")) {
		return nil, false
	}
	whole := decimal.Decimal{Unscaled: d.Unscaled.Truncate(d.Scale)}
	if whole.Cmp(d) != 0 || bytes.ContainsAny(text, "eE") && !whole.Unscaled.Fits(11) {
		return nil, false
	}
	return decimal.Append(nil, whole.Unscaled, 0), true
}
