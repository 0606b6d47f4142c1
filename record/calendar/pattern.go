package calendar

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Pattern is a Java pattern such as "yyyy-MM-dd HH:mm[:ss]". Go's own layouts
// cannot stand in for it, because they have no way to quote text.
type Pattern struct {
	written string
	parts   []timePart
	unit    int64 // the pattern's resolution in microseconds
	hasEra  bool  // years are then always positive, and count back from 1 BC or on from AD 1
}

// A timePart is a run of one letter, a bracket of an optional section, or else text.
type timePart struct {
	patternLetter
	letter byte
	width  int
	text   string
	names  []string // the names of the field's values, least first, or nil if it is written as a number

	fewest, most int // how many digits are read, if it is a number
	spared       int // digits to leave for the fixed-width numbers that follow directly: 4 for the yyyy of yyyyMMdd
}

// A timeField is one of the numbers that a pattern writes or reads.
type timeField uint8

const (
	noField timeField = iota
	eraField
	yearField
	quarterField
	monthField
	dayField
	yearDayField
	weekdayField
	alignedDayField
	halfDayField
	hourField
	halfDayHourField
	minuteField
	secondField
	nanosField
	timeFields // how many there are
)

type patternLetter struct {
	widths          string // how many times it may be repeated
	field           timeField
	least, greatest int64
	unit            int64
}

var patternLetters = map[byte]patternLetter{
	'G': {"1234", eraField, 0, 1, 0},
	'y': {"123456", yearField, -FarthestYear, FarthestYear, 0},
	'Q': {"1234", quarterField, 1, 4, 0},
	'q': {"1234", quarterField, 1, 4, 0},
	'M': {"1234", monthField, 1, 12, 0},
	'L': {"1234", monthField, 1, 12, 0},
	'd': {"12", dayField, 1, 31, 0},
	'D': {"123", yearDayField, 1, 366, 0},
	'E': {"1234", weekdayField, 0, 6, 0},
	'F': {"1", alignedDayField, 1, 7, 0},
	'a': {"1", halfDayField, 0, 1, microsPerHour},
	'H': {"12", hourField, 0, 23, microsPerHour},
	'k': {"12", hourField, 1, 24, microsPerHour},
	'K': {"12", halfDayHourField, 0, 11, microsPerHour},
	'h': {"12", halfDayHourField, 1, 12, microsPerHour},
	'm': {"12", minuteField, 0, 59, microsPerMinute},
	's': {"12", secondField, 0, 59, microsPerSecond},
	'S': {"123456789", nanosField, 0, 1e9, 1},
	'V': {widths: "2"}, 'v': {widths: "14"}, 'z': {widths: "1234"}, 'O': {widths: "14"},
	'X': {widths: "12345"}, 'x': {widths: "12345"}, 'Z': {widths: "12345"},
}

// fieldNames has the short and the full names of each field that has names.
var fieldNames = map[timeField][2]string{
	eraField:     {"BC,AD", "Before Christ,Anno Domini"},
	quarterField: {"Q1,Q2,Q3,Q4", "1st quarter,2nd quarter,3rd quarter,4th quarter"},
	monthField: {
		"Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec",
		"January,February,March,April,May,June,July,August,September,October,November,December",
	},
	weekdayField: {"Mon,Tue,Wed,Thu,Fri,Sat,Sun", "Monday,Tuesday,Wednesday,Thursday,Friday,Saturday,Sunday"},
	halfDayField: {"AM,PM"},
}

// mostDigits is the most digits that are read for one number.
const mostDigits = 18

// String returns the pattern as it was written.
func (p *Pattern) String() string { return p.written }

// longestPattern limits a pattern's bytes, since patterns may come from rows.
const longestPattern = 1000

// Compile returns a pattern to write times in.
func Compile(written string) (*Pattern, error) {
	if len(written) > longestPattern {
		return nil, fmt.Errorf("a pattern may have at most %d bytes", longestPattern)
	}
	p, open := &Pattern{written: written, unit: microsPerDay}, 0
	for rest := written; rest != ""; {
		part, size, err := nextTimePart(rest)
		switch part.letter {
		case '[':
			open++
		case ']':
			open--
		}
		if open < 0 {
			err = errors.New("has a ] with no [ before it")
		}
		if err != nil {
			return nil, fmt.Errorf("the pattern %.200q %w", written, err)
		}
		p.parts, rest = append(p.parts, part), rest[size:]
		p.unit, p.hasEra = min(p.unit, cmp.Or(part.unit, microsPerDay)), p.hasEra || part.letter == 'G'
	}
	spared := 0
	for i, part := range slices.Backward(p.parts) {
		p.parts[i].spared = spared
		if part.most > 0 && part.fewest == part.most {
			spared += part.most
		} else {
			spared = 0
		}
	}
	return p, nil
}

// nextTimePart returns the part that a pattern starts with, and its length.
func nextTimePart(pattern string) (part timePart, size int, err error) {
	switch c := pattern[0]; {
	case c == '[' || c == ']':
		return timePart{letter: c}, 1, nil
	case c == '\'':
		return quotedTimePart(pattern)
	case c == '#' || c == '{' || c == '}':
		return part, 0, fmt.Errorf("has %c, which is reserved; put text in single quotes", c)
	case c|0x20 < 'a' || c|0x20 > 'z':
		return timePart{text: pattern[:1]}, 1, nil
	}
	size = len(pattern) - len(strings.TrimLeft(pattern, pattern[:1]))
	part = timePart{patternLetter: patternLetters[pattern[0]], letter: pattern[0], width: size}
	switch names := fieldNames[part.field]; {
	case strings.IndexByte("YwWuec", part.letter) >= 0:
		return part, 0, fmt.Errorf("has %c, but letters that count weeks are not supported; write y for the year, or use extract", part.letter)
	case part.widths == "":
		return part, 0, fmt.Errorf("has %c, which is no letter of a pattern; put text in single quotes", part.letter)
	case size > 9 || strings.IndexByte(part.widths, '0'+byte(size)) < 0:
		return part, 0, fmt.Errorf("has %d of the letter %c, which takes %s", size, part.letter, strings.Join(strings.Split(part.widths, ""), " or "))
	case part.field == noField:
	case names[0] != "" && (size > 2 || part.least == 0):
		part.names = strings.Split(names[size/4], ",")
	case part.letter == 'S':
		part.fewest, part.most = 1, size
	case part.letter == 'D' && size == 2:
		part.fewest, part.most = 2, 3
	case size == 1 || part.letter == 'y' && size > 2:
		part.fewest, part.most = size, mostDigits
	default:
		part.fewest, part.most = size, size
	}
	return part, size, nil
}

// quotedTimePart reads text in quotes. Two quotes stand for one, inside such text or outside it.
func quotedTimePart(pattern string) (part timePart, size int, err error) {
	for strings.HasPrefix(pattern[size:], "'") {
		length := strings.IndexByte(pattern[size+1:], '\'')
		if length < 0 {
			return part, 0, errors.New("has a quote that is never closed")
		}
		size += length + 2
	}
	return timePart{text: cmp.Or(strings.ReplaceAll(pattern[1:size-1], "''", "'"), "'")}, size, nil
}
