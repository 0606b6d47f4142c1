package exec

import (
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/operators"
)

type ranking = operators.Ranking[*record.Batch, *record.Batch]

// ranked is what a ranking computes: the first rows of each partition in some order.
type ranked struct {
	syntax.Pos
	node      plan.Node // identifies the state; its columns are those of the input, and then the places
	partition []*expr.Column
	order     []plan.Order
	places    []plan.Measure // calls of row_number, rank and dense_rank
}

// rank declares a ranking. The caller has set op's bounds, and rank fills in its other fields.
func (d *declarer) rank(r ranked, op *ranking, in stage, want demand) stage {
	columns := r.node.Columns()
	held := slices.DeleteFunc(slices.Clone(in.Columns()), func(c *expr.Column) bool { return !slices.Contains(columns, c) })
	format := &rowFormat{input: in.Columns(), keys: expr.Of(r.partition), values: held}
	op.AppendOnly, op.Numbered, op.NewEncoder = !in.changes, len(r.places) > 0, format.changeEncoder(r.order...)
	op.NewDecoder = rankedDecoder(columns, held, r.places)
	// With one partition, one task would get every row.
	if op.AppendOnly && len(r.partition) == 0 && op.Top > 0 && op.Top <= maxLeaders {
		early := partialTopN(&plan.Over{Input: in.Node, Order: r.order, Top: int(op.Top)})
		in.declare = d.through(in, "Top", early)
	}
	s := changing(d, r.Pos, r.node, want, in.flow, op, heldView(op, held))
	s.corrected = in.corrected
	return s
}

func rankedDecoder(columns, held []*expr.Column, places []plan.Measure) func() func(*operators.Ranked) (*record.Batch, error) {
	var numbers []*expr.Column
	for _, m := range places {
		numbers = append(numbers, m.Out)
	}
	return func() func(*operators.Ranked) (*record.Batch, error) {
		decoder := newRowDecoder(columns, held, numbers)
		return func(r *operators.Ranked) (*record.Batch, error) {
			b := decoder.decode(r.Rows, nil)
			for i, v := range decoder.sides[1] {
				number := placeFunctions[places[i].Call.Name]
				for _, place := range r.Places {
					v.Ints = append(v.Ints, number(place))
				}
			}
			b.Weights = r.Weights
			return b, nil
		}
	}
}

var placeFunctions = map[string]func(operators.Place) int64{
	"row_number": func(p operators.Place) int64 { return p.Number },
	"rank":       func(p operators.Place) int64 { return p.Rank },
	"dense_rank": func(p operators.Place) int64 { return p.DenseRank },
}

// onlyNumbers reports whether all of a node's functions are row_number, so that its Top counts rows and not ranks.
func onlyNumbers(n *plan.Over) bool {
	return !slices.ContainsFunc(n.Measures, func(m plan.Measure) bool { return m.Call.Name != "row_number" })
}

// changingDistinct gives one row for each key. Which row depends only on the key's rows, and not on the order in which they came.
func (d *declarer) changingDistinct(n *plan.Distinct, in stage, want demand) stage {
	if n.Time != nil {
		syntax.Failf(n.Pos, "WITHIN needs rows that never change, and these do; leave it out to keep one row of each key")
	}
	return d.rank(ranked{Pos: n.Pos, node: n, partition: n.Keys}, &ranking{Top: 1}, in, want)
}

// changingLimit keeps ORDER BY ... LIMIT up to date over the whole input.
func (d *declarer) changingLimit(n *plan.Limit, order []plan.Order, in stage, want demand) stage {
	op := &ranking{Skip: n.Offset, Top: n.Offset + n.Count}
	if n.Count == 0 {
		op.Skip, op.Top = 1, 1 // a Top of 0 would give all
	}
	return d.rank(ranked{Pos: n.Pos, node: n, order: order}, op, in, want)
}
