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
	timed    bool // an operator above needs the rows' event time
	mirrored bool // the sink keeps each key's last row as the query's answer
	changes  bool // a row that changes must be retracted, and not just be given again
}

// final returns the demand of a stateful operator on its input. Such an operator would count a revised row twice, so it needs retractions.
func (w demand) final(timed bool) demand {
	return demand{at: w.at, sink: w.sink, timed: timed, changes: true}
}

// retracting asks for retractions, but keeps the sink's mode and lateness. It is for an operator
// that needs no state if its input is closed windows or a whole result.
func (w demand) retracting() demand {
	w.changes = true
	return w
}

// A stage is a node that can run as a stream, with what is known of its rows.
type stage struct {
	plan.Node
	declare func() *flow

	clocks    clocks
	trends    trends
	revised   bool // a row may replace an earlier one
	whole     bool // each batch has all the rows so far
	held      bool // the rows have passed through state, so their source records can no longer be rejected
	waited    bool // the rows have lost their event time, by waiting for later rows in an OVER
	corrected bool // late rows correct their windows
	changes   bool // the rows have weights, and may be retracted
	// lapses says that a revised row may meet a condition and later fail it, and then must be retracted from the sink.
	lapses bool
}

func (s stage) flow() *flow { return engine.Named(s.declare(), uniquely(expr.Schema(s.Columns()))) }

// output refuses a query that would give wrong answers as a stream, or none.
func (d *declarer) output(o Output) stage {
	s := d.stage(o.Plan, o.demand())
	o.checkStage(s)
	return s
}

func (o Output) checkStage(s stage) {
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
}

// stage returns the stage of any node. A node that reads no stream gives the changes from each reading of it to the next.
func (d *declarer) stage(n plan.Node, want demand) stage {
	var s stage
	if plan.IsStream(n) {
		s = d.streamStage(n, want)
	} else {
		s = d.differences(n, want)
	}
	return d.completed(n, s, want)
}

// completed sets a stage's node to n. If the stage changes and the sink has mode
// 'complete', it adds the state that gives the whole result in each batch.
func (d *declarer) completed(n plan.Node, s stage, want demand) stage {
	s.Node = n
	if s.changes && want.mode == operators.Complete {
		return d.contents(s, want)
	}
	return s
}

func (d *declarer) streamStage(n plan.Node, want demand) stage {
	switch n := n.(type) {
	case *plan.Scan:
		return d.scan(n)
	case *plan.Watermark:
		return d.watermark(n, want)
	case *plan.Join:
		if plan.IsStream(n.Left) && plan.IsStream(n.Right) {
			return d.streamJoin(n, want)
		}
		return d.lookupJoin(n, want)
	case *plan.Filter:
		return d.filter(n, want)
	case *plan.Union:
		return d.union(n, want)
	case *plan.Aggregate:
		return d.aggregate(n, want)
	case *plan.Distinct:
		return d.distinct(n, d.stage(n.Input, want.final(want.timed || n.Time != nil)), want)
	case *plan.Shared:
		return d.shared(n, want)
	case *plan.Over:
		return d.over(n, want)
	case *plan.Match:
		return d.match(n, want)
	case *plan.Sort:
		return d.sort(n, want)
	case *plan.Limit:
		return d.limit(n, want)
	}
	return d.rowwiseOn(n, d.stage(plan.Inputs(n)[0], want), want)
}

func is[T plan.Node](n plan.Node) bool {
	_, ok := n.(T)
	return ok
}

// rowwiseOn returns the stage of a node that takes each row by itself, given that of its input.
func (d *declarer) rowwiseOn(n plan.Node, in stage, want demand) stage {
	op := rowwise(n)
	if in.changes {
		d.checkRetractable(want.at, plan.Reads(n)...)
	}
	s := in
	s.Node = n
	if f, ok := n.(*plan.Filter); ok {
		s.noteIfLapses(f.Condition, want)
	}
	s.declare = func() *flow { return d.derive(in.flow(), n, func(*engine.Batch) task { return op.task }) }
	if p, ok := n.(*plan.Project); ok {
		s.clocks, s.trends = in.clocks.through(p.Exprs, p.Out), in.trends.through(p.Exprs, p.Out)
	}
	return s
}

// noteIfLapses sets s.lapses if a running total could meet the condition and later fail it, as with HAVING sum(x) < 10.
func (s *stage) noteIfLapses(condition expr.Expr, want demand) {
	s.lapses = s.lapses || want.mirrored && s.trends.of(condition)&falls != 0
}

func (d *declarer) union(n *plan.Union, want demand) stage {
	all := stage{trends: trends{}, whole: true}
	var parts []stage
	for _, part := range n.Parts {
		parts = append(parts, d.stage(part, want))
	}
	someWhole := slices.ContainsFunc(parts, func(s stage) bool { return s.whole })
	for i, s := range parts {
		if someWhole && !s.whole {
			s = d.contents(s, want)
			parts[i] = s
		}
		all.changes, all.lapses = all.changes || s.changes, all.lapses || s.lapses
		all.revised, all.whole = all.revised || s.revised, all.whole && s.whole
		all.held, all.corrected = all.held || s.held, all.corrected || s.corrected
	}
	for i, out := range n.Out {
		for _, s := range parts {
			all.trends[out] |= s.trends[s.Columns()[i]]
		}
	}
	all.clocks = clocksOfUnion(parts, n.Out)
	all.declare = func() *flow { return concat(parts) }
	return all
}

func (d *declarer) aggregate(n *plan.Aggregate, want demand) stage {
	deduplicates := n.Window == nil && len(n.Measures) == 0 && want.mode != operators.Complete
	in := d.stage(n.Input, want.final(n.Window != nil && !isByClock(n) || deduplicates))
	switch {
	case in.changes:
		return d.changingAggregate(n, in, want)
	case n.Window == nil && want.mode != operators.Complete && in.clocks.first(n.Keys, isClosed) != nil:
		return d.eachBatch(n, in)
	case deduplicates:
		return d.distinct(&plan.Distinct{Pos: n.Pos, Input: n.Input, Keys: n.Keys, View: n.View, Keep: append(plan.Keep{}, n.Keys...)}, in, want)
	case n.Window == nil && want.mode != operators.Complete && want.changes:
		return d.changingAggregate(n, in, want)
	}
	s := stage{revised: true, whole: want.mode == operators.Complete, held: true}
	a, by := newAggregation(n, true), clock{}
	a.Mode = want.mode
	if slices.ContainsFunc(n.Measures, func(m plan.Measure) bool { return m.Call.Name == "last" }) {
		from := in
		in.declare = func() *flow { return engine.LastWins(from.flow()) }
	}
	meanings := plan.MeaningsOf(n.Input)
	input := inputOf(n, meanings.OfEach(expr.Of(n.Keys))...)
	if n.Window != nil {
		at := n.Window.Call.Args[0]
		a.ByClock, a.Lateness, input.EventTime = isByClock(n), want.lateness, meanings.Of(at)
		if !a.ByClock {
			by = in.eventTime(n.Pos, at, "windows need")
		}
		s.revised, s.corrected = a.Mode != operators.Append || a.Lateness > 0, a.Lateness > 0
		if !s.revised {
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
	if s.revised && !s.whole && want.changes {
		return d.revisions(n, s, want)
	}
	return s
}

// eventTime returns the clock of an expression that must have one.
func (s stage) eventTime(at syntax.Pos, e expr.Expr, who string) clock {
	c, ok := s.clocks.of(e)
	switch {
	case !ok && plan.Any(s.Node, is[*plan.Match]):
		syntax.Failf(at, "%s an event time, which %s is not; after MATCH_RECOGNIZE use the measure MATCH_ROWTIME(), "+
			"and give the pattern WITHIN if a match may have to wait for later rows", who, e)
	case !ok && s.waited:
		syntax.Failf(at, "%s an event time, which %s no longer is after lead or ROWS ... FOLLOWING, since a row may wait any length of time for the next; "+
			"use lag, which gives each row the values of the row before it, or a frame of time such as "+
			"RANGE BETWEEN INTERVAL 1 MICROSECOND FOLLOWING AND INTERVAL 1 HOUR FOLLOWING", who, e)
	case !ok && s.held:
		syntax.Failf(at, "%s an event time, which %s is not; after an aggregate use window_time(window), "+
			"and after a join of streams a time that its condition bounds", who, e)
	case !ok:
		syntax.Failf(at, "%s the stream's event time, which %s is not; "+
			"after the table's name, write WATERMARK %[2]s DELAY OF INTERVAL 10 SECONDS, or however late records may be", who, e)
	}
	return c
}
