package exec

import (
	"slices"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/aggregate"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

type aggregation = operators.Aggregation[*record.Batch, *record.Batch]

// newAggregation describes n to the keyed operator. Keys are encoded in the order of
// their meanings, so that state does not depend on the order of GROUP BY.
func newAggregation(n *plan.Aggregate, streams bool) *aggregation {
	meanings := plan.MeaningsOf(n.Input)
	sorted := meanings.Sorted(n.Keys)
	a := &aggregation{New: func() operators.Aggregator[*record.Batch, *record.Batch] { return newAggregator(n, sorted, streams) }}
	for _, m := range n.Measures {
		a.Measures = append(a.Measures, meanings.OfMeasure(m))
	}
	if n.Window != nil {
		a.Window = function.KindOf(n.Window.Call)
		gap := function.RowGap(n.Window.Call)
		if gap != nil {
			a.RowGap = meanings.Of(gap)
		}
	}
	return a
}

func newAccumulator(m plan.Measure) aggregate.Accumulator {
	a := function.NewAccumulator(m.Call)
	if m.Exact {
		a = aggregate.Exact(a, argumentsOf(m))
	}
	if !m.Distinct {
		return a
	}
	return aggregate.Distinct(a, argumentsOf(m))
}

func argumentsOf(m plan.Measure) record.Schema {
	args := make(record.Schema, len(m.Call.Args))
	for i, arg := range m.Call.Args {
		args[i].Type = arg.Type()
	}
	return args
}

type aggregator struct {
	*plan.Aggregate
	accumulators []aggregate.Accumulator
	keyColumns   []*expr.Column // in the order of their encoding
	streams      bool           // its totals are a pipeline's state

	inputs   *expr.Evaluator // the keys, each measure's arguments, then the window's second argument and its time
	by, args []*record.Vector
	keys     *record.Vector
	rows     int
	slots    []int32

	out     *record.Batch
	outKeys []*record.Vector // in the order of their encoding
	// leaveOut, if it is set, is called for each group whose result fails. That result is then null, and is not an error.
	leaveOut func(group int, message string)
}

func newAggregator(n *plan.Aggregate, keys []*expr.Column, streams bool) *aggregator {
	a := &aggregator{
		Aggregate: n, keyColumns: keys, streams: streams,
		keys: record.NewVector(record.Type{Kind: record.Binary}), out: record.NewBatch(expr.Schema(n.Columns())),
	}
	a.outKeys = record.Gather(nil, a.out.Columns, positions(keys, n.Keys))
	inputs := expr.Of(keys)
	for _, m := range n.Measures {
		a.accumulators, inputs = append(a.accumulators, newAccumulator(m)), append(inputs, m.Call.Args...)
	}
	if n.Window != nil {
		inputs = append(inputs, n.Window.Call.Args[1], n.Window.Call.Args[0])
	}
	a.inputs = expr.NewEvaluator(inputs, n.Input.Columns(), expr.Env{})
	return a
}

func (a *aggregator) Accumulators() []operators.Accumulator {
	all := make([]operators.Accumulator, len(a.accumulators))
	for i, accumulator := range a.accumulators {
		all[i] = accumulator
	}
	return all
}

func (a *aggregator) Load(b *record.Batch) (operators.Rows, error) {
	inputs, _ := a.inputs.Eval(b) // columns and literals cannot fail
	a.by, a.args = inputs[:len(a.Keys)], inputs[len(a.Keys):]
	a.rows = b.Len
	if a.IsGlobal() {
		keys.Encode(a.keys, nil, min(b.Len, 1)) // one row stands for all, which saves hashing the others
	} else {
		keys.Encode(a.keys, inputs[:len(a.Keys)], b.Len)
	}
	rows := operators.Rows{Keys: a.keys, Origin: b.Origin}
	if a.Window != nil {
		rows.Times = inputs[len(inputs)-1].Ints
		if function.RowGap(a.Window.Call) != nil {
			rows.Gaps = inputs[len(inputs)-2].Ints
		}
	}
	return rows, nil
}

// slotOfEach expands the single slot of a global aggregate to one slot for each loaded row.
func (a *aggregator) slotOfEach(slots []int32) []int32 {
	if len(slots) >= a.rows {
		return slots
	}
	a.slots = slices.Grow(a.slots[:0], a.rows)[:a.rows]
	for i := range a.slots {
		a.slots[i] = slots[0]
	}
	return a.slots
}

func (a *aggregator) Add(slots []int32) error {
	slots, args := a.slotOfEach(slots), a.args
	for i, m := range a.Measures {
		if err := a.accumulators[i].Add(slots, args[:len(m.Call.Args)]); err != nil {
			return a.inputFailure(i, a.by, slots, err)
		}
		args = args[len(m.Call.Args):]
	}
	return nil
}

func (a *aggregator) Results(groups [][]byte, spans []windows.Span) (*record.Batch, error) {
	a.out.Reset()
	a.out.Len = len(groups)
	keys.DecodeRows(a.outKeys, groups)
	for _, span := range spans {
		function.AppendWindow(a.out.Columns[len(a.Keys)], span)
	}
	return a.out, a.appendMeasures(0, int32(len(groups)))
}

// appendMeasures adds the results of the slots from up to to.
func (a *aggregator) appendMeasures(from, to int32) error {
	for i, out := range a.out.Columns[len(a.out.Columns)-len(a.Measures):] {
		for slot := from; slot < to; slot++ {
			err := a.accumulators[i].Result(out, slot)
			if err == nil {
				continue
			}
			err = a.failure(i, keyText(a.Keys, a.out.Columns, int(slot-from)), err)
			if a.leaveOut == nil {
				return err
			}
			out.AppendNull()
			a.leaveOut(int(slot), err.Error())
		}
	}
	return nil
}
