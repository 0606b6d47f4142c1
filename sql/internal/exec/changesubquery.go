package exec

import (
	"errors"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

var errManyRows = errors.New("a subquery that is used as a value gave more than one row")

// countedSubquery joins a scalar subquery that may give more than one row at times. It counts the
// subquery's rows by key, and rejects a left row while that count is over 1.
func (d *declarer) countedSubquery(n *plan.Join, split plan.Keys, left, right stage, want demand) stage {
	if len(split.Rest) > 0 {
		n, right = d.forEachValue(n, left, right, want)
		split = plan.JoinKeys(n)
	}
	var keys []expr.Expr
	for _, pair := range split.Pairs {
		keys = append(keys, pair.Right)
	}
	keyed, keyColumns := plan.Extend(right.Node, keys...)
	if keyed != right.Node {
		right = d.rowwiseOn(keyed, right, want)
	}
	count := &expr.Column{Name: "count", T: record.Type{Kind: record.BigInt}}
	groups := &plan.Aggregate{Pos: n.Pos, Input: keyed, Keys: expr.Columns(expr.Of(keyColumns)...)}
	groups.Measures = []plan.Measure{{Out: count, Call: function.Must("count", expr.Int(record.Int, 1)).(*expr.Call)}}
	var values, firsts []*expr.Column
	for _, c := range n.Right.Columns() {
		if slices.Contains(n.Columns(), c) && !slices.Contains(groups.Keys, c) {
			first := &expr.Column{Name: c.Name, T: c.T}
			values, firsts = append(values, c), append(firsts, first)
			groups.Measures = append(groups.Measures, plan.Measure{Out: first, Call: function.Must("first", c).(*expr.Call)})
		}
	}
	joined := &plan.Join{Pos: n.Pos, Kind: syntax.Left, Left: n.Left, Right: groups}
	var equalities []expr.Expr
	for i, pair := range split.Pairs {
		equalities = append(equalities, function.Must(map[bool]string{false: "=", true: "<=>"}[pair.NullsMatch], pair.Left, keyColumns[i]))
	}
	joined.Condition = function.And(equalities...)
	for _, c := range n.Columns() {
		joined.Keep = append(joined.Keep, expr.Substitute(c, values, expr.Of(firsts)).(*expr.Column))
	}
	joined.Keep = append(joined.Keep, count)
	s := d.changingJoin(joined, left, d.changingAggregate(groups, right, want), want)
	s.declare = d.through(s, "Check the count", withOneRow(joined.Keep))
	return s
}

// forEachValue rewrites a join so that its condition has only equalities, and returns the new join and its right side. The
// new right side holds the matches of each distinct value of the left columns that the condition reads.
func (d *declarer) forEachValue(n *plan.Join, left, right stage, want demand) (*plan.Join, stage) {
	read := slices.DeleteFunc(expr.Columns(n.Condition), func(c *expr.Column) bool { return !slices.Contains(n.Left.Columns(), c) })
	different := &plan.Aggregate{Pos: n.Pos, Input: n.Left, Keys: read}
	values := &plan.Project{Input: different, Out: expr.NewColumns(expr.Schema(read)), Exprs: expr.Of(read)}
	matches := &plan.Join{Pos: n.Pos, Kind: syntax.Inner, Left: values, Right: n.Right, Condition: expr.Substitute(n.Condition, read, expr.Of(values.Out))}
	right = d.changingJoin(matches, d.rowwiseOn(values, d.changingAggregate(different, left, want), want), right, want)
	right.Node = matches

	var same []expr.Expr
	for i, c := range read {
		same = append(same, function.Must("<=>", c, values.Out[i]))
	}
	return &plan.Join{Pos: n.Pos, Kind: plan.Single, Left: n.Left, Right: matches, Condition: function.And(same...), Keep: append(plan.Keep{}, n.Columns()...)}, right
}

// withOneRow drops the last column, which is a count, and rejects the rows whose count is over 1.
func withOneRow(columns []*expr.Column) operator {
	return func(_ expr.Env, next push) push {
		out := newPicker(columns[:len(columns)-1], columns)
		var rows []int32
		return func(b *record.Batch) error {
			counts := b.Columns[len(columns)-1]
			rows = rows[:0]
			for row := range b.Len {
				if counts.IsNull(row) || counts.Ints[row] == 1 {
					rows = append(rows, int32(row))
				} else if err := b.Origin.RejectOrFail(row, record.Failed, errManyRows); err != nil {
					return err
				}
			}
			return next(out.pick(b, rows))
		}
	}
}
