package wire

import "slices"

// A List is byte strings that lie in one buffer. It stores offsets and not pointers, so filling it
// needs no write barriers while the collector runs.
type List struct {
	Data    []byte
	Extents []Extent
}

// An Extent is where a string starts and ends in a buffer.
type Extent struct{ From, To uint32 }

// In returns the string. Its spare capacity is the rest of the buffer, which may be read but not written.
func (e Extent) In(data []byte) []byte { return data[e.From:e.To] }

// ListOf returns a list of copies.
func ListOf(all ...[]byte) (l List) {
	for _, b := range all {
		l.Append(b)
	}
	return l
}

// Len returns the number of strings.
func (l *List) Len() int { return len(l.Extents) }

// At returns one string, as [Extent.In] does.
func (l *List) At(i int) []byte { return l.Extents[i].In(l.Data) }

// Append adds a copy of b.
func (l *List) Append(b []byte) {
	from := len(l.Data)
	if cap(l.Data)-from < len(b)+Padding {
		l.Data = slices.Grow(l.Data, max(len(b)+Padding, from))
	}
	l.Data = l.Data[:from+len(b)]
	CopyPadded(l.Data[from:], b)
	l.Extents = append(l.Extents, Extent{uint32(from), uint32(len(l.Data))})
}

// End adds the string whose bytes were appended to Data since the last.
func (l *List) End() {
	var from uint32
	if len(l.Extents) > 0 {
		from = l.Extents[len(l.Extents)-1].To
	}
	l.Extents = append(l.Extents, Extent{from, uint32(len(l.Data))})
}

// Reset empties the list and keeps its memory.
func (l *List) Reset() {
	l.Data = l.Data[:0]
	l.Extents = l.Extents[:0]
}

// Padding is how many bytes [CopyPadded] may write, however few it copies.
const Padding = 32

// CopyPadded copies src to the start of dst, which must have a capacity of at least [Padding] and must not overlap src. If src is short and
// also has that capacity, it is copied as one or two fixed blocks of 16 bytes, which avoids a call of memmove.
func CopyPadded(dst, src []byte) {
	type half = [Padding / 2]byte
	if len(src) > Padding || cap(src) < Padding {
		copy(dst, src)
		return
	}
	*(*half)(dst[:Padding]) = half(src[:Padding])
	if len(src) > Padding/2 {
		*(*half)(dst[Padding/2 : Padding]) = half(src[Padding/2 : Padding])
	}
}
