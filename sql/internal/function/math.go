package function

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"strconv"

	"github.com/streamd/streamd/sql/internal/expr"
)

func mathFunctions() []function {
	return []function{
		{"rint", "DOUBLE -> DOUBLE", "The nearest whole number; halves go to the even one", onDoubles(math.RoundToEven)},
		{"sqrt", "DOUBLE -> DOUBLE", "Square root; NaN below zero", onDoubles(math.Sqrt)},
		{"cbrt", "DOUBLE -> DOUBLE", "Cube root", onDoubles(math.Cbrt)},
		{"hypot", "DOUBLE, DOUBLE -> DOUBLE", "The square root of the sum of their squares", onPairs(math.Hypot)},
		{"pow power", "DOUBLE, DOUBLE -> DOUBLE", "The first to the power of the second", onPairs(power)},
		{"factorial", "INT -> BIGINT", "Of 0 to 20, or else null", rows(factorial).with(total)},
		{"e", "-> DOUBLE", "Euler's number", as("2.718281828459045D")},
		{"exp", "DOUBLE -> DOUBLE", "e to this power", onDoubles(math.Exp)},
		{"expm1", "DOUBLE -> DOUBLE", "`exp(x) - 1`, precise near zero", onDoubles(math.Expm1)},
		{"ln log", "DOUBLE -> DOUBLE", "Natural logarithm; null at or below zero", logarithm(ln)},
		{"log", "DOUBLE, DOUBLE -> DOUBLE", "Logarithm of the second to the base of the first; null for base 1", rewritten(logToBase)},
		{"log10", "DOUBLE -> DOUBLE", "Logarithm to base 10", logarithm(log10)},
		{"log2", "DOUBLE -> DOUBLE", "Logarithm to base 2", logarithm(math.Log2)},
		{"log1p", "DOUBLE -> DOUBLE", "`ln(1 + x)`, precise near zero", rows(log1p).with(total)},
		{"pi", "-> DOUBLE", "The ratio of a circle's circumference to its diameter", as("3.141592653589793D")},
		{"degrees", "DOUBLE -> DOUBLE", "From radians", onDoubles(func(x float64) float64 { return x * (180 / math.Pi) })},
		{"radians", "DOUBLE -> DOUBLE", "From degrees", onDoubles(func(x float64) float64 { return x * (math.Pi / 180) })},
		{"sin", "DOUBLE -> DOUBLE", "Sine. Angles are in radians", onDoubles(math.Sin)},
		{"cos", "DOUBLE -> DOUBLE", "Cosine", onDoubles(math.Cos)},
		{"tan", "DOUBLE -> DOUBLE", "Tangent", onDoubles(math.Tan)},
		{"csc", "DOUBLE -> DOUBLE", "Cosecant", reciprocal(math.Sin)},
		{"sec", "DOUBLE -> DOUBLE", "Secant", reciprocal(math.Cos)},
		{"cot", "DOUBLE -> DOUBLE", "Cotangent", reciprocal(math.Tan)},
		{"asin", "DOUBLE -> DOUBLE", "Inverse sine", onDoubles(math.Asin)},
		{"acos", "DOUBLE -> DOUBLE", "Inverse cosine", onDoubles(math.Acos)},
		{"atan", "DOUBLE -> DOUBLE", "Inverse tangent", onDoubles(math.Atan)},
		{"atan2", "DOUBLE, DOUBLE -> DOUBLE", "The angle of a point, given y and x", onPairs(func(y, x float64) float64 { return math.Atan2(y+0, x+0) })},
		{"sinh", "DOUBLE -> DOUBLE", "Hyperbolic sine", onDoubles(hyperbolic(math.Sinh))},
		{"cosh", "DOUBLE -> DOUBLE", "Hyperbolic cosine", onDoubles(hyperbolic(math.Cosh))},
		{"tanh", "DOUBLE -> DOUBLE", "Hyperbolic tangent", onDoubles(math.Tanh)},
		{"asinh", "DOUBLE -> DOUBLE", "Inverse hyperbolic sine", onDoubles(math.Asinh)},
		{"acosh", "DOUBLE -> DOUBLE", "Inverse hyperbolic cosine", onDoubles(math.Acosh)},
		{"atanh", "DOUBLE -> DOUBLE", "Inverse hyperbolic tangent", onDoubles(math.Atanh)},
		{"isnan", "DOUBLE -> BOOLEAN", "Whether it is NaN", rewritten(isNaN)},
		{"nanvl", "DOUBLE, DOUBLE -> DOUBLE", "The first, or the second if that is NaN", as("if(isnan(a), b, a)")},
		{"nanvl", "FLOAT, FLOAT -> FLOAT", "The same", as("if(isnan(a), b, a)")},
		{"width_bucket", "T, T, T, BIGINT -> BIGINT", "`width_bucket(x, low, high, n)`: which of `n` equal buckets `x` is in, from 1; 0 before `low`, and `n + 1` from `high` on. It takes numbers or intervals", rows(widthBucket).after(bindWidthBucket).with(total)},
		{"bit_count", "integer -> INT", "The number of bits that are set, of 64", onInts(bitCount)},
		{"bit_count", "BOOLEAN -> INT", "1 if it is true", onInts(bitCount)},
		{"bit_get getbit", "integer, INT -> TINYINT", "The bit at a position, from 0 for the lowest", rows(bitGet)},
		{"bitmap_bucket_number", "BIGINT -> BIGINT", "Which bitmap of 32,768 bits an integer belongs to", as("if(a > 0, (a - 1) DIV 32768 + 1, a DIV 32768)")},
		{"bitmap_bit_position", "BIGINT -> BIGINT", "Its position in that bitmap", as("if(a > 0, (a - 1) % 32768, -(a % 32768))")},
		{"bitmap_count", "BINARY -> BIGINT", "The number of bits that are set", measuring(bitmapCount)},
		{"bin", "BIGINT -> STRING", "In base 2", rows(inBase2).with(total)},
		{"conv", "STRING, INT, INT -> STRING", "`conv(digits, from, to)`: a number rewritten in another base, from 2 to 36. It is unsigned in 64 bits, unless `to` is negative", rows(conv)},
	}
}

func onPairs(op func(a, b float64) float64) impl {
	return columns(func(f *expr.Frame) {
		for i := range f.Floats() {
			f.Out.Floats[i] = op(f.Args[0].Floats[i], f.Args[1].Floats[i])
		}
	}).with(total)
}

// power is math.Pow, but gives NaN as Java does for 1 or -1 to an infinite or NaN power, where Go gives 1.
func power(x, y float64) float64 {
	if math.Abs(x) == 1 && math.IsNaN(y-y) {
		return math.NaN()
	}
	if isSubnormal(x) && y != math.Trunc(y) {
		return math.Exp(y * ln(x))
	}
	return math.Pow(x, y)
}

// hyperbolic mends sinh or cosh where the library's overflows sooner than the result does.
func hyperbolic(op func(float64) float64) func(float64) float64 {
	return func(x float64) float64 {
		y := op(x)
		if math.IsInf(y, 0) {
			root := math.Exp(math.Abs(x) / 2)
			return math.Copysign(root/2*root, y)
		}
		return y
	}
}

func reciprocal(op func(float64) float64) impl {
	return onDoubles(func(x float64) float64 { return 1 / op(x) })
}

func putFloat(f *expr.Frame, x float64) error {
	f.Out.Floats = append(f.Out.Floats, x)
	return nil
}

func log1p(f *expr.Frame, row int) error {
	x := f.Args[0].Floats[row]
	if x <= -1 {
		return putNull(f)
	}
	return putFloat(f, math.Log1p(x))
}

func factorial(f *expr.Frame, row int) error {
	n, product := f.Args[0].Ints[row], int64(1)
	if n < 0 || n > 20 {
		return putNull(f)
	}
	for ; n > 1; n-- {
		product *= n
	}
	return putInt(f, product)
}

func bindWidthBucket(c *expr.Call) error {
	if c.Args[0].Type().IsInterval() {
		return nil
	}
	if t := c.Args[0].Type(); !Assignable(t, double) && !t.Equal(text) {
		return fmt.Errorf("width_bucket takes numbers or intervals, not %s", t)
	}
	return coerceAll(c.Args[:3], double)
}

func widthBucket(f *expr.Frame, row int) error {
	var bounds [3]float64
	for i, v := range f.Args[:3] {
		if len(v.Floats) > 0 {
			bounds[i] = v.Floats[row]
		} else {
			bounds[i] = float64(v.Ints[row])
		}
	}
	x, first, last, n := bounds[0], bounds[1], bounds[2], f.Args[3].Ints[row]
	if first > last {
		x, first, last = -x, -first, -last
	}
	switch {
	case n <= 0 || n == math.MaxInt64 || math.IsNaN(x) || !(first < last) || math.IsInf(first, 0) || math.IsInf(last, 0):
		return putNull(f)
	case x < first:
		return putInt(f, 0)
	case x >= last:
		return putInt(f, n+1)
	}
	before := float64(n) * (x - first) / (last - first)
	if math.IsInf(float64(n)*(last-first), 0) {
		const belowOne = 1 - 0x1p-53
		before = float64(n) * min((x/2-first/2)/(last/2-first/2), belowOne)
	}
	return putInt(f, int64(before)+1)
}

func bitCount(x int64) int64 { return int64(bits.OnesCount64(uint64(x))) }

func bitmapCount(bitmap []byte) (n int) {
	for _, b := range bitmap {
		n += bits.OnesCount8(b)
	}
	return n
}

func bitGet(f *expr.Frame, row int) error {
	at, width := f.Args[1].Ints[row], int64(64-spareBits(f.Args[0].Type.Kind))
	if at < 0 || at >= width {
		return fmt.Errorf("%s has bits 0 to %d, and no bit %d", f.Args[0].Type, width-1, at)
	}
	return putInt(f, f.Args[0].Ints[row]>>at&1)
}

func inBase2(f *expr.Frame, row int) error {
	return putData(f, strconv.AppendUint(f.Out.Data, uint64(f.Args[0].Ints[row]), 2))
}

// conv converts a number between bases. It reads digits up to the first that is not valid in the base.
func conv(f *expr.Frame, row int) error {
	s, from, to := trimSpaces(f.Args[0].Bytes(row)), f.Args[1].Ints[row], f.Args[2].Ints[row]
	base := max(to, -to)
	if len(s) == 0 || min(from, base) < 2 || max(from, base) > 36 {
		return putNull(f)
	}
	negative, x := s[0] == '-', uint64(0)
	for _, c := range s[bit(negative):] {
		digit := digitValue(c)
		if digit >= uint64(from) {
			break
		}
		high, low := bits.Mul64(x, uint64(from))
		x = low + digit
		if high > 0 || x < low {
			return errors.New("the number does not fit in 64 bits")
		}
	}
	data, highBit := f.Out.Data, int64(x) < 0
	switch {
	case to > 0 && negative && highBit:
		x = math.MaxUint64
	case to > 0 && negative:
		x = -x
	case to < 0 && highBit:
		x, data = -x, append(data, '-')
	case to < 0 && negative:
		data = append(data, '-')
	}
	return putUpper(f, strconv.AppendUint(data, x, int(base)))
}

// digitValue returns the value of a digit in any base up to 36, or 36 for any other character.
func digitValue(c byte) uint64 {
	switch {
	case c-'0' < 10:
		return uint64(c - '0')
	case (c|0x20)-'a' < 26:
		return uint64((c|0x20)-'a') + 10
	}
	return 36
}

// putUpper is putData for digits, whose letters it puts in upper case.
func putUpper(f *expr.Frame, data []byte) error {
	for i := len(f.Out.Data); i < len(data); i++ {
		if data[i] >= 'a' {
			data[i] -= 'a' - 'A'
		}
	}
	return putData(f, data)
}
