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

func aggregateFunctions() []function {
	return []function{
		{"count", "any... -> BIGINT", "The rows with no null argument; `count(*)` counts all", always(aggregate.Count)},
		{"count_if", "BOOLEAN -> BIGINT", "The rows where it is true", always(aggregate.Count).after(bindCountIf)},
		{"sum", "number -> BIGINT, DOUBLE or DECIMAL", "The total. Overflow is an error", byType(aggregate.Sum).after(bindSum)},
		{"avg mean", "number -> DOUBLE or DECIMAL", "The mean", byType(aggregate.Mean).after(bindMean)},
		{"sum", "interval -> the same", "The total", byType(aggregate.Sum)},
		{"avg mean", "interval -> that interval", "The mean, to the month or the microsecond", byType(aggregate.Mean).after(bindAllUnits)},
		{"try_sum", "number -> as sum", "As `sum`, but null if the total overflows", nullOnOverflow(aggregate.Sum, false).after(bindSum)},
		{"try_sum", "interval -> the same", "The same", nullOnOverflow(aggregate.Sum, false)},
		{"try_avg", "number -> as avg", "As `avg`, but null if the total overflows", nullOnOverflow(aggregate.Mean, true).after(bindMean)},
		{"try_avg", "interval -> that interval", "The same", nullOnOverflow(aggregate.Mean, true).after(bindAllUnits)},
		{"min", "T -> T", "The least", extremeOf(aggregate.Least)},
		{"max", "T -> T", "The greatest", extremeOf(aggregate.Greatest)},
		{"min_by", "T, any -> T", "`min_by(x, y)`: the `x` of the row whose `y` is least", pickedBy(aggregate.Least)},
		{"max_by", "T, any -> T", "`max_by(x, y)`: the `x` of the row whose `y` is greatest", pickedBy(aggregate.Greatest)},
		{"first first_value any_value", "T, [BOOLEAN] -> T", "The first row's value; given true or `IGNORE NULLS`, the first value that is not null", always(aggregate.First).after(defaults(1, expr.False, bindFirst))},
		{"last last_value", "T, [BOOLEAN] -> T", "As `first`, from the last row", always(aggregate.Last).after(defaults(1, expr.False, bindFirst))},
		{"bool_and every", "BOOLEAN -> BOOLEAN", "Whether all are true", extremeOf(aggregate.Least)},
		{"bool_or any some", "BOOLEAN -> BOOLEAN", "Whether any is true", extremeOf(aggregate.Greatest)},
		{"bit_and", "integer -> integer", "The bits that all have", bitwiseOf(func(a, b int64) int64 { return a & b })},
		{"bit_or", "integer -> integer", "The bits that any has", bitwiseOf(func(a, b int64) int64 { return a | b })},
		{"bit_xor", "integer -> integer", "The bits that an odd number have", bitwiseOf(func(a, b int64) int64 { return a ^ b })},
		{"bitmap_construct_agg", "BIGINT -> BINARY", "A bitmap of 4,096 bytes with the bits at these positions set", always(aggregate.Bitmap).after(bindBitmap)},
		{"bitmap_or_agg", "BINARY -> BINARY", "The union of bitmaps", always(aggregate.Bitmap)},
		{"listagg string_agg", "STRING, [STRING] -> STRING", "Joined by a separator, in the order of any `WITHIN GROUP (ORDER BY ...)`", folding(listagg).after(bindListagg).within(listaggWithin)},
		{"listagg string_agg", "BINARY, [BINARY] -> BINARY", "The same", folding(listagg).after(bindListagg)},
		{"collect_list array_agg", "T -> array", "All values", always(aggregate.List).after(bindArray)},
		{"collect_set", "T -> array", "Each different value", byType(collectSet).after(bindArray)},
	}
}

func analyticFunctions() []function {
	analytic := impl{class: Analytic}
	ranking := analytic.after(func(c *expr.Call) error {
		c.Args = nil
		return nil
	})
	return []function{
		{"row_number", "-> INT", "The row's place, from 1", analytic},
		{"monotonically_increasing_id", "-> BIGINT", "A different number for each row, from 0. It takes no `OVER`, and one task numbers all the rows", analytic},
		{"rank", "[any...] -> INT", "The `row_number` of the first row that ties with this one. As in Spark, arguments are ignored", ranking},
		{"dense_rank", "[any...] -> INT", "As `rank`, with no gaps after ties", ranking},
		{"percent_rank", "[any...] -> DOUBLE", "The rank, scaled from 0 to 1", ranking},
		{"cume_dist", "-> DOUBLE", "The share of rows up to the last that ties with it", analytic},
		{"ntile", "INT -> INT", "Which of so many equal runs the row is in, from 1", analytic.after(bindNtile)},
		{"nth_value", "T, INT -> T", "`nth_value(x, n)`: the `x` of the frame's nth row, from 1. `IGNORE NULLS` counts only rows that have a value", folding(nth).after(bindNth)},
		{"lag", "T, [INT], [any] -> T", "`lag(x[, n[, default]])`: the `x` of the nth row before, or `default` if there is none. `IGNORE NULLS` counts only rows that have a value", analytic.after(bindLag)},
		{"lead", "T, [INT], [any] -> T", "As `lag`, from a row after", analytic.after(bindLag)},
	}
}

func folding(accumulate func(*expr.Call) aggregate.Accumulator) impl {
	return impl{class: Aggregate, accumulate: accumulate}
}

func always(accumulator func() aggregate.Accumulator) impl {
	return folding(func(*expr.Call) aggregate.Accumulator { return accumulator() })
}

func byType(accumulator func(record.Type) aggregate.Accumulator) impl {
	return folding(func(c *expr.Call) aggregate.Accumulator { return accumulator(c.Args[0].Type()) })
}

// folded is like as, for an aggregate that is defined in terms of other aggregates.
func folded(definition string) impl { return impl{class: Aggregate, rewrite: as(definition).rewrite} }

// nullOnOverflow makes try_sum and try_avg. Floats cannot overflow, so they use the plain accumulator.
func nullOnOverflow(plain func(record.Type) aggregate.Accumulator, mean bool) impl {
	return byType(func(t record.Type) aggregate.Accumulator {
		if isFloat(t) {
			return plain(t)
		}
		return aggregate.Lenient(t, mean)
	})
}

func bitwiseOf(op func(a, b int64) int64) impl {
	return always(func() aggregate.Accumulator { return aggregate.Bitwise(op) })
}

func bindBitmap(c *expr.Call) error {
	c.Args[0] = mustExpand("if(a < 0 OR a > 32767, raise_error('a bitmap has positions from 0 to 32767'), a)", c.Args[0])
	return nil
}

func extremeOf(side aggregate.Side) impl {
	return byType(func(t record.Type) aggregate.Accumulator { return aggregate.Extreme(t, side) })
}

func pickedBy(side aggregate.Side) impl {
	return always(func() aggregate.Accumulator { return aggregate.By(side) })
}

func collectSet(t record.Type) aggregate.Accumulator {
	return aggregate.Distinct(aggregate.List(), record.Schema{{Type: t}})
}

// Filtered returns a call of an aggregate that sees only the rows that meet a condition. It makes arguments null in the other rows: just
// the first for most aggregates, which skip such a row, and all of them for count, min_by, max_by, first and last.
func Filtered(c *expr.Call, condition expr.Expr) *expr.Call {
	filtered := *c
	filtered.Args = slices.Clone(c.Args)
	for i, arg := range c.Args {
		if i == 0 || slices.Contains([]string{"count", "min_by", "max_by", "first", "last"}, c.Name) {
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

// bindFirst completes first and last. Their accumulators skip the rows whose last argument is
// null, so to ignore nulls it leaves the value as the only argument.
func bindFirst(c *expr.Call) error {
	ignoreNulls, err := constant(c, 1)
	if err == nil && ignoreNulls.Value.Ints[0] != 0 {
		c.Args = c.Args[:1]
	}
	return err
}

// bindLag completes lag and lead to (value, offset, default). A fourth argument means IGNORE NULLS.
func bindLag(c *expr.Call) (err error) {
	if len(c.Args) == 1 {
		c.Args = append(c.Args, expr.Int(record.Int, 1))
	}
	if len(c.Args) == 2 {
		c.Args = append(c.Args, expr.Null(c.T))
	}
	// A default may widen a numeric type. But if just one of the value and the default is a string, the default is cast to the value's type.
	if c.T.Kind == record.String || c.T.Kind != record.Null && c.Args[2].Type().Kind == record.String {
		err = coerceAll(c.Args[2:], c.T)
	} else {
		c.T, err = unify(places(c.Args, 0, 2))
	}
	if err != nil {
		return err
	}
	c.Args[1], err = constant(c, 1)
	return err
}

// bindNth completes nth_value to (value, number). A third argument, if one is added, means IGNORE NULLS.
func bindNth(c *expr.Call) error {
	number, err := constant(c, 1)
	if err != nil || number.Value.Ints[0] < 1 {
		return errors.New("nth_value takes a constant above 0")
	}
	c.Args[1] = number
	return nil
}

func nth(c *expr.Call) aggregate.Accumulator {
	return &aggregate.Nth{Number: int(setting(c, 1).Ints[0]), IgnoreNulls: len(c.Args) > 2}
}

func bindNtile(c *expr.Call) error {
	tiles, err := constant(c, 0)
	if err != nil || tiles.Value.Ints[0] < 1 {
		return errors.New("ntile takes a constant above 0")
	}
	c.Args[0] = tiles
	return nil
}
