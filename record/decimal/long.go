package decimal

import "math/big"

// A long decimal is one whose file or schema allows it more than MaxPrecision digits. Its values
// seldom use them: Kafka Connect declares 64 digits when it knows no better.

// leastScale is how many places a long decimal keeps, even at the cost of whole digits.
const leastScale = 18

// mostLong bounds a long decimal's bytes and its scale, since conversion takes more than linear time.
const mostLong = 1 << 10

// ScaleOfLong returns the scale of the column that holds a long decimal. That column has MaxPrecision digits.
func ScaleOfLong(precision, scale int) int {
	return min(scale, max(MaxPrecision-(precision-scale), leastScale))
}

// AppendLong appends the exact text of an unscaled value in two's complement, and reports whether it is of a sane size.
func AppendLong(dst, bigEndian []byte, scale int) ([]byte, bool) {
	if len(bigEndian) > mostLong || scale > mostLong {
		return dst, false
	}
	unscaled := new(big.Int).SetBytes(bigEndian)
	if len(bigEndian) > 0 && bigEndian[0] >= 0x80 {
		unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(bigEndian))))
	}
	return append(dst, new(big.Rat).SetFrac(unscaled, bigPow10(scale)).FloatString(scale)...), true
}

// LongBigEndian returns x*10^shift in two's complement, in at least size bytes.
func (x Int128) LongBigEndian(shift, size int) []byte {
	b := x.big(shift)
	size = max(size, b.BitLen()/8+1)
	if b.Sign() < 0 {
		b.Add(b, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	}
	return b.FillBytes(make([]byte, size))
}
