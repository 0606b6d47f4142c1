package decimal

import "encoding/binary"

// FromBigEndian reads an integer in two's complement, as Avro and Parquet store one,
// and reports whether it fits.
func FromBigEndian(b []byte) (Int128, bool) {
	var x Int128
	if len(b) > 0 && b[0] >= 0x80 {
		x = FromInt64(-1)
	}
	for _, c := range b {
		if x.Hi<<8>>8 != x.Hi {
			return x, false
		}
		x = Int128{Lo: x.Lo<<8 | uint64(c), Hi: x.Hi<<8 | int64(x.Lo>>56)}
	}
	return x, true
}

// BigEndian returns x in two's complement, and how many of the last bytes it needs.
func (x Int128) BigEndian() (b [16]byte, needed int) {
	binary.BigEndian.PutUint64(b[:], uint64(x.Hi))
	binary.BigEndian.PutUint64(b[8:], x.Lo)
	needed = len(b)
	for i := 0; needed > 1 && b[i] == byte(int8(b[i+1])>>7); i++ {
		needed--
	}
	return b, needed
}
