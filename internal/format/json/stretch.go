package json

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

// A stretch is the shape of some consecutive skipped members, from the start of the first one's value to the start of a later one's. Text has
// that shape if it differs only in its digits, and in the plain characters of its strings. Such text is valid JSON too, so comparing many
// bytes at a time replaces parsing. Most unread members keep their shape from record to record: ids, times, and an envelope's constants.
type stretch struct {
	shape
	stops        []stop // the members whose values start in it, and the one after those
	hits, misses int
}

type stop struct {
	*member
	at int // where its value starts in the stretch
}

const (
	mostStretchBytes = 512
	// Fewer values than this, nested ones included, are skipped sooner one by one.
	leastStretchValues = 3
	// A stretch is learnt again after mostMisses misses. If it had fewer than leastHits hits by then,
	// later stretches end before the member that changed.
	mostMisses, leastHits = 4, 32
)

// passStretch goes from the value of a steady member to that of a later member, if the text between them has its usual shape.
func (d *decoder) passStretch(o *object, m *member, p int) (*member, int) {
	s := &m.stretch
	if len(s.stops) == 0 {
		d.learnStretch(o, m, p)
		return m, p
	}
	last, same := s.stops[len(s.stops)-1], s.matched(d.text[p:])
	if same >= last.at {
		s.hits++
		return last.member, p + last.at
	}
	for i := len(s.stops) - 1; last.at > same; i-- {
		last = s.stops[i]
	}
	s.misses++
	if s.misses == mostMisses {
		s.stops = s.stops[:0]
		if last.steady && s.hits < leastHits {
			last.steady, last.action = false, skipValue
		}
	}
	return last.member, p + last.at
}

// learnStretch makes a member's stretch from the record at hand. It leaves any error in that for the decoder to find.
func (d *decoder) learnStretch(o *object, first *member, start int) {
	s := &first.stretch
	*s = stretch{shape: shape{s.low[:0], s.high[:0]}, stops: append(s.stops, stop{first, 0})}
	for m, p := first, start; m.steady; {
		end := d.skip(p, o.depth)
		if end == failed {
			break
		}
		next, after := d.member(o, m, end)
		if after == failed || next == &o.spare || after-start > mostStretchBytes {
			break
		}
		s.addValue(d.text[p:end])
		s.addExactly(d.text[end:after])
		m, p, s.stops = next, after, append(s.stops, stop{next, after - start})
	}
	first.steady = len(s.stops) > 1
	if bytes.Count(s.low, []byte(",")) < leastStretchValues {
		first.action = skipValue
	}
	s.addExactly(make([]byte, -len(s.low)&(shapeBlock-1)))
}

// A shape says what each byte of some text may be. A byte may equal its low, or be above its low and
// no more than its high if it is not a quote or a backslash.
type shape struct{ low, high []byte }

// shapeBlock is how many bytes are compared at a time. The length of a whole shape is a multiple of it.
const shapeBlock = 32

func (s *shape) add(low, high byte) { s.low, s.high = append(s.low, low), append(s.high, high) }

func (s *shape) addExactly(text []byte) {
	s.low, s.high = append(s.low, text...), append(s.high, text...)
}

// addValue adds the shape of a valid value.
func (s *shape) addValue(text []byte) {
	digitAt := func(i int) bool { return i >= 0 && i < len(text) && text[i]-'0' <= 9 }
	inString := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
			s.add(c, c)
		case c == '\\':
			size := len(`\n`)
			if text[i+1] == 'u' {
				size = len(`\u00e9`)
			}
			s.addExactly(text[i : i+size])
			i += size - 1
		case inString && c < utf8.RuneSelf:
			s.add(' ', utf8.RuneSelf-1)
		case !digitAt(i):
			s.add(c, c)
		case digitAt(i+1) && (i == 0 || !digitAt(i-1) && text[i-1] != '.'): // a number has no leading zero
			s.add('1', '9')
		default:
			s.add('0', '9')
		}
	}
}

// matchedPortable returns how many bytes at the start of text have a shape. It reads on to the end of the block in which it stops.
func matchedPortable(low, high, text []byte) int {
	for i := 0; i < len(low); i += 8 {
		l, h, w := binary.LittleEndian.Uint64(low[i:]), binary.LittleEndian.Uint64(high[i:]), binary.LittleEndian.Uint64(text[i:])
		differs := ((w^l)&^highs + 0x7f*ones) | (w ^ l)
		within := ((w | highs) - l&^highs) & ((h | highs) - w&^highs) &^ (l | special(w))
		wrong := differs &^ within & highs
		if wrong != 0 {
			return i + bits.TrailingZeros64(wrong)/8
		}
	}
	return len(low)
}
