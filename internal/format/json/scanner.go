package json

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"

	"github.com/streamd/streamd/record"
)

const (
	// groupBytes of records are scanned at a time, to stay in the first-level cache.
	groupBytes = 12 << 10
	// padding follows the last record, so that a word can be read at any position.
	padding = 2 * markBlock
	// failed is returned in place of a position once scanner.err is set.
	failed = -1
)

// scanner checks JSON syntax. It works on its own copy of a group of records, each followed by a zero byte. No token can
// contain that byte, so no scan goes past it. That is why at, word and nextMark need no bounds checks.
//
// Methods take the position where something starts and return the one after it.
type scanner struct {
	text       []byte
	marks      []byte // see mark
	start, end int    // of the current record
	err        error
	unescaped  []byte
	strict     bool // see NewStrictDecoder
}

// load copies the first few records of values into text, and returns how many. For a record that is too large, it copies only the zero byte.
func (s *scanner) load(values [][]byte) (n int) {
	text := s.text[:0]
	for ; n < len(values) && len(text) < groupBytes; n++ {
		if len(values[n]) <= record.MaxRecordBytes {
			text = append(text, values[n]...)
		}
		text = append(text, 0)
	}
	size := (len(text) + padding) &^ (markBlock - 1)
	s.text = slices.Grow(text, padding)[:size]
	s.marks = slices.Grow(s.marks[:0], size/8)[:size/8]
	mark(s.marks, s.text)
	return n
}

func (s *scanner) at(p int) byte {
	return *(*byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(s.text)), p))
}

func (s *scanner) word(p int) uint64 { return wordAt(s.text, p) }

func wordAt(b []byte, p int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(b)), p))[:])
}

// nextMark returns the first marked position from p on.
func (s *scanner) nextMark(p int) int {
	for ; ; p += 56 {
		if w := wordAt(s.marks, p>>3) >> (p & 7); w != 0 {
			return p + bits.TrailingZeros64(w)
		}
	}
}

func (s *scanner) fail(err error) int {
	s.err = err
	return failed
}

var errCutShort = errors.New("invalid JSON: the record ends too soon; each record must be one whole object, of at most 16 MiB")

func (s *scanner) expected(p int, what string) int {
	if p >= s.end {
		return s.fail(errCutShort)
	}
	_, size := utf8.DecodeRune(s.text[p:s.end])
	return s.fail(fmt.Errorf("invalid JSON at byte %d: expected %s, found %q", p-s.start+1, what, s.text[p:p+size]))
}

func isSpace(c byte) bool { return c <= ' ' && (1<<' '|1<<'\t'|1<<'\n'|1<<'\r')>>c&uint64(1) != 0 }

func (s *scanner) space(p int) int {
	for isSpace(s.at(p)) {
		p++
	}
	return p
}

// skip skips any value, and the space before it. The value is inside depth arrays and objects.
func (s *scanner) skip(p, depth int) int {
	p = s.space(p)
	switch c := s.at(p); c {
	case '"':
		end, _ := s.skipString(p)
		return end
	case 't':
		return s.skipWord(p, "true")
	case 'f':
		return s.skipWord(p, "false")
	case 'n':
		return s.skipWord(p, "null")
	case 'N': // Python writes this, and Infinity
		return s.skipWord(p, "NaN")
	case '{', '[':
		if depth >= maxDepth {
			return s.fail(fmt.Errorf("the record is nested more than %d deep", maxDepth))
		}
		more := false
		for p, more = s.first(p); more; p, more = s.following(p, c) {
			if c == '{' {
				_, p = s.key(p)
				if p == failed {
					return failed
				}
			}
			p = s.skip(p, depth+1)
		}
		return p
	default:
		return s.skipNumber(p)
	}
}

// closer returns the bracket or brace that matches an opening one.
func closer(opener byte) byte { return opener + 2 }

// first goes from the opener of an array or object to its first item, or past its end.
func (s *scanner) first(p int) (next int, more bool) {
	next = s.space(p + 1)
	if s.at(next) == closer(s.at(p)) {
		return next + 1, false
	}
	return next, true
}

// following goes from the end of an item, which may have failed, to the next one or past the closer.
func (s *scanner) following(p int, opener byte) (next int, more bool) {
	if p == failed {
		return failed, false
	}
	p = s.space(p)
	switch s.at(p) {
	case ',':
		return s.space(p + 1), true
	case closer(opener):
		return p + 1, false
	default:
		return s.expected(p, fmt.Sprintf("a comma or %c", closer(opener))), false
	}
}

// key reads a name and goes on to its value.
func (s *scanner) key(p int) (name []byte, next int) {
	if s.at(p) != '"' {
		return nil, s.expected(p, "a name in double quotes")
	}
	name, p = s.str(p)
	if p == failed {
		return nil, failed
	}
	p = s.space(p)
	if s.at(p) != ':' {
		return nil, s.expected(p, "a colon")
	}
	return name, s.space(p + 1)
}

func (s *scanner) skipWord(p int, word string) int {
	if string(s.text[p:p+len(word)]) != word {
		return s.expected(p, "a value")
	}
	return p + len(word)
}

func (s *scanner) skipNumber(p int) int {
	if s.at(p) == '-' {
		p++
	}
	if s.at(p) == 'I' {
		return s.skipWord(p, "Infinity")
	}
	if s.at(p) == '0' {
		p++
	} else if p = s.skipDigits(p, "a value"); p == failed {
		return failed
	}
	if s.at(p) == '.' {
		p = s.skipDigits(p+1, "a digit")
		if p == failed {
			return failed
		}
	}
	if s.at(p)|0x20 != 'e' {
		return p
	}
	p++
	if s.at(p) == '+' || s.at(p) == '-' {
		p++
	}
	return s.skipDigits(p, "a digit")
}

func (s *scanner) skipDigits(p int, what string) int {
	if s.at(p)-'0' > 9 {
		return s.expected(p, what)
	}
	for {
		n := leadingDigits(s.word(p))
		p += n
		if n < 8 {
			return p
		}
	}
}

func leadingDigits(w uint64) int {
	w ^= '0' * ones
	return bits.TrailingZeros64((w+0x76*ones|w)&highs) >> 3
}

// digitsValue returns the number in the first n bytes of w, which are digits.
func digitsValue(w uint64, n int) int64 {
	half := uint(32-4*n) & 63 // one shift of up to 64 bits would need a test of its range
	w = w & (0x0f * ones) << half << half
	w = w * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	w = w * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return int64(w * (10000<<32 + 1) >> 32)
}

var tens = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

// digits reads up to 16 digits.
func (s *scanner) digits(p int) (value int64, count int) {
	w := s.word(p)
	count = leadingDigits(w)
	value = digitsValue(w, count)
	if count < 8 {
		return value, count
	}
	w = s.word(p + 8)
	count = leadingDigits(w)
	return value*tens[count] + digitsValue(w, count), 8 + count
}

func (s *scanner) skipString(p int) (end int, escaped bool) {
	for p++; ; {
		p = s.nextMark(p)
		switch s.at(p) {
		case '"':
			return p + 1, escaped
		case '\\':
			escaped = true
			_, p = s.escape(p)
			if p == failed {
				return failed, false
			}
		default:
			if s.at(p) < ' ' {
				return s.expected(p, "a closing quote"), false
			}
			from := p
			for s.at(p) >= utf8.RuneSelf {
				p++
			}
			if !utf8.Valid(s.text[from:p]) {
				return s.expected(from, "text in UTF-8"), false
			}
		}
	}
}

// str reads a string. Its content is valid until the next call.
func (s *scanner) str(p int) (content []byte, end int) {
	end, escaped := s.skipString(p)
	if end == failed {
		return nil, failed
	}
	if !escaped {
		return s.text[p+1 : end-1], end
	}
	content = s.unescaped[:0]
	for p++; p < end-1; {
		next := s.nextMark(p)
		content = append(content, s.text[p:next]...)
		p = next + 1
		if s.at(next) == '\\' {
			var r rune
			r, p = s.escape(next)
			content = utf8.AppendRune(content, r)
		} else if p < end {
			content = append(content, s.at(next))
		}
	}
	s.unescaped = content
	return content, end
}

var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func (s *scanner) escape(p int) (rune, int) {
	if c := escapes[s.at(p+1)]; c != 0 {
		return rune(c), p + 2
	}
	r := s.codeUnit(p)
	if r < 0 {
		return 0, s.expected(p+1, `an escape such as \n or \u00e9`)
	}
	if !utf16.IsSurrogate(r) {
		return r, p + 6
	}
	r = utf16.DecodeRune(r, s.codeUnit(p+6))
	if r == utf8.RuneError {
		return r, p + 6 // half a pair, as JavaScript leaves when it cuts a string
	}
	return r, p + 12
}

// codeUnit returns the value of \uXXXX, or -1.
func (s *scanner) codeUnit(p int) (r rune) {
	if s.at(p) != '\\' || s.at(p+1) != 'u' {
		return -1
	}
	for _, c := range s.text[p+2 : p+6] {
		switch {
		case c-'0' <= 9:
			r = r<<4 | rune(c-'0')
		case c|0x20-'a' < 6:
			r = r<<4 | rune(c|0x20-'a'+10)
		default:
			return -1
		}
	}
	return r
}
