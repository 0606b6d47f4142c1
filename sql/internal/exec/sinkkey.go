package exec

import (
	"slices"
	"time"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/windows"
)

// sinkKey is the values that a sink's key is computed from, as expressions over the columns
// of some node. Rows that differ in any of them have different keys.
type sinkKey []expr.Expr

// maxKeyPart bounds the size of an inlined expression. It could double with each view, in a chain of views that each use a column twice.
const maxKeyPart = 1000

// with adds e to the key. If e keeps its arguments apart, as named_struct does, it adds the arguments instead.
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

// beneath rewrites the key in terms of the input of a projection, in which each of columns is computed by one of exprs.
func (k sinkKey) beneath(columns []*expr.Column, exprs []expr.Expr) (lower sinkKey) {
	for _, part := range k {
		lower = lower.with(expr.Substitute(part, columns, exprs))
	}
	return lower
}

// across adds the values that a join makes equal to parts of the key. For ON a.k = b.k, a key with coalesce(a.k, b.k)
// gains both columns. A key with a.k gains b.k, unless the join gives unmatched rows of b.
func (k sinkKey) across(n *plan.Join) sinkKey {
	matched := [2]bool{n.Kind == syntax.Inner || n.Kind == syntax.Right, n.Kind == syntax.Inner || n.Kind == syntax.Left}
	for _, pair := range plan.JoinKeys(n).Pairs {
		sides := [2]expr.Expr{pair.Left, pair.Right}
		for i, side := range sides {
			other := sides[1-i]
			if matched[i] && len(k.with(other)) == len(k) {
				k = k.with(side)
			}
			for _, part := range k { // such as a window's start
				k = k.with(expr.Replace(part, func(e expr.Expr) expr.Expr {
					c, ok := e.(*expr.Call)
					if either := ok && c.Name == "coalesce" && sinkKey(c.Args).has(side) && sinkKey(c.Args).has(other); either || matched[i] && expr.Equal(e, other) {
						return side
					}
					return nil
				}))
			}
		}
	}
	return k
}

// fixes reports whether all the rows of n that have the same key also have the same value in the column c.
func (k sinkKey) fixes(c *expr.Column, n plan.Node) bool {
	p, computed := n.(*plan.Project)
	if !computed || k.has(c) {
		return k.has(c)
	}
	lower := k.beneath(p.Out, p.Exprs)
	return !slices.ContainsFunc(expr.Columns(expr.Substitute(c, p.Out, p.Exprs)), func(from *expr.Column) bool { return !lower.has(from) })
}

// separates reports whether the key differs for each of a sample of windows. For example,
// date(window.start) separates windows of a day, but not of an hour.
func (k sinkKey) separates(window *plan.Measure) bool {
	input := []*expr.Column{window.Out}
	if slices.ContainsFunc(k, func(e expr.Expr) bool {
		c, ok := e.(*expr.Call)
		sharedStart := window.Call.Name == "cumulative_window" && expr.Title(e) == "start"
		return e == window.Out || ok && c.Name == "." && c.Args[0] == window.Out && !sharedStart
	}) {
		return true
	}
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

// sampleWindows returns a hundred windows that start as close together as one group's windows can, and then at most one an hour, for over a year.
func sampleWindows(kind windows.Kind) (spans []windows.Span) {
	var closest windows.Disjoint
	switch w := kind.(type) {
	case windows.Disjoint:
		closest = w
	case windows.Sliding:
		closest = windows.Tumbling{Size: w.Slide, Offset: w.Offset}
	case windows.Cumulative:
		closest = cumulativeSteps{w}
	case windows.Sessions:
		closest = windows.Tumbling{Size: w.Gap}
	}
	from := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for t, end := from.UnixMicro(), from.AddDate(10, 0, 0).UnixMicro(); len(spans) < 10_000 && t < end; {
		span := closest.Of(t)
		spans, t = append(spans, span), span.End
		if len(spans) > 100 {
			t = max(t, windows.Add(span.Start, time.Hour))
		}
	}
	return spans
}

// cumulativeSteps maps each time to the first cumulative window that contains it.
type cumulativeSteps struct{ windows.Cumulative }

func (w cumulativeSteps) Of(t int64) windows.Span { return w.Window(w.EndedBy(t) + 1) }

// keyCheck refuses a sink's key under which the groups of an aggregate could overwrite each other.
type keyCheck struct {
	syntax.Pos
	key sinkKey
	// If the key has row_number() of a partition, the rest of the key need only tell the partitions apart.
	numbered  bool
	partition sinkKey
}

func (c keyCheck) beneath(columns []*expr.Column, exprs []expr.Expr) keyCheck {
	c.key, c.partition = c.key.beneath(columns, exprs), c.partition.beneath(columns, exprs)
	return c
}

func (c keyCheck) check(n plan.Node) {
	switch n := n.(type) {
	case *plan.Filter:
		c.check(n.Input)
	case *plan.Project:
		c.beneath(n.Out, n.Exprs).check(n.Input)
	case *plan.Union:
		for _, part := range n.Parts {
			c.beneath(n.Out, expr.Of(part.Columns())).check(part)
		}
	case *plan.Over:
		if !c.numbered && slices.ContainsFunc(n.Measures, func(m plan.Measure) bool { return m.Call.Name == "row_number" && (n.Top == 1 || c.key.has(m.Out)) }) {
			c.numbered, c.partition = true, expr.Of(n.Partition)
		}
		c.check(n.Input)
	case *plan.Join:
		// Totals that are joined to a stream's own rows are repeated by design.
		streams := slices.DeleteFunc([]plan.Node{n.Left, n.Right}, func(side plan.Node) bool { return !plan.IsStream(side) })
		c.key = c.key.across(n)
		if !slices.ContainsFunc(streams, func(side plan.Node) bool { return !plan.Any(side, is[*plan.Aggregate]) }) {
			for _, side := range streams {
				c.check(side)
			}
		}
	case *plan.Aggregate:
		if len(n.Measures) > 0 {
			c.checkGroups(n)
		}
	}
}

func (c keyCheck) checkGroups(n *plan.Aggregate) {
	needed := func(group *expr.Column) bool { return !c.numbered || c.partition.reads(group) }
	fixed := determined(n, slices.DeleteFunc(slices.Clone(n.Keys), func(group *expr.Column) bool { return !c.key.fixes(group, n.Input) }))
	for _, group := range n.Keys {
		if needed(group) && !slices.Contains(fixed, group) {
			c.refuse(group, "add "+group.Name+" to the sink's key, as a column that the query selects unchanged")
		}
	}
	if n.Window != nil && needed(n.Window.Out) && !c.key.separates(n.Window) {
		bound := "start"
		if n.Window.Call.Name == "cumulative_window" { // such windows share their starts
			bound = "end"
		}
		c.refuse(n.Window.Out, "select "+n.Window.Out.Name+"."+bound+", and add that column to the sink's key")
	}
}

func (c keyCheck) refuse(group *expr.Column, advice string) {
	problem := "has only a value that may be the same for more than one"
	if !c.key.reads(group) {
		problem = "leaves out"
	}
	syntax.Failf(c.Pos, "the sink's key %s %s, which the query groups by, so one group's totals could overwrite another's; %s. "+
		"If the key is right, or is to have just its last group, give the sink on_conflict 'replace'", problem, group.Name, advice)
}
