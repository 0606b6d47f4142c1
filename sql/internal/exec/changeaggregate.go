package exec

import (
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/aggregate"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/operators"
)

// changingAggregate retracts a group's result when it changes. Its input may change too, and then no window ever closes.
func (d *declarer) changingAggregate(n *plan.Aggregate, in stage, want demand) stage {
	if n.Window != nil {
		in = d.inWindows(n, in, want)
		n = &plan.Aggregate{Pos: n.Pos, Input: in.Node, Keys: append(slices.Clip(n.Keys), n.Window.Out), Measures: n.Measures}
	}
	op := &operators.ChangeAggregation[*record.Batch, *record.Batch]{Measures: newAggregation(n, true).Measures, Global: n.IsGlobal()}
	op.New = func() operators.ChangeAggregator[*record.Batch, *record.Batch] {
		return newChangeAggregator(n, in.changes)
	}
	view := engine.View{Columns: uniquely(expr.Schema(n.Columns())), Read: func(stored *state.Group, _ operators.Mark, emit rdd.Emit[*record.Batch]) error {
		return op.ScanResult(stored, emit)
	}}
	return d.rejectingFailures(changing(d, n.Pos, n, want, in.flow, op, view))
}

// revisions retracts the result of a window whenever the sink's mode or 'lateness' has it written again.
func (d *declarer) revisions(n *plan.Aggregate, results stage, want demand) stage {
	columns := n.Columns()
	format := &rowFormat{input: columns, keys: expr.Of(columns[:len(n.Keys)+1]), time: instant(n.Window.Out), values: columns}
	op := &operators.Revisions[*record.Batch, *record.Batch]{
		Window: function.KindOf(n.Window.Call), Lateness: want.lateness, NewEncoder: format.encoder, NewDecoder: changeDecoder(columns, columns),
	}
	results.Node = n
	s := changing(d, n.Pos, n, want, results.flow, op, engine.View{Columns: uniquely(expr.Schema(columns)), Read: op.Scan})
	s.corrected = results.corrected
	return s
}

// inWindows gives each changing row once for each of its windows, with that as a column.
func (d *declarer) inWindows(n *plan.Aggregate, in stage, want demand) stage {
	if n.Window.Call.Name == "session_window" {
		return d.inSessions(n, in, want)
	}
	listed, lists := plan.Extend(in.Node, function.Windows(n.Window.Call))
	each := &plan.Generate{Input: listed, List: lists[0], Entry: []*expr.Column{n.Window.Out}}
	each.Keep = append(slices.Clone(in.Columns()), n.Window.Out)
	return d.rowwiseOn(each, d.rowwiseOn(listed, in, want), want)
}

// inSessions computes a key's sessions again whenever one of its rows changes, since that may split or merge any of them.
func (d *declarer) inSessions(n *plan.Aggregate, in stage, want demand) stage {
	time := n.Window.Call.Args[0].(*expr.Column)
	timed := &plan.Filter{Input: in.Node, Condition: function.Must("isnotnull", time)}
	over := &plan.Over{Pos: n.Pos, Input: timed, Partition: n.Keys, Order: []plan.Order{{Column: time}}, Measures: []plan.Measure{*n.Window}}
	s := d.changingOver(over, d.rowwiseOn(timed, in, want), want)
	s.Node = over
	return s
}

type changeAggregator struct {
	*aggregator
	weights aggregate.Weights
	failed  failures
}

func newChangeAggregator(n *plan.Aggregate, retracts bool) *changeAggregator {
	a := &changeAggregator{aggregator: newAggregator(n, n.Keys, true)}
	a.leaveOut = a.failed.add
	for i, m := range n.Measures {
		// DISTINCT keeps its values in a collection even if none is retracted, so that the cost of a row does not grow with their number.
		if retracts || m.Distinct {
			a.accumulators[i] = aggregate.Retracting(function.NewAccumulator(m.Call), argumentsOf(m), m.Distinct, &a.weights)
		} else {
			a.accumulators[i] = aggregate.Widened(a.accumulators[i])
		}
	}
	return a
}

func (a *changeAggregator) Load(b *record.Batch) (operators.Rows, error) {
	a.weights.Of = b.Weights
	return a.aggregator.Load(b)
}

func (a *changeAggregator) Weight(row int) int64 { return a.weights.At(row) }

func (a *changeAggregator) Weigh(results *record.Batch, weights []int64) *record.Batch {
	results.Weights = weights
	return a.failed.attach(results)
}
