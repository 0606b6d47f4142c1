package exec

import (
	"slices"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/operators"
)

// inequality is a condition that compares a value of each side of a join.
type inequality struct {
	operators.Inequality
	sides         [2]expr.Expr
	leftIsGreater bool
}

// inequalityOf returns e as an inequality between the join's sides, or the zero value if e is any other condition.
func inequalityOf(e expr.Expr, n *plan.Join) inequality {
	c, ok := e.(*expr.Call)
	if !ok || !slices.Contains([]string{"<", "<=", ">", ">="}, c.Name) || expr.IsVolatile(c) {
		return inequality{}
	}
	found := inequality{operators.Strict, [2]expr.Expr(c.Args), c.Name[0] == '>'}
	if len(c.Name) == 2 {
		found.Inequality = operators.OrEqual
	}
	if !expr.Within(c.Args[0], n.Left.Columns()) {
		found.sides, found.leftIsGreater = [2]expr.Expr{c.Args[1], c.Args[0]}, !found.leftIsGreater
	}
	left, right := found.sides[0], found.sides[1]
	if !expr.Within(left, n.Left.Columns()) || !expr.Within(right, n.Right.Columns()) || expr.Within(left, nil) || expr.Within(right, nil) ||
		!left.Type().Equal(right.Type()) || left.Type().Kind.IsNested() {
		return inequality{}
	}
	return found
}

// firstInequality returns the first inequality among the conditions that is safe to test before the others, and its index, or -1 if there is none.
func firstInequality(conditions []expr.Expr, n *plan.Join) (found inequality, at int) {
	for at, e := range conditions {
		found = inequalityOf(e, n)
		if found.Inequality != operators.NoInequality && (at == 0 || !expr.CanFail(e)) {
			return found, at
		}
	}
	return inequality{}, -1
}

// orderingInequality returns the inequality by which a join should sort its stored rows, if any, and the rest of the join's condition.
// An inner join that also has equalities usually has few rows for each key, so it only filters its pairs.
func orderingInequality(n *plan.Join, split plan.Keys) (inequality, []expr.Expr) {
	found, at := firstInequality(split.Rest, n)
	if at < 0 || n.Kind == syntax.Inner && len(split.Pairs) > 0 || n.Kind != syntax.Inner && len(split.Rest) > 1 {
		return inequality{}, split.Rest
	}
	// Sorting a row evaluates its side of the inequality. If that fails, an outer join would lose a row that it should give as unmatched.
	for side, unmatched := range givesUnmatched(n) {
		if unmatched && len(split.Pairs) > 0 && expr.CanFail(found.sides[side]) {
			return inequality{}, split.Rest
		}
	}
	return found, slices.Delete(slices.Clone(split.Rest), at, at+1)
}

// orderedBy adds the compared value to one side of a join as a column. It also returns the order that puts the rows with the most matches first.
func (d *declarer) orderedBy(by inequality, side int, in stage, want demand) (stage, plan.Order) {
	extended, columns := plan.Extend(in.Node, by.sides[side])
	if extended != in.Node {
		in = d.rowwiseOn(extended, in, want)
	}
	return in, plan.Order{Column: columns[0], Direction: keys.Direction{Descending: by.leftIsGreater == (side == 0)}}
}

// asSemiJoin turns an inner join by an inequality into a semi join, if each key has one right row and the result has no right columns. When that
// right row changes, as in x > (SELECT avg(x) ...), only the left rows between its old and new values are visited.
func asSemiJoin(n *plan.Join, split plan.Keys) *plan.Join {
	_, at := firstInequality(split.Rest, n)
	if n.Kind != syntax.Inner || len(split.Rest) != 1 || at < 0 || !onlyLeft(n, n.Columns()) || !isUnique(n.Right, rightColumns(split)) {
		return n
	}
	semi := *n
	semi.Kind, semi.Keep = syntax.Semi, append(plan.Keep{}, n.Columns()...)
	return &semi
}

func onlyLeft(n *plan.Join, columns []*expr.Column) bool {
	return !slices.ContainsFunc(columns, func(c *expr.Column) bool { return slices.Contains(n.Right.Columns(), c) })
}

// filter moves a comparison with a scalar subquery over a stream, as in x > (SELECT avg(x) ...), into the subquery's join.
func (d *declarer) filter(n *plan.Filter, want demand) stage {
	join, ok := n.Input.(*plan.Join)
	if !ok || join.Kind != plan.Single || !plan.IsStream(join.Left) || !plan.IsStream(join.Right) || plan.Any(join, is[*plan.Watermark]) {
		return d.rowwiseOn(n, d.stage(n.Input, want), want)
	}
	split, conditions := plan.JoinKeys(join), expr.Conjuncts(n.Condition)
	_, at := firstInequality(conditions, join)
	if at < 0 || len(split.Rest) > 0 || !isUnique(join.Right, rightColumns(split)) {
		return d.rowwiseOn(n, d.stage(n.Input, want), want)
	}
	inner := *join
	inner.Kind, inner.Condition = syntax.Inner, function.And(join.Condition, conditions[at])
	conditions = slices.Delete(conditions, at, at+1)
	inner.Keep = append(plan.Keep{}, expr.Columns(slices.Concat(expr.Of(n.Columns()), conditions)...)...)
	left, right := d.stage(join.Left, want.final(false)), d.stage(join.Right, want.final(false))
	joined := d.completed(&inner, d.changingJoin(&inner, left, right, want), want)
	return d.rowwiseOn(&plan.Filter{Input: &inner, Condition: function.And(conditions...), Keep: append(plan.Keep{}, n.Columns()...)}, joined, want)
}
