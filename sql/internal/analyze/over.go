package analyze

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// over is the window functions of a block that share a partitioning and an order.
type over struct {
	syntax.Pos
	partition, order []expr.Expr
	directions       []syntax.Order
	calls            []overCall
	stacked          bool
}

type overCall struct {
	plan.Measure
	from, to expr.Expr // the values at which a RANGE ends, or nil
}

func (b *block) over(c *syntax.Call) expr.Expr {
	switch {
	case !b.analytics:
		syntax.Failf(c.Pos, "a window function cannot be used in %s; compute it in a subquery", b.clause)
	case (c.Filter != nil || c.Distinct) && c.Name == "nth_value":
		syntax.Failf(c.Pos, "nth_value takes no DISTINCT or FILTER; use if(...) in its argument, and IGNORE NULLS")
	}
	w := b.spelledOut(c.Over, 0)
	inside, o := place{clause: "another window function", aggregates: true}, &over{Pos: c.Pos, directions: w.OrderBy}
	for _, e := range w.PartitionBy {
		o.partition = append(o.partition, b.bindIn(inside, e))
	}
	for _, key := range w.OrderBy {
		o.order = append(o.order, b.bindIn(inside, key.Expr))
	}
	call := overCall{Measure: b.aggregateCall(c, inside)}
	switch {
	case classOf(c) == function.Aggregate:
		b.frame(&call, w, o.order)
	case o.order == nil:
		syntax.Failf(c.Pos, "%s needs an ORDER BY in its window", c.Name)
	}
	if same := slices.IndexFunc(b.overs, o.sameWindow); same >= 0 {
		o = b.overs[same]
	} else {
		b.overs = append(b.overs, o)
	}
	for _, other := range o.calls {
		sameFrame := other.Frame == call.Frame && expr.Equal(other.from, call.from) && expr.Equal(other.to, call.to)
		if expr.Equal(other.Call, call.Call) && other.Distinct == call.Distinct && sameFrame {
			return other.Out
		}
	}
	o.calls = append(o.calls, call)
	return call.Out
}

// rowID binds monotonically_increasing_id, which numbers the rows in the order that they come.
func (b *block) rowID(c *syntax.Call) expr.Expr {
	switch {
	case c.Args != nil || c.Over != nil:
		syntax.Failf(c.Pos, "%s takes no arguments and no OVER", c.Name)
	case plan.IsStream(b.node):
		syntax.Failf(c.Pos, "%s cannot number a stream's rows; use uuid(), or row_number() OVER (ORDER BY the event time)", c.Name)
	}
	one := &syntax.Literal{Pos: c.Pos, Kind: record.Decimal, Text: "1"}
	rowsBefore := &syntax.Frame{Pos: c.Pos, Rows: true, From: syntax.Bound{Side: -1}, To: syntax.Bound{Side: -1, Offset: one}}
	id := b.over(&syntax.Call{Pos: c.Pos, Name: "count", Args: []syntax.Expr{one}, Over: &syntax.Window{Frame: rowsBefore}})
	b.titles[id] = c.Name + "()"
	return id
}

func withWindows(outer, own map[string]*syntax.Window) map[string]*syntax.Window {
	all := map[string]*syntax.Window{}
	maps.Copy(all, outer)
	maps.Copy(all, own)
	return all
}

// spelledOut returns a window with the clauses of the named window that it refers to. depth counts the names followed so far, to catch a cycle.
func (b *block) spelledOut(w *syntax.Window, depth int) *syntax.Window {
	if w.Name == "" {
		return w
	}
	named := b.windows[strings.ToLower(w.Name)]
	if named == nil || depth > len(b.windows) {
		syntax.Failf(w.Pos, "no WINDOW clause defines %q", w.Name)
	}
	whole := *b.spelledOut(named, depth+1)
	if w.PartitionBy != nil || w.OrderBy != nil && whole.OrderBy != nil || (w.OrderBy != nil || w.Frame != nil) && whole.Frame != nil {
		syntax.Failf(w.Pos, "a window that refers to %s can add only an ORDER BY or a frame, and only if that window has none", w.Name)
	}
	if w.OrderBy != nil {
		whole.OrderBy = w.OrderBy
	}
	whole.Frame = cmp.Or(w.Frame, whole.Frame)
	return &whole
}

func (o *over) sameWindow(other *over) bool {
	return slices.EqualFunc(o.partition, other.partition, expr.Equal) && slices.EqualFunc(o.order, other.order, expr.Equal) &&
		slices.EqualFunc(o.directions, other.directions, func(a, b syntax.Order) bool {
			return a.Descending == b.Descending && a.NullsFirst == b.NullsFirst
		})
}

func (b *block) frame(call *overCall, w *syntax.Window, order []expr.Expr) {
	f := w.Frame
	if f == nil {
		f = &syntax.Frame{From: syntax.Bound{Side: -1}}
	}
	if f.From.Side > f.To.Side || f.From == (syntax.Bound{Side: 1}) || f.To == (syntax.Bound{Side: -1}) {
		syntax.Failf(f.Pos, "this frame ends before it starts")
	}
	bound := func(written syntax.Bound) (plan.Bound, expr.Expr) {
		switch {
		case written.Offset == nil:
			return plan.Bound{Unbounded: written.Side != 0}, nil
		case f.Rows:
			return plan.Bound{Rows: written.Side * int(b.count(written.Offset, "ROWS"))}, nil
		case len(order) != 1:
			syntax.Failf(f.Pos, "a RANGE with a distance needs exactly one key in ORDER BY")
		}
		at, op := written.Offset.Position(), "+"
		distance, err := expr.Constant(b.plain(written.Offset, "RANGE"))
		check(at, err)
		if (written.Side < 0) != w.OrderBy[0].Descending {
			op = "-"
		}
		value := apply(at, op, order[0], distance)
		if kind := order[0].Type().Kind; kind == record.String || distance.Value.IsNull(0) {
			syntax.Failf(at, "a RANGE needs a distance, and an ORDER BY of numbers or times")
		}
		// The distance between two floats is rounded as they are. Any other bound stays exact: -7 + 1.5 is not -5.
		if order[0].Type().Kind == record.Float {
			value = coerce(at, value, order[0].Type())
		}
		fixed := plan.Bound{Fixed: distance.Type().Kind == record.Interval}
		if fixed.Fixed {
			fixed.Micros = int64(written.Side) * distance.Value.Ints[0]
		}
		return fixed, value
	}
	call.Frame.Rows = f.Rows
	call.Frame.From, call.from = bound(f.From)
	call.Frame.To, call.to = bound(f.To)
}

// qualify filters the rows once all the window functions have seen them.
func (b *block) qualify(condition expr.Expr) {
	for _, o := range b.overs {
		b.stackOver(o.calls[0].Out)
	}
	b.filter(condition)
}

// stackBackwardOvers adds to a stream's plan the window functions that do not wait for later rows, ahead of
// any that do, such as lead. The rows lose their event time in a function that waits.
func (b *block) stackBackwardOvers() {
	if !slices.ContainsFunc(b.overs, (*over).waitsForRows) || !plan.IsStream(b.node) {
		return
	}
	for _, o := range b.overs {
		if !o.waitsForRows() {
			b.stackOver(o.calls[0].Out)
		}
	}
}

func (o *over) waitsForRows() bool {
	return slices.ContainsFunc(o.calls, func(c overCall) bool { return c.Call.Name == "lead" || c.Frame.To.Rows > 0 })
}

func (b *block) overOf(c *expr.Column) *over {
	for _, o := range b.overs {
		if slices.ContainsFunc(o.calls, func(call overCall) bool { return call.Out == c }) {
			return o
		}
	}
	return nil
}

// stackOver adds to the plan the operator that computes c, if c is the placeholder of a window function that is not on the plan yet.
func (b *block) stackOver(c *expr.Column) {
	o := b.overOf(c)
	if o == nil || o.stacked {
		return
	}
	o.stacked = true
	n := &plan.Over{Pos: o.Pos, View: b.named, Partition: b.columns(o.partition...), Order: orderOf(o.directions, b.columns(o.order...))}
	for _, call := range o.calls {
		m := b.onColumns(call.Measure)
		stack := func(bound *plan.Bound, value expr.Expr) {
			if value != nil {
				columns := b.columns(value, coerce(o.Pos, n.Order[0].Column, value.Type()))
				bound.Value, bound.Order = columns[0], columns[1]
			}
		}
		stack(&m.Frame.From, call.from)
		stack(&m.Frame.To, call.to)
		n.Measures = append(n.Measures, m)
	}
	n.Input, b.node = b.node, n
}
