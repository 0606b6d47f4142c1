package function

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/aggregate"
	"github.com/streamd/streamd/sql/internal/expr"
)

func statisticsFunctions() []function {
	type pairs = aggregate.Pairs
	ofPairs := func(result func(pairs) (float64, bool)) impl {
		return always(func() aggregate.Accumulator { return aggregate.OfPairs(result) })
	}
	const two = "DOUBLE, DOUBLE -> DOUBLE"
	return []function{
		{"stddev stddev_samp std", "DOUBLE -> DOUBLE", "The standard deviation of a sample", spread(true, true)},
		{"stddev_pop", "DOUBLE -> DOUBLE", "The standard deviation of a population", spread(false, true)},
		{"variance var_samp", "DOUBLE -> DOUBLE", "The variance of a sample", spread(true, false)},
		{"var_pop", "DOUBLE -> DOUBLE", "The variance of a population", spread(false, false)},
		{"skewness", "DOUBLE -> DOUBLE", "The skewness of a population", always(aggregate.Skewness)},
		{"kurtosis", "DOUBLE -> DOUBLE", "The excess kurtosis of a population", always(aggregate.Kurtosis)},
		{"covar_samp", two, "The covariance of a sample. This and those below leave out a row in which either is null", ofPairs(func(p pairs) (float64, bool) { return p.XY / (p.N - 1), p.N > 1 })},
		{"covar_pop", two, "The covariance of a population", ofPairs(func(p pairs) (float64, bool) { return p.XY / p.N, true })},
		{"corr", two, "Pearson's correlation; null if either is constant", ofPairs(correlation)},
		{"regr_slope", two, "Given y and x, the slope of the line of least squares", ofPairs(func(p pairs) (float64, bool) { return p.XY / p.XX, p.XX != 0 })},
		{"regr_intercept", two, "That line's y where x is 0", ofPairs(func(p pairs) (float64, bool) { return p.MeanY - p.XY/p.XX*p.MeanX, p.XX != 0 })},
		{"regr_r2", two, "The square of the correlation", ofPairs(determination)},
		{"regr_count", "DOUBLE, DOUBLE -> BIGINT", "The number of rows", folded("count(a, b)")},
		{"regr_avgx", "number, number -> DOUBLE or DECIMAL", "The mean of x", folded("avg(if(a IS NULL, NULL, b))")},
		{"regr_avgy", "number, number -> DOUBLE or DECIMAL", "The mean of y", folded("avg(if(b IS NULL, NULL, a))")},
		{"regr_sxx", two, "The sum of the squared differences between x and its mean", ofPairs(func(p pairs) (float64, bool) { return p.XX, true })},
		{"regr_syy", two, "The same, of y", ofPairs(func(p pairs) (float64, bool) { return p.YY, true })},
		{"regr_sxy", two, "The sum of the products of x's and y's differences from their means", ofPairs(func(p pairs) (float64, bool) { return p.XY, true })},
		{"mode", "[T], [BOOLEAN] -> T", "The most frequent; of several, the least. Also `mode() WITHIN GROUP (ORDER BY x)`", folding(mode).after(bindMode).within(modeWithin)},
		{"median", "any -> DOUBLE or interval", "`percentile(x, 0.5)`", folded("percentile(a, 0.5)")},
		{"percentile", "any, any, [BIGINT] -> DOUBLE, interval or array", "`percentile(x, fraction[, frequency])`: the exact percentile, interpolated between the nearest two values. `fraction` may be an array",
			folding(quantiles).after(optional(bindQuantiles, 2, expr.Int(record.BigInt, 1)))},
		{"percentile_cont", "any -> as percentile", "`percentile_cont(fraction) WITHIN GROUP (ORDER BY x)`: as `percentile`", folding(quantiles).after(needsWithin).within(quantilesWithin)},
		{"percentile_disc", "any -> as percentile", "The same, but the first value that reaches the fraction", folding(quantiles).after(needsWithin).within(quantilesWithin)},
		{"approx_percentile percentile_approx", "T, any, [INT] -> T or array", "`approx_percentile(x, fraction[, accuracy])`: an estimate that is exact for up to `accuracy` values, 10,000 by default. `fraction` may be an array", folding(percentiles).after(defaults(2, expr.Int(record.Int, 10_000), bindPercentile))},
		{"approx_count_distinct", "any, [DOUBLE] -> BIGINT", "The number of different values, with a standard error of 0.8%", always(aggregate.Cardinality).after(bindCardinality)},
		{"histogram_numeric", "T, INT -> array", "An estimate in at most so many bins: structs of a centre `x` and a height `y`", folding(histogram).after(bindHistogram)},
	}
}

func correlation(p aggregate.Pairs) (float64, bool) {
	return p.XY / math.Sqrt(p.XX*p.YY), p.XX != 0 && p.YY != 0
}

func determination(p aggregate.Pairs) (float64, bool) {
	if r, defined := correlation(p); defined {
		return r * r, true
	}
	return 1, p.XX != 0
}

// setting returns the value of an aggregate's argument, which its binder has made a literal.
func setting(c *expr.Call, arg int) *record.Vector { return c.Args[arg].(*expr.Literal).Value }

// bindMode completes mode to (value, whether the greatest wins a tie).
func bindMode(c *expr.Call) error {
	if len(c.Args) == 0 {
		return needsWithin(c)
	}
	c.Args = append(c.Args[:1], expr.False)
	return nil
}

func modeWithin(_ string, args []expr.Expr, order []SortKey) (*expr.Call, error) {
	if len(args) != 0 || len(order) != 1 {
		return nil, errors.New("mode takes no arguments before WITHIN GROUP, and one key in its ORDER BY")
	}
	c := Must("mode", order[0].Value).(*expr.Call)
	c.Args[1] = expr.Int(record.Boolean, bit(order[0].Descending))
	return c, nil
}

func mode(c *expr.Call) aggregate.Accumulator {
	return aggregate.Mode(aggregate.Side(2*setting(c, 1).Ints[0] - 1))
}

// bindFractions makes the second argument a constant array, and the result an array if that was written as one.
func bindFractions(c *expr.Call) error {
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
	each := fractions.Value.Children[0]
	if slices.Contains(each.Nulls, true) || slices.ContainsFunc(each.Floats, func(x float64) bool { return !(0 <= x && x <= 1) }) {
		return fmt.Errorf("%s takes fractions from 0 to 1", c.Name)
	}
	c.Args[1] = fractions
	return nil
}

// bindQuantiles completes the call to (value, fractions, frequency, whether the order is descending).
func bindQuantiles(c *expr.Call) (err error) {
	switch t := c.Args[0].Type(); {
	case t.IsInterval():
		c.T = record.Type{Kind: t.Kind}
	case Assignable(t, double) || t.Kind == record.String:
		c.T, err = double, coerceAll(c.Args[:1], double)
	default:
		err = fmt.Errorf("a percentile is of numbers or intervals, not %s", t)
	}
	if err != nil {
		return err
	}
	if l, ok := c.Args[2].(*expr.Literal); !ok || l.Value.Ints[0] < 0 {
		c.Args[2] = mustExpand("if(a < 0, raise_error('a frequency cannot be negative'), a)", c.Args[2])
	}
	c.Args = append(c.Args, expr.False)
	return bindFractions(c)
}

func quantilesWithin(name string, args []expr.Expr, order []SortKey) (*expr.Call, error) {
	if len(args) != 1 || len(order) != 1 {
		return nil, fmt.Errorf("%s takes a fraction, and one key in its ORDER BY", name)
	}
	c := &expr.Call{Name: name, Args: []expr.Expr{order[0].Value, args[0], expr.Int(record.BigInt, 1)}}
	if err := bindQuantiles(c); err != nil {
		return nil, err
	}
	c.Args[3] = expr.Int(record.Boolean, bit(order[0].Descending))
	return c, nil
}

func quantiles(c *expr.Call) aggregate.Accumulator {
	return &aggregate.Quantiles{Fractions: setting(c, 1).Children[0].Floats, Discrete: c.Name == "percentile_disc", Descending: setting(c, 3).Ints[0] == 1}
}

func bindHistogram(c *expr.Call) error {
	if c.T.Kind != record.Null && !c.T.IsNumber() && !isTime(c.T) && !c.T.IsInterval() {
		return errors.New("histogram_numeric takes numbers, dates, timestamps or intervals")
	}
	bins, err := constant(c, 1)
	if err != nil || bins.Value.Ints[0] < 2 {
		return errors.New("histogram_numeric takes a constant number of bins above 1")
	}
	c.Args[1], c.T = bins, record.ArrayOf(record.StructOf(record.Schema{{Name: "x", Type: c.T}, {Name: "y", Type: double}}))
	return nil
}

func histogram(c *expr.Call) aggregate.Accumulator {
	return aggregate.Histogram(int(setting(c, 1).Ints[0]))
}

func spread(sample, root bool) impl {
	return always(func() aggregate.Accumulator { return aggregate.Spread(sample, root) })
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
	accuracy, err := constant(c, 2)
	if err != nil || accuracy.Value.Ints[0] < 1 {
		return errors.New("approx_percentile takes a constant accuracy above 0")
	}
	c.Args[2] = accuracy
	return bindFractions(c)
}

func percentiles(c *expr.Call) aggregate.Accumulator {
	return aggregate.Percentiles(setting(c, 1).Children[0].Floats, int(setting(c, 2).Ints[0]))
}
