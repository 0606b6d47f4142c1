package decimal

import (
	"bytes"
	"fmt"
)

// Decimal is an exact number of up to 38 digits, such as an amount of money. The
// zero value is 0. Compare with Cmp: 1.5 and 1.50 differ under ==.
//
// Add, Sub and Mul panic if the exact result has more than 38 digits.
type Decimal struct {
	Unscaled Int128
	Scale    int
}

// New returns unscaled/10^scale: New(1250, 2) is 12.50.
func New(unscaled int64, scale int) Decimal { return Decimal{FromInt64(unscaled), scale} }

// FromString reads a number and keeps the scale that it is written with.
func FromString(text string) (Decimal, error) {
	var d Decimal
	err := d.UnmarshalText([]byte(text))
	return d, err
}

// Add returns d+e at the larger of their scales.
func (d Decimal) Add(e Decimal) Decimal {
	if d.Scale == e.Scale {
		sum, ok := d.Unscaled.Add(e.Unscaled)
		return exact(sum, d.Scale, ok)
	}
	scale := max(d.Scale, e.Scale)
	sum, ok := AddScaled(d.Unscaled, d.Scale, e.Unscaled, e.Scale, scale)
	return exact(sum, scale, ok)
}

// Sub returns d-e at the larger of their scales.
func (d Decimal) Sub(e Decimal) Decimal { return d.Add(Decimal{e.Unscaled.Neg(), e.Scale}) }

// Mul returns d*e at the sum of their scales.
func (d Decimal) Mul(e Decimal) Decimal {
	product, ok := Mul(d.Unscaled, e.Unscaled, 0)
	return exact(product, d.Scale+e.Scale, ok)
}

// Round returns d with scale digits after the point. It panics like Add.
func (d Decimal) Round(scale int) Decimal {
	rounded, ok := d.Unscaled.Rescale(d.Scale, scale)
	return exact(rounded, scale, ok)
}

func exact(x Int128, scale int, ok bool) Decimal {
	if !ok || !x.Fits(MaxPrecision) || uint(scale) > MaxPrecision {
		panic("decimal: the result has more than 38 digits")
	}
	return Decimal{x, scale}
}

// NormalizeKey drops the zeros at the end of the fraction. Operators call it, so that 1.5 and 1.50 are one key.
func (d *Decimal) NormalizeKey() {
	for d.Scale > 0 {
		shorter := d.Round(d.Scale - 1)
		if shorter.Cmp(*d) != 0 {
			return
		}
		*d = shorter
	}
}

// Cmp returns -1, 0 or +1 as d is less than, equal to or greater than e.
func (d Decimal) Cmp(e Decimal) int { return CmpScaled(d.Unscaled, d.Scale, e.Unscaled, e.Scale) }

// Float64 returns the nearest float.
func (d Decimal) Float64() float64 { return d.Unscaled.Float64(d.Scale) }

func (d Decimal) String() string { return string(Append(nil, d.Unscaled, d.Scale)) }

// MarshalText implements encoding.TextMarshaler.
func (d Decimal) MarshalText() ([]byte, error) { return Append(nil, d.Unscaled, d.Scale), nil }

// UnmarshalJSON takes a number, as streamd writes a decimal, or a string, as encoding/json does.
func (d *Decimal) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	return d.UnmarshalText(bytes.Trim(text, `"`))
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Decimal) UnmarshalText(text []byte) error {
	n, err := split(text)
	scale := max(len(n.fraction)-n.exponent, 0)
	if err == nil && scale > MaxPrecision {
		err = ErrRange
	}
	var x Int128
	if err == nil {
		x, err = n.at(scale)
	}
	if err != nil {
		return fmt.Errorf("%q: %w", text, err)
	}
	*d = Decimal{x, scale}
	return nil
}
