package operators

import (
	"math"
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/windows"
)

// A Frame is the frame of a window function: the rows around each row that its measures take.
type Frame struct {
	Unit Unit
	// From and To are the distances from a row to the first and the last of its frame. They are negative for earlier rows.
	From, To int64
}

// Unbounded is the From of a frame that starts at the key's first row.
const Unbounded = math.MinInt64

// A Unit is what the distances of a [Frame] count.
type Unit uint8

// These are the units.
const (
	InRows         Unit = iota
	InMicroseconds      // of event time
	InPeers             // runs of rows that tie in the order; To cannot be above 0
	InValues            // the rows that add something to the frame's measures
)

// expires reports whether the watermark alone can empty the frame.
func (f Frame) expires() bool { return f.Unit == InMicroseconds && f.From != Unbounded }

// A slider moves a frame along one key's rows, at a constant cost for each row on average. It needs only that
// the measures merge, so it serves a maximum as well as a sum, and sums of floats do not drift.
//
// Each row is an item: its position in the frame's unit, and its partial results. The rows inside the frame are in an older and a newer part.
// Each older row holds the total from itself to the end of the older part, so dropping it needs no arithmetic. Each newer row holds its own
// partial results, and the slider keeps their total. When a newer row leaves the frame, all the remaining rows become older rows.
type slider struct {
	Frame
	measures *measures

	counted int64 // rows that have been pushed
	ahead   queue // the rows that the frame has not reached
	inside  queue // empty if the frame is unbounded, since no row then leaves
	older   int64 // how many of the rows inside are in the older part
	newer   []byte

	merging  wire.List
	slots    []int32
	items    []item
	suffixes wire.List
}

// open reads the slider that save appended at the start of a key's state, and returns the rest.
func (s *slider) open(k *Key, state []byte) (rest []byte) {
	var newer []byte
	s.counted, state, _ = wire.Int(state) // with no state, all are zero
	s.older, state, _ = wire.Int(state)
	newer, state, _ = wire.Bytes(state)
	s.newer = append(s.newer[:0], newer...)
	return s.inside.open(k, s.ahead.open(k, state))
}

func (s *slider) save(state []byte) []byte {
	state = wire.AppendBytes(wire.AppendInt(wire.AppendInt(state, s.counted), s.older), s.newer)
	return s.inside.save(s.ahead.save(state))
}

func (s *slider) clear() {
	s.ahead.clear()
	s.inside.clear()
	s.older, s.newer = 0, s.newer[:0]
}

// push takes the key's next row, and returns the position from which that row's frame is measured.
func (s *slider) push(time int64, place Place, partials []byte) int64 {
	position := s.counted
	switch s.Unit {
	case InMicroseconds:
		position = time
	case InPeers:
		position = place.DenseRank
	case InValues:
		// A row that adds nothing has partial results whose lengths are all 0. It gets no position of its own, and lies between two others.
		if slices.Max(partials) == 0 {
			if s.To > 0 {
				return position - 1
			}
			return position
		}
	}
	s.counted++
	s.ahead.push(position, partials)
	return position
}

// completeAt returns the least watermark at which the frame of a position can gain no more rows.
func (s *slider) completeAt(position int64) int64 {
	switch {
	case s.Unit == InMicroseconds:
		return position + s.To + 1
	case s.Unit == InPeers || position+s.To < s.counted:
		return windows.Beginning
	}
	return windows.End
}

// slide moves the frame to a position, and returns the partial results of its two parts. Either may be empty.
func (s *slider) slide(position int64) (older, newer []byte) {
	first := int64(Unbounded)
	if s.From != Unbounded {
		first = position + s.From
		s.leave(first)
	}
	s.enter(first, position+s.To)
	if s.older > 0 {
		older = s.inside.peek().value
	}
	return older, s.newer
}

// leave drops the rows before a position.
func (s *slider) leave(first int64) {
	for !s.inside.isEmpty() && s.inside.peek().position < first {
		s.inside.pop()
		s.older--
	}
	if s.older < 0 {
		s.makeAllOlder()
	}
}

func (s *slider) makeAllOlder() {
	s.items = s.items[:0]
	for !s.inside.isEmpty() {
		s.items = append(s.items, *s.inside.peek())
		s.inside.pop()
	}
	s.suffixes.Reset()
	for i, row := range slices.Backward(s.items) {
		s.merging.Reset()
		s.merging.Append(row.value)
		if i+1 < len(s.items) {
			s.merging.Append(s.suffixes.At(s.suffixes.Len() - 1))
		}
		s.suffixes.Append(s.merged())
	}
	for i, row := range s.items {
		s.inside.push(row.position, s.suffixes.At(len(s.items)-1-i))
	}
	s.older, s.newer = int64(len(s.items)), s.newer[:0]
}

// enter takes in the rows from one position to another, and skips any before them.
func (s *slider) enter(first, last int64) {
	s.merging.Reset()
	if len(s.newer) > 0 {
		s.merging.Append(s.newer)
	}
	had := s.merging.Len()
	for ; !s.ahead.isEmpty() && s.ahead.peek().position <= last; s.ahead.pop() {
		row := s.ahead.peek()
		switch {
		case s.From == Unbounded:
			s.merging.Append(row.value)
		case row.position < first:
		case s.inside.isEmpty(): // so that a frame of one row merges nothing
			s.inside.push(row.position, row.value)
			s.older = 1
		default:
			s.inside.push(row.position, row.value)
			s.merging.Append(row.value)
		}
	}
	if s.merging.Len() > had {
		s.newer = append(s.newer[:0], s.merged()...)
	}
}

// merged returns the total of the partial results in s.merging, which is valid until the next call. A failure is left in the measures.
func (s *slider) merged() []byte {
	n := s.merging.Len()
	if n == 1 {
		return s.merging.At(0)
	}
	if len(s.slots) < n {
		s.slots = make([]int32, 2*n)
	}
	s.measures.resize(0)
	s.measures.resize(1)
	s.measures.mergeAll(s.slots[:n], s.merging)
	s.measures.encode(0, 1)
	return s.measures.value(0)
}
