package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strconv"
	"time"

	"github.com/streamd/streamd/record/decimal"
)

const (
	microsPerSecond = 1_000_000
	microsPerDay    = 86400 * microsPerSecond
)

var (
	errDateForm = errors.New("write it year first, as in 2026-01-31 or 2026-01-31T23:59:59Z")
	errNoDay    = errors.New("there is no such day")
	errNoTime   = errors.New("there is no such time of day")
	errZone     = errors.New("write its time zone as Z, UTC or an offset such as +01:00")
	errEpoch    = errors.New("its unit is unclear; set the option epoch to 'seconds', 'millis', 'micros' or 'nanos'")
)

// EpochUnit is what a number in a timestamp field counts since 1970.
type EpochUnit uint8

// The units.
const (
	// EpochAuto takes the one unit, if any, that puts the time between March 1973
	// and the year 2286: a number of 9 or 10 digits is seconds, 12 or 13
	// milliseconds, 15 or 16 microseconds and 18 or 19 nanoseconds. It refuses all
	// others but 0, and so a date written as 20260131 or 20260131235959.
	EpochAuto EpochUnit = iota
	EpochSeconds
	EpochMillis
	EpochMicros
	EpochNanos
)

// EpochUnitNames spells each unit as the option epoch does, in the order of the constants.
var EpochUnitNames = []string{"auto", "seconds", "millis", "micros", "nanos"}

// Usual is the fast path for a whole number with that many digits and no leading
// zero: it takes seconds and milliseconds between 2001 and 2286.
func (u EpochUnit) Usual(n int64, digits int) (micros int64, ok bool) {
	if digits == 13 {
		return n * 1000, u == EpochAuto || u == EpochMillis
	}
	return n * microsPerSecond, digits == 10 && u <= EpochSeconds
}

func (u EpochUnit) parse(text []byte) (int64, error) {
	n, digits := leadingNumber(text)
	if micros, ok := u.Usual(n, digits); ok && digits == len(text) && text[0] != '0' {
		return micros, nil
	}
	const scale = 9 // so that rounding to it loses nothing that is kept
	x, err := decimal.Parse(text, scale)
	if errors.Is(err, decimal.ErrSyntax) {
		return 0, errSyntax
	} else if err != nil {
		return 0, errRange
	}
	if u == EpochAuto && !x.IsZero() {
		for unit := EpochSeconds; unit <= EpochNanos; unit++ {
			if most := scale + 7 + 3*int(unit); x.Sign() > 0 && x.Fits(most) && !x.Fits(most-2) {
				u = unit
			}
		}
		// Twelve digits that begin with 19 or 20 are more likely 202601312359 than a day in 1976.
		if u == EpochAuto || digits == 12 && 19e10 <= n && n < 21e10 {
			return 0, errEpoch
		}
	}
	micros, ok := x.Truncate(scale + 3*(int(u)-int(EpochMicros))).Int64()
	if !ok || micros < DaysFromCivil(0, 1, 1)*microsPerDay || micros >= DaysFromCivil(10000, 1, 1)*microsPerDay {
		return 0, errRange
	}
	return micros, nil
}

// DaysFromCivil returns the days from 1970-01-01 to a day of the Gregorian calendar.
func DaysFromCivil(year, month, day int) int64 {
	// Years are counted from March, which puts the leap day last, and from far
	// enough back that all division is unsigned.
	y, m := uint64(year+shiftYears), uint64(month)
	if m <= 2 {
		y, m = y-1, m+12
	}
	return int64(y*365+y/4-y/100+y/400+(153*m-457)/5) + int64(day) - 1 - shiftDays
}

// CivilFromDays is the inverse of DaysFromCivil.
func CivilFromDays(days int64) (year, month, day int) {
	quarters := 4*uint64(days+shiftDays) + 3
	century, inCentury := quarters/daysPer400Years, quarters%daysPer400Years|3
	inYear := inCentury % 1461 / 4
	m := (5*inYear + 461) / 153
	year, day = int(100*century+inCentury/1461)-shiftYears, int(inYear-(153*m-457)/5)+1
	if m > 12 {
		return year + 1, int(m) - 12, day
	}
	return year, int(m), day
}

const (
	daysPer400Years = 146097
	shiftYears      = 400 * 20000
	shiftDays       = daysPer400Years*20000 + 719468 // 0000-03-01 is 719,468 days before 1970
)

// cursor reads the parts of a date or time. After a mismatch it stays bad.
type cursor struct {
	text []byte
	at   int
	bad  bool
}

func (c *cursor) done() bool { return c.at == len(c.text) }

func (c *cursor) skip(b byte) bool {
	if c.at < len(c.text) && c.text[c.at] == b {
		c.at++
		return true
	}
	return false
}

func (c *cursor) expect(b byte) { c.bad = !c.skip(b) || c.bad }

func (c *cursor) number(least, most int) (n int) {
	start := c.at
	for end := min(start+most, len(c.text)); c.at < end && c.text[c.at]-'0' <= 9; c.at++ {
		n = n*10 + int(c.text[c.at]-'0')
	}
	c.bad = c.bad || c.at-start < least
	return n
}

// fraction reads the part of a second after the point, cut to microseconds.
func (c *cursor) fraction() int64 {
	if !c.skip('.') && !c.skip(',') {
		return 0
	}
	start := c.at
	micros := int64(c.number(1, 6))
	micros *= microsPerPlace[c.at-start]
	c.number(0, 6)
	return micros
}

func (c *cursor) date() (int64, error) {
	year, separator := c.number(4, 4), byte('-')
	if c.skip('/') {
		separator = '/'
	} else {
		c.expect('-')
	}
	month := c.number(1, 2)
	c.expect(separator)
	day := c.number(1, 2)
	if c.bad {
		return 0, errDateForm
	}
	return checkedDay(year, month, day)
}

func checkedDay(year, month, day int) (int64, error) {
	days := DaysFromCivil(year, month, day)
	if month < 1 || month > 12 || day < 1 || day > 28 && days >= DaysFromCivil(year, month+1, 1) {
		return 0, errNoDay
	}
	return days, nil
}

// clock reads the time after a date, and the offset of its zone, in microseconds.
func (c *cursor) clock() (micros, offset int64, err error) {
	if c.done() {
		return 0, 0, nil
	}
	c.bad = !c.skip('T') && !c.skip(' ') && !c.skip('t')
	hour := c.number(1, 2)
	c.expect(':')
	minute, second := c.number(2, 2), 0
	if c.skip(':') {
		second, micros = c.number(2, 2), c.fraction()
	}
	if c.bad {
		return 0, 0, errDateForm
	}
	c.skip(' ')
	if rest := c.text[c.at:]; len(rest) >= 2 && rest[1]|0x20 == 'm' && (rest[0]|0x20 == 'a' || rest[0]|0x20 == 'p') {
		if hour < 1 || hour > 12 {
			return 0, 0, errNoTime
		}
		if hour %= 12; rest[0]|0x20 == 'p' {
			hour += 12
		}
		c.at += 2
		c.skip(' ')
	}
	if hour > 23 || minute > 59 || second > 59 {
		return 0, 0, errNoTime
	}
	offset, err = c.zone()
	return micros + int64(hour*3600+minute*60+second)*microsPerSecond, offset, err
}

func (c *cursor) zone() (int64, error) {
	sign, hours, minutes := 1, 0, 0
	if !c.skip('Z') && !c.skip('z') {
		c.skipUTC()
		if c.skip('-') {
			sign = -1
		}
		if sign < 0 || c.skip('+') {
			if hours = c.number(1, 2); c.skip(':') || !c.done() && c.text[c.at] != ' ' {
				minutes = c.number(2, 2)
			}
			if c.skip(' ') {
				c.skipUTC()
			}
		}
	}
	if c.bad || !c.done() || hours > 18 || minutes > 59 {
		return 0, errZone
	}
	return int64(sign*(hours*60+minutes)) * 60 * microsPerSecond, nil
}

func (c *cursor) skipUTC() {
	if rest := view(c.text[c.at:]); len(rest) >= 3 && (rest[:3] == "UTC" || rest[:3] == "GMT") {
		c.at += 3
	}
}

// parseDate also takes a timestamp, and gives the day as it is written.
func parseDate(text []byte) (int64, error) {
	c := cursor{text: text}
	days, err := c.date()
	if err == nil {
		_, _, err = c.clock()
	}
	return days, err
}

// UsualTimestamp is the fast path for 2026-01-31T23:59:59.123Z, with a T or a
// space, and with or without the fraction and the Z. It declines all else.
func UsualTimestamp(text []byte) (micros int64, ok bool) {
	if len(text) < 19 || text[10] != 'T' && text[10] != ' ' {
		return 0, false
	}
	date, dateOK := digitPairs(text, "0000-00-", 0x00ffff00ffffffff)
	clock, clockOK := digitPairs(text[11:], "00:00:00", 0xffff00ffff00ffff)
	tens, units := text[8]-'0', text[9]-'0'
	hour, minute, second := clock&0xff, clock>>24&0xff, clock>>48&0xff
	if !dateOK || !clockOK || tens > 9 || units > 9 || hour > 23 || minute > 59 || second > 59 {
		return 0, false
	}
	days, err := checkedDay(int(date&0xff*100+date>>16&0xff), int(date>>40&0xff), int(tens*10+units))
	rest := text[19:]
	if len(rest) > 1 && rest[0] == '.' {
		fraction, digits := leadingNumber(rest[1:min(len(rest), 7)])
		if digits == 0 {
			return 0, false
		}
		micros, rest = fraction*microsPerPlace[digits], rest[1+digits:]
	}
	micros += days*microsPerDay + int64(hour*3600+minute*60+second)*microsPerSecond
	return micros, err == nil && (len(rest) == 0 || len(rest) == 1 && rest[0] == 'Z')
}

// digitPairs checks eight bytes against a pattern that has digits where the mask
// is set. Each byte of the result is the number that starts there and has two digits.
func digitPairs(text []byte, pattern string, mask uint64) (pairs uint64, ok bool) {
	const ones = 0x0101010101010101
	w := binary.LittleEndian.Uint64(text) ^ binary.LittleEndian.Uint64([]byte(pattern))
	return w*10 + w>>8, w&^mask|(w+0x76*ones|w)&(0x80*ones) == 0
}

var microsPerPlace = [...]int64{0, 1e5, 1e4, 1e3, 100, 10, 1}

func parseTimestamp(text []byte) (int64, error) {
	if micros, ok := UsualTimestamp(text); ok {
		return micros, nil
	}
	c := cursor{text: text}
	days, err := c.date()
	if err != nil {
		return 0, err
	}
	micros, offset, err := c.clock()
	return days*microsPerDay + micros - offset, err
}

// intervalCursor reads an interval, with or without INTERVAL '…' and its units around it.
func intervalCursor(text []byte, units string) (c cursor, sign int64) {
	if inner, ok := bytes.CutPrefix(text, []byte("INTERVAL '")); ok {
		text, ok = bytes.CutSuffix(inner, []byte("' "+units))
		c.bad = !ok
	}
	if c.text = text; c.skip('-') {
		return c, -1
	}
	return c, 1
}

// parseInterval reads "1 02:03:04.5", in days and time, or Go's "1h30m".
func parseInterval(text []byte) (int64, error) {
	c, sign := intervalCursor(text, "DAY TO SECOND")
	days := c.number(1, 8)
	c.expect(' ')
	hours := c.number(1, 2)
	c.expect(':')
	minutes := c.number(1, 2)
	c.expect(':')
	seconds, micros := c.number(1, 2), c.fraction()
	if !c.bad && c.done() && hours < 24 && minutes < 60 && seconds < 60 {
		return sign * (int64(days)*microsPerDay + int64(hours*3600+minutes*60+seconds)*microsPerSecond + micros), nil
	}
	d, err := time.ParseDuration(string(text))
	if err != nil {
		return 0, errors.New("write it as '1 02:30:00' or '26h30m'")
	}
	return d.Microseconds(), nil
}

// parseMonthInterval reads "1-6", in years and months.
func parseMonthInterval(text []byte) (int64, error) {
	c, sign := intervalCursor(text, "YEAR TO MONTH")
	years := c.number(1, 8)
	c.expect('-')
	months := c.number(1, 2)
	if c.bad || !c.done() || months > 11 {
		return 0, errSyntax
	}
	return sign * int64(years*12+months), nil
}

func appendTwo(dst []byte, before byte, n uint64) []byte {
	return append(dst, before, '0'+byte(n/10), '0'+byte(n%10))
}

// AppendDate appends a date as YYYY-MM-DD.
func AppendDate(dst []byte, days int64) []byte {
	year, month, day := CivilFromDays(days)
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
	days, rest := micros/microsPerDay, micros%microsPerDay
	if rest < 0 {
		days, rest = days-1, rest+microsPerDay
	}
	return append(appendClock(AppendDate(dst, days), 'T', uint64(rest)), 'Z')
}

func appendClock(dst []byte, before byte, micros uint64) []byte {
	seconds, fraction := micros/microsPerSecond, micros%microsPerSecond
	dst = appendTwo(appendTwo(appendTwo(dst, before, seconds/3600), ':', seconds/60%60), ':', seconds%60)
	if fraction != 0 {
		dst = append(dst, '.')
	}
	for ; fraction != 0; fraction = fraction % 1e5 * 10 {
		dst = append(dst, '0'+byte(fraction/1e5))
	}
	return dst
}

func appendInterval(dst []byte, kind Kind, n int64) []byte {
	dst = append(dst, "INTERVAL '"...)
	size := uint64(n)
	if n < 0 {
		dst, size = append(dst, '-'), -size
	}
	if kind == MonthInterval {
		dst = append(strconv.AppendUint(dst, size/12, 10), '-')
		return append(strconv.AppendUint(dst, size%12, 10), "' YEAR TO MONTH"...)
	}
	dst = appendClock(strconv.AppendUint(dst, size/microsPerDay, 10), ' ', size%microsPerDay)
	return append(dst, "' DAY TO SECOND"...)
}
