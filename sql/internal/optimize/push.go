package optimize

import (
	"slices"

	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// pushFilters moves conditions toward the scans. A condition that can fail never moves ahead of anything that might have removed the row on which it
// fails. No condition moves beneath a watermark, or beneath a stream's state, since that state must survive edits to filters.
func pushFilters(n plan.Node) plan.Node { return push(n, nil) }

// push returns n filtered by the conditions, in order.
func push(n plan.Node, conditions []expr.Expr) plan.Node {
	var moved []expr.Expr
	switch n := n.(type) {
	case *plan.Filter:
		return push(n.Input, append(expr.Conjuncts(n.Condition), conditions...))
	case *plan.Join:
		return pushIntoJoin(n, conditions)
	case *plan.Project:
		var renamed []*expr.Column
		for i, e := range n.Exprs {
			if !isCall(e) {
				renamed = append(renamed, n.Out[i])
			}
		}
		moved, conditions = split(conditions, renamed, true)
		moved = mapped(moved, func(e expr.Expr) expr.Expr { return expr.Substitute(e, n.Out, n.Exprs) })
	case *plan.Union:
		moved, conditions = split(conditions, n.Out, true)
		return where(plan.MapInputs(n, func(part plan.Node) plan.Node {
			return push(part, mapped(moved, func(e expr.Expr) expr.Expr { return expr.Substitute(e, n.Out, expr.Of(part.Columns())) }))
		}), conditions)
	case *plan.Sort:
		moved, conditions = split(conditions, n.Columns(), true)
	case *plan.Generate:
		moved, conditions = split(conditions, n.Input.Columns(), false)
	case *plan.Over:
		if !plan.Any(n, isWatermark) {
			moved, conditions = split(conditions, n.Partition, true)
		}
		ranked := *n
		ranked.Input, ranked.Top = push(n.Input, moved), wantedRanks(n, conditions)
		return where(&ranked, conditions)
	case *plan.Aggregate:
		if len(n.Keys) > 0 && !plan.IsStream(n) {
			moved, conditions = split(conditions, n.Keys, false)
		}
	}
	return where(plan.MapInputs(n, func(input plan.Node) plan.Node { return push(input, moved) }), conditions)
}

func isWatermark(n plan.Node) bool {
	_, ok := n.(*plan.Watermark)
	return ok
}

// maxTop is the greatest N for which a filter such as rank <= N is worth running as a top-N.
const maxTop = 1000

// wantedRanks returns the greatest rank that the conditions let through. It returns 0 if there is
// no such bound, or if a window function needs the rows after that rank.
func wantedRanks(n *plan.Over, conditions []expr.Expr) int {
	if slices.ContainsFunc(n.Measures, func(m plan.Measure) bool { return m.Call.Name != "row_number" && m.Call.Name != "rank" }) {
		return 0
	}
	for _, e := range conditions {
		c, ok := e.(*expr.Call)
		if !ok || c.Name != "<=" && c.Name != "<" && c.Name != "=" {
			continue
		}
		isRank := slices.ContainsFunc(n.Measures, func(m plan.Measure) bool { return m.Out == c.Args[0] })
		if l, ok := c.Args[1].(*expr.Literal); ok && isRank && l.Masked == "" && !l.Value.IsNull(0) && l.Value.Ints[0] <= maxTop {
			return max(int(l.Value.Ints[0]), 1)
		}
	}
	return 0
}

func where(n plan.Node, conditions []expr.Expr) plan.Node {
	return plan.Where(n, function.And(conditions...))
}

// split picks the conditions that can move to an input with these columns. keepsRows says that every row of that
// input would reach the conditions anyway, so that even a condition which can fail may move.
func split(conditions []expr.Expr, columns []*expr.Column, keepsRows bool) (moved, stay []expr.Expr) {
	for _, e := range conditions {
		if expr.Within(e, columns) && !expr.IsRandom(e) && (keepsRows && len(stay) == 0 || !expr.CanFail(e)) {
			moved = append(moved, e)
		} else {
			stay = append(stay, e)
		}
	}
	return moved, stay
}

func pushIntoJoin(n *plan.Join, above []expr.Expr) plan.Node {
	left, right, on := n.Left.Columns(), n.Right.Columns(), expr.Conjuncts(n.Condition)
	var toLeft, toRight []expr.Expr
	switch n.Kind {
	case syntax.Inner:
		on, above = slices.Concat(on, above), nil
		toLeft, on = split(on, left, false)
		toRight, on = split(on, right, false)
	case syntax.Right:
		toRight, above = split(above, right, true)
		toLeft, on = split(on, left, false)
	case syntax.Full:
	default:
		toLeft, above = split(above, left, n.Kind != syntax.Semi && n.Kind != syntax.Anti)
		toRight, on = split(on, right, false)
	}
	pushed := *n
	pushed.Left, pushed.Right, pushed.Condition = push(n.Left, toLeft), push(n.Right, toRight), function.And(on...)
	return where(&pushed, above)
}
