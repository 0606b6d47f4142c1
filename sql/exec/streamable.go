package exec

import (
	"slices"

	"github.com/streamd/streamd/sql/expr"
	"github.com/streamd/streamd/sql/function"
	"github.com/streamd/streamd/sql/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/operators"
)

// Check returns the error that [Declare] would give for an output that cannot run as a stream.
func Check(o Output) (err error) {
	defer syntax.Catch(&err)
	checkOutput(o)
	return nil
}

// checkOutput refuses a query that would give wrong answers as a stream, or none.
func checkOutput(o Output) {
	if !plan.IsStream(o.Plan) {
		syntax.Failf(o.Pos, "this INSERT reads no stream; put STREAM before the table to follow, or run it once with streamd sql")
	}
	if s := checkStream(o.Plan, o.Mode); o.Mode == operators.Complete && s.plainRows {
		syntax.Failf(o.Pos, "mode 'complete' writes the whole result of an aggregate, but this query gives rows that are not aggregated")
	}
}

// streaming is what is known of the rows of a stream.
type streaming struct {
	times     []*expr.Column // event times, which a watermark bounds, or windows that closed by one
	revised   bool           // a row may replace an earlier one
	plainRows bool           // some rows come from no aggregate
}

func checkStream(n plan.Node, mode operators.Mode) streaming {
	switch n := n.(type) {
	case *plan.Scan:
		return streaming{plainRows: true}
	case *plan.Watermark:
		if plan.Any(n.Input, func(n plan.Node) bool { return !is[*plan.Project](n) && !is[*plan.Scan](n) }) {
			syntax.Failf(n.Pos, "WATERMARK must see every record of one table; put it right after STREAM and the table's name")
		}
		if plan.Any(n.Input, func(n plan.Node) bool { return slices.ContainsFunc(plan.Reads(n), expr.IsRandom) }) {
			syntax.Failf(n.Pos, "rand and uuid cannot come before WATERMARK; use them in the query above it")
		}
		return streaming{times: []*expr.Column{n.Time}, plainRows: true}
	case *plan.Project:
		s := checkStream(n.Input, mode)
		times := s.times
		s.times = nil
		for i, e := range n.Exprs {
			if c, ok := e.(*expr.Call); ok && c.Name == "window_time" {
				e = c.Args[0]
			}
			if c, ok := e.(*expr.Column); ok && slices.Contains(times, c) {
				s.times = append(s.times, n.Out[i])
			}
		}
		return s
	case *plan.Join:
		return checkJoin(n, mode)
	case *plan.Union:
		return checkUnion(n, mode)
	case *plan.Aggregate:
		return checkAggregate(n, mode)
	case *plan.Sort:
		syntax.Failf(n.Pos, "a stream never ends, so it cannot be sorted; sort when you read the sink")
	case *plan.Limit:
		syntax.Failf(n.Pos, "a stream cannot have LIMIT or OFFSET")
	case *plan.Over:
		syntax.Failf(n.Pos, "a stream cannot have window functions with OVER; use GROUP BY window(...)")
	}
	return checkStream(plan.Inputs(n)[0], mode)
}

func is[T plan.Node](n plan.Node) bool {
	_, ok := n.(T)
	return ok
}

func checkJoin(n *plan.Join, mode operators.Mode) streaming {
	switch left, right := plan.IsStream(n.Left), plan.IsStream(n.Right); {
	case left && right:
		syntax.Failf(n.Pos, "a stream can be joined only to a table, not to another stream; leave out STREAM on one side")
	case left && n.Kind != syntax.Right && n.Kind != syntax.Full:
		return checkStream(n.Left, mode)
	case right && (n.Kind == syntax.Inner || n.Kind == syntax.Right):
		return checkStream(n.Right, mode)
	}
	syntax.Failf(n.Pos, "this join must know which rows of the table have no match in the stream, which it never can; "+
		"put the stream on the left of an inner, left, semi or anti join")
	return streaming{}
}

func checkUnion(n *plan.Union, mode operators.Mode) streaming {
	all := streaming{times: slices.Clone(n.Out)}
	for _, part := range n.Parts {
		if !plan.IsStream(part) {
			syntax.Failf(n.Pos, "a union cannot mix streams and tables; put STREAM before each table")
		}
		s, columns := checkStream(part, mode), part.Columns()
		all.revised, all.plainRows = all.revised || s.revised, all.plainRows || s.plainRows
		all.times = slices.DeleteFunc(all.times, func(c *expr.Column) bool { return !slices.Contains(s.times, columns[slices.Index(n.Out, c)]) })
	}
	return all
}

func checkAggregate(n *plan.Aggregate, mode operators.Mode) streaming {
	in := checkStream(n.Input, operators.Append)
	if in.revised {
		syntax.Failf(n.Pos, "this aggregates running totals, and would count each again whenever it changed; give the inner query a window")
	}
	if n.Window == nil {
		if len(n.Measures) == 0 && mode != operators.Complete {
			syntax.Failf(n.Pos, "a stream cannot have DISTINCT, or GROUP BY with no aggregate, outside a window; add count(*), or group by window(...) too")
		}
		return streaming{revised: true}
	}
	time := n.Window.Call.Args[0].(*expr.Column)
	switch lengths := function.Lengths(n.Window.Call); {
	case len(lengths) == 1 || lengths[0] != lengths[1]:
		syntax.Failf(n.Pos, "a stream's windows must be tumbling, as in window(%s, '1 minute'); sliding and session windows run only in batch queries", time)
	case !slices.Contains(in.times, time):
		syntax.Failf(n.Pos, "windows need the stream's event time, which %s is not; "+
			"after the table's name, write WATERMARK %[1]s DELAY OF INTERVAL 10 SECONDS, or however late records may be", time)
	}
	return streaming{times: []*expr.Column{n.Window.Out}, revised: mode != operators.Append}
}
