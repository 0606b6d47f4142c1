package calendar

import (
	"bytes"
	"fmt"
	"slices"
	"time"
)

// CompileForParsing is Compile for a pattern that text is read in.
func CompileForParsing(written string) (*Pattern, error) {
	p, err := Compile(written)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(p.parts, func(part timePart) bool { return part.field == quarterField || part.field == alignedDayField }); i >= 0 {
		return nil, fmt.Errorf("the pattern %.200q has %c, which can be written but not read", written, p.parts[i].letter)
	}
	return p, nil
}

// Parse reads a time. It is in the given zone, unless the text names one. With a nil zone,
// the result is the time as it is written, whatever zone the text names.
func (p *Pattern) Parse(text []byte, zone *time.Location) (micros int64, ok bool) {
	r := timeReader{text: text, zone: zone}
	r.fields[yearField], r.fields[monthField], r.fields[dayField] = 1970, 1, 1
	r.section(p.parts)
	micros, valid := r.clock()
	switch {
	case r.bad || len(r.text) > 0 || !valid:
		return 0, false
	case zone == nil || r.zone == time.UTC:
		return micros, true
	case r.zone != nil:
		return InstantIn(r.zone, micros)
	}
	return shift(micros, -r.offset*microsPerSecond)
}

// timeReader gathers the fields of a time from text. After a mismatch it stays bad.
type timeReader struct {
	text []byte
	bad  bool

	fields [timeFields]int64
	given  uint16 // a bit for each field
	offset int64  // in seconds, if the zone is nil
	zone   *time.Location

	namesZone bool // the text names a zone, which overrides the default
}

// section reads the parts up to the ] that closes the section, and returns the number of parts before that ].
func (r *timeReader) section(parts []timePart) int {
	for i := 0; i < len(parts); i++ {
		switch part := &parts[i]; {
		case part.letter == 0:
			r.expect(part.text)
		case part.letter == 'y':
			r.set(part, r.year(part))
		case part.letter == 'S':
			before := len(r.text)
			n := r.number(1, part.most)
			r.set(part, n*powerOfTen(9-before+len(r.text)))
		case part.most > 0:
			r.set(part, r.numberOf(part))
		case part.names != nil:
			r.set(part, part.least+int64(slices.IndexFunc(part.names, r.skip)))
		case part.letter == '[':
			before := *r
			i += r.section(parts[i+1:]) + 1
			if r.bad {
				*r = before
			}
		case part.letter == ']':
			return i
		default:
			r.readZone(part)
		}
	}
	return len(parts)
}

func (r *timeReader) has(field timeField) bool { return r.given>>field&1 == 1 }

// set keeps a field's value, which must be in range and agree with any earlier one.
func (r *timeReader) set(part *timePart, value int64) {
	if value < part.least || value > part.greatest {
		r.bad = true
	}
	if value == part.greatest && (part.letter == 'h' || part.letter == 'k') {
		value = 0
	}
	if r.has(part.field) && r.fields[part.field] != value {
		r.bad = true
	}
	r.fields[part.field], r.given = value, r.given|1<<part.field
}

// clock returns the time that the fields spell, and whether they agree with each other and the calendar.
func (r *timeReader) clock() (int64, bool) {
	fields := &r.fields
	year, valid := fields[yearField], !r.has(eraField) || fields[yearField] > 0
	if r.has(eraField) && r.has(yearField) && fields[eraField] == 0 {
		year = 1 - year
	}
	days, exists := DayAt(year, fields[monthField], fields[dayField])
	if r.has(yearDayField) && !r.bad {
		days = DaysFromCivil(int(year), 1, int(fields[yearDayField]))
		y, m, d := CivilFromDays(days)
		exists = int64(y) == year && r.allows(monthField, int64(m)) && r.allows(dayField, int64(d))
	}
	hour := fields[halfDayField]*12 + fields[halfDayHourField]
	if r.has(hourField) {
		hour = fields[hourField]
		valid = valid && r.allows(halfDayField, hour/12) && r.allows(halfDayHourField, hour%12)
	}
	within, _ := ClockAt(hour, fields[minuteField], fields[secondField])
	micros, fits := TimeAt(days, within+fields[nanosField]/1000)
	return micros, valid && exists && fits
}

func (r *timeReader) allows(field timeField, value int64) bool {
	return !r.has(field) || r.fields[field] == value
}

// year reads a year. Where the pattern has four letters or more, a year with more digits than that needs a sign.
func (r *timeReader) year(part *timePart) int64 {
	switch {
	case part.width == 2:
		return 2000 + r.number(2, 2)
	case r.skip("-"):
		year := r.numberOf(part)
		r.bad = r.bad || year == 0
		return -year
	case part.width < 4:
		return r.numberOf(part)
	case r.skip("+"):
		r.bad = r.bad || r.digits()-part.spared <= part.width
		return r.numberOf(part)
	}
	return r.number(part.width, part.width)
}

func (r *timeReader) numberOf(part *timePart) int64 {
	if part.fewest == part.most || part.spared == 0 {
		return r.number(part.fewest, part.most)
	}
	return r.number(part.fewest, min(part.most, r.digits()-part.spared))
}

// digits returns how many digits the remaining text starts with.
func (r *timeReader) digits() int { return len(r.text) - len(bytes.TrimLeft(r.text, "0123456789")) }

func (r *timeReader) number(fewest, most int) (n int64) {
	digits := 0
	for ; digits < min(most, len(r.text)) && r.text[digits]-'0' <= 9; digits++ {
		n = n*10 + int64(r.text[digits]-'0')
	}
	r.text, r.bad = r.text[digits:], r.bad || digits < fewest
	return n
}

func (r *timeReader) expect(word string) { r.bad = !r.skip(word) || r.bad }

// skip passes over a word in any letter case, if it comes next.
func (r *timeReader) skip(word string) bool {
	n := len(word)
	if len(r.text) < n || (n != 1 || r.text[0] != word[0]) && (r.text[0]|0x20 != word[0]|0x20 || !bytes.EqualFold(r.text[:n], []byte(word))) {
		return false
	}
	r.text = r.text[n:]
	return true
}
