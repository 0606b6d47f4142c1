package function

import (
	"errors"
	"fmt"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
	"github.com/streamd/streamd/sql/internal/aggregate"
	"github.com/streamd/streamd/sql/internal/expr"
)

func folding(accumulate func(*expr.Call) aggregate.Accumulator) impl {
	return impl{class: Aggregate, accumulate: accumulate}
}

func always(accumulator func() aggregate.Accumulator) impl {
	return folding(func(*expr.Call) aggregate.Accumulator { return accumulator() })
}

func byType(accumulator func(record.Type) aggregate.Accumulator) impl {
	return folding(func(c *expr.Call) aggregate.Accumulator { return accumulator(c.Args[0].Type()) })
}

func extremeOf(side aggregate.Side) impl {
	return byType(func(t record.Type) aggregate.Accumulator { return aggregate.Extreme(t, side) })
}

func pickedBy(side aggregate.Side) impl {
	return always(func() aggregate.Accumulator { return aggregate.By(side) })
}

func spread(sample, root bool) impl {
	return always(func() aggregate.Accumulator { return aggregate.Spread(sample, root) })
}

func collectSet(t record.Type) aggregate.Accumulator {
	return aggregate.Distinct(aggregate.List(), record.Schema{{Type: t}})
}

// Filtered returns a call of an aggregate that sees only the rows that meet a
// condition. Every aggregate leaves out a row whose inputs are all null.
func Filtered(c *expr.Call, condition expr.Expr) *expr.Call {
	filtered := *c
	filtered.Args = slices.Clone(c.Args)
	for i, arg := range c.Args {
		if i == 0 || c.Name != "approx_percentile" {
			filtered.Args[i] = Must("if", condition, arg, expr.Null(arg.Type()))
		}
	}
	return &filtered
}

// IgnoringNulls returns a call that passes over the rows where its value is null.
func IgnoringNulls(c *expr.Call) (*expr.Call, error) {
	ignoring := *c
	switch c.Name {
	case "first", "last":
		ignoring.Args = c.Args[:1]
	case "lag", "lead", "nth_value":
		ignoring.Args = append(slices.Clip(c.Args), expr.True)
	default:
		return nil, fmt.Errorf("%s takes no IGNORE NULLS; first, last, nth_value, lag and lead do", c.Name)
	}
	return &ignoring, nil
}

func bindCountIf(c *expr.Call) error {
	c.Args[0] = Must("nullif", c.Args[0], expr.False)
	return nil
}

func bindSum(c *expr.Call) error {
	switch {
	case isInteger(c.T):
		c.T = bigint // integers of any width are held alike, and need no cast
	case c.T.Kind == record.Decimal:
		c.T.Precision = min(c.T.Precision+10, decimal.MaxPrecision)
	default:
		c.T = double
		return coerceAll(c.Args, double)
	}
	return nil
}

func bindMean(c *expr.Call) error {
	if c.T.Kind == record.Decimal {
		c.T = record.DecimalOf(min(c.T.Precision+4, decimal.MaxPrecision), min(c.T.Scale+4, decimal.MaxPrecision))
		return nil
	}
	c.T = double
	return coerceAll(c.Args, double)
}

// bindFirst leaves a last argument that is null in the rows to be passed over.
func bindFirst(c *expr.Call) error {
	ignoreNulls, err := constant(c, 1)
	if err == nil && ignoreNulls.Value.Ints[0] != 0 {
		c.Args = c.Args[:1]
	}
	return err
}

func bindCardinality(c *expr.Call) error {
	if len(c.Args) > 1 {
		if l, err := constant(c, 1); err != nil || !(l.Value.Floats[0] >= 0.01) {
			return errors.New("the relative error must be a constant of 0.01 or more; count(DISTINCT ...) is exact")
		}
	}
	c.Args = c.Args[:1]
	return nil
}

func bindPercentile(c *expr.Call) (err error) {
	if c.T.Layout() == record.InWide || c.T.Kind == record.String {
		c.T = double
	}
	if c.T.Layout() != record.InInts && !isFloat(c.T) {
		return errors.New("approx_percentile takes numbers, dates, timestamps or intervals")
	}
	if err := coerceAll(c.Args[:1], c.T); err != nil {
		return err
	}
	if c.Args[1].Type().Kind == record.Array {
		c.T = record.ArrayOf(c.T)
	} else {
		c.Args[1] = Must("array", c.Args[1])
	}
	if err := coerceAll(c.Args[1:2], record.ArrayOf(double)); err != nil {
		return err
	}
	fractions, err := constant(c, 1)
	if err != nil {
		return err
	}
	accuracy, err := constant(c, 2)
	if err != nil {
		return err
	}
	each := fractions.Value.Children[0]
	if accuracy.Value.Ints[0] < 1 || slices.Contains(each.Nulls, true) || slices.ContainsFunc(each.Floats, func(x float64) bool { return !(0 <= x && x <= 1) }) {
		return errors.New("approx_percentile takes fractions from 0 to 1, and an accuracy above 0")
	}
	c.Args[1], c.Args[2] = fractions, accuracy
	return nil
}

func percentiles(c *expr.Call) aggregate.Accumulator {
	return aggregate.Percentiles(c.Args[1].(*expr.Literal).Value.Children[0].Floats, int(c.Args[2].(*expr.Literal).Value.Ints[0]))
}

// bindLag completes lag and lead to (value, offset, default). A fourth argument means IGNORE NULLS.
func bindLag(c *expr.Call) (err error) {
	if len(c.Args) == 1 {
		c.Args = append(c.Args, expr.Int(record.Int, 1))
	}
	if len(c.Args) == 2 {
		c.Args = append(c.Args, expr.Null(c.T))
	}
	c.Args[1], err = constant(c, 1)
	return err
}

// bindNth leaves (value, number). A third argument means IGNORE NULLS.
func bindNth(c *expr.Call) error {
	number, err := constant(c, 1)
	if err != nil || number.Value.Ints[0] < 1 {
		return errors.New("nth_value takes a constant above 0")
	}
	c.Args[1] = number
	return nil
}

func nth(c *expr.Call) aggregate.Accumulator {
	return &aggregate.Nth{Number: int(c.Args[1].(*expr.Literal).Value.Ints[0]), IgnoreNulls: len(c.Args) > 2}
}

func bindNtile(c *expr.Call) error {
	tiles, err := constant(c, 0)
	if err != nil || tiles.Value.Ints[0] < 1 {
		return errors.New("ntile takes a constant above 0")
	}
	c.Args[0] = tiles
	return nil
}
