package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"

	"github.com/streamd/streamd/record/calendar"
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
)

// cursor reads the parts of a date or time. After a mismatch it stays bad.
type cursor struct {
	text []byte
	at   int
	bad  bool

	inField bool           // the text is a field of a record, so 2026.01.31 and region names are allowed too
	region  *time.Location // the zone of the time, or nil if the time has an offset or is in UTC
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
	if c.at < len(c.text) && (c.text[c.at] == '/' || c.text[c.at] == '.' && c.inField) {
		separator = c.text[c.at]
	}
	part := func() int {
		c.expect(separator)
		if separator == '.' {
			c.skip(' ') // as in 2026. 01. 31.
		}
		return c.number(1, 2)
	}
	month, day := part(), part()
	if separator == '.' {
		c.skip('.')
	}
	if c.bad {
		return 0, errDateForm
	}
	return checkedDay(year, month, day)
}

func checkedDay(year, month, day int) (int64, error) {
	days := calendar.DaysFromCivil(year, month, day)
	if month < 1 || month > 12 || day < 1 || day > 28 && days >= calendar.DaysFromCivil(year, month+1, 1) {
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
	c.cutRegion()
	c.skip(' ')
	if rest := c.text[c.at:]; len(rest) >= 2 && rest[1]|0x20 == 'm' && (rest[0]|0x20 == 'a' || rest[0]|0x20 == 'p') {
		if hour < 1 || hour > 12 {
			return 0, 0, errNoTime
		}
		hour %= 12
		if rest[0]|0x20 == 'p' {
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
	if c.done() {
		return 0, nil
	}
	c.region = nil // an offset settles the instant
	sign, hours, minutes := 1, 0, 0
	if !c.skip('Z') && !c.skip('z') {
		c.skipUTC()
		if c.skip('-') {
			sign = -1
		}
		if sign < 0 || c.skip('+') {
			hours = c.number(1, 2)
			if c.skip(':') || !c.done() && c.text[c.at] != ' ' {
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

// cutRegion takes a region off the end of a field: Java's [Europe/Paris], or that name after a space.
func (c *cursor) cutRegion() {
	if !c.inField || len(c.text)-c.at < len("[UTC]") {
		return
	}
	rest := c.text[c.at:]
	at := bytes.LastIndexAny(rest, " [")
	name, closed := bytes.CutSuffix(rest[at+1:], []byte("]"))
	if at < 0 || closed != (rest[at] == '[') || !closed && !bytes.Contains(name, []byte("/")) {
		return
	}
	if region, err := calendar.LoadZone(string(name)); err == nil {
		c.text, c.region = c.text[:c.at+at], region
	}
}

func (c *cursor) skipUTC() {
	if rest := view(c.text[c.at:]); len(rest) >= 3 && (rest[:3] == "UTC" || rest[:3] == "GMT") {
		c.at += 3
	}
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

// digitPairs checks eight bytes of text against a pattern. Where the mask is set the text must have a digit, and elsewhere the
// pattern's own byte. Byte i of the result is the two-digit number that starts at byte i of the text.
func digitPairs(text []byte, pattern string, mask uint64) (pairs uint64, ok bool) {
	const ones = 0x0101010101010101
	w := binary.LittleEndian.Uint64(text) ^ binary.LittleEndian.Uint64([]byte(pattern))
	return w*10 + w>>8, w&^mask|(w+0x76*ones|w)&(0x80*ones) == 0
}

var microsPerPlace = [...]int64{0, 1e5, 1e4, 1e3, 100, 10, 1}

// parseTime reads a date or a timestamp as a cast does.
func parseTime(text []byte, t Type) (int64, error) {
	if micros, ok := UsualTimestamp(text); ok && t.Kind == Timestamp {
		return micros, nil
	}
	c := cursor{text: text}
	days, err := c.date()
	if err != nil {
		return 0, err
	}
	return c.finish(t, days)
}

// finish reads what follows a date, and returns the value of t. A DATE or a TIMESTAMP_NTZ is as it is written, whatever its zone.
func (c *cursor) finish(t Type, days int64) (int64, error) {
	micros, offset, err := c.clock()
	micros += days * microsPerDay
	switch {
	case t.Kind == Date:
		return days, err
	case t.NoZone:
		return micros, err
	case c.region != nil:
		micros, _ = calendar.InstantIn(c.region, micros) // a year of four digits is in range
	}
	return micros - offset, err
}
