package calendar

import (
	"strconv"

	"github.com/streamd/streamd/record/decimal"
)

// WritesAlike is a quick check that the pattern writes two times as the same text. It may return false even though it does.
func (p *Pattern) WritesAlike(a, b int64) bool { return a >= 0 && b >= 0 && a/p.unit == b/p.unit }

// Append writes a time in UTC, with every optional section.
func (p *Pattern) Append(dst []byte, micros int64) []byte {
	fields := p.fieldsOf(micros)
	for i := range p.parts {
		switch part := &p.parts[i]; {
		case part.letter == 0:
			dst = append(dst, part.text...)
		case part.field == noField:
			dst = append(dst, part.utc()...)
		case part.names != nil:
			dst = append(dst, part.names[fields[part.field]-part.least]...)
		default:
			dst = part.appendNumber(dst, fields[part.field])
		}
	}
	return dst
}

func (p *Pattern) fieldsOf(micros int64) [timeFields]int64 {
	days, within := DayOf(micros)
	y, m, d := CivilFromDays(days)
	year, month, day, hour := int64(y), int64(m), int64(d), within/microsPerHour
	if p.hasEra && year < 1 {
		year = 1 - year
	}
	return [...]int64{
		eraField: int64(min(max(y, 0), 1)), yearField: year, quarterField: (month + 2) / 3, monthField: month, dayField: day,
		yearDayField: days - DaysFromCivil(y, 1, 1) + 1, weekdayField: Weekday(days), alignedDayField: (day-1)%7 + 1,
		halfDayField: hour / 12, hourField: hour, halfDayHourField: hour % 12,
		minuteField: within / microsPerMinute % 60, secondField: within / microsPerSecond % 60, nanosField: within % microsPerSecond * 1000,
	}
}

func (part *timePart) appendNumber(dst []byte, n int64) []byte {
	switch {
	case part.letter == 'S':
		n /= powerOfTen(9 - part.width)
	case part.letter != 'y':
		if n < part.least { // the hour 0 is 12 or 24 on some clocks
			n = part.greatest
		}
	case part.width == 2:
		n = max(n, -n) % 100
	case n < 0:
		dst, n = append(dst, '-'), -n
	case part.width > 3 && n >= powerOfTen(part.width):
		dst = append(dst, '+')
	}
	if part.width == 2 && n < 100 {
		return append(dst, '0'+byte(n/10), '0'+byte(n%10))
	}
	var buffer [20]byte
	digits := strconv.AppendInt(buffer[:0], n, 10)
	return append(append(dst, "000000000"[:max(part.width-len(digits), 0)]...), digits...)
}

func powerOfTen(n int) int64 { return int64(decimal.Pow10(n).Lo) }

// utc returns what a part with no field writes, given that the time zone is always UTC.
func (part *timePart) utc() string {
	switch part.letter {
	case 'V', 'v', 'z':
		return [...]string{"UTC", "Coordinated Universal Time"}[part.width/4]
	case 'O':
		return "GMT"
	case 'X':
		return "Z"
	case 'x':
		return [...]string{"+00", "+0000", "+00:00", "+0000", "+00:00"}[part.width-1]
	case 'Z':
		return [...]string{"+0000", "+0000", "+0000", "GMT", "Z"}[part.width-1]
	}
	return ""
}
