package exec

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/engine"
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
	b := checkStreamJoin(n, left, right)
	split, meanings := plan.JoinKeys(n), [2]plan.Meanings{plan.MeaningsOf(n.Left), plan.MeaningsOf(n.Right)}
	rest := slices.DeleteFunc(split.Rest, func(e expr.Expr) bool { return slices.Contains(b.conditions, e) })

	// Keys and values are encoded in the order of their meanings, which no edit changes.
	equality := func(p plan.KeyPair) string {
		return meanings[0].Of(p.Left) + map[bool]string{false: " = ", true: " <=> "}[p.NullsMatch] + meanings[1].Of(p.Right)
	}
	slices.SortStableFunc(split.Pairs, func(a, b plan.KeyPair) int { return cmp.Compare(equality(a), equality(b)) })
	descriptor := describe(inputOf(n.Left), inputOf(n.Right))
	leftInput, rightInput := &descriptor.Inputs[0], &descriptor.Inputs[1]
	sides := [2]*rowFormat{{input: n.Left.Columns()}, {input: n.Right.Columns()}}
	var strict []int
	for i, p := range split.Pairs {
		sides[0].keys, sides[1].keys = append(sides[0].keys, p.Left), append(sides[1].keys, p.Right)
		leftInput.Keys, rightInput.Keys = append(leftInput.Keys, meanings[0].Of(p.Left)), append(rightInput.Keys, meanings[1].Of(p.Right))
		if p.NullsMatch {
			descriptor.NullsMatch = append(descriptor.NullsMatch, i)
		} else {
			strict = append(strict, i)
		}
	}
	if !lasting {
		sides[0].time, sides[1].time = instant(b.left), instant(b.right)
		// A row with no time, which comes after the keys, matches nothing either.
		strict = append(strict, len(split.Pairs))
		leftInput.EventTime, rightInput.EventTime = meanings[0].Of(b.left), meanings[1].Of(b.right)
	}
	sides[0].strict, sides[1].strict = strict, strict

	op := &joining{
		Lower: time.Duration(b.lower) * time.Microsecond, Upper: time.Duration(b.upper) * time.Microsecond,
		OuterLeft: n.Kind != syntax.Inner && n.Kind != syntax.Right, OuterRight: n.Kind == syntax.Right || n.Kind == syntax.Full,
		Sides: [2]string{tablesText(n.Left) + plan.RowsOf(n.Left), tablesText(n.Right) + plan.RowsOf(n.Right)}, Lasting: lasting, NewLeft: sides[0].encoder, NewRight: sides[1].encoder,
	}
	needed := slices.Concat(n.Columns(), expr.Columns(rest...))
	for i, side := range sides {
		side.values = meanings[i].Sorted(slices.DeleteFunc(slices.Clone(side.input), func(c *expr.Column) bool { return !slices.Contains(needed, c) }))
		for _, c := range side.values {
			op.Layout = append(op.Layout, sideNames[i]+" "+meanings[i][c])
		}
	}
	if op.NewDecoder = pairsDecoder(n, sides); len(rest) > 0 {
		op.NewCondition = pairsTest(function.And(rest...), sides)
	}

	l, _ := left.clocks.of(b.left)
	r, _ := right.clocks.of(b.right)
	// The pairs of two closed windows all come in the batch that closes the second.
	closed := n.Kind == syntax.Inner && l.closed && r.closed && b.lower == b.upper
	both := func() *engine.Flow[operators.Either[*record.Batch, *record.Batch]] {
		return engine.Both(left.flow(), right.flow())
	}
	return stage{
		held: true, clocks: right.clocks.heldBy(r, closed, left.clocks.heldBy(l, closed, clocks{})),
		declare: stateful(d, keyed{n.Pos, n, want.final(false), n.View, descriptor}, both, op, max(l.behind, r.behind), waitingView(*op, sides)),
	}
}

var sideNames = [2]string{"left", "right"}

// isLasting reports whether a join keeps every row, as a DISTINCT without event time keeps every key.
// With a watermark, a missing bound is likelier to be a mistake.
func isLasting(n *plan.Join) bool {
	return n.Kind == syntax.Inner && len(plan.JoinKeys(n).Pairs) > 0 && !plan.Any(n, is[*plan.Watermark])
}

func checkStreamJoin(n *plan.Join, left, right stage) *bound {
	b := tightestBound(expr.Conjuncts(n.Condition), left.clocks, right.clocks)
	switch {
	case n.Kind == syntax.Semi || n.Kind == plan.Mark || n.Kind == plan.Single:
		syntax.Failf(n.Pos, "one stream cannot be looked up in another by event time; join them within a time bound, "+
			"and write SELECT DISTINCT if a row must come only once, or leave out WATERMARK to keep every row of both")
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

func pairsDecoder(n *plan.Join, sides [2]*rowFormat) func() pairDecoder {
	columns := n.Columns()
	return func() pairDecoder {
		decoder := newRowDecoder(columns, sides[0].values, sides[1].values)
		var alone, none [][]byte
		return func(left, right [][]byte, _ []int64) (*record.Batch, error) {
			if n.Kind != syntax.Anti {
				return decoder.decode(left, right), nil
			}
			alone, none = alone[:0], none[:0]
			for i, row := range left {
				if right[i] == nil {
					alone, none = append(alone, row), append(none, nil)
				}
			}
			return decoder.decode(alone, none), nil
		}
	}
}

func pairsTest(condition expr.Expr, sides [2]*rowFormat) func() func(left, right [][]byte) ([]int32, error) {
	read := expr.Columns(condition)
	return func() func(left, right [][]byte) ([]int32, error) {
		decoder, test := newRowDecoder(read, sides[0].values, sides[1].values), expr.NewEvaluator([]expr.Expr{condition}, read, expr.Env{})
		var passed []int32
		return func(left, right [][]byte) ([]int32, error) {
			values, failures := test.Eval(decoder.decode(left, right))
			if len(failures) > 0 {
				return nil, fmt.Errorf("the condition of a join: %w", failures[0].Err)
			}
			passed = trueRows(passed, values[0])
			return passed, nil
		}
	}
}

// waitingView shows the rows that a join holds: the side, the event time, and the columns of each side.
func waitingView(op joining, sides [2]*rowFormat) engine.View {
	own := record.Schema{{Name: "side", Type: record.Type{Kind: record.String}}, {Name: "event_time", Type: record.Type{Kind: record.Timestamp}}}
	schema := slices.Clone(own)
	for i, side := range sides {
		for _, c := range side.values {
			schema = append(schema, record.Field{Name: sideNames[i] + "_" + c.Name, Type: c.T})
		}
	}
	op.NewDecoder = func() pairDecoder {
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
				if op.Lasting {
					out.Columns[1].AppendNull()
				} else {
					out.Columns[1].Ints = append(out.Columns[1].Ints, t)
				}
			}
			return &record.Batch{Len: len(left), Columns: slices.Concat(out.Columns, decoder.decode(left, right).Columns)}, nil
		}
	}
	return engine.View{Columns: uniquely(schema), Read: op.Scan}
}
