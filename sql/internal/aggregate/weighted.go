package aggregate

import (
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
)

// Weights is set, before each Add, to how many times each row is added, or is retracted if negative. Nil stands for all ones.
type Weights struct{ Of []int64 }

// At returns the weight of one row.
func (w *Weights) At(row int) int64 {
	if w.Of == nil {
		return 1
	}
	return w.Of[row]
}

// Retracting returns an accumulator that computes what a does, but can take rows back. With distinct it takes each
// different row of arguments once. It keeps the values of its groups if it has to, and then is an operators.Multiset.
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

// weighted returns nil unless a is made of sums, from which a row can be subtracted.
func weighted(a Accumulator, weights *Weights) Accumulator {
	switch a := a.(type) {
	case *count:
		return &weightedCount{weights: weights}
	case *intSum:
		return &weightedSum{weights: weights}
	case *decimalSum:
		return &weightedSum{decimalSum{scale: a.scale, mean: a.mean}, weights}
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

// weightedSum adds integers in 128 bits too, so that only a total that is itself too large overflows,
// in whatever order its changes come.
type weightedSum struct {
	decimalSum
	weights *Weights
}

func (s *weightedSum) Add(slots []int32, args []*record.Vector) error {
	v := args[0]
	for i, slot := range slots {
		if v.IsNull(i) {
			continue
		}
		x, weight, fits := v.Decimal(i), s.weights.At(i), true
		if weight == -1 {
			x = x.Neg()
		} else if weight != 1 {
			x, fits = decimal.Mul(x, decimal.FromInt64(weight), 0)
		}
		if !fits || !s.add(slot, x, weight) {
			return errOverflow
		}
	}
	return nil
}

func (s *weightedSum) Result(out *record.Vector, slot int32) error {
	if s.mean || out.Type.Kind == record.Decimal || s.at[slot].n == 0 {
		return s.decimalSum.Result(out, slot)
	}
	sum, fits := s.at[slot].sum.Int64()
	if !fits {
		return errOverflow
	}
	out.Ints = append(out.Ints, sum)
	return nil
}
