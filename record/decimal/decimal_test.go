package decimal_test

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/streamd/streamd/record/decimal"
)

// number is a random value beside its exact rational.
type number struct {
	x     decimal.Int128
	scale int
	exact *big.Rat
}

func randomNumber(t *testing.T, r *rand.Rand) number {
	text := []byte{"+-"[r.IntN(2)], '0'}
	alphabet := []string{"0123456789", "09", "9", "05"}[r.IntN(4)]
	for range r.IntN(decimal.MaxPrecision + 1) {
		text = append(text, alphabet[r.IntN(len(alphabet))])
	}
	x, err := decimal.Parse(text, 0)
	if err != nil {
		t.Fatalf("Parse(%s): %v", text, err)
	}
	scale := r.IntN(decimal.MaxPrecision + 1)
	exact, _ := new(big.Rat).SetString(fmt.Sprintf("%se-%d", text, scale))
	return number{x, scale, exact}
}

// rounded relies on FloatString, which rounds half away from zero.
func rounded(exact *big.Rat, scale int) (text string, unscaled *big.Int) {
	text = exact.FloatString(scale)
	unscaled, _ = new(big.Int).SetString(strings.Replace(text, ".", "", 1), 10)
	if unscaled.Sign() == 0 {
		text = strings.TrimPrefix(text, "-")
	}
	return text, unscaled
}

func TestArithmeticAgreesWithRationals(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		a, b, scale := randomNumber(t, r), randomNumber(t, r), r.IntN(decimal.MaxPrecision+1)
		check := func(op string, exact *big.Rat, scale int) func(decimal.Int128, bool) {
			return func(x decimal.Int128, ok bool) {
				want, unscaled := rounded(exact, scale)
				if got := string(decimal.Append(nil, x, scale)); ok != (unscaled.BitLen() < 128) || ok && got != want {
					t.Fatalf("%s of %v and %v = %s, %t; want %s", op, a, b, got, ok, want)
				}
			}
		}
		check("Rescale", a.exact, scale)(a.x.Rescale(a.scale, scale))
		check("AddScaled", new(big.Rat).Add(a.exact, b.exact), scale)(decimal.AddScaled(a.x, a.scale, b.x, b.scale, scale))
		check("Mul", new(big.Rat).Mul(a.exact, b.exact), scale)(decimal.Mul(a.x, b.x, a.scale+b.scale-scale))
		check("Truncate", new(big.Rat).SetInt(new(big.Int).Quo(a.exact.Num(), a.exact.Denom())), 0)(a.x.Truncate(a.scale), true)
		if a.scale == b.scale {
			check("Sub", new(big.Rat).Sub(a.exact, b.exact), a.scale)(a.x.Sub(b.x))
		}
		if !b.x.IsZero() {
			q := new(big.Rat).Quo(a.exact, b.exact)
			check("Div", q, scale)(decimal.Div(a.x, b.x, scale-a.scale+b.scale))
			whole := new(big.Rat).SetInt(new(big.Int).Quo(q.Num(), q.Denom()))
			check("Rem", whole.Sub(a.exact, whole.Mul(whole, b.exact)), max(a.scale, b.scale))(decimal.Rem(a.x, a.scale, b.x, b.scale))
		}
		if got, want := decimal.CmpScaled(a.x, a.scale, b.x, b.scale), a.exact.Cmp(b.exact); got != want {
			t.Fatalf("CmpScaled(%v, %v) = %d", a, b, got)
		}
		if want, _ := a.exact.Float64(); a.x.Float64(a.scale) != want {
			t.Fatalf("Float64(%v) = %v, want %v", a, a.x.Float64(a.scale), want)
		}
		want, unscaled := rounded(a.exact, scale)
		x, err := decimal.Parse(decimal.Append(nil, a.x, a.scale), scale)
		fits := len(unscaled.Abs(unscaled).String()) <= decimal.MaxPrecision
		if got := string(decimal.Append(nil, x, scale)); fits != (err == nil) || fits && got != want {
			t.Fatalf("Parse(%v) = %s, %v; want %s", a, got, err, want)
		}
	}
}

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		".5": "0.50", "5.": "5.00", "+1.005": "1.01", "-1.005": "-1.01", "1.25E+3": "1250.00", "5e-3": "0.01",
		"0e99999999999": "0.00", "1e-99999999999": "0.00", "-0.001": "0.00",
	} {
		x, err := decimal.Parse([]byte(text), 2)
		if got := string(decimal.Append(nil, x, 2)); err != nil || got != want {
			t.Errorf("Parse(%s) = %s, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-", ".", "1.2.3", "1e", "1e+", "e1", "1,5", " 1", "NaN"} {
		if _, err := decimal.Parse([]byte(text), 2); !errors.Is(err, decimal.ErrSyntax) {
			t.Errorf("Parse(%q): %v", text, err)
		}
	}
}

func TestUndefinedResultsAreReported(t *testing.T) {
	one := decimal.FromInt64(1)
	if _, ok := decimal.Div(one, decimal.Int128{}, 0); ok {
		t.Error("divided by zero")
	}
	if _, ok := decimal.Rem(one, 0, decimal.Int128{}, 0); ok {
		t.Error("took a remainder by zero")
	}
	for _, f := range []float64{math.NaN(), math.Inf(1), 1e38} {
		if _, ok := decimal.FromFloat64(f, 0); ok {
			t.Errorf("converted %v", f)
		}
	}
}

func ExampleDecimal() {
	price, _ := decimal.FromString("19.99")
	total := price.Mul(decimal.New(3, 0)).Add(decimal.New(5, 1))
	fmt.Println(total, total.Round(1))
	// Output: 60.47 60.5
}
