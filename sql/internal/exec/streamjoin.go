package exec

import (
	"cmp"
	"slices"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
)

type (
	joining     = operators.Join[*record.Batch, *record.Batch, *record.Batch]
	pairDecoder = func(left, right [][]byte, times []int64) (*record.Batch, error)
)

// streamJoin joins two streams. If either has a watermark and neither changes, its condition must keep them near in event time.
func (d *declarer) streamJoin(n *plan.Join, want demand) stage {
	lasting := isLasting(n)
	timed := plan.Any(n, is[*plan.Watermark])
	left, right := d.stage(n.Left, want.final(timed)), d.stage(n.Right, want.final(timed))
	if left.changes || right.changes || !lasting && !timed {
		return d.changingJoin(n, left, right, want)
	}
	if n.Kind == plan.AsOf {
		return d.asOfJoin(n, left, right, want)
	}
	b := checkStreamJoin(n, left, right)
	rest := slices.DeleteFunc(plan.JoinKeys(n).Rest, func(e expr.Expr) bool { return slices.Contains(b.conditions, e) })
	sides := newTimedSides(n, b.left, b.right, rest)
	unmatched := givesUnmatched(n)
	op := &joining{
		Lower: time.Duration(b.lower) * time.Microsecond, Upper: time.Duration(b.upper) * time.Microsecond,
		OuterLeft: unmatched[0], OuterRight: unmatched[1], FirstOnly: n.Kind == syntax.Semi || n.Kind == plan.Mark,
		Lasting: lasting, Layout: sides.layout, Sides: sides.names,
		NewLeft: sides.formats[0].encoder, NewRight: sides.formats[1].encoder, NewDecoder: pairsDecoder(n, sides.formats),
	}
	if len(rest) > 0 {
		op.NewCondition = strictTest(function.And(rest...), sides.formats)
	}
	l, _ := left.clocks.of(b.left)
	r, _ := right.clocks.of(b.right)
	op.Skew = l.behind - r.behind
	shown := *op
	view := engine.View{Read: shown.Scan}
	view.Columns, shown.NewDecoder = waitingView(sides.formats, !lasting)

	// The pairs of two closed windows all come in the batch that closes the second.
	closed := n.Kind == syntax.Inner && l.closed && r.closed && b.lower == b.upper
	held := joinedSide{own: l, other: r, lead: op.Upper, closed: closed}.clocksAfter(left.clocks, clocks{})
	held = joinedSide{own: r, other: l, lead: -op.Lower, closed: closed}.clocksAfter(right.clocks, held)
	declare := stateful(d, keyed{n.Pos, n, want.final(false), n.View, sides.descriptor}, bothOf(left, right), delayedByColumn{op}, min(l.behind, r.behind), view)
	return stage{held: true, clocks: held, declare: declare}
}

// delayedByColumn is a join that reports no lag to the engine. Its two sides lag by different lengths, so each column's clock records its own.
type delayedByColumn struct{ *joining }

func (j delayedByColumn) Traits() (operators.Traits, error) {
	t, err := j.joining.Traits()
	t.Lag = 0
	return t, err
}

// timedSides says how a join of two append-only streams stores their rows.
type timedSides struct {
	formats    [2]*rowFormat
	descriptor ledger.Descriptor
	layout     []string
	names      [2]string
}

// newTimedSides works out how each side is stored. The times are both nil for a join without event time, and conditions are those that
// are tested on pairs of rows. Keys and values are encoded in the order of their meanings, which no edit changes.
func newTimedSides(n *plan.Join, leftTime, rightTime expr.Expr, conditions []expr.Expr) timedSides {
	pairs, meanings := plan.JoinKeys(n).Pairs, [2]plan.Meanings{plan.MeaningsOf(n.Left), plan.MeaningsOf(n.Right)}
	equality := func(p plan.KeyPair) string {
		return meanings[0].Of(p.Left) + map[bool]string{false: " = ", true: " <=> "}[p.NullsMatch] + meanings[1].Of(p.Right)
	}
	slices.SortStableFunc(pairs, func(a, b plan.KeyPair) int { return cmp.Compare(equality(a), equality(b)) })
	s := timedSides{descriptor: describe(inputOf(n.Left), inputOf(n.Right))}
	var keys [2][]expr.Expr
	var strict []int
	for i, p := range pairs {
		keys[0], keys[1] = append(keys[0], p.Left), append(keys[1], p.Right)
		if p.NullsMatch {
			s.descriptor.NullsMatch = append(s.descriptor.NullsMatch, i)
		} else {
			strict = append(strict, i)
		}
	}
	needed, times := slices.Concat(n.Columns(), expr.Columns(conditions...)), [2]expr.Expr{leftTime, rightTime}
	for i, side := range plan.Inputs(n) {
		format, input := &rowFormat{input: side.Columns(), keys: keys[i], strict: strict}, &s.descriptor.Inputs[i]
		for _, key := range keys[i] {
			input.Keys = append(input.Keys, meanings[i].Of(key))
		}
		if times[i] != nil {
			// The time is at the index after the keys. A null there matches nothing, like a null key.
			format.time, format.strict, input.EventTime = instant(times[i]), append(slices.Clip(strict), len(pairs)), meanings[i].Of(times[i])
		}
		format.values = meanings[i].Sorted(slices.DeleteFunc(slices.Clone(format.input), func(c *expr.Column) bool { return !slices.Contains(needed, c) }))
		for _, c := range format.values {
			s.layout = append(s.layout, sideNames[i]+" "+meanings[i][c])
		}
		s.formats[i], s.names[i] = format, tablesText(side)+plan.RowsOf(side)
	}
	return s
}

var sideNames = [2]string{"left", "right"}

// isLasting reports whether a join of append-only streams keeps every row for ever: an inner join by equalities, with no
// WATERMARK. If there is a WATERMARK, a missing time bound is probably a mistake, and is refused.
func isLasting(n *plan.Join) bool {
	return n.Kind == syntax.Inner && len(plan.JoinKeys(n).Pairs) > 0 && !plan.Any(n, is[*plan.Watermark])
}

func checkStreamJoin(n *plan.Join, left, right stage) *bound {
	conditions := expr.Conjuncts(n.Condition)
	b := cmp.Or(tightestBound(conditions, left.clocks.direct(), right.clocks.direct()), tightestBound(conditions, left.clocks, right.clocks))
	switch {
	case n.Kind == plan.Single:
		syntax.Failf(n.Pos, "one stream cannot be the scalar subquery of another by event time; join them within a time bound, "+
			"use ASOF JOIN for the latest row, or leave out WATERMARK to keep every row of both")
	case isLasting(n):
		b = &bound{}
	case !plan.Any(n.Left, is[*plan.Watermark]) || !plan.Any(n.Right, is[*plan.Watermark]):
		syntax.Failf(n.Pos, "this join of two streams needs the event time of both; after each table's name, write WATERMARK ts DELAY OF INTERVAL 10 SECONDS, "+
			"leave out STREAM on one side to look rows up in it, or leave out WATERMARK to keep every row of both")
	case b == nil:
		syntax.Failf(n.Pos, "this join would keep every row of both streams for ever; bound their event times from both sides in ON, "+
			"as in AND b.ts BETWEEN a.ts AND a.ts + INTERVAL 10 MINUTES, leave out STREAM on one side to look rows up in it, "+
			"or leave out WATERMARK if every row is to be kept")
	}
	if expr.IsVolatile(n.Condition) {
		syntax.Failf(n.Pos, "the condition of a join of two streams cannot depend on the clock or on chance; test that in a query above the join")
	}
	return b
}

// waitingView returns the columns and the decoder that show the rows that a join holds: the side, the event time, and the columns of each side.
func waitingView(sides [2]*rowFormat, timed bool) (record.Schema, func() pairDecoder) {
	own := record.Schema{{Name: "side", Type: record.Type{Kind: record.String}}, {Name: "event_time", Type: record.Type{Kind: record.Timestamp}}}
	schema := slices.Clone(own)
	for i, side := range sides {
		for _, c := range side.values {
			schema = append(schema, record.Field{Name: sideNames[i] + "_" + c.Name, Type: c.T})
		}
	}
	return uniquely(schema), func() pairDecoder {
		decoder, out := newRowDecoder(slices.Concat(sides[0].values, sides[1].values), sides[0].values, sides[1].values), record.NewBatch(own)
		return func(left, right [][]byte, times []int64) (*record.Batch, error) {
			out.Reset()
			for _, row := range left {
				side := sideNames[0]
				if row == nil {
					side = sideNames[1]
				}
				out.Columns[0].AppendBytes([]byte(side))
			}
			for _, t := range times {
				if !timed {
					out.Columns[1].AppendNull()
				} else {
					out.Columns[1].Ints = append(out.Columns[1].Ints, t)
				}
			}
			return &record.Batch{Len: len(left), Columns: slices.Concat(out.Columns, decoder.decode(left, right).Columns)}, nil
		}
	}
}
