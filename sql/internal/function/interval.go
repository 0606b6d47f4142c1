package function

import (
	"fmt"
	"math"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
	"github.com/streamd/streamd/sql/internal/expr"
)

// parseInterval reads what follows INTERVAL in a literal: "1 hour 30 minutes", or "'1:30' HOUR TO MINUTE".
func parseInterval(text string) (*expr.Literal, error) {
	if n, t, err := record.ParseIntervalLiteral("INTERVAL " + text); t.IsInterval() {
		if err != nil {
			return nil, fmt.Errorf("this interval does not match its units, or is out of their range; an example is %s", record.AppendInterval(nil, t, 0))
		}
		return intervalLiteral(t, n), nil
	}
	n, t, err := record.ParseIntervalAmounts(text)
	return intervalLiteral(t, n), err
}

func intervalLiteral(t record.Type, n int64) *expr.Literal {
	l := expr.Int(t.Kind, n)
	l.Value.Type = t
	return l
}

// spanning returns the type that has the units of two intervals of one kind.
func spanning(a, b record.Type) record.Type {
	aFirst, aLast := a.Units()
	bFirst, bLast := b.Units()
	return record.IntervalOf(min(aFirst, bFirst), max(aLast, bLast))
}

func bindSpanning(c *expr.Call) error {
	c.T = spanning(c.Args[0].Type(), c.Args[1].Type())
	return nil
}

func bindAllUnits(c *expr.Call) error {
	c.T = c.T.WithAllUnits()
	return nil
}

// scaleInterval multiplies or divides an interval, and rounds to the month or the microsecond. The number is passed as a DOUBLE.
// If it was an integer or a decimal, the arithmetic uses the digits that it prints as, so that 0.1 is exact.
func scaleInterval(op arithmetic) impl {
	return bound(func(c *expr.Call) error {
		exact := !isFloat(c.Args[1].Type())
		c.Kernel = eachRow(func(f *expr.Frame, i int) error {
			n, by := f.Args[0].Ints[i], f.Args[1].Floats[i]
			if op.divides && by == 0 {
				return errDivideByZero
			}
			if exact {
				digits, scale := digitsOf(by)
				x, ok := op.decimals(decimal.FromInt64(n), 0, digits, scale, 0)
				return putExact(f, x, ok)
			}
			x := math.Round(op.floats(float64(n), by))
			return putChecked(f, int64(x), -0x1p63 <= x && x < 0x1p63)
		})
		c.T = c.T.WithAllUnits()
		return coerceAll(c.Args[1:], double)
	})
}

func intervalSign(f *expr.Frame) {
	for i := range f.Floats() {
		f.Out.Floats[i] = signum(float64(f.Args[0].Ints[i]))
	}
}

// weighted multiplies a row's arguments, starting at first, by the sizes, and adds them up. An argument that is left out counts as zero.
func weighted(f *expr.Frame, row, first int, sizes ...int64) (int64, bool) {
	var sum decimal.Int128
	for i, size := range sizes {
		part, _ := decimal.Mul(decimal.FromInt64(intArg(f, first+i, row, 0)), decimal.FromInt64(size), 0)
		sum, _ = sum.Add(part)
	}
	return sum.Int64()
}

func makeInterval(kind record.Kind, sizes ...int64) impl {
	return rows(func(f *expr.Frame, row int) error {
		n, fits := weighted(f, row, 0, sizes...)
		return putChecked(f, n, fits)
	}).after(giving(record.Type{Kind: kind}))
}

// intervalConverter returns the casts from and to intervals, other than those of strings.
// As a number, an interval is a count of its type's last unit.
func intervalConverter(from, to record.Type) conversion {
	switch {
	case from.IsInterval() && from.Kind == to.Kind:
		step := to.Step()
		return func(out, in *record.Vector, i int) error {
			return appendInt(out, in.Ints[i]-in.Ints[i]%step, true, in, i)
		}
	case from.IsInterval() && to.IsNumber():
		step, scale := from.Step(), unitScale(from)
		return func(out, in *record.Vector, i int) error {
			return fromDigits(out, decimal.FromInt64(in.Ints[i]/step), scale, in, i)
		}
	case from.IsNumber() && !isFloat(from) && to.IsInterval():
		_, last := to.Units()
		return func(out, in *record.Vector, i int) error {
			x, multiplied := decimal.Mul(in.Decimal(i), decimal.FromInt64(last.Size()), from.Scale)
			n, fits := x.Int64()
			return appendInt(out, n-n%to.Step(), multiplied && fits, in, i)
		}
	}
	return nil
}

// unitScale returns the digits that a count of an interval's last unit has after the point.
func unitScale(t record.Type) int {
	if _, last := t.Units(); last == record.Second {
		return 6
	}
	return 0
}
