package aggregate

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
	"github.com/streamd/streamd/stream/operators"
)

// Count counts the rows that have no null argument.
func Count() Accumulator { return new(count) }

type count struct{ cells[int64] }

func (c *count) Add(slots []int32, args []*record.Vector) error {
	if len(args) == 1 && len(args[0].Nulls) == 0 {
		args = nil
	}
	for i, slot := range slots {
		if !anyNull(args, i) {
			c.at[slot]++
		}
	}
	return nil
}

func (c *count) Append(dst []byte, slot int32) []byte { return appendSoleInt(dst, c.at[slot]) }

func (c *count) Merge(slots []int32, partials wire.List) error {
	for i, slot := range slots {
		partial := partials.At(i)
		if len(partial) > 0 {
			c.at[slot] += soleInt(partial)
		}
	}
	return nil
}

func (c *count) Result(out *record.Vector, slot int32) error {
	out.Ints = append(out.Ints, c.at[slot])
	return nil
}

// Sum adds up BIGINTs, DOUBLEs, decimals or intervals.
func Sum(of record.Type) Accumulator {
	switch of.Kind {
	case record.Double:
		return new(floatSum)
	case record.Decimal:
		return &decimalSum{scale: of.Scale}
	default:
		return new(intSum)
	}
}

// Mean averages DOUBLEs, decimals or intervals.
func Mean(of record.Type) Accumulator {
	if of.Kind != record.Double {
		return &decimalSum{scale: of.Scale, mean: true}
	}
	return &floatSum{mean: true}
}

type optional[T any] struct {
	value T
	set   bool
}

type intSum struct{ cells[optional[int64]] }

// add returns a negative number if the sum overflows.
func (s *intSum) add(slot int32, x int64) int64 {
	old := s.at[slot].value
	s.at[slot] = optional[int64]{old + x, true}
	return (old ^ (old + x)) & (x ^ (old + x))
}

// overflowOf finds the slot whose sum has overflowed, by undoing the additions in reverse.
// Overflow is rare, so the loops that add only note that it happened.
func (s *intSum) overflowOf(slots []int32, added func(i int) int64) error {
	for i, slot := range slices.Backward(slots) {
		x, after := added(i), s.at[slot].value
		s.at[slot].value = after - x
		if ((after-x)^after)&(x^after) < 0 {
			return overflowIn(slot)
		}
	}
	return ErrOverflow
}

func overflowIn(slot int32) error { return operators.SlotError{Slot: slot, Err: ErrOverflow} }

func (s *intSum) Add(slots []int32, args []*record.Vector) error {
	v, flags := args[0], int64(0)
	for i, slot := range slots {
		if !v.IsNull(i) {
			flags |= s.add(slot, v.Ints[i])
		}
	}
	if flags >= 0 {
		return nil
	}
	return s.overflowOf(slots, func(i int) int64 {
		if v.IsNull(i) {
			return 0
		}
		return v.Ints[i]
	})
}

func (s *intSum) Append(dst []byte, slot int32) []byte {
	if !s.at[slot].set {
		return dst
	}
	return appendSoleInt(dst, s.at[slot].value)
}

func (s *intSum) Merge(slots []int32, partials wire.List) error {
	var flags int64
	for i, slot := range slots {
		partial := partials.At(i)
		if len(partial) > 0 {
			flags |= s.add(slot, soleInt(partial))
		}
	}
	if flags >= 0 {
		return nil
	}
	return s.overflowOf(slots, func(i int) int64 {
		if len(partials.At(i)) == 0 {
			return 0
		}
		return soleInt(partials.At(i))
	})
}

func (s *intSum) Result(out *record.Vector, slot int32) error {
	switch sum := s.at[slot]; {
	case !sum.set:
		out.AppendNull()
	case out.Type.Kind == record.MonthInterval && sum.value != int64(int32(sum.value)):
		return ErrOverflow
	default:
		out.Ints = append(out.Ints, sum.value)
	}
	return nil
}

type counted[T any] struct {
	sum T
	n   int64
}

type floatSum struct {
	cells[counted[float64]]
	mean bool
}

func (s *floatSum) Add(slots []int32, args []*record.Vector) error {
	v := args[0]
	for i, slot := range slots {
		if !v.IsNull(i) {
			s.at[slot].sum += v.Floats[i]
			s.at[slot].n++
		}
	}
	return nil
}

func (s *floatSum) Append(dst []byte, slot int32) []byte {
	return appendFloat(binary.AppendVarint(dst, s.at[slot].n), s.at[slot].sum)
}

func (s *floatSum) Merge(slots []int32, partials wire.List) error {
	var r reader
	for i, slot := range slots {
		if r.open(partials.At(i)) {
			s.at[slot].n += r.int()
			s.at[slot].sum += r.float()
		}
	}
	return r.err
}

func (s *floatSum) Result(out *record.Vector, slot int32) error {
	switch c := s.at[slot]; {
	case c.n == 0:
		out.AppendNull()
	case s.mean:
		out.Floats = append(out.Floats, c.sum/float64(c.n))
	default:
		out.Floats = append(out.Floats, c.sum)
	}
	return nil
}

type decimalSum struct {
	cells[counted[decimal.Int128]]
	scale int
	mean  bool
}

func (s *decimalSum) add(slot int32, x decimal.Int128, n int64) (ok bool) {
	c := &s.at[slot]
	c.n += n
	c.sum, ok = c.sum.Add(x)
	return ok
}

func (s *decimalSum) Add(slots []int32, args []*record.Vector) error {
	v := args[0]
	for i, slot := range slots {
		if !v.IsNull(i) && !s.add(slot, v.Decimal(i), 1) {
			return overflowIn(slot)
		}
	}
	return nil
}

func (s *decimalSum) Append(dst []byte, slot int32) []byte {
	c := s.at[slot]
	return binary.AppendVarint(binary.AppendVarint(binary.AppendVarint(dst, int64(c.sum.Lo)), c.sum.Hi), c.n)
}

func (s *decimalSum) Merge(slots []int32, partials wire.List) error {
	var r reader
	for i, slot := range slots {
		if r.open(partials.At(i)) && !s.add(slot, decimal.Int128{Lo: uint64(r.int()), Hi: r.int()}, r.int()) {
			return overflowIn(slot)
		}
	}
	return r.err
}

func (s *decimalSum) Result(out *record.Vector, slot int32) error {
	c, ok := s.at[slot], true
	if c.n == 0 {
		out.AppendNull()
		return nil
	}
	if s.mean {
		c.sum, ok = decimal.Div(c.sum, decimal.FromInt64(c.n), out.Type.Scale-s.scale)
	}
	if n, _ := c.sum.Int64(); out.Type.IsInterval() { // a mean of intervals, which cannot overflow
		out.Ints = append(out.Ints, n)
	} else if !ok || !out.AppendDecimal(c.sum) {
		return ErrOverflow
	}
	return nil
}

// Spread is the variance of DOUBLEs, or with root their standard deviation, of a sample or a population.
func Spread(sample, root bool) Accumulator {
	s := &spread{root: root}
	if sample {
		s.correction = 1
	}
	return s
}

type spread struct {
	cells[moments]
	correction float64
	root       bool
}

// moments keeps the sum of squared deviations from the mean, which is numerically stable where a plain sum of squares is not.
type moments struct{ n, mean, squares float64 }

func (m *moments) add(other moments) {
	if other.n == 0 {
		return
	}
	n, delta := m.n+other.n, other.mean-m.mean
	step := delta / n * other.n
	*m = moments{n, m.mean + step, m.squares + other.squares + m.n*delta*step}
}

func (s *spread) Add(slots []int32, args []*record.Vector) error {
	for i, slot := range slots {
		if !args[0].IsNull(i) {
			s.at[slot].add(moments{n: 1, mean: args[0].Floats[i]})
		}
	}
	return nil
}

func (s *spread) Append(dst []byte, slot int32) []byte {
	m := s.at[slot]
	return appendFloat(appendFloat(appendFloat(dst, m.n), m.mean), m.squares)
}

func (s *spread) Merge(slots []int32, partials wire.List) error {
	var r reader
	for i, slot := range slots {
		if r.open(partials.At(i)) {
			s.at[slot].add(moments{r.float(), r.float(), r.float()})
		}
	}
	return r.err
}

func (s *spread) Result(out *record.Vector, slot int32) error {
	m := s.at[slot]
	switch variance := m.squares / (m.n - s.correction); {
	case m.n <= s.correction:
		out.AppendNull()
	case s.root:
		out.Floats = append(out.Floats, math.Sqrt(variance))
	default:
		out.Floats = append(out.Floats, variance)
	}
	return nil
}
