package exec

import (
	"errors"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/windows"
)

// OVER, ORDER BY and LIMIT need many rows at once. If each batch has all the rows that they need, as with closed windows or mode 'complete', they
// run as in a batch query. OVER by event time follows the watermark. Otherwise they keep the rows sorted in state, and give changes.

func (d *declarer) over(n *plan.Over, want demand) stage {
	if n.AsTheyCome {
		return d.overAsTheyCome(n, d.stage(n.Input, want.final(false)), want)
	}
	beneath := want.retracting()
	if len(n.Order) > 0 && !n.Order[0].Descending { // it may be an event time, or a window
		kind := n.Order[0].Column.T.Kind
		beneath.timed = want.timed || kind == record.Timestamp || kind == record.Struct
	}
	in := d.stage(n.Input, beneath)
	if in.whole || in.clocks.first(n.Partition, isClosed) != nil {
		return d.eachBatch(n, in)
	}
	if len(n.Order) == 0 {
		return d.changingOver(n, in, want)
	}
	by, byEventTime := in.clocks.of(n.Order[0].Column)
	if !byEventTime {
		return d.changingOver(n, in, want)
	}
	o, err := newTimeOver(n)
	if _, sessions := by.window.(windows.Sessions); sessions {
		err = errors.New("sessions sort by their starts, but come in the order of their ends; write ORDER BY session_window.end")
	}
	if err == nil {
		return d.overInTime(o, in, by, want)
	}
	// A changing result would keep every row of the stream, unless only the first ranks are wanted or windows have thinned them.
	if n.Top == 0 && !by.closed {
		syntax.Failf(n.Pos, "%w", err)
	}
	return d.changingOver(n, in, want)
}

// sort sorts a result that each batch has whole. It passes changes on unsorted, since the table that they update has no order.
func (d *declarer) sort(n *plan.Sort, want demand) stage {
	in := d.stage(n.Input, want)
	switch {
	case in.whole:
		return d.eachBatch(n, in)
	case !in.changes && !want.changes:
		syntax.Failf(n.Pos, "a stream never ends, so it cannot be sorted; sort when you read the sink, add LIMIT to keep the first rows up to date, "+
			"or write an aggregate with mode 'complete'")
	}
	return in
}

func (d *declarer) limit(n *plan.Limit, want demand) stage {
	var projections []*plan.Project // between the limit and its sort, the lowest first
	beneath := n.Input
	for p, ok := beneath.(*plan.Project); ok; p, ok = beneath.(*plan.Project) {
		projections, beneath = slices.Insert(projections, 0, p), p.Input
	}
	sort, sorted := beneath.(*plan.Sort)
	if !sorted {
		projections, sort = nil, &plan.Sort{Pos: n.Pos, Input: n.Input, Top: plan.Unlimited}
	}
	s := d.stage(sort.Input, want.retracting())
	limited := !s.whole
	if limited {
		if !sorted && (!s.changes || plan.Any(n, is[*plan.Sort])) {
			syntax.Failf(n.Pos, "a stream never ends, so LIMIT needs an ORDER BY of its own that says which rows come first")
		}
		first := &plan.Limit{Pos: n.Pos, Input: sort, Offset: n.Offset, Count: n.Count}
		s = d.completed(first, d.changingLimit(first, sort.Order, s, want), want)
	}
	if s.whole && sorted {
		s = d.eachBatch(sort, s)
	}
	for _, p := range projections {
		s = d.rowwiseOn(p, s, want)
	}
	if limited {
		return s
	}
	return d.eachBatch(n, s)
}

// eachBatch runs a node as a batch query would, on each batch by itself.
func (d *declarer) eachBatch(n plan.Node, in stage) stage {
	s := in
	s.Node = n
	s.declare = func() *flow {
		env := d.environment()
		return engine.Derive(in.flow(), func(b *engine.Batch, r *Rows) *Rows {
			// A batch that is run again must have the partitions that it had.
			return (&Query{rc: r.Context(), env: env(b), partitions: max(r.Partitions(), 1)}).apply(n, r)
		})
	}
	return s
}
