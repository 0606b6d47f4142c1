package json

import (
	"encoding/binary"
	"math/bits"
)

// walk follows the strings and brackets of one record to find its end. It does not check the syntax.
type walk struct {
	*Framer
	margin int // an object that starts a line this far left may be the next record

	at, passed int // the position in the data, and how many bytes of the record came before the data
	inString   bool
	depth      int
	arrays     uint64 // a bit for each of the innermost levels, set if it is an array
	last       byte   // the last byte outside a string that was not white space

	lines     int
	lineStart int
	lineEmpty bool // the current line has only white space so far
	doubt     int  // the start of the first line that may be the next record, or 0
}

// mostInDoubt bounds the search for the end of a record that may have been cut short.
const mostInDoubt = 1 << 20

// measure returns the length of the record, or 0 if it needs more data to tell.
func (w *walk) measure(data []byte, all bool) int {
	switch end, done := w.advance(data); {
	case done:
		return end
	case w.doubt > 0 && w.depth > 0 && (all || len(data) > 2*mostInDoubt):
		return w.doubt
	case all:
		return len(data)
	}
	return 0
}

// advance goes on to the end of the record, or else as far into data as it can.
func (w *walk) advance(data []byte) (end int, done bool) {
	i := w.at
	for ; i < len(data); i++ {
		if w.inString {
			i = nextSpecial(data, i)
			if i == len(data) || i+1 == len(data) && data[i] != w.newline {
				break
			}
			switch c := data[i]; {
			case c == '"' && startsRecord(data, i):
				return i - 1, true
			case c == '"':
				w.inString = false
			case c == '\\' && data[i+1] != w.newline:
				i++
			case c == w.newline && w.lines == 0: // no line of valid JSON ends in a string
				return i + 1, true
			case c == w.newline:
				w.inString = false
				i--
			}
			continue
		}
		c := data[i]
		switch c {
		case ' ', '\t', '\r', '\n':
			if c == w.newline {
				if end, done := w.endLine(i + 1); done {
					return end, true
				}
			}
			continue
		case '"':
			w.inString = true
		case '{':
			if w.last == '}' && (w.depth == 0 || data[i-1] == '}') {
				return i, true
			}
			if w.lineEmpty && i-w.lineStart <= w.margin && w.startsNext(i) {
				return w.doubt, true
			}
			w.depth, w.arrays = w.depth+1, w.arrays<<1
		case '[':
			w.depth, w.arrays = w.depth+1, w.arrays<<1|1
		case '}', ']':
			w.depth, w.arrays = w.depth-1, w.arrays>>1
			if w.array && w.depth < 0 && c == ']' {
				w.last = c
				return i + 1, true
			}
		case ',':
			if w.array && w.depth <= 0 {
				return i + 1, true
			}
		}
		w.last, w.lineEmpty = c, false
	}
	w.at = i
	return 0, false
}

func (w *walk) endLine(next int) (end int, done bool) {
	w.lines, w.lineStart, w.lineEmpty = w.lines+1, next, true
	if w.depth <= 0 && !w.array {
		return next, true
	}
	return w.doubt, w.doubt > 0 && (next > mostInDoubt || w.depth > maxDepth)
}

// startsNext reports whether the object at i, which is indented no more than the record is, starts the
// next record. Otherwise it is a value inside this one.
func (w *walk) startsNext(i int) bool {
	if w.doubt == 0 {
		w.doubt = w.lineStart
	}
	wantsValue := w.last == '[' || w.last == ':' || w.last == ',' && w.arrays&1 == 1
	return !wantsValue || w.passed+i > mostInDoubt
}

// nextSpecial returns the first position from i on that mark would mark, or the length of data.
func nextSpecial(data []byte, i int) int {
	for ; i+8 <= len(data); i += 8 {
		if marks := special(binary.LittleEndian.Uint64(data[i:])); marks != 0 {
			return i + bits.TrailingZeros64(marks)/8
		}
	}
	for i < len(data) && special(uint64(data[i]))&0x80 == 0 {
		i++
	}
	return i
}
