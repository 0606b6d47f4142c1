package exec

import (
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/operators"
)

// changingJoin keeps all the rows of both sides, and so needs no bound in time.
func (d *declarer) changingJoin(n *plan.Join, left, right stage, want demand) stage {
	if n.Kind == plan.AsOf {
		return d.changingAsOfJoin(n, left, right, want)
	}
	checkRepeatable(n.Pos, n.Condition)
	split := plan.JoinKeys(n)
	if n.Kind == plan.Single && !isUnique(n.Right, rightColumns(split)) {
		return d.countedSubquery(n, split, left, right, want)
	}
	n = asSemiJoin(n, split)
	by, rest := orderingInequality(n, split)
	inputs, needed := [2]stage{left, right}, slices.Concat(n.Columns(), expr.Columns(rest...))
	var sides [2]*rowFormat
	var orders [2][]plan.Order
	for i := range sides {
		if by.Inequality != operators.NoInequality {
			orders[i] = make([]plan.Order, 1)
			inputs[i], orders[i][0] = d.orderedBy(by, i, inputs[i], want)
			needed = append(needed, orders[i][0].Column)
		}
		sides[i] = &rowFormat{input: inputs[i].Columns()}
		sides[i].values = slices.DeleteFunc(slices.Clone(sides[i].input), func(c *expr.Column) bool { return !slices.Contains(needed, c) })
		for _, order := range orders[i] { // a null is neither greater nor less
			sides[i].strict = []int{len(split.Pairs) + slices.Index(sides[i].values, order.Column)}
		}
	}
	for i, p := range split.Pairs {
		sides[0].keys, sides[1].keys = append(sides[0].keys, p.Left), append(sides[1].keys, p.Right)
		if !p.NullsMatch {
			sides[0].strict, sides[1].strict = append(sides[0].strict, i), append(sides[1].strict, i)
		}
	}
	kinds := func(kinds ...syntax.JoinKind) bool { return slices.Contains(kinds, n.Kind) }
	op := &operators.ChangeJoin[*record.Batch, *record.Batch, *record.Batch]{
		Pairs:      !kinds(syntax.Semi, syntax.Anti, plan.Mark),
		Unmatched:  givesUnmatched(n),
		Matched:    [2]bool{kinds(syntax.Semi, plan.Mark)},
		Inequality: by.Inequality,
		NewLeft:    sides[0].changeEncoder(orders[0]...), NewRight: sides[1].changeEncoder(orders[1]...),
	}

	// An inner join leaves the rest of its condition to a filter, which can reject a pair on which it fails.
	held, filtered := *n, len(rest) > 0 && n.Kind == syntax.Inner
	if filtered {
		held.Keep = append(plan.Keep{}, slices.Concat(sides[0].values, sides[1].values)...)
	} else if len(rest) > 0 {
		op.NewCondition = lenientTest(function.And(rest...), sides)
	}
	op.NewDecoder = joinedDecoder(&held, sides)
	both := func() *engine.Flow[operators.Either[*record.Batch, *record.Batch]] {
		return engine.Both(inputs[0].flow(), inputs[1].flow())
	}
	s := changing(d, n.Pos, &held, want, both, op, heldView(op, sides[0].values, sides[1].values))
	s.corrected = left.corrected || right.corrected
	if op.NewCondition != nil {
		s = d.rejectingFailures(s)
	}
	if filtered {
		s = d.rowwiseOn(&plan.Filter{Input: &held, Condition: function.And(rest...), Keep: append(plan.Keep{}, n.Columns()...)}, s, want)
	}
	if !left.changes && !right.changes && kinds(syntax.Inner, syntax.Semi) {
		return d.appended(s)
	}
	return s
}

// givesUnmatched reports, for each side of a join, whether a row with no match is a result.
func givesUnmatched(n *plan.Join) [2]bool {
	return [2]bool{n.Kind != syntax.Inner && n.Kind != syntax.Right && n.Kind != syntax.Semi, n.Kind == syntax.Right || n.Kind == syntax.Full}
}

// lenientTest is the condition of a join that leaves out the pairs on which it fails.
func lenientTest(condition expr.Expr, sides [2]*rowFormat) func() func(left, right [][]byte) ([]int32, []operators.FailedPair, error) {
	read := expr.Columns(condition)
	return func() func(left, right [][]byte) ([]int32, []operators.FailedPair, error) {
		decoder, test := newRowDecoder(read, sides[0].values, sides[1].values), expr.NewEvaluator([]expr.Expr{condition}, read, expr.Env{})
		var passed []int32
		return func(left, right [][]byte) (_ []int32, failed []operators.FailedPair, _ error) {
			values, failures := test.Eval(decoder.decode(left, right))
			passed = trueRows(passed, values[0])
			for _, f := range failures {
				passed = slices.DeleteFunc(passed, func(row int32) bool { return int(row) == f.Row })
				failed = append(failed, operators.FailedPair{At: f.Row, Message: "the condition of a join: " + f.Err.Error()})
			}
			return passed, failed, nil
		}
	}
}

// rightColumns returns the columns of the right side whose values a join's equalities fix.
func rightColumns(keys plan.Keys) (columns []*expr.Column) {
	for _, pair := range keys.Pairs {
		columns = append(columns, columnOf(pair.Right))
	}
	return columns
}

func joinedDecoder(n *plan.Join, sides [2]*rowFormat) func() func(*operators.Joined) (*record.Batch, error) {
	columns, marks := n.Columns(), []*expr.Column(nil)
	if n.Matched != nil {
		marks = []*expr.Column{n.Matched}
	}
	return func() func(*operators.Joined) (*record.Batch, error) {
		decoder := newRowDecoder(columns, sides[0].values, sides[1].values, marks)
		var failed failures
		return func(j *operators.Joined) (*record.Batch, error) {
			b := decoder.decode(j.Left, j.Right, nil)
			for i := 0; marks != nil && i < len(j.Matched); i++ {
				mark := decoder.sides[2][0]
				mark.Ints = append(mark.Ints, 0)
				if j.Matched[i] {
					mark.Ints[i] = 1
				}
			}
			for _, pair := range j.Failed {
				failed.add(pair.At, pair.Message)
			}
			b.Weights = j.Weights
			return failed.attach(b), nil
		}
	}
}
