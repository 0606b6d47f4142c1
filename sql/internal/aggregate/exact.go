package aggregate

import (
	"encoding/binary"
	"math"
	"math/big"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
)

// An expansion is a sum of floats with no rounding error: its terms rise in size, and their bits do
// not overlap (Shewchuk, 1997). So a value that is retracted leaves no trace, however large it was.
type expansion []float64

func (e expansion) plus(x float64) expansion {
	kept := e[:0]
	for _, term := range e {
		sum := x + term
		fromTerm := sum - x
		if lost := (x - (sum - fromTerm)) + (term - fromTerm); lost != 0 {
			kept = append(kept, lost)
		}
		x = sum
	}
	if x != 0 {
		kept = append(kept, x)
	}
	return kept
}

// product returns x times y, rounded, and the error of that rounding.
func product(x, y float64) (rounded, lost float64) {
	rounded = float64(x * y)
	return rounded, math.FMA(x, y, -rounded)
}

func (e expansion) plusTimes(x float64, weight int64) expansion {
	rounded, lost := product(x, float64(weight))
	if lost != 0 {
		e = e.plus(lost)
	}
	return e.plus(rounded)
}

// exactBits is enough precision for any sum of squares of floats.
const exactBits = 4400

// addTo adds the sum, times a power of two, to total.
func (e expansion) addTo(total *big.Float, exponent int) *big.Float {
	for _, term := range e {
		x := big.NewFloat(term)
		total.Add(total, x.SetMantExp(x, exponent))
	}
	return total
}

// Values from hugeFrom on are scaled down by hugeExponent and summed apart, so that no sum or square overflows.
const hugeFrom, hugeExponent = 0x1p480, 544

// The sums of one group.
const (
	ordinary = iota
	huge
	ordinarySquares
	hugeSquares
)

// The counts of one group.
const (
	values = iota
	aboveAll
	belowAll
	notNumbers
)

type exactTotals struct {
	counts [4]int64
	sums   [4]expansion
}

func (t *exactTotals) total(ordinary, huge, exponent int) *big.Float {
	return t.sums[huge].addTo(t.sums[ordinary].addTo(new(big.Float).SetPrec(exactBits), 0), exponent)
}

// sum is correctly rounded, and so depends only on the values.
func (t *exactTotals) sum() float64 {
	switch e, c := t.sums[ordinary], t.counts; {
	case c[notNumbers] > 0 || c[aboveAll] > 0 && c[belowAll] > 0:
		return math.NaN()
	case c[aboveAll] > 0 || c[belowAll] > 0:
		return math.Inf(int(min(c[aboveAll], 1) - min(c[belowAll], 1)))
	case len(t.sums[huge]) == 0 && len(e) == 1:
		return e[0]
	case len(t.sums[huge]) == 0 && len(e) == 2:
		return e[0] + e[1]
	}
	sum, _ := t.total(ordinary, huge, hugeExponent).Float64()
	return sum
}

// exactSum is the sum or the mean of DOUBLEs.
type exactSum struct {
	at            []exactTotals
	mean, squared bool
	weights       *Weights
}

// Resize keeps the memory of slots that were dropped.
func (s *exactSum) Resize(n int) {
	s.at = resized(s.at, n, func(t *exactTotals) {
		t.counts = [4]int64{}
		for i := range t.sums {
			t.sums[i] = t.sums[i][:0]
		}
	})
}

func (s *exactSum) Add(slots []int32, args []*record.Vector) error {
	for i, slot := range slots {
		if !args[0].IsNull(i) {
			s.add(&s.at[slot], args[0].Floats[i], s.weights.At(i))
		}
	}
	return nil
}

func (s *exactSum) add(t *exactTotals, x float64, weight int64) {
	t.counts[values] += weight
	sum, squares := ordinary, ordinarySquares
	switch {
	case math.Abs(x) < hugeFrom:
	case math.IsNaN(x):
		t.counts[notNumbers] += weight
		return
	case math.IsInf(x, 1):
		t.counts[aboveAll] += weight
		return
	case math.IsInf(x, -1):
		t.counts[belowAll] += weight
		return
	default:
		x, sum, squares = math.Ldexp(x, -hugeExponent), huge, hugeSquares
	}
	t.sums[sum] = t.sums[sum].plusTimes(x, weight)
	if s.squared {
		rounded, lost := product(x, x)
		t.sums[squares] = t.sums[squares].plusTimes(lost, weight).plusTimes(rounded, weight)
	}
}

// Append writes the counts and the sums in pairs, and leaves out the pairs at the end that are zero.
func (s *exactSum) Append(dst []byte, slot int32) []byte {
	t, end := &s.at[slot], len(dst)
	for i, sum := range t.sums {
		dst = binary.AppendVarint(binary.AppendVarint(dst, t.counts[i]), int64(len(sum)))
		for _, term := range sum {
			dst = appendFloat(dst, term)
		}
		if t.counts[i] != 0 || len(sum) > 0 {
			end = len(dst)
		}
	}
	return dst[:end]
}

func (s *exactSum) Merge(slots []int32, partials wire.List) error {
	var r reader
	for i, slot := range slots {
		t := &s.at[slot]
		r.open(partials.At(i))
		for part := 0; part < len(t.sums) && r.more(); part++ {
			t.counts[part] += r.int()
			for terms := r.int(); terms > 0 && r.err == nil; terms-- {
				t.sums[part] = t.sums[part].plus(r.float())
			}
		}
	}
	return r.err
}

func (s *exactSum) Result(out *record.Vector, slot int32) error {
	switch t := &s.at[slot]; {
	case t.counts[values] == 0:
		out.AppendNull()
	case s.mean:
		out.Floats = append(out.Floats, t.sum()/float64(t.counts[values]))
	default:
		out.Floats = append(out.Floats, t.sum())
	}
	return nil
}

// exactSpread is the variance or the standard deviation. It can use the sum of squares, since exact sums lose no precision when they are subtracted.
type exactSpread struct {
	exactSum
	correction float64
	root       bool
}

func (s *exactSpread) Result(out *record.Vector, slot int32) error {
	t := &s.at[slot]
	n := float64(t.counts[values])
	if n <= s.correction {
		out.AppendNull()
		return nil
	}
	variance := math.NaN()
	if t.counts[aboveAll]+t.counts[belowAll]+t.counts[notNumbers] == 0 {
		sum, squares := t.total(ordinary, huge, hugeExponent), t.total(ordinarySquares, hugeSquares, 2*hugeExponent)
		squares.Sub(squares.Mul(squares, big.NewFloat(n)), sum.Mul(sum, sum))
		variance, _ = new(big.Float).SetPrec(64).Quo(squares, big.NewFloat(n*(n-s.correction))).Float64()
		variance = max(variance, 0) // the squares of the tiniest values are not exact
	}
	if s.root {
		variance = math.Sqrt(variance)
	}
	out.Floats = append(out.Floats, variance)
	return nil
}
