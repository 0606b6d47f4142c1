package record

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/streamd/streamd/record/decimal"
)

// TimeUnit is one of the fields of an interval.
type TimeUnit uint8

// The units, longest first.
const (
	Year TimeUnit = iota + 1
	Month
	Day
	Hour
	Minute
	Second
)

var timeUnits = [...]struct {
	name      string
	size      int64
	separator byte // written before this unit when it follows a longer one
}{
	Year: {"YEAR", 12, 0}, Month: {"MONTH", 1, '-'},
	Day: {"DAY", microsPerDay, 0}, Hour: {"HOUR", 3600 * microsPerSecond, ' '},
	Minute: {"MINUTE", 60 * microsPerSecond, ':'}, Second: {"SECOND", microsPerSecond, ':'},
}

func (u TimeUnit) String() string { return timeUnits[u].name }

// Size returns the months in a year or a month, and the microseconds in any other unit.
func (u TimeUnit) Size() int64 { return timeUnits[u].size }

// TimeUnitNamed returns the unit of a name in any letter case, or 0.
func TimeUnitNamed(name string) TimeUnit {
	for u := Year; u <= Second; u++ {
		if strings.EqualFold(name, u.String()) {
			return u
		}
	}
	return 0
}

// IntervalOf returns INTERVAL first TO last. Both units are at least a month, or both at most a day.
func IntervalOf(first, last TimeUnit) Type {
	t := Type{Kind: Interval}
	if first <= Month {
		t.Kind = MonthInterval
	}
	if longest, shortest := t.Units(); first != longest || last != shortest {
		t.FirstUnit, t.LastUnit = first, last
	}
	return t
}

// IsInterval reports whether t is an interval of years and months, or one of days to seconds.
func (t Type) IsInterval() bool { return t.Kind == Interval || t.Kind == MonthInterval }

// Units returns the longest and the shortest unit of an interval type.
func (t Type) Units() (first, last TimeUnit) {
	if t.Kind == MonthInterval {
		return cmp.Or(t.FirstUnit, Year), cmp.Or(t.LastUnit, Month)
	}
	return cmp.Or(t.FirstUnit, Day), cmp.Or(t.LastUnit, Second)
}

// Step returns the number that every value of an interval type is a multiple of.
func (t Type) Step() int64 {
	if _, last := t.Units(); last != Second {
		return last.Size()
	}
	return 1
}

// WithAllUnits returns t with each interval in it widened to YEAR TO MONTH or DAY TO SECOND.
func (t Type) WithAllUnits() Type {
	t.FirstUnit, t.LastUnit, t.Fields = 0, 0, slices.Clone(t.Fields)
	for i, f := range t.Fields {
		t.Fields[i].Type = f.Type.WithAllUnits()
	}
	return t
}

func appendUnits(dst []byte, t Type) []byte {
	first, last := t.Units()
	dst = append(dst, first.String()...)
	if last != first {
		dst = append(append(dst, " TO "...), last.String()...)
	}
	return dst
}

const intervalStart = "INTERVAL '"

// AppendInterval appends a value of an interval type as a literal, such as INTERVAL '1 02:30' DAY TO MINUTE.
func AppendInterval(dst []byte, t Type, n int64) []byte {
	dst = appendFields(append(dst, intervalStart...), t, n)
	return appendUnits(append(dst, "' "...), t)
}

func appendFields(dst []byte, t Type, n int64) []byte {
	rest := uint64(n)
	if n < 0 {
		dst, rest = append(dst, '-'), -rest
	}
	first, last := t.Units()
	for u := first; u <= last; u++ {
		count := rest / uint64(u.Size())
		rest %= uint64(u.Size())
		if u > first {
			dst = append(dst, timeUnits[u].separator)
		}
		if u > Day && count < 10 {
			dst = append(dst, '0')
		}
		dst = strconv.AppendUint(dst, count, 10)
	}
	return appendFraction(dst, rest)
}

// parseInterval reads a value of an interval type: its fields, such as "1 02:30", a literal, or
// the fields of the type with all units. An interval of days to seconds may also be Go's "1h30m".
func parseInterval(text []byte, t Type) (int64, error) {
	n, err := parseFields(text, t)
	if errors.Is(err, errSyntax) {
		n, err = parseOtherInterval(text, t)
	}
	switch {
	case errors.Is(err, errSyntax):
		example := map[Kind]int64{MonthInterval: 18, Interval: (26*60 + 30) * 60 * microsPerSecond}[t.Kind]
		return 0, fmt.Errorf("write it as '%s'", appendFields(nil, t, example-example%t.Step()))
	case err == nil && n%t.Step() != 0:
		return 0, fmt.Errorf("it has a smaller unit; use the type %s", t.Kind)
	}
	return n, err
}

func parseOtherInterval(text []byte, t Type) (int64, error) {
	if n, written, err := ParseIntervalLiteral(string(text)); written.Kind == t.Kind {
		return n, err
	}
	if d, err := time.ParseDuration(string(text)); err == nil && t.Kind == Interval {
		return d.Microseconds(), nil
	}
	return parseFields(text, t.WithAllUnits())
}

// ParseIntervalLiteral reads text such as INTERVAL -'1 02:30' DAY TO MINUTE. The type is the zero Type if the text has another form.
func ParseIntervalLiteral(text string) (n int64, t Type, err error) {
	before, rest, _ := strings.Cut(text, "'")
	fields, after, _ := strings.Cut(rest, "'")
	sign, isLiteral := strings.CutPrefix(strings.ToUpper(before), "INTERVAL")
	sign, units := strings.TrimSpace(sign), strings.Fields(after)
	if !isLiteral || !slices.Contains([]string{"", "+", "-"}, sign) || len(units) != 1 && (len(units) != 3 || !strings.EqualFold(units[1], "TO")) {
		return 0, t, errSyntax
	}
	first, last := TimeUnitNamed(units[0]), TimeUnitNamed(units[len(units)-1])
	if first == 0 || last < first || first <= Month && last > Month {
		return 0, t, errSyntax
	}
	fields = strings.TrimSpace(fields)
	if sign == "-" {
		unsigned, wasNegative := strings.CutPrefix(strings.TrimPrefix(fields, "+"), "-")
		fields = unsigned
		if !wasNegative {
			fields = "-" + unsigned
		}
	}
	t = IntervalOf(first, last)
	n, err = parseFields([]byte(fields), t)
	return n, t, err
}

// parseFields reads a sign, and then a number for each of the type's units.
func parseFields(text []byte, t Type) (int64, error) {
	c, sign := cursor{text: text}, int64(1)
	if !c.skip('+') && c.skip('-') {
		sign = -1
	}
	first, last := t.Units()
	leading, rest := int64(c.number(1, 18)), int64(0)
	for u := first + 1; u <= last; u++ {
		c.expect(timeUnits[u].separator)
		part := int64(c.number(1, 2)) * u.Size()
		rest, c.bad = rest+part, c.bad || part >= (u-1).Size()
	}
	if last == Second {
		rest += c.fraction()
	}
	if c.bad || !c.done() {
		return 0, errSyntax
	}
	total, _ := decimal.Mul(decimal.FromInt64(sign*leading), decimal.FromInt64(first.Size()), 0)
	total, _ = total.Add(decimal.FromInt64(sign * rest))
	n, fits := total.Int64()
	if !fits || t.Kind == MonthInterval && !fitsInt32(n) {
		return 0, errRange
	}
	return n, nil
}

func fitsInt32(n int64) bool { return n == int64(int32(n)) }
