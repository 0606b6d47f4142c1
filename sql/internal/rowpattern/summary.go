package rowpattern

import (
	"encoding/binary"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/stream/operators"
)

// Row is what the matcher knows of one row.
type Row struct {
	Time int64
	// Fits has the variables whose conditions the row meets, as far as those look at it alone.
	Fits Set
	// Values has each value that a slot may take from the row, prefixed by its length.
	Values []byte
}

// Kind says what a slot keeps of the values of some rows.
type Kind string

// The kinds of slot.
const (
	Current    Kind = "current" // the value of the row that a condition is testing
	First      Kind = "first"
	Last       Kind = "last"
	Aggregate  Kind = "aggregate"  // each value is a partial result
	Classifier Kind = "classifier" // the number of the last row's variable, in one byte
)

// A Slot is one thing that conditions or measures need to know of a match, such as LAST(A.price, 1).
type Slot struct {
	Kind   Kind
	Of     Set // the variables whose rows it takes
	Value  int // which of a row's values
	Back   int // it takes the value from this many rows before each of those rows, as PREV does
	Offset int // of First and Last

	Accumulator operators.Accumulator // of an Aggregate
}

// Result splits the slot off the front of a summary, and returns its value. The value is empty if there is no such row.
func (s *Slot) Result(summary []byte) (value, rest []byte) {
	contents, rest := cut(summary)
	switch {
	case s.Kind != First && s.Kind != Last:
		return contents, rest
	case s.Kind == Last && s.Offset > 0 && count(contents) <= s.Offset:
		return nil, rest
	case s.Kind == Last:
		return nth(contents, 0), rest
	}
	return nth(contents, s.Offset), rest
}

// A summary has the contents of each slot, prefixed by their length. It is empty before the first row. The contents of First
// and Last are the first or the last Offset+1 values in row order, each prefixed by its length.

// cut splits the first item off a list, or gives nothing if the list is empty.
func cut(list []byte) (item, rest []byte) {
	item, rest, _ = wire.Bytes(list) // stored and shuffled bytes have a checksum
	return item, rest
}

func skip(list []byte, n int) []byte {
	for ; n > 0 && len(list) > 0; n-- {
		_, list = cut(list)
	}
	return list
}

func nth(list []byte, n int) []byte {
	item, _ := cut(skip(list, n))
	return item
}

func count(list []byte) (n int) {
	for ; len(list) > 0; n++ {
		_, list = cut(list)
	}
	return n
}

// BeginItem makes room for the length of the bytes that are appended next, and returns where they start.
func BeginItem(dst []byte) (_ []byte, start int) { return append(dst, 0), len(dst) + 1 }

// EndItem writes the length of dst[start:] in front of those bytes, as [wire.AppendBytes] would have.
func EndItem(dst []byte, start int) []byte {
	size := len(dst) - start
	if size < 0x80 {
		dst[start-1] = byte(size)
		return dst
	}
	var buffer [binary.MaxVarintLen64]byte
	length := binary.AppendUvarint(buffer[:0], uint64(size))
	dst = append(dst, length[1:]...)
	copy(dst[start-1+len(length):], dst[start:start+size])
	copy(dst[start-1:], length)
	return dst
}

// A step is one row of a match, and the variable that took it.
type step struct{ row, variable int32 }

// summariser adds rows to summaries.
type summariser struct {
	rows [][]byte // the values of each row that a step may name, after those of the rows that PREV may reach

	partials wire.List
	zeros    []int32
	err      error // of the first aggregate that failed
}

func (s *summariser) value(slot *Slot, at step) []byte {
	row := int(at.row) - slot.Back
	if row < 0 {
		return nil
	}
	return nth(s.rows[row], slot.Value)
}

// extend appends to dst a match's summary after some more steps. There must be at least one step.
func (s *summariser) extend(dst []byte, slots []Slot, summary []byte, steps []step) []byte {
	last := steps[len(steps)-1]
	for i := range slots {
		var contents []byte
		var start int
		contents, summary = cut(summary)
		dst, start = BeginItem(dst)
		switch slot := &slots[i]; slot.Kind {
		case Current:
			if slot.Of.Has(int(last.variable)) {
				dst = append(dst, s.value(slot, last)...)
			}
		case First:
			dst = s.appendValues(append(dst, contents...), slot, steps, slot.Offset+1-count(contents))
		case Last:
			dst = s.appendLast(dst, slot, contents, steps)
		case Aggregate:
			dst = s.appendMerged(dst, slot, contents, steps)
		case Classifier:
			dst = append(dst, byte(last.variable))
		}
		dst = EndItem(dst, start)
	}
	return dst
}

// appendValues appends at most n values, of the first steps that a slot takes.
func (s *summariser) appendValues(dst []byte, slot *Slot, steps []step, n int) []byte {
	for i := 0; i < len(steps) && n > 0; i++ {
		if slot.Of.Has(int(steps[i].variable)) {
			dst = wire.AppendBytes(dst, s.value(slot, steps[i]))
			n--
		}
	}
	return dst
}

func (s *summariser) appendLast(dst []byte, slot *Slot, contents []byte, steps []step) []byte {
	from, added := len(steps), 0
	for from > 0 && added <= slot.Offset {
		from--
		if slot.Of.Has(int(steps[from].variable)) {
			added++
		}
	}
	if added == 0 {
		return append(dst, contents...)
	}
	if added <= slot.Offset {
		dst = append(dst, skip(contents, count(contents)+added-slot.Offset-1)...)
	}
	return s.appendValues(dst, slot, steps[from:], added)
}

func (s *summariser) appendMerged(dst []byte, slot *Slot, contents []byte, steps []step) []byte {
	s.partials.Reset()
	s.partials.Append(contents)
	for _, at := range steps {
		if slot.Of.Has(int(at.variable)) {
			s.partials.Append(s.value(slot, at))
		}
	}
	if s.partials.Len() == 1 {
		return append(dst, contents...)
	}
	s.zeros = append(s.zeros[:0], make([]int32, s.partials.Len())...)
	slot.Accumulator.Resize(0)
	slot.Accumulator.Resize(1)
	err := slot.Accumulator.Merge(s.zeros, s.partials)
	if s.err == nil {
		s.err = err
	}
	return slot.Accumulator.Append(dst, 0)
}
