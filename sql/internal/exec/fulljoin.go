package exec

import (
	"slices"

	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// isFullJoinKey reports whether n is a FULL JOIN of two sides that are each unique in the join's keys, and whether key has the
// coalesce of each pair of those keys. Two rows can then share a key only through nulls, since a left row and a right row with
// a null key do not match. nullable is a column for which that can happen, or nil if key is unique.
func isFullJoinKey(n plan.Node, key sinkKey) (nullable *expr.Column, ok bool) {
	switch n := n.(type) {
	case *plan.Project:
		// sinkKey.beneath would see through coalesce(k, 0) and casts, which may give two values one key.
		var beneath sinkKey
		for _, part := range key {
			if e := function.WithoutNotNull(expr.Substitute(part, n.Out, n.Exprs)); !expr.Larger(e, maxKeyPart) {
				beneath = append(beneath, e)
			}
		}
		return isFullJoinKey(n.Input, beneath)
	case *plan.Filter, *plan.Shared:
		return isFullJoinKey(plan.Inputs(n)[0], key)
	case *plan.Join:
		on := plan.JoinKeys(n)
		if n.Kind != syntax.Full || len(on.Rest) > 0 {
			return nil, false
		}
		var lefts, rights []*expr.Column
		for _, pair := range on.Pairs {
			left, right := columnOf(pair.Left), columnOf(pair.Right)
			if left == nil || right == nil || !key.hasCoalesceOf(pair) {
				return nil, false
			}
			lefts, rights = append(lefts, left), append(rights, right)
			if !pair.NullsMatch && !isNeverNull(n.Left, left) && !isNeverNull(n.Right, right) {
				nullable = left
			}
		}
		return nullable, isUnique(n.Left, lefts) && isUnique(n.Right, rights)
	}
	return nil, false
}

func (k sinkKey) hasCoalesceOf(pair plan.KeyPair) bool {
	return slices.ContainsFunc(k, func(e expr.Expr) bool {
		c, ok := e.(*expr.Call)
		return ok && c.Name == "coalesce" && len(c.Args) == 2 && sinkKey(c.Args).has(pair.Left) && sinkKey(c.Args).has(pair.Right)
	})
}

// isNeverNull reports whether a column of n comes from a PRIMARY KEY, or has passed IS NOT NULL.
func isNeverNull(n plan.Node, column *expr.Column) bool {
	switch n := n.(type) {
	case *plan.Scan:
		return n.Changes != nil && slices.Contains(n.Out, column) && slices.Contains(n.Changes.Key, column.Name)
	case *plan.Project:
		from := columnOf(expr.Substitute(column, n.Out, n.Exprs))
		return from != nil && isNeverNull(n.Input, from)
	case *plan.Filter:
		notNull := function.Must("isnotnull", column)
		return sinkKey(expr.Conjuncts(n.Condition)).has(notNull) || isNeverNull(n.Input, column)
	case *plan.Join:
		return (n.Kind == syntax.Inner || n.Kind == syntax.Left) && isNeverNull(n.Left, column) ||
			(n.Kind == syntax.Inner || n.Kind == syntax.Right) && isNeverNull(n.Right, column)
	case *plan.Aggregate, *plan.Distinct, *plan.Over, *plan.Sort, *plan.Limit, *plan.Shared, *plan.Watermark:
		input := plan.Inputs(n)[0]
		return slices.Contains(input.Columns(), column) && isNeverNull(input, column)
	}
	return false
}
