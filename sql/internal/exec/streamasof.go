package exec

import (
	"slices"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/operators"
)

// asOfJoin gives each left row once, when the watermark of both streams has passed it.
func (d *declarer) asOfJoin(n *plan.Join, left, right stage, want demand) stage {
	nearest := plan.NearestOf(n)
	l, r := left.asOfTime(n.Pos, nearest.Left), right.asOfTime(n.Pos, nearest.Right)
	if nearest.Forward {
		syntax.Failf(n.Pos, "an ASOF JOIN of two streams can only look back, since a later row may never come; "+
			"compare with >= or >, or use a join within a time bound")
	}
	sides := newTimedSides(n, nearest.Left, nearest.Right, nil)
	op := &operators.AsOfJoin[*record.Batch, *record.Batch, *record.Batch]{
		Strict: nearest.Strict, Layout: sides.layout, Sides: sides.names,
		NewLeft: sides.formats[0].encoder, NewRight: sides.formats[1].encoder, NewDecoder: pairsDecoder(n, sides.formats),
	}
	shown := *op
	view := engine.View{Read: shown.Scan}
	view.Columns, shown.NewDecoder = waitingView(sides.formats, true)
	return stage{
		held: true, clocks: left.clocks.heldBy(l, true, clocks{}),
		declare: stateful(d, keyed{n.Pos, n, want.final(false), n.View, sides.descriptor}, bothOf(left, right), op, max(l.behind, r.behind), view),
	}
}

// asOfTime returns the clock of the column that an as-of join compares on one side.
func (s stage) asOfTime(at syntax.Pos, compared *expr.Column) clock {
	c, ok := s.clocks.of(compared)
	if !ok && len(s.clocks) > 0 || c.window != nil {
		syntax.Failf(at, "an ASOF JOIN of two streams must compare their event times as they are, and %.200s is not one; "+
			"compute the time that you need in the WATERMARK clause, or compare a window's end", compared)
	}
	s.held = s.held && plan.Any(s.Node, is[*plan.Watermark]) // with no WATERMARK, the error should advise adding one
	return s.eventTime(at, compared, "an ASOF JOIN of two streams needs")
}

// changingAsOfJoin keeps an as-of join up to date where no watermark can make a match final. lead gives each right row the time of the
// next, so each right row covers a range of times. A left join then finds the range that contains each left row's time.
func (d *declarer) changingAsOfJoin(n *plan.Join, left, right stage, want demand) stage {
	nearest, split := plan.NearestOf(n), plan.JoinKeys(n)
	var rightKeys []expr.Expr
	for _, pair := range split.Pairs {
		rightKeys = append(rightKeys, pair.Right)
	}
	keyed, partition := plan.Extend(right.Node, rightKeys...)
	order := []plan.Order{{Column: nearest.Right, Direction: keys.Direction{Descending: nearest.Forward, NullsFirst: true}}}
	if keyed != right.Node {
		right = d.rowwiseOn(keyed, right, want)
	}
	if !right.changes || !plan.IsStream(keyed) { // of the rows that tie, the last to come counts
		arrival := plan.Measure{Out: &expr.Column{Name: "arrival", T: record.Type{Kind: record.Int}}, Call: function.Must("row_number").(*expr.Call)}
		numbered := &plan.Over{Pos: n.Pos, Input: keyed, Partition: partition, Measures: []plan.Measure{arrival}, AsTheyCome: true}
		if plan.IsStream(keyed) {
			right = d.completed(numbered, d.overAsTheyCome(numbered, right, want), want.final(false))
		} else {
			right = d.stage(numbered, want.final(false))
		}
		keyed, order = numbered, append(order, plan.Order{Column: arrival.Out})
	}
	next := plan.Measure{Out: &expr.Column{Name: "next", T: nearest.Right.T}, Call: function.Must("lead", nearest.Right).(*expr.Call)}
	ranges := &plan.Over{Pos: n.Pos, Input: keyed, Partition: partition, Order: order, Measures: []plan.Measure{next}}
	right = d.completed(ranges, d.changingOver(ranges, right, want), want.final(false))

	comparison := split.Rest[slices.IndexFunc(split.Rest, plan.IsInequality)].(*expr.Call)
	nextMatches := function.Must("coalesce", function.Must(comparison.Name, nearest.Left, next.Out), expr.False)
	ranged := *n
	ranged.Kind, ranged.Right, ranged.Keep = syntax.Left, ranges, append(plan.Keep{}, n.Columns()...)
	ranged.Condition = function.And(n.Condition, function.Must("not", nextMatches))
	return d.changingJoin(&ranged, left, right, want)
}
