package exec

import (
	"fmt"
	"slices"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/aggregate"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/internal/rowpattern"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// matchEncoder encodes each row for MATCH_RECOGNIZE. Checkpoints hold the rows that wait for the watermark:
//
//	row   the key that orders ties, if there is one | the variables that it fits, as a varint | the carried values
//
// The key and each value are prefixed by their lengths. A value is empty if no variable that the row
// fits needs it. For an aggregate, the value is the partial result of that one row.
type matchEncoder struct {
	*matchLayout
	inputs       *expr.Evaluator // the keys, then the arguments of each carried value
	fitsAt       []int32         // by variable, or -1
	timeAt       int
	order        ordering
	accumulators []aggregate.Accumulator // by carried value

	batch   *record.Batch
	encoded *record.Vector
	values  []*record.Vector // the first argument of each carried value
	fits    []rowpattern.Set
	times   []int64
	every   record.Sequence
}

func newMatchEncoder(l *matchLayout) *matchEncoder {
	columns, inputs := l.Input.Columns(), expr.Of(l.keys)
	e := &matchEncoder{
		matchLayout: l, timeAt: slices.Index(columns, l.time), order: newOrdering(l.ties, columns),
		encoded: record.NewVector(record.Type{Kind: record.Binary}),
	}
	for _, v := range l.carried {
		inputs = append(inputs, v.Args()...)
	}
	e.inputs, e.accumulators = expr.NewEvaluator(inputs, columns, expr.Env{}), accumulatorsOf(l.carried)
	for _, d := range l.Definitions {
		e.fitsAt = append(e.fitsAt, int32(slices.Index(columns, d.Fits)))
	}
	return e
}

// accumulatorsOf has nil for each value that is not an aggregate.
func accumulatorsOf(values []plan.MatchValue) []aggregate.Accumulator {
	all := make([]aggregate.Accumulator, len(values))
	for i, v := range values {
		if v.Call != nil {
			all[i] = newAccumulator(v.Measure)
		}
	}
	return all
}

func (e *matchEncoder) Load(b *record.Batch) (operators.Rows, error) {
	inputs, _ := e.inputs.Eval(b) // columns and literals cannot fail
	keys.Encode(e.encoded, inputs[:len(e.keys)], b.Len)
	rows, args := operators.Rows{Keys: e.encoded, Origin: b.Origin}, inputs[len(e.keys):]
	e.batch, e.values = b, e.values[:0]
	for i, v := range e.carried {
		e.values = append(e.values, args[0])
		if v.Call != nil {
			e.accumulators[i].Resize(0)
			e.accumulators[i].Resize(b.Len)
			err := e.accumulators[i].Add(e.every.First(b.Len), args[:len(v.Call.Args)])
			if err != nil {
				return rows, fmt.Errorf("%s: %w", v.Out, err)
			}
		}
		args = args[len(v.Args()):]
	}
	e.classify(b)
	if e.time != nil {
		rows.Times = e.timesOf(b.Columns[e.timeAt])
	}
	return rows, nil
}

// classify finds the variables that each row fits.
func (e *matchEncoder) classify(b *record.Batch) {
	e.fits = append(e.fits[:0], make([]rowpattern.Set, b.Len)...)
	for variable, at := range e.fitsAt {
		only := rowpattern.Only(variable)
		if at < 0 {
			for row := range e.fits {
				e.fits[row] |= only
			}
			continue
		}
		for row, met := range b.Columns[at].Ints[:b.Len] {
			e.fits[row] |= only * rowpattern.Set(met&1)
		}
		for row, null := range b.Columns[at].Nulls {
			if null {
				e.fits[row] &^= only
			}
		}
	}
}

// timesOf replaces null times, which only a batch query has, by a time that sorts where ORDER BY puts nulls.
func (e *matchEncoder) timesOf(v *record.Vector) []int64 {
	if len(v.Nulls) == 0 {
		return v.Ints
	}
	e.times = append(e.times[:0], v.Ints...)
	for row, null := range v.Nulls {
		switch {
		case null && e.Order[0].NullsFirst:
			e.times[row] = windows.Beginning
		case null:
			e.times[row] = windows.End
		}
	}
	return e.times
}

func (e *matchEncoder) Append(dst []byte, row int) []byte {
	var start int
	if len(e.ties) > 0 {
		dst, start = rowpattern.BeginItem(dst)
		dst = rowpattern.EndItem(e.order.appendKey(dst, e.batch, row), start)
	}
	dst = wire.AppendUint(dst, uint64(e.fits[row]))
	used := len(dst) // empty values at the end are left out
	for i := range e.carried {
		dst, start = rowpattern.BeginItem(dst)
		switch v := &e.carried[i]; {
		case v.Of&e.fits[row] == 0 && v.Back == 0:
			continue
		case v.Call != nil:
			dst = e.accumulators[i].Append(dst, int32(row))
		default:
			dst = keys.AppendExact(dst, e.values[i:i+1], row)
		}
		dst = rowpattern.EndItem(dst, start)
		used = len(dst)
	}
	return dst[:used]
}

// summaryDecoder builds a batch from summaries, with a column for each of their slots.
type summaryDecoder struct {
	values       []plan.MatchValue
	slots        []rowpattern.Slot
	accumulators []aggregate.Accumulator
	variables    []string
	wanted       []bool // the other columns stay empty

	out      *record.Batch
	partials []wire.List
	every    record.Sequence
}

func (l *matchLayout) newSummaryDecoder(values []plan.MatchValue, wanted []*expr.Column) *summaryDecoder {
	columns := plan.MatchColumns(values)
	d := &summaryDecoder{values: values, slots: l.slots(values), accumulators: accumulatorsOf(values), variables: l.Variables}
	d.out, d.partials = record.NewBatch(expr.Schema(columns)), make([]wire.List, len(values))
	for _, c := range columns {
		d.wanted = append(d.wanted, slices.Contains(wanted, c))
	}
	return d
}

func (d *summaryDecoder) decode(summaries [][]byte) (*record.Batch, error) {
	d.out.Reset()
	d.out.Len = len(summaries)
	for _, summary := range summaries {
		for i, out := range d.out.Columns {
			var value []byte
			value, summary = d.slots[i].Result(summary)
			switch {
			case !d.wanted[i]:
			case d.accumulators[i] != nil:
				d.partials[i].Append(value)
			case len(value) == 0:
				out.AppendNull()
			case d.slots[i].Kind == rowpattern.Classifier:
				out.AppendBytes([]byte(d.variables[value[0]]))
			default:
				keys.Decode(out, value)
			}
		}
	}
	for i := range d.partials {
		err := d.finishAggregate(i)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", d.values[i].Out, err)
		}
	}
	return d.out, nil
}

func (d *summaryDecoder) finishAggregate(i int) error {
	a, partials := d.accumulators[i], &d.partials[i]
	if partials.Len() == 0 {
		return nil
	}
	slots := d.every.First(partials.Len())
	a.Resize(0)
	a.Resize(len(slots))
	err := a.Merge(slots, *partials)
	for slot := int32(0); int(slot) < len(slots) && err == nil; slot++ {
		err = a.Result(d.out.Columns[i], slot)
	}
	partials.Reset()
	return err
}

// decoder reads matches, each of which is its partition's key and then its summary.
func (l *matchLayout) decoder() operators.Decoder[*record.Batch] {
	measured := plan.MatchColumns(l.measured)
	partitions, values := record.NewBatch(expr.Schema(l.keys)), l.newSummaryDecoder(l.measured, measured)
	out := &record.Batch{Columns: record.Gather(nil, slices.Concat(partitions.Columns, values.out.Columns), positions(l.Columns(), slices.Concat(l.keys, measured)))}
	var summaries [][]byte
	return func(matches [][]byte, _ []int64) (*record.Batch, error) {
		partitions.Reset()
		summaries, out.Len = summaries[:0], len(matches)
		for _, match := range matches {
			summaries = append(summaries, keys.DecodeRow(partitions.Columns, match))
		}
		_, err := values.decode(summaries)
		return out, err
	}
}
