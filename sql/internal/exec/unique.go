package exec

import (
	"slices"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// isUnique reports whether it is certain that no two rows of n agree in all the columns of key. Columns of key that n does not have are ignored.
func isUnique(n plan.Node, key []*expr.Column) bool {
	has := func(columns ...*expr.Column) bool {
		return !slices.ContainsFunc(columns, func(c *expr.Column) bool { return !slices.Contains(key, c) })
	}
	switch n := n.(type) {
	case *plan.Scan:
		inKey := func(name string) bool {
			return slices.ContainsFunc(n.Out, func(c *expr.Column) bool { return c.Name == name && has(c) })
		}
		return n.Changes != nil && len(n.Changes.Key) > 0 && !slices.ContainsFunc(n.Changes.Key, func(name string) bool { return !inKey(name) })
	case *plan.Project:
		var beneath []*expr.Column
		for i, e := range n.Exprs {
			if c := columnOf(e); c != nil && has(n.Out[i]) {
				beneath = append(beneath, c)
			}
		}
		if nullable, ok := isFullJoinKey(n, expr.Of(key)); ok && nullable == nil {
			return true
		}
		return isUnique(n.Input, beneath)
	case *plan.Aggregate:
		if n.Window != nil && !has(n.Window.Out) {
			return false
		}
		return has(n.Keys...) || len(sets.Without(n.Keys, determined(n, key))) == 0
	case *plan.Distinct:
		// One that follows the watermark may give a key again.
		return has(n.Keys...) && n.Time == nil && !plan.Any(n, is[*plan.Watermark]) || isUnique(n.Input, key)
	case *plan.Over:
		numbered := slices.ContainsFunc(n.Measures, func(m plan.Measure) bool { return m.Call.Name == "row_number" && has(m.Out) })
		// A batch query's Top is only a hint, but the filter that gave it then leaves the same rows.
		return has(n.Partition...) && (numbered || n.Top == 1 && onlyNumbers(n)) || isUnique(n.Input, key)
	case *plan.Join:
		return isUniqueJoin(n, key)
	case *plan.Filter, *plan.Sort, *plan.Limit, *plan.Shared, *plan.Watermark:
		return isUnique(plan.Inputs(n)[0], key)
	}
	return false
}

// columnOf returns the column that e is, or that e casts without making two values equal. Otherwise it returns nil.
func columnOf(e expr.Expr) *expr.Column {
	e = function.WithoutNotNull(e)
	if c, ok := e.(*expr.Call); ok && c.Name == "cast" {
		from := c.Args[0].Type().Kind
		if (from == record.Int || from == record.BigInt) && (c.T.Kind == record.BigInt || c.T.Kind == record.String) {
			return columnOf(c.Args[0])
		}
	}
	c, _ := e.(*expr.Column)
	return c
}

// isUniqueJoin reports whether the key is unique in a side that the join never pads with nulls, and each row of that side has at most one match.
func isUniqueJoin(n *plan.Join, key []*expr.Column) bool {
	if slices.Contains([]syntax.JoinKind{syntax.Semi, syntax.Anti, plan.Mark, plan.Single, plan.AsOf}, n.Kind) {
		return isUnique(n.Left, key)
	}
	sides := [2]plan.Node{n.Left, n.Right}
	preserved := [2]bool{n.Kind == syntax.Inner || n.Kind == syntax.Left, n.Kind == syntax.Inner || n.Kind == syntax.Right}
	joined := slices.Clone(key)
	for _, pair := range plan.JoinKeys(n).Pairs {
		left, right := columnOf(pair.Left), columnOf(pair.Right)
		if n.Kind == syntax.Inner && left != nil && right != nil && (slices.Contains(key, left) || slices.Contains(key, right)) {
			key = append(slices.Clip(key), left, right)
		}
		joined = append(joined, left, right)
	}
	for i, side := range sides {
		if preserved[i] && isUnique(side, key) && isUnique(sides[1-i], joined) {
			return true
		}
	}
	return false
}

// isGrouped reports whether each of a node's rows stands for a group of an aggregate, so that a keyCheck can tell whether a key is right for it.
func isGrouped(n plan.Node) bool {
	switch n := n.(type) {
	case *plan.Aggregate:
		return len(n.Measures) > 0
	case *plan.Project, *plan.Filter, *plan.Union:
		return !slices.ContainsFunc(plan.Inputs(n), func(input plan.Node) bool { return !isGrouped(input) })
	}
	return false
}

// smallestKey returns some columns that tell a node's rows apart, or all of them. An envelope shows two rows that agree in them as an update.
func smallestKey(n plan.Node) []*expr.Column {
	key := n.Columns()
	for i := len(key) - 1; i >= 0; i-- {
		if fewer := slices.Delete(slices.Clone(key), i, i+1); isUnique(n, fewer) {
			key = fewer
		}
	}
	return key
}
