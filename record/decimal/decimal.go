// Package decimal is exact arithmetic on the unscaled values of SQL decimals.
package decimal

// Int128 is a signed 128-bit integer in two's complement, enough for 38 digits.
type Int128 struct {
	Lo uint64
	Hi int64
}

// FromInt64 widens v.
func FromInt64(v int64) Int128 { return Int128{Lo: uint64(v), Hi: v >> 63} }
