package function

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
)

// A timePattern is a Java pattern such as "yyyy-MM-dd HH:mm". Go's own layouts
// cannot stand in for it, because they have no way to quote text.
type timePattern struct {
	written string
	parts   []timePart
	unit    int64 // the microseconds for which its text stays the same
}

// A timePart is a run of one letter, or else text.
type timePart struct {
	letter byte
	width  int
	text   string
}

const patternLetters = "yMLdDQEaHhmsSXxZz"

var clockUnits = map[byte]int64{
	'a': 3600 * microsPerSecond, 'H': 3600 * microsPerSecond, 'h': 3600 * microsPerSecond, 'm': 60 * microsPerSecond, 's': microsPerSecond, 'S': 1,
}

func compileTimePattern(written string) (timePattern, error) {
	p := timePattern{written: written, unit: microsPerDay}
	for rest := written; rest != ""; {
		part, size := timePart{text: rest[:1]}, 1
		switch c := rest[0]; {
		case strings.HasPrefix(rest, "''"):
			size = 2
		case c == '\'':
			var closed bool
			if part.text, _, closed = strings.Cut(rest[1:], "'"); !closed {
				return p, fmt.Errorf("a quote in the pattern %q is never closed", written)
			}
			size = len(part.text) + 2
		case 'a' <= c|0x20 && c|0x20 <= 'z' || c == '[' || c == ']':
			size = len(rest) - len(strings.TrimLeft(rest, rest[:1]))
			if part = (timePart{letter: c, width: size}); !strings.Contains(patternLetters, rest[:1]) || size > 9 {
				return p, fmt.Errorf("the pattern %q has %s, but its letters may only be %s; put text in single quotes", written, rest[:size], patternLetters)
			}
		}
		p.parts, rest = append(p.parts, part), rest[size:]
		p.unit = min(p.unit, cmp.Or(clockUnits[part.letter], microsPerDay))
	}
	return p, nil
}

func (part timePart) isMonthName() bool {
	return (part.letter == 'M' || part.letter == 'L') && part.width > 2
}

func (part timePart) abbreviate(name string) string {
	if part.width < 4 {
		return name[:3]
	}
	return name
}

func formatTime(p timePattern, f *expr.Frame, i int) error {
	// A stream's rows come in about the order of their times, so most repeat the text of the one before.
	if times := f.Args[0]; i > 0 && !f.Out.IsNull(i-1) && times.Ints[i] >= 0 && times.Ints[i-1] >= 0 &&
		times.Ints[i]/p.unit == times.Ints[i-1]/p.unit && string(f.Args[1].Bytes(i-1)) == p.written {
		return putBytes(f, f.Out.Bytes(i-1))
	}
	t, data := time.UnixMicro(f.Args[0].Ints[i]).UTC(), f.Out.Data
	for _, part := range p.parts {
		if text := part.word(t); text != "" || part.letter == 0 {
			data = append(data, text...)
			continue
		}
		var buffer [20]byte
		digits := strconv.AppendInt(buffer[:0], int64(part.number(t)), 10)
		data = append(append(data, "000000000"[:max(part.width-len(digits), 0)]...), digits...)
	}
	return putData(f, data)
}

func (part timePart) word(t time.Time) string {
	switch part.letter {
	case 'E':
		return part.abbreviate(t.Weekday().String())
	case 'a':
		return [...]string{"AM", "PM"}[t.Hour()/12]
	case 'X':
		return "Z"
	case 'x':
		return [...]string{"+00", "+0000", "+00:00"}[min(part.width, 3)-1]
	case 'Z':
		return "+0000"
	case 'z':
		return "UTC"
	}
	if part.isMonthName() {
		return part.abbreviate(t.Month().String())
	}
	return part.text
}

func (part timePart) number(t time.Time) int {
	switch part.letter {
	case 'y':
		if part.width == 2 {
			return t.Year() % 100
		}
		return t.Year()
	case 'M', 'L':
		return int(t.Month())
	case 'Q':
		return int(t.Month()+2) / 3
	case 'd':
		return t.Day()
	case 'D':
		return t.YearDay()
	case 'H':
		return t.Hour()
	case 'h':
		return (t.Hour()+11)%12 + 1
	case 'm':
		return t.Minute()
	case 's':
		return t.Second()
	default:
		return t.Nanosecond() / int(math.Pow10(9-part.width))
	}
}

// timeReader gathers the fields of a time from text. After a mismatch it stays bad.
type timeReader struct {
	text []byte
	bad  bool

	year, month, day, yearDay, hour, minute, second, nanos, offset int
}

func parseTime(p timePattern, f *expr.Frame, i int) error {
	r := timeReader{text: f.Args[0].Bytes(i), year: 1970, month: 1, day: 1, yearDay: 1}
	for _, part := range p.parts {
		r.read(part)
	}
	days := record.DaysFromCivil(r.year, r.month, r.day) + int64(r.yearDay-1)
	if r.bad || len(r.text) > 0 || yearOf(days) != int64(r.year) || r.yearDay == 1 && dayOf(days) != int64(r.day) {
		return fmt.Errorf("%.64q is not a time of the form %q", f.Args[0].Bytes(i), p.written)
	}
	return putInt(f, days*microsPerDay+int64(r.hour*3600+r.minute*60+r.second-r.offset)*microsPerSecond+int64(r.nanos/1000))
}

func (r *timeReader) read(part timePart) {
	switch width := part.width; part.letter {
	case 0:
		r.bad = !r.skip(part.text) || r.bad
	case 'y':
		if width == 2 {
			r.year = 2000 + r.number(2, 2, 0, 99)
		} else {
			r.year = r.number(width, 4, 0, 9999)
		}
	case 'M', 'L':
		if part.isMonthName() {
			r.month = 1 + r.oneOf(12, func(i int) string { return part.abbreviate(time.Month(1 + i).String()) })
		} else {
			r.month = r.number(width, 2, 1, 12)
		}
	case 'E':
		r.oneOf(7, func(i int) string { return part.abbreviate(time.Weekday(i).String()) })
	case 'd':
		r.day = r.number(width, 2, 1, 31)
	case 'D':
		r.yearDay = r.number(width, 3, 1, 366)
	case 'H':
		r.hour = r.number(width, 2, 0, 23)
	case 'h':
		r.hour += r.number(width, 2, 1, 12) % 12
	case 'a':
		if r.oneOf(2, func(i int) string { return [...]string{"AM", "PM"}[i] }) == 1 && r.hour < 12 {
			r.hour += 12
		}
	case 'm':
		r.minute = r.number(width, 2, 0, 59)
	case 's':
		r.second = r.number(width, 2, 0, 59)
	case 'S':
		before := len(r.text)
		r.nanos = r.number(1, width, 0, 1e9)
		r.nanos *= int(math.Pow10(9 - before + len(r.text)))
	case 'Q':
		r.bad = true
	default:
		r.zone()
	}
}

func (r *timeReader) zone() {
	if r.skip("Z") || r.skip("UTC") || r.skip("GMT") {
		return
	}
	sign := 1 - 2*r.oneOf(2, func(i int) string { return "+-"[i : i+1] })
	minutes := 60 * r.number(2, 2, 0, 18)
	if r.skip(":") || len(r.text) > 0 && r.text[0]-'0' <= 9 {
		minutes += r.number(2, 2, 0, 59)
	}
	r.offset = sign * minutes * 60
}

func (r *timeReader) skip(word string) bool {
	found := len(r.text) >= len(word) && bytes.EqualFold(r.text[:len(word)], []byte(word))
	if found {
		r.text = r.text[len(word):]
	}
	return found
}

func (r *timeReader) oneOf(n int, word func(int) string) int {
	for i := range n {
		if r.skip(word(i)) {
			return i
		}
	}
	r.bad = true
	return 0
}

func (r *timeReader) number(fewest, most, least, greatest int) (n int) {
	digits := 0
	for ; digits < min(most, len(r.text)) && r.text[digits]-'0' <= 9; digits++ {
		n = n*10 + int(r.text[digits]-'0')
	}
	r.text, r.bad = r.text[digits:], r.bad || digits < fewest || n < least || n > greatest
	return n
}
