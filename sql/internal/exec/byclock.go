package exec

import (
	"slices"

	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
)

// isByClock reports whether a stream's aggregate has windows of current_timestamp().
func isByClock(n *plan.Aggregate) bool {
	return n.Window != nil && isNow(n.Window.Call.Args[0], n.Input)
}

// isNow reports whether e is the current batch's time in every row of a stream's node. That stops being true once rows have waited in state.
func isNow(e expr.Expr, n plan.Node) bool {
	column, ok := e.(*expr.Column)
	if !ok {
		call, isCall := e.(*expr.Call)
		return isCall && call.Name == "current_timestamp"
	}
	at := slices.Index(n.Columns(), column)
	if at < 0 || !plan.IsStream(n) {
		return false
	}
	switch n := n.(type) {
	case *plan.Project:
		return isNow(n.Exprs[at], n.Input)
	case *plan.Union:
		return !slices.ContainsFunc(n.Parts, func(part plan.Node) bool { return !isNow(part.Columns()[at], part) })
	case *plan.Join:
		return plan.IsStream(n.Left) != plan.IsStream(n.Right) && (isNow(column, n.Left) || isNow(column, n.Right))
	case *plan.Filter, *plan.Generate, *plan.Watermark, *plan.Shared:
		return isNow(column, plan.Inputs(n)[0])
	}
	return false
}
