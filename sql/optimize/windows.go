package optimize

import (
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/expr"
	"github.com/streamd/streamd/sql/function"
	"github.com/streamd/streamd/sql/keys"
	"github.com/streamd/streamd/sql/plan"
)

// expandWindows leaves out a batch query's rows that have no time, and so no
// window, and turns its sliding and session windows into ordinary keys.
func expandWindows(n plan.Node) plan.Node {
	a, ok := n.(*plan.Aggregate)
	if !ok || a.Window == nil || plan.IsStream(a) {
		return n
	}
	columns, window := a.Columns(), *a.Window
	a.Input = plan.Where(a.Input, function.Must("isnotnull", window.Call.Args[0]))
	switch lengths := function.Lengths(window.Call); {
	case window.Call.Name == "session_window":
		return plan.Pick(expandSessions(a, window), columns)
	case lengths[0] != lengths[1]:
		input, list := plan.Extend(a.Input, function.Windows(window.Call))
		a.Input = &plan.Generate{Input: input, List: list[0], Entry: []*expr.Column{window.Out}}
		a.Keys, a.Window = append(slices.Clip(a.Keys), window.Out), nil
	}
	return a
}

// expandSessions numbers each key's sessions by counting the gaps so far.
func expandSessions(a *plan.Aggregate, window plan.Measure) plan.Node {
	time, gap := window.Call.Args[0].(*expr.Column), window.Call.Args[1]
	measure := func(name string, arg expr.Expr) plan.Measure {
		call := function.Must(name, arg).(*expr.Call)
		return plan.Measure{Out: &expr.Column{Name: call.String(), T: call.T}, Call: call}
	}
	over := func(input plan.Node, m plan.Measure) plan.Node {
		order := []plan.Order{{Column: time, Direction: keys.Direction{NullsFirst: true}}}
		return &plan.Over{Pos: a.Pos, Input: input, Partition: a.Keys, Order: order, Measures: []plan.Measure{m}}
	}
	previous := measure("lag", time)
	isGap := function.Must(">", time, function.Must("+", previous.Out, gap))
	input, gaps := plan.Extend(over(a.Input, previous), function.Must("if", isGap, expr.True, expr.Null(record.Type{})))
	session, first, last := measure("count", gaps[0]), measure("min", time), measure("max", time)
	session.Frame = plan.Frame{Rows: true, From: plan.Bound{Unbounded: true}}

	sessions := &plan.Aggregate{
		Pos: a.Pos, Input: over(input, session),
		Keys: append(slices.Clip(a.Keys), session.Out), Measures: append(slices.Clip(a.Measures), first, last),
	}
	span := function.Must("named_struct", expr.Text("start"), first.Out, expr.Text("end"), function.Must("+", last.Out, gap))
	columns := sessions.Columns()
	return &plan.Project{Input: sessions, Out: append(columns, window.Out), Exprs: append(expr.Of(columns), span)}
}
