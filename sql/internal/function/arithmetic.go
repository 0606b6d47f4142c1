package function

import (
	"errors"
	"math"
	"math/bits"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
	"github.com/streamd/streamd/sql/internal/expr"
)

var (
	errOverflow     = errors.New("the result is too large for its type")
	errDivideByZero = errors.New("division by zero")
)

// arithmetic is a binary operator on each kind of number.
type arithmetic struct {
	ints   func(a, b int64) (int64, bool) // nil if integers are divided as doubles
	floats func(a, b float64) float64
	// digits gives the whole digits and the scale of an exact result.
	digits             func(a, b record.Type) (whole, scale int)
	decimals           func(a decimal.Int128, aScale int, b decimal.Int128, bScale, scale int) (decimal.Int128, bool)
	divides, scalesAdd bool
}

func wholeDigits(t record.Type) int { return t.Precision - t.Scale }

func sumDigits(a, b record.Type) (whole, scale int) {
	return max(wholeDigits(a), wholeDigits(b)) + 1, max(a.Scale, b.Scale)
}

var (
	add = arithmetic{
		ints: addInts, floats: func(a, b float64) float64 { return a + b },
		digits: sumDigits, decimals: decimal.AddScaled,
	}
	subtract = arithmetic{
		ints: subtractInts, floats: func(a, b float64) float64 { return a - b },
		digits: sumDigits,
		decimals: func(a decimal.Int128, aScale int, b decimal.Int128, bScale, scale int) (decimal.Int128, bool) {
			return decimal.AddScaled(a, aScale, b.Neg(), bScale, scale)
		},
	}
	multiply = arithmetic{
		scalesAdd: true, ints: multiplyInts, floats: func(a, b float64) float64 { return a * b },
		digits: func(a, b record.Type) (int, int) { return wholeDigits(a) + wholeDigits(b) + 1, a.Scale + b.Scale },
		decimals: func(a decimal.Int128, aScale int, b decimal.Int128, bScale, scale int) (decimal.Int128, bool) {
			return decimal.Mul(a, b, aScale+bScale-scale)
		},
	}
	divide = arithmetic{
		divides: true, floats: func(a, b float64) float64 { return a / b },
		digits: func(a, b record.Type) (int, int) { return wholeDigits(a) + b.Scale, max(6, a.Scale+b.Precision+1) },
		decimals: func(a decimal.Int128, aScale int, b decimal.Int128, bScale, scale int) (decimal.Int128, bool) {
			return decimal.Div(a, b, scale-aScale+bScale)
		},
	}
	remainder = arithmetic{
		divides: true, ints: remainderInts, floats: math.Mod,
		digits: func(a, b record.Type) (int, int) { return min(wholeDigits(a), wholeDigits(b)), max(a.Scale, b.Scale) },
		decimals: func(a decimal.Int128, aScale int, b decimal.Int128, bScale, _ int) (decimal.Int128, bool) {
			return decimal.Rem(a, aScale, b, bScale)
		},
	}
)

func addInts(a, b int64) (int64, bool)      { return a + b, (a^(a+b))&(b^(a+b)) >= 0 }
func subtractInts(a, b int64) (int64, bool) { return a - b, (a^b)&(a^(a-b)) >= 0 }

func multiplyInts(a, b int64) (int64, bool) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	return int64(lo), int64(hi)-(a>>63&b)-(b>>63&a) == int64(lo)>>63
}

func divideInts(a, b int64) (int64, bool) {
	if b == 0 {
		return 0, false
	}
	return a / b, a != math.MinInt64 || b != -1
}

func remainderInts(a, b int64) (int64, bool) {
	if b == 0 {
		return 0, false
	}
	return a % b, true
}

func floorDiv(a, b int64) int64 { return (a - floorMod(a, b)) / b }

func floorMod(a, b int64) int64 {
	r := a % b
	return r + r>>63&b
}

func (op arithmetic) bind(c *expr.Call) (err error) {
	a, b := c.Args[0].Type(), c.Args[1].Type()
	c.T, err = Common(a, b)
	if err != nil {
		return err
	}
	switch {
	case c.T.Kind == record.Decimal:
		return op.bindDecimals(c)
	case isInteger(c.T) && op.ints != nil:
		c.Kernel = intKernel(op.ints, op.divides)
		return nil
	case c.T.Kind != record.Float || op.ints == nil:
		c.T = double
	}
	c.Kernel = op.floatKernel
	return coerceAll(c.Args, c.T)
}

func intKernel(op func(a, b int64) (int64, bool), divides bool) func(*expr.Frame) {
	return func(f *expr.Frame) {
		out, spare := f.Ints(), spareBits(f.Out.Type.Kind)
		a, b := f.Args[0].Ints[:len(out)], f.Args[1].Ints[:len(out)]
		for i := range out {
			x, ok := op(a[i], b[i])
			out[i] = x
			if !ok || !fitsIn(x, spare) {
				f.Fail(i, arithmeticError(divides && b[i] == 0))
			}
		}
	}
}

func arithmeticError(byZero bool) error {
	if byZero {
		return errDivideByZero
	}
	return errOverflow
}

func (op arithmetic) floatKernel(f *expr.Frame) {
	out, kind := f.Floats(), f.Out.Type.Kind
	a, b := f.Args[0].Floats[:len(out)], f.Args[1].Floats[:len(out)]
	for i := range out {
		out[i] = narrow(op.floats(a[i], b[i]), kind)
		if op.divides && b[i] == 0 {
			f.Fail(i, errDivideByZero)
		}
	}
}

// operandType is the decimal type of an operand. An integer literal takes only the digits that it has.
func operandType(e expr.Expr) record.Type {
	if l, ok := e.(*expr.Literal); ok && isInteger(l.Type()) && l.Type().Kind != record.TinyInt {
		return record.DecimalOf(precisionOf(l.Value.Decimal(0)), 0)
	}
	return asDecimal(e.Type())
}

func (op arithmetic) bindDecimals(c *expr.Call) error {
	a, b := operandType(c.Args[0]), operandType(c.Args[1])
	whole, scale := op.digits(a, b)
	// If the result would have over 38 digits, its scale shrinks, but not below six.
	scale = min(scale, max(decimal.MaxPrecision-whole, 6))
	c.T = record.DecimalOf(min(max(whole+scale, 1), decimal.MaxPrecision), scale)
	short := op.inShort(a.Scale, b.Scale, scale)
	c.Kernel = func(f *expr.Frame) {
		for i := range f.N {
			x, y := f.Args[0].Decimal(i), f.Args[1].Decimal(i)
			if n, ok := short(x, y); ok {
				appendShort(f.Out, n)
			} else if z, ok := op.decimals(x, a.Scale, y, b.Scale, scale); !ok || !f.Out.AppendDecimal(z) {
				appendShort(f.Out, 0)
				f.Fail(i, arithmeticError(op.divides && y.IsZero()))
			}
		}
	}
	return nil
}

// inShort returns a fast path for decimals that fit in 64 bits. It reports false for a result that needs more bits, or rounding.
func (op arithmetic) inShort(aScale, bScale, scale int) func(x, y decimal.Int128) (int64, bool) {
	aShift, bShift := scale-aScale, scale-bScale
	if op.scalesAdd {
		aShift, bShift = scale-aScale-bScale, 0
	}
	if op.divides || min(aShift, bShift) < 0 || max(aShift, bShift) > record.MaxNarrowPrecision {
		return func(_, _ decimal.Int128) (int64, bool) { return 0, false }
	}
	aUnit, bUnit := int64(decimal.Pow10(aShift).Lo), int64(decimal.Pow10(bShift).Lo)
	return func(x, y decimal.Int128) (int64, bool) {
		a, aFits := multiplyInts(int64(x.Lo), aUnit)
		b, bFits := multiplyInts(int64(y.Lo), bUnit)
		n, ok := op.ints(a, b)
		return n, ok && aFits && bFits && x.Hi == int64(x.Lo)>>63 && y.Hi == int64(y.Lo)>>63
	}
}

func appendShort(v *record.Vector, n int64) {
	if v.Layout == record.InWide {
		v.Wide = append(v.Wide, decimal.FromInt64(n))
	} else {
		v.Ints = append(v.Ints, n)
	}
}

// divideDecimals is DIV: (a - a % b) / b, which is exact.
func divideDecimals(args []expr.Expr) (expr.Expr, error) {
	if isFloat(args[0].Type()) || isFloat(args[1].Type()) {
		return nil, errors.New("DIV takes integers and decimals; for other numbers, cast the result of /")
	}
	return Coerce(Must("/", Must("-", args[0], Must("%", args...)), args[1]), bigint)
}

func pmod(args []expr.Expr) (expr.Expr, error) {
	r := Must("%", args...)
	return Coerce(Must("if", Must("<", r, expr.Int(record.TinyInt, 0)), Must("%", Must("+", r, args[1]), args[1]), r), r.Type())
}

// bitwise is an operator on two integers that cannot fail.
func bitwise(op func(a, b int64) int64) impl {
	return columns(intKernel(func(a, b int64) (int64, bool) { return op(a, b), true }, false)).with(expr.Total).after(func(c *expr.Call) (err error) {
		c.T, err = Common(c.Args[0].Type(), c.Args[1].Type())
		return err
	})
}

// shift works as in Java: on 32 or 64 bits, by the count modulo that width.
func shift(op func(x int64, by, spare uint) int64) impl {
	return bound(func(c *expr.Call) error {
		c.T.Kind = max(c.T.Kind, record.Int)
		spare := spareBits(c.T.Kind)
		c.Kernel = intKernel(func(x, by int64) (int64, bool) { return op(x, uint(by)%(64-spare), spare) << spare >> spare, true }, false)
		return nil
	})
}

// trying makes try_add and its kin: an operator, each step of which gives null where it would fail.
// An argument that fails is still an error.
func trying(name, operator string) impl {
	return rewritten(func(args []expr.Expr) (expr.Expr, error) {
		for i, arg := range args {
			if t, _ := common(text, args[1-i].Type()); arg.Type().Kind == record.String && t.IsNumber() {
				args[i], _ = Cast(arg, t, true)
			}
		}
		e, err := Apply(operator, args...)
		if err != nil {
			return nil, err
		}
		c := lenient(e, args).(*expr.Call)
		if c.Name == "try_"+operator {
			c.Name = name
		}
		return c, nil
	})
}

// lenient returns a copy of e in which every call between e and the given arguments gives null where it would fail.
func lenient(e expr.Expr, args []expr.Expr) expr.Expr {
	c, ok := e.(*expr.Call)
	if !ok || slices.Contains(args, e) || c.Has(expr.Implicit) {
		return e
	}
	copied := *c
	copied.Name, copied.Traits, copied.Args = "try_"+c.Name, c.Traits|expr.Lenient, nil
	for _, arg := range c.Args {
		copied.Args = append(copied.Args, lenient(arg, args))
	}
	return &copied
}

// typeOperands gives a NULL the type of the decimal or interval that it is added to or divided with, and a string that of a TIMESTAMP_NTZ.
func typeOperands(name string, args []expr.Expr) []expr.Expr {
	if name != "+" && name != "-" && name != "div" || len(args) != 2 {
		return args
	}
	args = slices.Clone(args)
	for i, arg := range args {
		if t := args[1-i].Type(); arg.Type().Kind == record.Null && (t.Kind == record.Decimal || t.IsInterval() || t.Kind == record.CalendarInterval) {
			args[i], _ = Coerce(arg, t)
		} else if name == "-" && arg.Type().Kind == record.String && t.Equal(timestampNTZ) {
			args[i], _ = Cast(arg, t, false)
		}
	}
	return args
}
