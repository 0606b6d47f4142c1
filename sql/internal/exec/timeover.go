package exec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/aggregate"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/stream/operators"
)

// timeOver is the window functions of a stream whose order starts with its event time.
type timeOver struct {
	*plan.Over
	key         []*expr.Column // the partition's columns, in the order of their encoding
	rows        rowFormat
	tieBreakers []plan.Order
	ranks       []plan.Measure
	frames      []operators.Frame
	framed      [][]plan.Measure // for each frame
}

// frameOf returns the rows that a function other than a rank takes, or says why a stream cannot wait for them.
func frameOf(n *plan.Over, m plan.Measure) (operators.Frame, error) {
	if isShift(m) {
		return shiftFrame(m), nil
	}
	if class, _ := function.ClassOf(m.Call.Name); class != function.Aggregate {
		return operators.Frame{}, fmt.Errorf("%s needs the number of rows in the whole partition, and a stream never ends", m.Call.Name)
	}
	from, to := m.Frame.From, m.Frame.To
	f := operators.Frame{Unit: operators.InMicroseconds, From: from.Micros, To: to.Micros}
	switch {
	case to.Unbounded:
		return f, errors.New("a frame that ends at UNBOUNDED FOLLOWING is never complete, since a stream never ends")
	case m.Frame.Rows:
		f = operators.Frame{Unit: operators.InRows, From: int64(from.Rows), To: int64(to.Rows)}
	case from.Value != nil && !from.Fixed || to.Value != nil && !to.Fixed:
		return f, errors.New("a RANGE on a stream needs a fixed length of time, such as INTERVAL 30 DAYS, and not months or years")
	case max(f.From, -f.From, f.To, -f.To) >= unbounded:
		return f, errors.New("a RANGE on a stream cannot be longer than 70 years")
	case len(n.Order) > 1:
		f.Unit = operators.InPeers
	}
	if from.Unbounded {
		f.From = operators.Unbounded
	}
	return f, nil
}

func isShift(m plan.Measure) bool { return m.Call.Name == "lag" || m.Call.Name == "lead" }

// shiftFrame returns the frame that has just the row of a lag or a lead.
func shiftFrame(m plan.Measure) operators.Frame {
	offset := m.Call.Args[1].(*expr.Literal).Value.Ints[0]
	if m.Call.Name == "lag" {
		offset = -offset
	}
	f := operators.Frame{Unit: operators.InRows, From: offset, To: offset}
	if ignoreNulls := len(m.Call.Args) > 3; ignoreNulls && offset != 0 {
		f.Unit = operators.InValues
	}
	return f
}

// newTimeOver sorts the stored keys, values and functions by their meanings, so that reordering the query keeps the state.
func newTimeOver(n *plan.Over) (*timeOver, error) {
	meanings, input := plan.MeaningsOf(n), n.Input.Columns()
	o := &timeOver{Over: n, key: meanings.Sorted(n.Partition)}
	o.rows = rowFormat{input: input, keys: expr.Of(o.key)}
	switch {
	case n.AsTheyCome:
	case n.Order[0].Descending:
		return nil, errors.New("a stream comes in ascending order of its event time; leave out DESC, and exchange PRECEDING with FOLLOWING and lag with lead")
	default:
		o.rows.time, o.rows.needsTime, o.tieBreakers = instant(n.Order[0].Column), true, n.Order[1:]
	}
	needed := slices.Clone(n.WantedColumns())
	for _, m := range slices.SortedStableFunc(slices.Values(n.Measures), func(a, b plan.Measure) int { return cmp.Compare(meanings[a.Out], meanings[b.Out]) }) {
		if placeFunctions[m.Call.Name] != nil {
			o.ranks = append(o.ranks, m)
			continue
		}
		f, err := frameOf(n, m)
		if err != nil {
			return nil, err
		}
		if isShift(m) {
			needed = append(needed, expr.Columns(m.Call.Args[2])...)
		}
		at := slices.Index(o.frames, f)
		if at < 0 || f.Unit == operators.InValues { // each value has nulls of its own
			at, o.frames, o.framed = len(o.frames), append(o.frames, f), append(o.framed, nil)
		}
		o.framed[at] = append(o.framed[at], m)
	}
	o.rows.values = meanings.Sorted(slices.DeleteFunc(slices.Clone(input), func(c *expr.Column) bool {
		// A key gives such values back exactly. It would lose the sign of a zero.
		inKey := slices.Contains(n.Partition, c) && (c.T.Layout() == record.InBytes || c.T.Layout() == record.InInts)
		return inKey || !slices.Contains(needed, c)
	}))
	return o, nil
}

// overInTime gives each row once the watermark has passed all that its frames need.
func (d *declarer) overInTime(o *timeOver, in stage, by clock, want demand) stage {
	op := &operators.Over[*record.Batch, *record.Batch]{Frames: o.frames, Ranked: len(o.ranks) > 0, Untimed: o.AsTheyCome, New: o.functions}
	meanings := plan.MeaningsOf(o.Over)
	for _, c := range o.rows.values {
		op.Layout = append(op.Layout, meanings[c])
	}
	for _, m := range slices.Concat(o.ranks, slices.Concat(o.framed...)) {
		op.Layout = append(op.Layout, meanings[m.Out])
	}
	input := inputOf(o.Over, meanings.OfEach(o.rows.keys)...)
	if !o.AsTheyCome {
		input.EventTime = meanings[o.Order[0].Column]
	}

	s := stage{held: true, waited: op.WaitsForRows()}
	if !s.waited {
		s.clocks = in.clocks.heldBy(by, true, clocks{})
	}
	// Two nodes share their state only if the same columns are wanted of them.
	node := plan.Pick(o.Over, o.WantedColumns())
	keys := expr.Columns(o.rows.keys...)
	view := keysView(keys, o.key)
	s.declare = stateful(d, keyed{o.Pos, node, want.final(false), o.View, describe(input)}, in.flow, op, by.behind, view)
	return s
}

// overAsTheyCome computes window functions in arrival order, so no row waits for the watermark.
func (d *declarer) overAsTheyCome(n *plan.Over, in stage, want demand) stage {
	o, _ := newTimeOver(n) // the planner's own frames can all run
	s := d.overInTime(o, in, clock{}, want)
	s.clocks = maps.Clone(in.clocks)
	for _, m := range n.Measures {
		if m.Call.Name != "max" {
			continue
		}
		if c, ok := in.clocks.of(m.Call.Args[0]); ok { // the greatest time so far is never behind the row's own
			s.clocks[m.Out] = c
		}
	}
	return s
}

// overFunctions implements operators.OverFunctions.
type overFunctions struct {
	*timeOver
	*rowEncoder
	ties     ordering
	measures [][]overMeasure // for each frame

	decoder *rowDecoder
	held    record.Batch // the decoded rows, with only the columns that were stored
}

type overMeasure struct {
	aggregate.Accumulator
	measure  plan.Measure
	args     *expr.Evaluator
	fallback *expr.Evaluator // the default of a lag or a lead, or nil
	out      *record.Vector
}

func (o *timeOver) functions() operators.OverFunctions[*record.Batch, *record.Batch] {
	columns := o.Columns()
	held := slices.Concat(o.rows.values, o.key)
	rest := slices.DeleteFunc(slices.Clone(columns), func(c *expr.Column) bool { return slices.Contains(held, c) })
	f := &overFunctions{
		timeOver: o, rowEncoder: o.rows.newEncoder(), ties: newOrdering(o.tieBreakers, o.rows.input),
		decoder: newRowDecoder(columns, o.rows.values, o.key, rest),
	}
	f.held.Columns = slices.Concat(f.decoder.sides[:2]...)
	for _, measures := range o.framed {
		var all []overMeasure
		for _, m := range measures {
			all = append(all, f.newMeasure(m))
		}
		f.measures = append(f.measures, all)
	}
	return f
}

func (f *overFunctions) output(c *expr.Column) *record.Vector {
	return f.decoder.out.Columns[slices.Index(f.Columns(), c)]
}

func (f *overFunctions) newMeasure(m plan.Measure) overMeasure {
	measure := overMeasure{measure: m, args: expr.NewEvaluator(m.Call.Args, f.input, expr.Env{}), out: f.output(m.Out)}
	if isShift(m) {
		measure.Accumulator = &aggregate.Nth{Number: 1, IgnoreNulls: shiftFrame(m).Unit == operators.InValues}
		measure.fallback = expr.NewEvaluator(m.Call.Args[2:3], slices.Concat(f.values, f.key), expr.Env{})
	} else {
		measure.Accumulator = newAccumulator(m)
	}
	return measure
}

func (f *overFunctions) AppendTieBreaker(dst []byte, row int) []byte {
	return f.ties.appendKey(dst, f.batch, row)
}

func (f *overFunctions) Accumulators(frame int) (all []operators.Accumulator) {
	for _, m := range f.measures[frame] {
		all = append(all, m.Accumulator)
	}
	return all
}

func (f *overFunctions) Add(slots []int32) error {
	for _, m := range slices.Concat(f.measures...) {
		args, _ := m.args.Eval(f.batch) // columns and literals cannot fail
		if err := m.Add(slots, args); err != nil {
			return err
		}
	}
	return nil
}

var errManyPlaces = errors.New("a partition has more rows than a rank can count; count(*) OVER (... ROWS UNBOUNDED PRECEDING) gives a BIGINT")

func (f *overFunctions) Results(rows, keys [][]byte, places []operators.Place) (*record.Batch, error) {
	b := f.decoder.decode(rows, keys, nil)
	f.held.Len = b.Len
	for _, m := range f.ranks {
		number, out := placeFunctions[m.Call.Name], f.output(m.Out)
		for _, place := range places {
			out.Ints = append(out.Ints, number(place))
		}
		if slices.Max(out.Ints) > math.MaxInt32 {
			return nil, errManyPlaces
		}
	}
	for _, m := range slices.Concat(f.measures...) {
		if row, err := m.results(&f.held); err != nil {
			return nil, f.Explain(m.Accumulator, keys[row], err)
		}
	}
	for _, unwanted := range f.decoder.sides[2] {
		for unwanted.Len() < b.Len {
			unwanted.AppendNull()
		}
	}
	return b, nil
}

// results also returns the row on which it fails.
func (m overMeasure) results(rows *record.Batch) (int, error) {
	var fallback []*record.Vector
	if m.fallback != nil {
		fallback, _ = m.fallback.Eval(rows)
	}
	for row := range rows.Len {
		if fallback != nil && !m.Accumulator.(*aggregate.Nth).Has(int32(row)) {
			m.out.AppendRange(fallback[0], row, row+1)
		} else if err := m.Result(m.out, int32(row)); err != nil {
			return row, err
		}
	}
	return 0, nil
}
