package aggregate

import (
	"math"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
)

// A summary is a few floats that summarise any number of rows of DOUBLEs. The zero value summarises no rows.
type summary[T any] interface {
	comparable
	ofRow(args []*record.Vector, row int) T
	plus(other T) T // where neither is zero
	appendTo(dst []byte) []byte
	read(r *reader) T
}

// statistic is a function of a summary of the rows that have no null.
type statistic[T summary[T]] struct {
	cells[T]
	result func(T) (x float64, defined bool)
}

func (s *statistic[T]) add(slot int32, other T) {
	var zero T
	if c := &s.at[slot]; *c == zero {
		*c = other
	} else if other != zero {
		*c = (*c).plus(other)
	}
}

func (s *statistic[T]) Add(slots []int32, args []*record.Vector) error {
	for i, slot := range slots {
		if !anyNull(args, i) {
			s.add(slot, s.at[slot].ofRow(args, i))
		}
	}
	return nil
}

func (s *statistic[T]) Append(dst []byte, slot int32) []byte { return s.at[slot].appendTo(dst) }

func (s *statistic[T]) Merge(slots []int32, partials wire.List) error {
	var r reader
	for i, slot := range slots {
		if r.open(partials.At(i)) {
			s.add(slot, s.at[slot].read(&r))
		}
	}
	return r.err
}

func (s *statistic[T]) Result(out *record.Vector, slot int32) error {
	var zero T
	if x, defined := s.result(s.at[slot]); defined && s.at[slot] != zero {
		out.Floats = append(out.Floats, x)
	} else {
		out.AppendNull()
	}
	return nil
}

func appendFloats(dst []byte, xs ...float64) []byte {
	for _, x := range xs {
		dst = appendFloat(dst, x)
	}
	return dst
}

// Pairs summarises rows of (y, x): their count, their means, and the sums of the squares and products of their deviations from the means.
type Pairs struct{ N, MeanY, MeanX, YY, XX, XY float64 }

// OfPairs computes a statistic of two DOUBLEs. It is null where there are no rows, or the statistic is not defined.
func OfPairs(result func(Pairs) (x float64, defined bool)) Accumulator {
	return &statistic[Pairs]{result: result}
}

func (Pairs) ofRow(args []*record.Vector, row int) Pairs {
	y, x := args[0].Floats[row], args[1].Floats[row]
	return Pairs{1, y, x, y * 0, x * 0, x * 0 * y} // which are NaN unless the values are finite
}

func (p Pairs) plus(q Pairs) Pairs {
	n, dy, dx := p.N+q.N, q.MeanY-p.MeanY, q.MeanX-p.MeanX
	stepY, stepX := dy/n*q.N, dx/n*q.N
	return Pairs{n, p.MeanY + stepY, p.MeanX + stepX, p.YY + q.YY + p.N*dy*stepY, p.XX + q.XX + p.N*dx*stepX, p.XY + q.XY + p.N*dx*stepY}
}

func (p Pairs) appendTo(dst []byte) []byte {
	return appendFloats(dst, p.N, p.MeanY, p.MeanX, p.YY, p.XX, p.XY)
}

func (Pairs) read(r *reader) Pairs {
	return Pairs{r.float(), r.float(), r.float(), r.float(), r.float(), r.float()}
}

// shape has the sums of the second to fourth powers of the distances from the mean.
type shape struct{ n, mean, m2, m3, m4 float64 }

// Skewness is that of a population of DOUBLEs.
func Skewness() Accumulator {
	return &statistic[shape]{result: func(s shape) (float64, bool) { return math.Sqrt(s.n) * s.m3 / math.Sqrt(s.m2*s.m2*s.m2), s.m2 != 0 }}
}

// Kurtosis is the excess kurtosis of a population of DOUBLEs.
func Kurtosis() Accumulator {
	return &statistic[shape]{result: func(s shape) (float64, bool) { return s.n*s.m4/(s.m2*s.m2) - 3, s.m2 != 0 }}
}

func (shape) ofRow(args []*record.Vector, row int) shape {
	x := args[0].Floats[row]
	return shape{n: 1, mean: x, m2: x * 0}
}

// plus has the formulas of Pébay (2008).
func (a shape) plus(b shape) shape {
	n, delta := a.n+b.n, b.mean-a.mean
	d := delta / n
	gain := delta * d * a.n * b.n
	return shape{
		n, a.mean + d*b.n, a.m2 + b.m2 + gain,
		a.m3 + b.m3 + gain*d*(a.n-b.n) + 3*d*(a.n*b.m2-b.n*a.m2),
		a.m4 + b.m4 + gain*d*d*(a.n*a.n-a.n*b.n+b.n*b.n) + 6*d*d*(a.n*a.n*b.m2+b.n*b.n*a.m2) + 4*d*(a.n*b.m3-b.n*a.m3),
	}
}

func (a shape) appendTo(dst []byte) []byte { return appendFloats(dst, a.n, a.mean, a.m2, a.m3, a.m4) }
func (shape) read(r *reader) shape {
	return shape{r.float(), r.float(), r.float(), r.float(), r.float()}
}
