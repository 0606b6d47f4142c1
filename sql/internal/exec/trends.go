package exec

import (
	"slices"

	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
)

// A trend is the directions in which a value can move as a running total takes more rows. A condition that only rises stays true once it is true.
type trend uint8

const (
	rises trend = 1 << iota
	falls
	wanders = rises | falls
)

func (t trend) reversed() trend { return t&rises<<1 | t&falls>>1 }

// trends has the columns that change from one revision of a row to the next.
type trends map[*expr.Column]trend

func trendsOf(measures []plan.Measure) trends {
	all := trends{}
	for _, m := range measures {
		switch m.Call.Name {
		case "count", "count_if", "max", "bool_or":
			all[m.Out] = rises
		case "min", "bool_and":
			all[m.Out] = falls
		default:
			all[m.Out] = wanders
		}
	}
	return all
}

func (ts trends) of(e expr.Expr) trend {
	switch e := e.(type) {
	case *expr.Column:
		return ts[e]
	case *expr.Call:
		switch {
		case e.Name == ">" || e.Name == ">=":
			return ts.of(e.Args[0]) | ts.of(e.Args[1]).reversed()
		case e.Name == "<" || e.Name == "<=":
			return ts.of(e.Args[0]).reversed() | ts.of(e.Args[1])
		case e.Name == "not":
			return ts.of(e.Args[0]).reversed()
		case e.Name == "and" || e.Name == "or":
			return ts.of(e.Args[0]) | ts.of(e.Args[1])
		case e.Has(expr.Implicit) && e.Args[0].Type().IsNumber() && e.T.IsNumber():
			return ts.of(e.Args[0])
		case slices.ContainsFunc(e.Args, func(arg expr.Expr) bool { return ts.of(arg) != 0 }):
			return wanders
		}
	}
	return 0
}

// through returns the trends of the columns out, which hold exprs.
func (ts trends) through(exprs []expr.Expr, out []*expr.Column) trends {
	all := trends{}
	for i, e := range exprs {
		all[out[i]] = ts.of(e)
	}
	return all
}
