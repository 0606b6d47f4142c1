package aggregate

import (
	"encoding/binary"
	"math/bits"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
)

// Weights holds the weight of each row, which the caller sets before each Add. A negative weight retracts the row. If Of is nil, every weight is 1.
type Weights struct{ Of []int64 }

// At returns the weight of one row.
func (w *Weights) At(row int) int64 {
	if w.Of == nil {
		return 1
	}
	return w.Of[row]
}

// Retracting returns an accumulator that computes what a does, but also takes retractions. With distinct, it counts each distinct
// row of arguments once. If it must keep the values of each group, as min must, it is an operators.Multiset.
func Retracting(a Accumulator, args record.Schema, distinct bool, weights *Weights) Accumulator {
	switch a := a.(type) {
	case *intExtreme:
		return newExtremes(a, args, a.flip == 0, weights)
	case *pick:
		return newExtremes(a, args, a.beats([]byte{1}, []byte{0}), weights)
	case *cardinality: // a sketch cannot forget, and with all the values at hand their count is exact
		return Retracting(Count(), args, true, weights)
	}
	if distinct {
		return newDistinctValues(a, args, weights)
	}
	if sum := weighted(a, weights); sum != nil {
		return sum
	}
	return newAllValues(a, args, weights)
}

// Widened returns an accumulator that computes what a does, but whose sum overflows only if the final result does.
func Widened(a Accumulator) Accumulator {
	switch a.(type) {
	case *intSum, *decimalSum:
		return weighted(a, new(Weights))
	}
	return a
}

// Exact returns an accumulator that computes what a does, but whose result does not depend on the order in which floats are added.
func Exact(a Accumulator, args record.Schema) Accumulator {
	switch a.(type) {
	case *floatSum, *spread:
		return weighted(a, new(Weights))
	case *statistic[Pairs], *statistic[shape], *histogram:
		return Sorted(a, args, 0)
	}
	return a
}

// weighted returns the form of a that takes weights, if a is made of sums from which a row can be subtracted. Otherwise it returns nil.
func weighted(a Accumulator, weights *Weights) Accumulator {
	switch a := a.(type) {
	case *count:
		return &weightedCount{weights: weights}
	case *intSum:
		return &weightedSum{weights: weights}
	case *decimalSum:
		return &weightedSum{scale: a.scale, mean: a.mean, weights: weights}
	case *lenient:
		return &lenient{weightedSum{scale: a.scale, mean: a.mean, weights: weights}}
	case *floatSum:
		return &exactSum{mean: a.mean, weights: weights}
	case *spread:
		return &exactSpread{exactSum{squared: true, weights: weights}, a.correction, a.root}
	}
	return nil
}

type weightedCount struct {
	count
	weights *Weights
}

func (c *weightedCount) Add(slots []int32, args []*record.Vector) error {
	for i, slot := range slots {
		if !anyNull(args, i) {
			c.at[slot] += c.weights.At(i)
		}
	}
	return nil
}

// weightedSum adds integers and decimals in 192 bits, so the order of the changes cannot cause an
// overflow. Result fails only while the total itself is too large for its type.
type weightedSum struct {
	cells[counted[int192]]
	scale   int
	mean    bool
	weights *Weights
	narrow  decimalSum // has one slot, for a result
}

// int192 is in two's complement, with its lowest word first.
type int192 [3]uint64

func widen(x decimal.Int128) int192 { return int192{x.Lo, uint64(x.Hi), uint64(x.Hi >> 63)} }

func (x *int192) add(y int192) {
	var carry uint64
	x[0], carry = bits.Add64(x[0], y[0], 0)
	x[1], carry = bits.Add64(x[1], y[1], carry)
	x[2] += y[2] + carry
}

func (x int192) times(n uint64) int192 {
	lowCarry, low := bits.Mul64(x[0], n)
	middleCarry, middle := bits.Mul64(x[1], n)
	product := int192{low, middle, x[2]*n + middleCarry}
	product.add(int192{1: lowCarry})
	return product
}

func (s *weightedSum) Add(slots []int32, args []*record.Vector) error {
	v := args[0]
	for i, slot := range slots {
		if v.IsNull(i) {
			continue
		}
		x, weight, c := v.Decimal(i), s.weights.At(i), &s.at[slot]
		if weight < 0 {
			x = x.Neg()
		}
		term := widen(x)
		if weight != 1 && weight != -1 {
			term = term.times(uint64(max(weight, -weight)))
		}
		c.sum.add(term)
		c.n += weight
	}
	return nil
}

// Append leaves out the highest word if it only repeats the sign.
func (s *weightedSum) Append(dst []byte, slot int32) []byte {
	c := &s.at[slot]
	dst = binary.AppendVarint(binary.AppendVarint(binary.AppendVarint(dst, int64(c.sum[0])), int64(c.sum[1])), c.n)
	if int64(c.sum[2]) != int64(c.sum[1])>>63 {
		dst = binary.AppendVarint(dst, int64(c.sum[2]))
	}
	return dst
}

func (s *weightedSum) Merge(slots []int32, partials wire.List) error {
	var r reader
	for i, slot := range slots {
		if !r.open(partials.At(i)) {
			continue
		}
		sum := widen(decimal.Int128{Lo: uint64(r.int()), Hi: r.int()})
		s.at[slot].n += r.int()
		if r.more() {
			sum[2] = uint64(r.int())
		}
		s.at[slot].sum.add(sum)
	}
	return r.err
}

func (s *weightedSum) Result(out *record.Vector, slot int32) error {
	c := &s.at[slot]
	sum := decimal.Int128{Lo: c.sum[0], Hi: int64(c.sum[1])}
	if widen(sum) != c.sum {
		return ErrOverflow
	}
	if s.mean || out.Type.Kind == record.Decimal || c.n == 0 {
		s.narrow.at, s.narrow.scale, s.narrow.mean = append(s.narrow.at[:0], counted[decimal.Int128]{sum, c.n}), s.scale, s.mean
		return s.narrow.Result(out, 0)
	}
	total, fits := sum.Int64()
	if !fits || out.Type.Kind == record.MonthInterval && total != int64(int32(total)) {
		return ErrOverflow
	}
	out.Ints = append(out.Ints, total)
	return nil
}

// Lenient is [Sum] or [Mean] of integers, decimals or intervals, but gives null where the total does not fit its type.
func Lenient(of record.Type, mean bool) Accumulator {
	return &lenient{weightedSum{scale: of.Scale, mean: mean, weights: new(Weights)}}
}

type lenient struct{ weightedSum }

func (l *lenient) Result(out *record.Vector, slot int32) error {
	sum := l.at[slot].sum
	narrowed := int64(sum[0])
	if out.Type.Kind == record.MonthInterval {
		narrowed = int64(int32(narrowed))
	}
	if out.Type.IsInterval() && widen(decimal.FromInt64(narrowed)) != sum || l.weightedSum.Result(out, slot) != nil {
		out.AppendNull()
	}
	return nil
}
