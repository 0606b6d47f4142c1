package analyze

import (
	"slices"

	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// A stream's subquery on a table is a lookup. If it is correlated by equalities alone, its aggregates, window functions and limits are
// computed once for each key of the table. The stream then needs no state, and its rows are never retracted.

func (c correlation) isLookup(n plan.Node) bool {
	return c.affects(n) && plan.IsStream(c.block.node) && !plan.IsStream(n)
}

// liftLookup is lift for a lookup's aggregates, window functions and limits.
func (c correlation) liftLookup(n plan.Node) (plan.Node, expr.Expr, bool) {
	switch n := n.(type) {
	case *plan.Limit:
		return c.lift(byRowNumber(n))
	case *plan.Over:
		if input, keys, on := c.keyedInput(n); input != nil {
			over := *n
			over.Input, over.Partition = input, slices.Concat(n.Partition, keys)
			return &over, on, true
		}
	case *plan.Aggregate:
		if groups, on := c.keyedGroups(n); groups != nil && !n.IsGlobal() {
			return groups, on, true
		}
	}
	return nil, nil, false
}

// keyedInput returns the input of n without its correlation, the columns that the correlation compared, and the condition
// that joins those columns to a row of the stream. It returns nil unless n is a lookup by equalities.
func (c correlation) keyedInput(n plan.Node) (plan.Node, []*expr.Column, expr.Expr) {
	if !c.isLookup(n) || slices.ContainsFunc(plan.Reads(n), c.in) {
		return nil, nil, nil
	}
	input, on, ok := c.lift(plan.Inputs(n)[0])
	if !ok {
		return nil, nil, nil
	}
	split := plan.JoinKeys(&plan.Join{Left: c.block.node, Right: input, Condition: on})
	if slices.ContainsFunc(split.Rest, func(e expr.Expr) bool { return !expr.Within(e, c.columns) || expr.IsRandom(e) }) {
		return nil, nil, nil
	}
	var values, equalities []expr.Expr
	for _, pair := range split.Pairs {
		values = append(values, pair.Right)
	}
	input, keys := plan.Extend(input, values...)
	for i, pair := range split.Pairs {
		operator := "="
		if pair.NullsMatch {
			operator = "<=>"
		}
		equalities = append(equalities, function.Must(operator, pair.Left, keys[i]))
	}
	return input, expr.Columns(expr.Of(keys)...), function.And(append(equalities, split.Rest...)...)
}

func (c correlation) keyedGroups(n *plan.Aggregate) (*plan.Aggregate, expr.Expr) {
	input, keys, on := c.keyedInput(n)
	if input == nil {
		return nil, nil
	}
	groups := *n
	groups.Input, groups.Keys = input, expr.Columns(expr.Of(slices.Concat(n.Keys, keys))...)
	return &groups, on
}

// withTotals joins each row of the block to the single row of a correlated aggregate without
// GROUP BY. It returns nil unless n is a lookup by equalities.
func (c correlation) withTotals(n *plan.Aggregate) plan.Node {
	groups, on := c.keyedGroups(n)
	if groups == nil || !n.IsGlobal() {
		return nil
	}
	p := c.withEmptyGroups(groups, c.block.node.Columns())
	p.Input = &plan.Join{Pos: c.Pos, View: c.block.named, Kind: syntax.Left, Left: c.block.node, Right: groups, Condition: on}
	return p
}

// isTotals reports whether n selects from an aggregate that has no keys, and so gives one row.
func isTotals(n plan.Node) bool {
	switch n := n.(type) {
	case *plan.Project:
		return isTotals(n.Input)
	case *plan.Aggregate:
		return n.IsGlobal()
	}
	return false
}
