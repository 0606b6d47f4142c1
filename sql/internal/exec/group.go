package exec

import (
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/keys"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/stream/operators"
)

// A task of a batch query sees far more rows than one of a stream, so it first folds them in a
// table that holds more groups than the keyed operator's, and encodes a key only once a group.
// Without it, grouping takes 1.4 times the CPU by two short strings, and 1.1 times by 500,000 integers.
const (
	maxFoldedGroups   = 1 << 20
	maxFoldedKeyBytes = 32 << 20
)

// foldable lists the aggregates that keep little for a group, however many rows it has.
var foldable = []string{"count", "count_if", "sum", "avg", "min", "max", "first", "last", "bool_and", "bool_or"}

// A piece is some rows, or else the partial results of some groups.
type piece struct {
	rows     *record.Batch
	keys     *record.Vector
	partials []wire.List // by measure
}

// group aggregates all of a batch query's rows by their keys.
func (q *Query) group(n *plan.Aggregate, in *Rows) *Rows {
	plain := newAggregation(n)
	if n.Window != nil || slices.ContainsFunc(n.Measures, func(m plan.Measure) bool { return m.Distinct || !slices.Contains(foldable, m.Call.Name) }) {
		return plain.Batch(in, q.partitions)
	}
	sorted := plan.MeaningsOf(n.Input).Sorted(n.Keys)
	pieces := rdd.Transform(in, "fold", func(_ *rdd.Task, in partition, emit rdd.Emit[piece]) error {
		f := &folder{aggregator: newAggregator(n, sorted), emit: emit}
		if err := in.Each(f.fold); err != nil {
			return err
		}
		return f.drain()
	})
	merging := &operators.Aggregation[piece, *record.Batch]{Measures: plain.Measures, New: func() operators.Aggregator[piece, *record.Batch] {
		return &merger{aggregator: newAggregator(n, sorted)}
	}}
	return merging.Batch(pieces, q.partitions)
}

// folder has the key of each of its groups in the aggregator's keys.
type folder struct {
	*aggregator
	emit    rdd.Emit[piece]
	groups  keys.Numbers
	cursor  keys.Cursor
	folded  int  // rows, since the table was last empty
	passing bool // folding did not shrink the rows by a third, so the rest pass as they are
}

func (f *folder) fold(b *record.Batch) error {
	if f.passing {
		return f.emit.One(piece{rows: b})
	}
	inputs, _ := f.inputs.Eval(b) // columns and literals cannot fail
	by, count := inputs[:len(f.Keys)], f.keys.Len()
	slots := f.groups.Add(&f.cursor, by, b.Len)
	for row, slot := range slots {
		if int(slot) == count {
			f.keys.Data, count = keys.AppendRow(f.keys.Data, by, row), count+1
			f.keys.EndBytes()
		}
	}
	f.resize(count)
	f.args, f.folded = inputs[len(by):], f.folded+b.Len
	if err := f.Add(slots); err != nil || count < maxFoldedGroups && len(f.keys.Data) < maxFoldedKeyBytes {
		return err
	}
	f.passing = 2*f.folded < 3*count
	return f.drain()
}

func (f *folder) resize(groups int) {
	for _, a := range f.accumulators {
		a.Resize(groups)
	}
}

// drain passes on the groups, and empties the table.
func (f *folder) drain() error {
	p := piece{keys: record.NewVector(f.keys.Type), partials: make([]wire.List, len(f.accumulators))}
	for from := 0; from < f.keys.Len(); from += record.BatchRows {
		to := min(from+record.BatchRows, f.keys.Len())
		p.keys.Reset()
		p.keys.AppendRange(f.keys, from, to)
		for i, a := range f.accumulators {
			partials := &p.partials[i]
			partials.Reset()
			for slot := from; slot < to; slot++ {
				partials.Data = a.Append(partials.Data, int32(slot))
				partials.End()
			}
		}
		if err := f.emit.One(p); err != nil {
			return err
		}
	}
	f.keys.Reset()
	f.resize(0)
	f.groups, f.folded = keys.Numbers{}, 0
	return nil
}

// merger is an aggregator that takes partial results too.
type merger struct {
	*aggregator
	loaded piece
}

func (m *merger) Load(p piece) (operators.Rows, error) {
	if m.loaded = p; p.rows != nil {
		return m.aggregator.Load(p.rows)
	}
	return operators.Rows{Keys: p.keys}, nil
}

func (m *merger) Add(slots []int32) error {
	if m.loaded.rows != nil {
		return m.aggregator.Add(slots)
	}
	for i, a := range m.accumulators {
		if err := a.Merge(slots, m.loaded.partials[i]); err != nil {
			return err
		}
	}
	return nil
}
