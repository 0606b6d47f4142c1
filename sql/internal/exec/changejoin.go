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
	checkRepeatable(n.Pos, n.Condition)
	split := plan.JoinKeys(n)
	needed := slices.Concat(n.Columns(), expr.Columns(split.Rest...))
	sides := [2]*rowFormat{{input: left.Columns()}, {input: right.Columns()}}
	for _, side := range sides {
		side.values = slices.DeleteFunc(slices.Clone(side.input), func(c *expr.Column) bool { return !slices.Contains(needed, c) })
	}
	for i, p := range split.Pairs {
		sides[0].keys, sides[1].keys = append(sides[0].keys, p.Left), append(sides[1].keys, p.Right)
		if !p.NullsMatch {
			sides[0].strict, sides[1].strict = append(sides[0].strict, i), append(sides[1].strict, i)
		}
	}
	kinds := func(kinds ...syntax.JoinKind) bool { return slices.Contains(kinds, n.Kind) }
	op := &operators.ChangeJoin[*record.Batch, *record.Batch, *record.Batch]{
		Pairs: !kinds(syntax.Semi, syntax.Anti, plan.Mark), Single: kinds(plan.Single),
		Unmatched: [2]bool{!kinds(syntax.Inner, syntax.Right, syntax.Semi), kinds(syntax.Right, syntax.Full)},
		Matched:   [2]bool{kinds(syntax.Semi, plan.Mark)},
		NewLeft:   sides[0].changeEncoder(), NewRight: sides[1].changeEncoder(),
	}

	// An inner join leaves the rest of its condition to a filter, which can reject a pair on which it fails.
	held, filtered := *n, len(split.Rest) > 0 && n.Kind == syntax.Inner
	if filtered {
		held.Keep = append(plan.Keep{}, slices.Concat(sides[0].values, sides[1].values)...)
	} else if len(split.Rest) > 0 {
		op.NewCondition = pairsTest(function.And(split.Rest...), sides)
	}
	op.NewDecoder = joinedDecoder(&held, sides)
	both := func() *engine.Flow[operators.Either[*record.Batch, *record.Batch]] {
		return engine.Both(left.flow(), right.flow())
	}
	s := changing(d, n.Pos, &held, want, both, op, heldView(operators.KindChangeJoin, sides[0].values, sides[1].values))
	s.corrected = left.corrected || right.corrected
	if filtered {
		s = d.rowwiseOn(&plan.Filter{Input: &held, Condition: function.And(split.Rest...), Keep: append(plan.Keep{}, n.Columns()...)}, s, want)
	}
	if !left.changes && !right.changes && kinds(syntax.Inner, syntax.Semi) {
		return d.appended(s)
	}
	return s
}

func joinedDecoder(n *plan.Join, sides [2]*rowFormat) func() func(*operators.Joined) (*record.Batch, error) {
	columns, marks := n.Columns(), []*expr.Column(nil)
	if n.Matched != nil {
		marks = []*expr.Column{n.Matched}
	}
	return func() func(*operators.Joined) (*record.Batch, error) {
		decoder := newRowDecoder(columns, sides[0].values, sides[1].values, marks)
		return func(j *operators.Joined) (*record.Batch, error) {
			b := decoder.decode(j.Left, j.Right, nil)
			for i := 0; marks != nil && i < len(j.Matched); i++ {
				mark := decoder.sides[2][0]
				mark.Ints = append(mark.Ints, 0)
				if j.Matched[i] {
					mark.Ints[i] = 1
				}
			}
			b.Weights = j.Weights
			return b, nil
		}
	}
}
