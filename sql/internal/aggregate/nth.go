package aggregate

import (
	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
)

// Nth gives the value of the row with a given number. A partial result is the values of the rows up to that row, each prefixed by its length.
type Nth struct {
	// Number counts from 1.
	Number      int
	IgnoreNulls bool

	slots []firstValues
	value []byte
}

type firstValues struct {
	encoded []byte
	count   int
}

// Resize implements Accumulator.
func (n *Nth) Resize(slots int) {
	n.slots = resized(n.slots, slots, func(s *firstValues) { s.encoded, s.count = s.encoded[:0], 0 })
}

// Has reports whether a slot has had enough rows to have a result.
func (n *Nth) Has(slot int32) bool { return n.slots[slot].count == n.Number }

func (n *Nth) add(slot int32, value []byte) {
	s := &n.slots[slot]
	s.encoded, s.count = wire.AppendBytes(s.encoded, value), s.count+1
}

// Add implements Accumulator.
func (n *Nth) Add(slots []int32, args []*record.Vector) error {
	for i, slot := range slots {
		if n.Has(slot) || n.IgnoreNulls && args[0].IsNull(i) {
			continue
		}
		n.value = keys.AppendExact(n.value[:0], args[:1], i)
		n.add(slot, n.value)
	}
	return nil
}

// Append implements Accumulator.
func (n *Nth) Append(dst []byte, slot int32) []byte { return append(dst, n.slots[slot].encoded...) }

// Merge implements Accumulator.
func (n *Nth) Merge(slots []int32, partials wire.List) error {
	var r reader
	for i, slot := range slots {
		for r.open(partials.At(i)); r.more() && !n.Has(slot); {
			n.add(slot, r.bytes())
		}
	}
	return r.err
}

// Result implements Accumulator.
func (n *Nth) Result(out *record.Vector, slot int32) error {
	if !n.Has(slot) {
		out.AppendNull()
		return nil
	}
	r := reader{rest: n.slots[slot].encoded}
	for range n.Number - 1 {
		r.bytes()
	}
	keys.Decode(out, r.bytes())
	return r.err
}
