package exec

import (
	"slices"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/expr"
	"github.com/streamd/streamd/sql/function"
	"github.com/streamd/streamd/sql/keys"
	"github.com/streamd/streamd/sql/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/windows"
)

// sinkKey is the values that a sink's key tells apart, as expressions over the columns of some node.
type sinkKey []expr.Expr

// maxKeyPart bounds the work on views that each use a column of the last several times.
const maxKeyPart = 1000

// with adds a value, or the ones that it is put together from.
func (k sinkKey) with(e expr.Expr) sinkKey {
	switch c, isCall := e.(*expr.Call); {
	case expr.Larger(e, maxKeyPart) || k.has(e):
	case isCall && function.KeepsApart(c):
		for _, arg := range c.Args {
			k = k.with(arg)
		}
	default:
		k = append(slices.Clip(k), e)
	}
	return k
}

func (k sinkKey) has(e expr.Expr) bool {
	return slices.ContainsFunc(k, func(part expr.Expr) bool { return expr.Equal(part, e) })
}

func (k sinkKey) reads(c *expr.Column) bool { return slices.Contains(expr.Columns(k...), c) }

// beneath returns the key in terms of what some columns are computed from.
func (k sinkKey) beneath(columns []*expr.Column, exprs []expr.Expr) (lower sinkKey) {
	for _, part := range k {
		lower = lower.with(expr.Substitute(part, columns, exprs))
	}
	return lower
}

// withEquals adds what a condition equates with the key's values.
func (k sinkKey) withEquals(condition expr.Expr) sinkKey {
	for _, part := range expr.Conjuncts(condition) {
		if c, ok := part.(*expr.Call); ok && c.Name == "=" {
			for i, side := range c.Args {
				if len(k.with(side)) == len(k) {
					k = k.with(c.Args[1-i])
				}
			}
		}
	}
	return k
}

// separates reports whether the key differs for each of a sample of windows. So a day will do for
// windows of a day, and not for windows of an hour.
func (k sinkKey) separates(window *plan.Measure) bool {
	input := []*expr.Column{window.Out}
	parts := slices.DeleteFunc(slices.Clone(k), func(e expr.Expr) bool { return !expr.Within(e, input) })
	sample := record.NewBatch(expr.Schema(input))
	for _, span := range sampleWindows(function.KindOf(window.Call)) {
		function.AppendWindow(sample.Columns[0], span)
		sample.Len++
	}
	values, _ := expr.NewEvaluator(parts, input, expr.Env{}).Eval(sample)
	seen := map[string]bool{}
	for row := range sample.Len {
		seen[string(keys.AppendRow(nil, values, row))] = true
	}
	return len(seen) == sample.Len
}

// sampleWindows returns a hundred that start as close together as one group's can, and then one a day for over a year.
func sampleWindows(kind windows.Kind) (spans []windows.Span) {
	var closest windows.Disjoint
	switch w := kind.(type) {
	case windows.Disjoint:
		closest = w
	case windows.Sliding:
		closest = windows.Tumbling{Size: w.Slide, Offset: w.Offset}
	case windows.Sessions:
		closest = windows.Tumbling{Size: w.Gap}
	}
	from := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for t, end := from.UnixMicro(), from.AddDate(10, 0, 0).UnixMicro(); len(spans) < 500 && t < end; {
		span := closest.Of(t)
		if spans, t = append(spans, span), span.End; len(spans) > 100 {
			t = max(t, windows.Add(span.Start, 24*time.Hour))
		}
	}
	return spans
}

// checkKey refuses a key under which the groups of an aggregate in n would overwrite each other.
func (o Output) checkKey(n plan.Node, key sinkKey) {
	switch n := n.(type) {
	case *plan.Filter:
		o.checkKey(n.Input, key)
	case *plan.Project:
		o.checkKey(n.Input, key.beneath(n.Out, n.Exprs))
	case *plan.Union:
		for _, part := range n.Parts {
			o.checkKey(part, key.beneath(n.Out, expr.Of(part.Columns())))
		}
	case *plan.Join:
		streams := slices.DeleteFunc([]plan.Node{n.Left, n.Right}, func(side plan.Node) bool { return !plan.IsStream(side) })
		if len(streams) == 1 {
			o.checkKey(streams[0], key.withEquals(n.Condition))
		}
	case *plan.Aggregate:
		if len(n.Measures) == 0 || slices.ContainsFunc(n.Measures, func(m plan.Measure) bool { return key.reads(m.Out) }) {
			return
		}
		for _, c := range n.Keys {
			if !key.has(c) {
				o.refuseKey(key, c, "group by that value instead")
			}
		}
		if n.Window != nil && !key.separates(n.Window) {
			o.refuseKey(key, n.Window.Out, "use windows of that length, put the window's start in the option 'key'")
		}
	}
}

func (o Output) refuseKey(key sinkKey, group *expr.Column, remedy string) {
	problem := "has a value that can be the same for more than one %s"
	if !key.reads(group) {
		problem, remedy = "leaves out %s", "add it to the option 'key'"
	}
	syntax.Failf(o.Pos, "the sink's key "+problem+", which the query groups by, so one group's totals would overwrite another's; "+
		"%s, or give the sink on_conflict 'replace' if each key is to have just the last", group.Name, remedy)
}
