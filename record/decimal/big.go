package decimal

import (
	"encoding/binary"
	"math/big"
)

// These are the slow paths, for intermediate values beyond 128 bits.

func bigMul(x, y Int128, drop int) (Int128, bool) {
	product := x.big(0)
	return roundedQuotient(product.Mul(product, y.big(max(-drop, 0))), bigPow10(max(drop, 0)))
}

func bigDiv(x, y Int128, shift int) (Int128, bool) {
	// Beyond this, any quotient has long been zero or an overflow.
	const farthest = 3 * MaxPrecision
	shift = min(max(shift, -farthest), farthest)
	return roundedQuotient(x.big(max(shift, 0)), y.big(max(-shift, 0)))
}

func bigRem(x Int128, xShift int, y Int128, yShift int) (Int128, bool) {
	return fromBig(new(big.Int).Rem(x.big(xShift), y.big(yShift)))
}

func bigAdd(x Int128, xShift int, y Int128, yShift, drop int) (Int128, bool) {
	raise := max(-drop, 0)
	return roundedQuotient(new(big.Int).Add(x.big(xShift+raise), y.big(yShift+raise)), bigPow10(max(drop, 0)))
}

func roundedQuotient(n, d *big.Int) (Int128, bool) {
	q, r := new(big.Int).QuoRem(n, d, new(big.Int))
	if r.Lsh(r, 1).CmpAbs(d) >= 0 {
		q.Add(q, big.NewInt(int64(n.Sign()*d.Sign())))
	}
	return fromBig(q)
}

func bigPow10(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// big returns x*10^shift.
func (x Int128) big(shift int) *big.Int {
	b := big.NewInt(x.Hi)
	b.Lsh(b, 64).Add(b, new(big.Int).SetUint64(x.Lo))
	return b.Mul(b, bigPow10(shift))
}

func fromBig(b *big.Int) (Int128, bool) {
	if b.BitLen() > 127 {
		return Int128{}, false
	}
	var bytes [16]byte
	b.FillBytes(bytes[:])
	return uint128{binary.BigEndian.Uint64(bytes[8:]), binary.BigEndian.Uint64(bytes[:8])}.signed(b.Sign() < 0)
}
