package exec

import (
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/operators"
)

// changingJoin keeps all the rows of both sides, and so needs no bound in time.
func (d *declarer) changingJoin(n *plan.Join, left, right stage, want demand) stage {
	if n.Kind == plan.AsOf {
		return d.changingAsOfJoin(n, left, right, want)
	}
	d.checkRetractable(n.Pos, n.Condition)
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
	s := changing(d, n.Pos, &held, want, bothOf(inputs[0], inputs[1]), op, heldView(op, sides[0].values, sides[1].values))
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

// rightColumns returns the right side's column in each of a join's equalities, or nil where that side is not a plain column.
func rightColumns(keys plan.Keys) (columns []*expr.Column) {
	for _, pair := range keys.Pairs {
		columns = append(columns, columnOf(pair.Right))
	}
	return columns
}
