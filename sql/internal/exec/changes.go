package exec

import (
	"fmt"
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
)

// A changing stage gives batches with weights, in which a row may be retracted. Stateless operators pass the weights on. The
// files named change*.go have the stateful operators, and this file has the code that they share.

// changing returns the stage of a stateful operator over changes. A retraction must match the row that was added, so the state is
// right only for the exact plan that built it. A digest of that plan is therefore part of the descriptor.
func changing[In any](
	d *declarer, at syntax.Pos, n plan.Node, want demand,
	in func() *engine.Flow[In], op operators.Operator[In, *record.Batch], view engine.View,
) stage {
	descriptor := describe(inputOf(n))
	descriptor.Plan = plan.Digest(n)
	// These options of the sink change the rows of the windows beneath it.
	if (want.mode == operators.Update || want.lateness > 0) && plan.Any(n, is[*plan.Watermark]) {
		descriptor.Plan = ledger.Digest(fmt.Sprint(descriptor.Plan, want.mode, want.lateness))
	}
	declare := stateful(d, keyed{at, n, want.final(false), "", descriptor}, in, op, 0, view)
	return stage{Node: n, declare: declare, changes: true, held: true}
}

// heldView shows the rows that an operator holds, with how many copies it has of each. A join has two sides.
func heldView(op operators.RowHolder, sides ...[]*expr.Column) engine.View {
	copies := &expr.Column{Name: "copies", T: record.Type{Kind: record.BigInt}}
	columns := append(slices.Concat(sides...), copies)
	schema := expr.Schema(columns)
	for i := 0; len(sides) == 2 && i < len(schema)-1; i++ {
		side := sideNames[0]
		if i >= len(sides[0]) {
			side = sideNames[1]
		}
		schema[i].Name = side + "_" + schema[i].Name
	}
	return engine.View{Columns: uniquely(schema), Read: func(stored *state.Group, _ operators.Mark, emit rdd.Emit[*record.Batch]) error {
		decoder := newRowDecoder(columns, append(slices.Clip(sides), []*expr.Column{copies})...)
		for chunk := range slices.Chunk(slices.Collect(op.HeldRows(stored)), record.BatchRows) {
			rows := make([][][]byte, len(sides)+1)
			for side := range sides {
				rows[side] = make([][]byte, len(chunk))
			}
			for i, held := range chunk {
				rows[held.Side][i] = held.Row
			}
			b := decoder.decode(rows...)
			for _, held := range chunk {
				b.Columns[len(columns)-1].Ints = append(b.Columns[len(columns)-1].Ints, held.Copies)
			}
			if err := emit.One(b); err != nil {
				return err
			}
		}
		return nil
	}}
}

// checkRepeatable refuses expressions over changing rows that might not give the same value again.
func checkRepeatable(at syntax.Pos, exprs ...expr.Expr) {
	if i := slices.IndexFunc(exprs, expr.IsVolatile); i >= 0 {
		syntax.Failf(at, "%.200s depends on the clock or on chance, so a row that changes could not be retracted with the value that it had; "+
			"select such a value as a column of its own for a sink with a key, or bound the table's rows by time with the option 'ttl'", exprs[i])
	}
}

// checkRetractable is checkRepeatable for expressions that are computed again to retract a row. It also notes their calls of Go functions.
func (d *declarer) checkRetractable(at syntax.Pos, exprs ...expr.Expr) {
	checkRepeatable(at, exprs...)
	d.retractsThroughGo = d.retractsThroughGo || function.Residents(exprs) != nil
}

// changeEncoder encodes the rows of a rowFormat as changes. If it has an order, each row starts with its sort key.
type changeEncoder struct {
	*rowEncoder
	order    ordering
	members  wire.List // of the loaded rows
	sortKeys []int     // and the lengths of their sort keys
}

func (f *rowFormat) changeEncoder(order ...plan.Order) func() operators.ChangeEncoder[*record.Batch] {
	return func() operators.ChangeEncoder[*record.Batch] {
		return &changeEncoder{rowEncoder: f.newEncoder(), order: newOrdering(order, f.input)}
	}
}

func (e *changeEncoder) Load(b *record.Batch) (operators.Rows, error) {
	rows, err := e.rowEncoder.Load(b)
	data, extents, sortKeys := e.members.Data[:0], e.members.Extents[:0], e.sortKeys[:0]
	for row := range rows.Keys.Len() {
		from := len(data)
		data = e.order.appendKey(data, e.batch, row)
		sortKeys = append(sortKeys, len(data)-from)
		data = e.Append(data, row)
		extents = append(extents, wire.Extent{From: uint32(from), To: uint32(len(data))})
	}
	e.members, e.sortKeys = wire.List{Data: data, Extents: extents}, sortKeys
	return rows, err
}

func (e *changeEncoder) Change(row int) (value []byte, count, note int64) {
	return e.members.At(row), e.batch.Weight(row), int64(e.sortKeys[row])
}

// changeDecoder decodes stored rows that have the columns held, and gives the wanted columns with their weights.
func changeDecoder(wanted, held []*expr.Column) func() operators.ChangeDecoder[*record.Batch] {
	return func() operators.ChangeDecoder[*record.Batch] {
		decoder := newRowDecoder(wanted, held)
		return func(rows [][]byte, weights []int64) (*record.Batch, error) {
			b := decoder.decode(rows)
			b.Weights = weights
			return b, nil
		}
	}
}

// repeatByWeight repeats each row as many times as its weight says. There must be no retractions.
func repeatByWeight(columns []*expr.Column) operator {
	return func(_ expr.Env, next push) push {
		copies := newPicker(columns, columns)
		var rows []int32
		var out record.Batch
		pass := func(b *record.Batch) error {
			out = record.Batch{Len: b.Len, Columns: b.Columns, Origin: b.Origin}
			return next(&out)
		}
		flush := func(b *record.Batch) error {
			copies.take(0, b.Columns, rows)
			err := pass(copies.finish(b, rows))
			rows = rows[:0]
			return err
		}
		return func(b *record.Batch) error {
			if !slices.ContainsFunc(b.Weights, func(weight int64) bool { return weight != 1 }) {
				return pass(b)
			}
			for row, weight := range b.Weights {
				for range weight {
					rows = append(rows, int32(row))
					if len(rows) < record.BatchRows {
						continue
					}
					if err := flush(b); err != nil {
						return err
					}
				}
			}
			return flush(b)
		}
	}
}

// through returns a stage's rows after a stateless operator that is no node of the plan.
func (d *declarer) through(in stage, name string, op operator) func() *flow {
	return func() *flow {
		env := d.environment()
		return engine.Derive(in.flow(), func(b *engine.Batch, r *Rows) *Rows { return transform(r, name, env(b), op.task) })
	}
}

// appended returns the rows of a stage whose changes are all additions.
func (d *declarer) appended(in stage) stage {
	return stage{Node: in.Node, held: true, declare: d.through(in, "Repeat", repeatByWeight(in.Columns()))}
}

// contents returns all the rows of a changing stage in every batch.
func (d *declarer) contents(in stage, want demand) stage {
	columns := in.Columns()
	format := &rowFormat{input: columns, keys: expr.Of(columns)}
	op := &operators.Contents[*record.Batch, *record.Batch]{NewEncoder: format.changeEncoder(), NewDecoder: changeDecoder(columns, columns)}
	s := d.appended(changing(d, want.at, in.Node, want, in.flow, op, heldView(op, columns)))
	s.whole, s.revised, s.trends = true, true, trends{}
	for _, c := range columns {
		s.trends[c] = wanders
	}
	return s
}
