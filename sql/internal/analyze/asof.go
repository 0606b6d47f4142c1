package analyze

import (
	"slices"

	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

var mirrored = map[string]string{"<": ">", "<=": ">=", ">": "<", ">=": "<="}

// asOf turns an inner or a left join into one that gives only each left row's nearest match.
func asOf(written *plan.Join) plan.Node {
	written.Condition = expr.Replace(written.Condition, withoutDoubleNegation)
	split := plan.JoinKeys(written)
	operator, leftValue, rightValue := nearestOf(written, split.Rest)
	n := &plan.Join{Pos: written.Pos, View: written.View, Kind: plan.AsOf}
	var left, right []*expr.Column
	n.Left, left = plan.Extend(written.Left, leftValue)
	n.Right, right = plan.Extend(written.Right, rightValue)
	var equalities []expr.Expr
	for _, e := range expr.Conjuncts(written.Condition) {
		if !slices.Contains(split.Rest, e) {
			equalities = append(equalities, e)
		}
	}

	var joined plan.Node = n
	compared := right[0]
	if versions := versionsOf(n.Right, split.Pairs, compared); versions != nil && operator[0] == '>' {
		n.Right, compared = versions.Node, versions.validFrom
		joined = versions.withoutDeleted(n, slices.Concat(written.Right.Columns(), right))
	}
	n.Condition = function.And(append(equalities, function.Must(operator, left[0], compared))...)
	if written.Kind == syntax.Inner {
		joined = plan.Where(joined, function.Must("isnotnull", right[0]))
	}
	return plan.Pick(joined, written.Columns())
}

// withoutDoubleNegation turns NOT NOT x into x, which exposes the equality in IS NOT DISTINCT FROM. It returns nil for any other expression.
func withoutDoubleNegation(e expr.Expr) expr.Expr {
	for range 2 {
		not, ok := e.(*expr.Call)
		if !ok || not.Name != "not" {
			return nil
		}
		e = not.Args[0]
	}
	return e
}

// nearestOf returns the comparison that a join has beside its equalities, with the left side's value first.
func nearestOf(n *plan.Join, rest []expr.Expr) (operator string, left, right expr.Expr) {
	at := slices.IndexFunc(rest, func(e expr.Expr) bool {
		return plan.IsInequality(e) && !expr.Within(e, n.Left.Columns()) && !expr.Within(e, n.Right.Columns())
	})
	if at < 0 {
		syntax.Failf(n.Pos, "an ASOF JOIN needs a comparison that says which row is nearest, as in ON a.id = b.id AND a.ts >= b.ts")
	}
	c := rest[at].(*expr.Call)
	operator, left, right = c.Name, c.Args[0], c.Args[1]
	if !expr.Within(left, n.Left.Columns()) {
		operator, left, right = mirrored[operator], right, left
	}
	switch {
	case len(rest) > 1:
		syntax.Failf(n.Pos, "an ASOF JOIN takes equalities of its two sides and one comparison, so it cannot have %.200s; "+
			"filter a side in a subquery, or the result in WHERE", slices.Delete(rest, at, at+1)[0])
	case !expr.Within(left, n.Left.Columns()) || !expr.Within(right, n.Right.Columns()) || expr.IsVolatile(c):
		syntax.Failf(n.Pos, "the comparison of an ASOF JOIN needs a value of the left row on one side and a value of the right row on the other")
	}
	return operator, left, right
}
