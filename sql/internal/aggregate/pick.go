package aggregate

import (
	"bytes"
	"math"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
)

// Side is one end of an order.
type Side int

// The sides.
const (
	Least    Side = -1
	Greatest Side = 1
)

// Extreme is min or max.
func Extreme(of record.Type, side Side) Accumulator {
	if of.Layout() != record.InInts && of.Layout() != record.InFloats {
		return By(side)
	}
	if side == Least {
		return &intExtreme{flip: -1}
	}
	return new(intExtreme)
}

// intExtreme keeps the greatest value, or, by flipping every bit, the least. It stores a float as an integer that sorts in the same order.
type intExtreme struct {
	cells[optional[int64]]
	flip int64
}

func (e *intExtreme) add(slot int32, x int64) {
	c := &e.at[slot]
	old := c.value
	if !c.set {
		old = math.MinInt64 // this compiles to a conditional move; a branch would be mispredicted
	}
	*c = optional[int64]{max(x^e.flip, old), true}
}

func (e *intExtreme) Add(slots []int32, args []*record.Vector) error {
	v := args[0]
	for i, slot := range slots {
		switch {
		case v.IsNull(i):
		case v.Layout == record.InFloats:
			e.add(slot, keys.PlaceOf(v.Floats[i]))
		default:
			e.add(slot, v.Ints[i])
		}
	}
	return nil
}

func (e *intExtreme) Append(dst []byte, slot int32) []byte {
	if !e.at[slot].set {
		return dst
	}
	return appendSoleInt(dst, e.at[slot].value^e.flip)
}

func (e *intExtreme) Merge(slots []int32, partials wire.List) error {
	for i, slot := range slots {
		partial := partials.At(i)
		if len(partial) > 0 {
			e.add(slot, soleInt(partial))
		}
	}
	return nil
}

func (e *intExtreme) Result(out *record.Vector, slot int32) error {
	switch c := e.at[slot]; {
	case !c.set:
		out.AppendNull()
	case out.Layout == record.InFloats:
		out.Floats = append(out.Floats, keys.FloatAt(c.value^e.flip))
	default:
		out.Ints = append(out.Ints, c.value^e.flip)
	}
	return nil
}

// By is max_by or min_by. It gives the first argument of the row whose last argument is the greatest or the least. Of rows that tie, the last wins.
func By(side Side) Accumulator {
	return &pick{beats: func(rank, best []byte) bool { return bytes.Compare(rank, best) != -int(side) }}
}

// First gives the first argument from the first row whose last argument is not null.
func First() Accumulator { return &pick{beats: func(_, _ []byte) bool { return false }} }

// Last is like First, from the last such row.
func Last() Accumulator { return &pick{beats: func(_, _ []byte) bool { return true }} }

type pick struct {
	picked []picked
	beats  func(rank, best []byte) bool
	rank   []byte
}

// picked is the best row so far, encoded by package keys. rank is its last argument, and value
// the others. With one argument, value is empty and rank is the result.
type picked struct{ rank, value []byte }

// Resize keeps the memory of slots that were dropped.
func (p *pick) Resize(n int) {
	p.picked = resized(p.picked, n, func(c *picked) { c.rank = c.rank[:0] })
}

func (p *pick) takes(slot int32, rank []byte) bool {
	c := &p.picked[slot]
	if len(c.rank) > 0 && !p.beats(rank, c.rank) {
		return false
	}
	c.rank = append(c.rank[:0], rank...)
	return true
}

func (p *pick) Add(slots []int32, args []*record.Vector) error {
	last := len(args) - 1
	for i, slot := range slots {
		if args[last].IsNull(i) {
			continue
		}
		p.rank = keys.Append(p.rank[:0], args[last], i)
		if p.takes(slot, p.rank) {
			p.picked[slot].value = keys.AppendRow(p.picked[slot].value[:0], args[:last], i)
		}
	}
	return nil
}

func (p *pick) Append(dst []byte, slot int32) []byte {
	c := p.picked[slot]
	if len(c.rank) == 0 {
		return dst
	}
	return append(wire.AppendBytes(dst, c.rank), c.value...)
}

func (p *pick) Merge(slots []int32, partials wire.List) error {
	var r reader
	for i, slot := range slots {
		if r.open(partials.At(i)) && p.takes(slot, r.bytes()) {
			p.picked[slot].value = append(p.picked[slot].value[:0], r.rest...)
		}
	}
	return r.err
}

func (p *pick) Result(out *record.Vector, slot int32) error {
	switch c := p.picked[slot]; {
	case len(c.rank) == 0:
		out.AppendNull()
	case len(c.value) == 0:
		keys.Decode(out, c.rank)
	default:
		keys.Decode(out, c.value)
	}
	return nil
}
