package exec

import (
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/internal/spill"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
)

// A task aggregates up to maxFoldedGroups groups before it passes their partial results on. If that has hardly reduced its
// rows, it continues with only fewGroups at a time, a table that fits in the processor's cache.
const maxFoldedGroups, fewGroups = 1 << 20, 1 << 12

// bytesPerGroup is about what a table takes for each key column and each measure of a group.
const bytesPerGroup = 40

// fixedSize lists the aggregates that keep no more than a few values for a group, however many rows it has.
var fixedSize = strings.Fields(`count count_if sum avg try_sum try_avg min max first last bool_and bool_or bit_and bit_or bit_xor
	min_by max_by stddev stddev_pop variance var_pop skewness kurtosis covar_samp covar_pop corr regr_slope regr_intercept regr_r2 regr_sxx regr_syy regr_sxy`)

// grouping is an aggregate of a batch query that has no window. Unlike a stream's, it keeps its keys as columns and never encodes them.
type grouping struct {
	*plan.Aggregate
	partials []*expr.Column // the keys, and then each measure's partial result as bytes
	grows    []bool         // for each measure, whether a group's partial result grows with its input
}

// group folds each partition's rows by key, shuffles the partial results, and merges them.
func (q *Query) group(n *plan.Aggregate, in *Rows) *Rows {
	g := &grouping{Aggregate: n, partials: slices.Clone(n.Keys)}
	for _, m := range n.Measures {
		varies := func(arg expr.Expr) bool { return arg.Type().Layout() >= record.InBytes }
		g.partials = append(g.partials, &expr.Column{Name: m.Out.Name, T: record.Type{Kind: record.Binary}})
		g.grows = append(g.grows, m.Distinct || !slices.Contains(fixedSize, m.Call.Name) || m.Call.Name != "count" && slices.ContainsFunc(m.Call.Args, varies))
	}
	partitions := q.partitionsFor(q.sizes.Bytes(n) + bytesPerGroup*float64(len(g.partials))*q.sizes.Rows(n))
	if q.isFew(n.Input, in) {
		partitions = 1
	}
	partials := exchange(q.transform(in, "Fold", g.fold), g.partials, expr.Of(n.Keys), partitions)
	return q.coalesce(q.transform(partials, plan.Describe(n), func(t *rdd.Task, _ expr.Env, in partition, next push) error {
		return g.merge(t, in, 0, next)
	}))
}

func (g *grouping) fold(t *rdd.Task, _ expr.Env, in partition, next push) error {
	table, maxGroups, folded := g.newTable(), maxFoldedGroups, 0
	err := in.Each(func(b *record.Batch) error {
		folded += b.Len
		err := table.addRows(b)
		if err != nil || table.keys.Len < maxGroups && table.size() < allowanceOf(t) {
			return err
		}
		if 2*folded < 3*table.keys.Len {
			maxGroups = fewGroups
		}
		folded = 0
		return table.drain(next)
	})
	if err != nil {
		return err
	}
	return table.drain(next)
}

// merge merges the partial results in a partition, and gives each group's result. If the groups do not fit in memory, it spills them by key.
func (g *grouping) merge(t *rdd.Task, in partition, splits int, next push) error {
	table := g.newTable()
	var overflow *buckets
	err := in.Each(func(b *record.Batch) error {
		err := table.addPartials(b)
		if err != nil || table.keys.Len == 1 || table.size() < spill.Allowance(allowanceOf(t), splits) {
			return err
		}
		if overflow == nil {
			overflow = newBuckets(t, g.partials, expr.Of(g.Keys), splits)
		}
		return table.drain(overflow.add)
	})
	if overflow != nil {
		defer overflow.free()
	}
	switch {
	case err != nil:
		return err
	case overflow == nil:
		return table.results(next)
	}
	err = table.drain(overflow.add)
	if err == nil {
		err = overflow.seal()
	}
	for i := 0; i < spill.BucketCount && err == nil; i++ {
		err = g.merge(t, overflow.part(i), splits+1, next)
	}
	return err
}

// groupTable has a slot in each accumulator for each of its keys.
type groupTable struct {
	*grouping
	aggregator *aggregator
	keys       *record.Batch
	numbers    keys.Numbers
	cursor     keys.Cursor
	kept       int // bytes of input to the measures whose partial results grow

	added  []int32
	merged wire.List
}

func (g *grouping) newTable() *groupTable {
	return &groupTable{grouping: g, aggregator: newAggregator(g.Aggregate, g.Keys, false), keys: record.NewBatch(expr.Schema(g.Keys))}
}

func (t *groupTable) size() int {
	return t.keys.Size() + bytesPerGroup*len(t.partials)*t.keys.Len + 3*t.kept
}

// slotsOf gives each of some rows the slot of its key.
func (t *groupTable) slotsOf(by []*record.Vector, rows int) []int32 {
	slots := t.numbers.Add(&t.cursor, by, rows)
	t.added = t.added[:0]
	next := int32(t.keys.Len)
	for row, slot := range slots {
		if slot == next {
			t.added, next = append(t.added, int32(row)), next+1
		}
	}
	for i, v := range t.keys.Columns {
		v.AppendRows(by[i], t.added)
	}
	t.resize(int(next))
	return slots
}

func (t *groupTable) resize(groups int) {
	t.keys.Len = groups
	for _, a := range t.aggregator.accumulators {
		a.Resize(groups)
	}
}

func (t *groupTable) addRows(b *record.Batch) error {
	inputs, _ := t.aggregator.inputs.Eval(b) // columns and literals cannot fail
	by, args := inputs[:len(t.Keys)], inputs[len(t.Keys):]
	t.aggregator.by, t.aggregator.args = by, args
	for i, m := range t.Measures {
		if t.grows[i] {
			t.kept += (&record.Batch{Columns: args[:len(m.Call.Args)]}).Size()
		}
		args = args[len(m.Call.Args):]
	}
	return t.aggregator.Add(t.slotsOf(by, b.Len))
}

func (t *groupTable) addPartials(b *record.Batch) error {
	slots := t.slotsOf(b.Columns[:len(t.Keys)], b.Len)
	for i, v := range b.Columns[len(t.Keys):] {
		t.merged = wire.List{Data: v.Data, Extents: t.merged.Extents[:0]}
		for row := range b.Len {
			t.merged.Extents = append(t.merged.Extents, wire.Extent{From: uint32(v.Offsets[row]), To: uint32(v.Offsets[row+1])})
		}
		if t.grows[i] {
			t.kept += len(v.Data)
		}
		if err := t.aggregator.accumulators[i].Merge(slots, t.merged); err != nil {
			return t.aggregator.inputFailure(i, b.Columns, slots, err)
		}
	}
	return nil
}

// each passes on the groups a batch at a time. It writes the key columns, and fill writes the columns after them.
func (t *groupTable) each(out *record.Batch, fill func(from, to int32) error, next push) error {
	for from := 0; from < t.keys.Len; from += record.BatchRows {
		to := min(from+record.BatchRows, t.keys.Len)
		out.Reset()
		out.Len = to - from
		for i, v := range t.keys.Columns {
			out.Columns[i].AppendRange(v, from, to)
			keys.Normalize(out.Columns[i])
		}
		err := fill(int32(from), int32(to))
		if err == nil {
			err = next(out)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// drain passes on the partial results, and empties the table.
func (t *groupTable) drain(next push) error {
	out := record.NewBatch(expr.Schema(t.partials))
	err := t.each(out, func(from, to int32) error {
		for i, v := range out.Columns[len(t.Keys):] {
			a := t.aggregator.accumulators[i]
			for slot := from; slot < to; slot++ {
				v.Data = a.Append(v.Data, slot)
				v.EndBytes()
			}
			if tooLarge(v) {
				return errTooMuch
			}
		}
		return nil
	}, next)
	t.keys.Reset()
	t.resize(0)
	t.numbers.Reset()
	t.kept = 0
	return err
}

func (t *groupTable) results(next push) error {
	if t.IsGlobal() { // it has one group even if there are no rows
		t.resize(1)
	}
	return t.each(t.aggregator.out, t.aggregator.appendMeasures, next)
}
