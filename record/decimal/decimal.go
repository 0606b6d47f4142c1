// Package decimal is exact arithmetic on the unscaled values of SQL decimals.
//
// An [Int128] holds only the digits: 12.50 at scale 2 is 1250. Functions that
// drop digits round half away from zero (HALF_UP), and those that can overflow
// also return whether the result fits in 128 bits. Whether it fits a column is a
// separate question, which [Int128.Fits] answers.
//
// [Decimal] carries its scale with it, for use in Go programs.
package decimal

import (
	"cmp"
	"math/bits"
)

// MaxPrecision is the most digits of a decimal.
const MaxPrecision = 38

// Int128 is a signed 128-bit integer in two's complement, enough for 38 digits.
type Int128 struct {
	Lo uint64
	Hi int64
}

// FromInt64 widens v.
func FromInt64(v int64) Int128 { return Int128{Lo: uint64(v), Hi: v >> 63} }

// Int64 narrows x, and reports whether it fits.
func (x Int128) Int64() (int64, bool) { return int64(x.Lo), x.Hi == int64(x.Lo)>>63 }

// Pow10 returns 10 to the power n, for n from 0 to MaxPrecision.
func Pow10(n int) Int128 { return Int128{powers[n].lo, int64(powers[n].hi)} }

// Add returns x+y.
func (x Int128) Add(y Int128) (Int128, bool) {
	lo, carry := bits.Add64(x.Lo, y.Lo, 0)
	hi := x.Hi + y.Hi + int64(carry)
	return Int128{lo, hi}, (x.Hi^hi)&(y.Hi^hi) >= 0
}

// Sub returns x-y.
func (x Int128) Sub(y Int128) (Int128, bool) {
	lo, borrow := bits.Sub64(x.Lo, y.Lo, 0)
	hi := x.Hi - y.Hi - int64(borrow)
	return Int128{lo, hi}, (x.Hi^y.Hi)&(x.Hi^hi) >= 0
}

// Neg returns -x, which is exact for every value of at most 38 digits.
func (x Int128) Neg() Int128 {
	lo, borrow := bits.Sub64(0, x.Lo, 0)
	return Int128{lo, -x.Hi - int64(borrow)}
}

// Abs returns x without its sign.
func (x Int128) Abs() Int128 {
	if x.Hi < 0 {
		return x.Neg()
	}
	return x
}

// Cmp returns -1, 0 or +1 as x is less than, equal to or greater than y.
func (x Int128) Cmp(y Int128) int {
	if x.Hi != y.Hi {
		return cmp.Compare(x.Hi, y.Hi)
	}
	return cmp.Compare(x.Lo, y.Lo)
}

// Sign returns -1, 0 or +1.
func (x Int128) Sign() int { return x.Cmp(Int128{}) }

// IsZero reports whether x is 0.
func (x Int128) IsZero() bool { return x == Int128{} }

// Fits reports whether x has at most precision digits.
func (x Int128) Fits(precision int) bool { return x.magnitude().less(powers[precision]) }

// Rescale moves x from one scale to another. Either may be negative.
func (x Int128) Rescale(from, to int) (Int128, bool) {
	if to < from {
		return Div(x, Int128{Lo: 1}, to-from)
	}
	m, ok := x.magnitude().shift(to - from)
	if !ok {
		return Int128{}, false
	}
	return m.signed(x.Hi < 0)
}

// Truncate drops the last digits of x, at most MaxPrecision, without rounding.
// Given x's scale, it returns the whole part.
func (x Int128) Truncate(digits int) Int128 {
	q, _ := x.magnitude().divide(powers[digits])
	whole, _ := q.signed(x.Hi < 0)
	return whole
}

// Mul returns x*y with its last drop digits rounded off. To multiply at scales
// s1 and s2 for a result at scale s, drop is s1+s2-s.
func Mul(x, y Int128, drop int) (Int128, bool) {
	if product, ok := x.magnitude().times(y.magnitude()); ok {
		if p, ok := product.signed(x.Hi^y.Hi < 0); ok {
			if drop == 0 {
				return p, true
			}
			return p.Rescale(drop, 0)
		}
	}
	return bigMul(x, y, drop)
}

// Div returns x*10^shift/y, rounded, and false if that overflows or y is zero.
// To divide at scales s1 and s2 for a result at scale s, shift is s-s1+s2.
func Div(x, y Int128, shift int) (Int128, bool) {
	if y.IsZero() {
		return Int128{}, false
	}
	n, nFits := x.magnitude().shift(max(shift, 0))
	d, dFits := y.magnitude().shift(max(-shift, 0))
	if !nFits || !dFits {
		return bigDiv(x, y, shift)
	}
	q, r := n.divide(d)
	if !r.less(d.minus(r)) {
		q = q.plus(1)
	}
	return q.signed(x.Hi^y.Hi < 0)
}

// Rem returns the remainder of x/y at the larger of their scales, with the sign
// of x, and false if y is zero.
func Rem(x Int128, xScale int, y Int128, yScale int) (Int128, bool) {
	if y.IsZero() {
		return Int128{}, false
	}
	scale := max(xScale, yScale)
	n, nFits := x.magnitude().shift(scale - xScale)
	d, dFits := y.magnitude().shift(scale - yScale)
	if !nFits || !dFits {
		return bigRem(x, scale-xScale, y, scale-yScale)
	}
	_, r := n.divide(d)
	return r.signed(x.Hi < 0)
}

// AddScaled returns x+y at the given scale, rounded once.
func AddScaled(x Int128, xScale int, y Int128, yScale, scale int) (Int128, bool) {
	exact := max(xScale, yScale)
	a, aFits := x.Rescale(xScale, exact)
	b, bFits := y.Rescale(yScale, exact)
	if sum, ok := a.Add(b); ok && aFits && bFits {
		return sum.Rescale(exact, scale)
	}
	return bigAdd(x, exact-xScale, y, exact-yScale, exact-scale)
}

// CmpScaled compares values of different scales.
func CmpScaled(x Int128, xScale int, y Int128, yScale int) int {
	if xScale > yScale {
		return -CmpScaled(y, yScale, x, xScale)
	}
	if scaled, ok := x.Rescale(xScale, yScale); ok {
		return scaled.Cmp(y)
	}
	return x.Sign()
}
