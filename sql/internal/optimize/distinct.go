package optimize

import (
	"slices"

	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
)

// groupDistinctValues turns count(DISTINCT x) into a GROUP BY x and then a count, which spreads the values
// over all tasks. Otherwise one task holds all of a group's values in a set.
func groupDistinctValues(n plan.Node) plan.Node {
	a, ok := n.(*plan.Aggregate)
	if !ok || len(a.Measures) == 0 || a.Window != nil || plan.IsStream(a) {
		return n
	}
	args := a.Measures[0].Call.Args
	for _, m := range a.Measures {
		if !m.Distinct || !slices.Contains([]string{"count", "sum", "avg"}, m.Call.Name) || !slices.EqualFunc(m.Call.Args, args, expr.Equal) {
			return n
		}
	}
	keys := expr.Columns(slices.Concat(expr.Of(a.Keys), args)...)
	if len(keys) == 0 {
		return n
	}
	a.Input, a.Measures = &plan.Aggregate{Pos: a.Pos, Input: a.Input, Keys: keys}, slices.Clone(a.Measures)
	for i := range a.Measures {
		a.Measures[i].Distinct = false
	}
	return a
}
