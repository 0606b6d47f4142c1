package exec

import (
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/operators"
)

// changingOver keeps window functions up to date.
func (d *declarer) changingOver(n *plan.Over, in stage, want demand) stage {
	if !slices.ContainsFunc(n.Measures, func(m plan.Measure) bool { return placeFunctions[m.Call.Name] == nil }) {
		r := ranked{Pos: n.Pos, node: n, partition: n.Partition, order: n.Order, places: n.Measures}
		return d.rank(r, &ranking{Top: int64(n.Top), Ties: !onlyNumbers(n)}, in, want)
	}

	// Other functions are computed as in a batch query, on the rows around each change: once as they were, and once as they are.
	columns, bigInt := in.Columns(), record.Type{Kind: record.BigInt}
	stretch, weight := &expr.Column{Name: "stretch", T: bigInt}, &expr.Column{Name: "weight", T: bigInt}
	format := &rowFormat{input: columns, keys: expr.Of(n.Partition), values: columns}
	op := &operators.Neighbours[*record.Batch, *record.Batch]{NewEncoder: format.changeEncoder(n.Order...), NewDecoder: stretchDecoder(columns, stretch, weight)}
	over := *n
	over.Measures = slices.Clone(n.Measures)
	for i, m := range n.Measures {
		before, after := reachOf(m)
		op.Before, op.After, over.Measures[i].Exact = max(op.Before, before), max(op.After, after), true
	}
	if m := n.Measures[0]; m.Call.Name == "session_window" && function.RowGap(m.Call) == nil { // a row's own gap may reach past its neighbours
		op.NewNear = withinGap(m.Call)
	}
	stretches := changing(d, n.Pos, n, want, in.flow, op, heldView(op, columns))
	stretches.Node = &plan.Values{Out: append(slices.Clone(columns), stretch, weight)}
	over.Input, over.Partition = stretches.Node, append(slices.Clone(n.Partition), stretch)
	weighed := d.through(d.eachBatch(&over, stretches), "Weigh", weigh(n.Columns(), over.Columns(), weight))
	return stage{changes: true, held: true, corrected: in.corrected, declare: func() *flow {
		return engine.Rejectable(weighed(), uniquely(expr.Schema(n.Columns())))
	}}
}

// reachOf returns how many rows before and after a row can affect a window function's result for that row.
func reachOf(m plan.Measure) (before, after int64) {
	class, _ := function.ClassOf(m.Call.Name)
	switch name := m.Call.Name; {
	case (name == "lag" || name == "lead") && len(m.Call.Args) == 3: // a fourth argument ignores nulls
		after = m.Call.Args[1].(*expr.Literal).Value.Ints[0]
		if name == "lag" {
			after = -after
		}
		return min(max(-after, 0), operators.AllRows), min(max(after, 0), operators.AllRows)
	// A sketch of percentiles depends on the order in which its parts were merged, and so on where a stretch begins.
	case class == function.Aggregate && m.Frame.Rows && !m.Frame.From.Unbounded && !m.Frame.To.Unbounded && !strings.Contains(name, "percentile"):
		return min(int64(max(-m.Frame.From.Rows, 0)), operators.AllRows), min(int64(max(m.Frame.To.Rows, 0)), operators.AllRows)
	}
	return operators.AllRows, operators.AllRows
}

// withinGap tests whether two rows, which are sorted by their times, are in one session.
func withinGap(session *expr.Call) func() func(earlier, later []byte) bool {
	gap := session.Args[1].(*expr.Literal).Value.Ints[0]
	return func() func(earlier, later []byte) bool {
		times := []*record.Vector{record.NewVector(session.Args[0].Type())}
		return func(earlier, later []byte) bool {
			times[0].Reset()
			keys.DecodeRow(times, earlier)
			keys.DecodeRow(times, later)
			return times[0].Ints[1] <= times[0].Ints[0]+gap
		}
	}
}

func stretchDecoder(columns []*expr.Column, stretch, weight *expr.Column) func() func(*operators.Stretches) (*record.Batch, error) {
	return func() func(*operators.Stretches) (*record.Batch, error) {
		more := []*expr.Column{stretch, weight}
		decoder := newRowDecoder(slices.Concat(columns, more), columns, more)
		return func(s *operators.Stretches) (*record.Batch, error) {
			b := decoder.decode(s.Rows, nil)
			numbers, weights := decoder.sides[1][0], decoder.sides[1][1]
			numbers.Ints, weights.Ints = append(numbers.Ints, s.Numbers...), append(weights.Ints, s.Weights...)
			return b, nil
		}
	}
}

// weigh takes each row's weight from the column weight, drops the rows of weight 0, and gives the wanted columns.
func weigh(wanted, input []*expr.Column, weight *expr.Column) operator {
	at := slices.Index(input, weight)
	return func(_ expr.Env, next push) push {
		out := newPicker(wanted, input)
		var rows []int32
		return func(b *record.Batch) error {
			weighed := record.Batch{Len: b.Len, Columns: b.Columns, Weights: b.Columns[at].Ints}
			rows = rows[:0]
			for row, weight := range weighed.Weights {
				if weight != 0 {
					rows = append(rows, int32(row))
				}
			}
			return next(out.pick(&weighed, rows))
		}
	}
}
