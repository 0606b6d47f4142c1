package exec

import (
	"slices"
	"time"

	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/operators"
)

// demand is what the operators above a node, and the sink, ask of its rows.
type demand struct {
	at       syntax.Pos // of the INSERT
	sink     string
	mode     operators.Mode
	lateness time.Duration
	timed    bool // an operator follows their event time
	mirrored bool // the sink keeps each key's last row as the query's answer
}

// final is the demand of an operator with state, which can take each row only once.
func (w demand) final(timed bool) demand { return demand{sink: w.sink, timed: timed} }

// A stage is a node that can run as a stream, with what is known of its rows.
type stage struct {
	plan.Node
	declare func() *flow

	clocks    clocks
	trends    trends
	revised   bool // a row may replace an earlier one
	whole     bool // each batch has all the rows so far
	held      bool // they have been through state, so that none can be rejected any more
	corrected bool // late rows correct their windows
}

func (s stage) flow() *flow { return engine.Named(s.declare(), uniquely(expr.Schema(s.Columns()))) }

// output refuses a query that would give wrong answers as a stream, or none.
func (d *declarer) output(o Output) stage {
	if !plan.IsStream(o.Plan) {
		syntax.Failf(o.Pos, "this INSERT reads no stream; put STREAM before the table to follow, or run it once with streamd sql")
	}
	s := d.stage(o.Plan, demand{at: o.Pos, sink: o.Name, mode: o.Mode, lateness: o.Lateness, mirrored: o.Keyed && o.Mode == operators.Append})
	switch {
	case o.Mode == operators.Complete && !s.whole:
		syntax.Failf(o.Pos, "mode 'complete' writes the whole result of an aggregate, but this query gives rows that are not aggregated; "+
			"add GROUP BY, or leave out the mode")
	case o.Lateness > 0 && !s.corrected:
		syntax.Failf(o.Pos, "the option 'lateness' corrects windows that have closed, but this query does not end in any; "+
			"leave it out, and lengthen the WATERMARK's delay if records come late")
	}
	if o.Unique && o.Key != nil {
		keyCheck{Pos: o.Pos, key: expr.Of(o.keyColumns())}.check(o.Plan)
	}
	return s
}

func (d *declarer) stage(n plan.Node, want demand) (s stage) {
	switch n := n.(type) {
	case *plan.Scan:
		s = d.scan(n)
	case *plan.Watermark:
		checkWatermark(n)
		s.clocks, s.declare = clocks{n.Time: {of: n.Time}}, func() *flow { return d.watermark(n) }
	case *plan.Join:
		if plan.IsStream(n.Left) && plan.IsStream(n.Right) {
			s = d.streamJoin(n, want)
		} else {
			s = d.lookupJoin(n, want)
		}
	case *plan.Union:
		s = d.union(n, want)
	case *plan.Aggregate:
		s = d.aggregate(n, want)
	case *plan.Distinct:
		s = d.distinct(n, d.stage(n.Input, want.final(want.timed || n.Time != nil)), want)
	case *plan.Shared:
		s = d.shared(n, want)
	case *plan.Over:
		s = d.over(n, want)
	case *plan.Sort:
		s = d.ofWhole(n, want, n.Pos, "a stream never ends, so it cannot be sorted; sort when you read the sink, or write an aggregate with mode 'complete'")
	case *plan.Limit:
		s = d.ofWhole(n, want, n.Pos, "a stream never ends, so it cannot have LIMIT or OFFSET; for the top rows of each window, "+
			"filter on row_number() OVER (PARTITION BY window ORDER BY ...), or write an aggregate with mode 'complete'")
	default:
		s = d.rowwise(n, want)
	}
	s.Node = n
	return s
}

func checkWatermark(n *plan.Watermark) {
	if plan.Any(n.Input, func(n plan.Node) bool { return !is[*plan.Project](n) && !is[*plan.Scan](n) }) {
		syntax.Failf(n.Pos, "WATERMARK must see every record of one table; put it right after STREAM and the table's name")
	}
	if plan.Any(n.Input, func(n plan.Node) bool { return slices.ContainsFunc(plan.Reads(n), expr.IsRandom) }) {
		syntax.Failf(n.Pos, "rand and uuid cannot come before WATERMARK; use them in the query above it")
	}
}

func is[T plan.Node](n plan.Node) bool {
	_, ok := n.(T)
	return ok
}

func (d *declarer) rowwise(n plan.Node, want demand) stage {
	op, from := rowwise(n)
	in := d.stage(from, want)
	if f, ok := n.(*plan.Filter); ok {
		in.checkLasts(f.Condition, want)
	}
	s := in
	s.declare = func() *flow { return d.derive(in.flow(), n, func(*engine.Batch) task { return op.task }) }
	if p, ok := n.(*plan.Project); ok {
		s.clocks, s.trends = clocks{}, in.trends.through(p.Exprs, p.Out)
		for i, e := range p.Exprs {
			if c, ok := in.clocks.of(e); ok {
				s.clocks[p.Out[i]] = c
			}
		}
	}
	return s
}

// checkLasts refuses a condition that a total could meet and then fail, which would leave the sink a stale row.
func (s stage) checkLasts(condition expr.Expr, want demand) {
	if want.mirrored && s.trends.of(condition)&falls != 0 {
		syntax.Failf(want.at, "a total may meet %.200s and later not, and the sink would then keep its old row under that key; "+
			"select the condition as a column and filter when you read, or give the sink mode 'update' if you want each change that meets it", condition)
	}
}

func (d *declarer) union(n *plan.Union, want demand) stage {
	all := stage{clocks: clocks{}, trends: trends{}, whole: true}
	var parts []stage
	for _, part := range n.Parts {
		if !plan.IsStream(part) {
			syntax.Failf(n.Pos, "a union cannot mix streams and tables; put STREAM before each table")
		}
		s := d.stage(part, want)
		all.revised, all.whole = all.revised || s.revised, all.whole && s.whole
		all.held, all.corrected = all.held || s.held, all.corrected || s.corrected
		parts = append(parts, s)
	}
	for i, out := range n.Out {
		// Each part may close a window in another batch.
		merged, everywhere := clock{of: out, window: parts[0].clocks[parts[0].Columns()[i]].window}, true
		for _, s := range parts {
			all.trends[out] |= s.trends[s.Columns()[i]]
			c, ok := s.clocks[s.Columns()[i]]
			merged.behind, everywhere = max(merged.behind, c.behind), everywhere && ok && sameWindows(c.window, merged.window)
		}
		if everywhere {
			all.clocks[out] = merged
		}
	}
	all.declare = func() *flow { return concat(parts) }
	return all
}

func (d *declarer) aggregate(n *plan.Aggregate, want demand) stage {
	deduplicates := n.Window == nil && len(n.Measures) == 0 && want.mode != operators.Complete
	in := d.stage(n.Input, want.final(n.Window != nil || deduplicates))
	switch {
	case n.Window == nil && want.mode != operators.Complete && in.clocks.first(n.Keys, isClosed) != nil:
		return d.eachBatch(n, in)
	case deduplicates:
		return d.distinct(&plan.Distinct{Pos: n.Pos, Input: n.Input, Keys: n.Keys, View: n.View, Keep: append(plan.Keep{}, n.Keys...)}, in, want)
	case in.revised:
		syntax.Failf(n.Pos, "this aggregates running totals, and would count each again whenever it changed; give the inner query a window")
	}
	s := stage{revised: true, whole: want.mode == operators.Complete, held: true}
	a, by := newAggregation(n), clock{}
	a.Mode = want.mode
	meanings := plan.MeaningsOf(n.Input)
	input := inputOf(n, meanings.OfEach(expr.Of(n.Keys))...)
	if n.Window != nil {
		at := n.Window.Call.Args[0]
		by, a.Lateness, input.EventTime = in.eventTime(n.Pos, at, "windows need"), want.lateness, meanings.Of(at)
		if s.revised, s.corrected = a.Mode != operators.Append || a.Lateness > 0, a.Lateness > 0; !s.revised {
			s.clocks = clocks{n.Window.Out: {of: n.Window.Out, closed: true, window: a.Window}}
		}
		if s.corrected && in.held {
			syntax.Failf(n.Pos, "no late row reaches these windows, since the query beneath them rejects it first; "+
				"leave out the sink's option 'lateness', and lengthen the WATERMARK's delay")
		}
		if in.held { // an outer join may have left the time null
			from := in
			in.declare = func() *flow {
				timed := &plan.Filter{Input: n.Input, Condition: function.Must("isnotnull", at)}
				return d.derive(from.flow(), timed, func(*engine.Batch) task { return filter(timed).task })
			}
		}
	}
	if s.revised {
		s.trends = trendsOf(n.Measures)
	}
	view := engine.View{Columns: uniquely(expr.Schema(n.Columns())), Read: a.Scan}
	s.declare = stateful(d, keyed{n.Pos, n, want, n.View, describe(input)}, in.flow, a, by.behind, view)
	return s
}

// eventTime returns the clock of an expression that must have one.
func (s stage) eventTime(at syntax.Pos, e expr.Expr, who string) clock {
	c, ok := s.clocks.of(e)
	switch {
	case !ok && s.held:
		syntax.Failf(at, "%s an event time, which %s is not; after an aggregate use window_time(window), "+
			"and after a join of streams a time that its condition bounds", who, e)
	case !ok:
		syntax.Failf(at, "%s the stream's event time, which %s is not; "+
			"after the table's name, write WATERMARK %[2]s DELAY OF INTERVAL 10 SECONDS, or however late records may be", who, e)
	}
	return c
}

func (d *declarer) over(n *plan.Over, want demand) stage {
	in := d.stage(n.Input, want)
	switch {
	case in.whole || in.clocks.first(n.Partition, isClosed) != nil:
	case in.revised:
		syntax.Failf(n.Pos, "OVER needs all the rows of a partition at once, but these are totals that keep changing; "+
			"group by a window and PARTITION BY it, with no 'lateness' or mode 'update' on the sink, or use mode 'complete'")
	default:
		syntax.Failf(n.Pos, "OVER needs all the rows of a partition at once, and a stream has that only for a window that has closed; "+
			"GROUP BY window(...) first and PARTITION BY that window, or for the first row of each key write SELECT DISTINCT ON (key)")
	}
	return d.eachBatch(n, in)
}

// ofWhole is for a node that needs all rows at once.
func (d *declarer) ofWhole(n plan.Node, want demand, at syntax.Pos, refusal string) stage {
	in := d.stage(plan.Inputs(n)[0], want)
	if !in.whole {
		syntax.Failf(at, "%s", refusal)
	}
	return d.eachBatch(n, in)
}

// eachBatch runs a node as a batch query would, on each batch by itself.
func (d *declarer) eachBatch(n plan.Node, in stage) stage {
	s := in
	s.declare = func() *flow {
		env := d.environment()
		return engine.Derive(in.flow(), func(b *engine.Batch, r *Rows) *Rows {
			// A batch that is run again must have the partitions that it had.
			return (&Query{rc: r.Context(), env: env(b), partitions: max(r.Partitions(), 1)}).apply(n, r)
		})
	}
	return s
}
