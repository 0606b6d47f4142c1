package operators

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// Aggregation groups chunks of type In by key and window, and gives chunks of type Out.
type Aggregation[In, Out any] struct {
	// Window is nil if rows are grouped by key alone.
	Window windows.Kind
	// RowGap, unless it is empty, says that each row has its own session gap in Rows.Gaps. It is the text of the gap's expression.
	RowGap string
	// ByClock says that a row's time is that of its batch, so that windows close as the clock passes them.
	ByClock bool
	Mode    Mode
	// Lateness is how long, in event time, a window still takes rows after it has
	// closed. Each batch that adds to it gives its result again.
	Lateness time.Duration
	// Measures says what each accumulator computes, such as "sum(cost: BIGINT)". After an edit, each
	// accumulator finds its stored values by this text, so measures may be reordered.
	Measures []string
	// New returns an aggregator for one task.
	New func() Aggregator[In, Out]
}

// Mode says which results a batch of a stream gives.
type Mode uint8

// These are the modes.
const (
	Append   Mode = iota // each window once, when it closes; without windows, as Update
	Update               // the groups that the batch had rows for
	Complete             // all groups; no window closes
)

// An Aggregator computes the measures of many groups at once. The operator gives
// each group a slot, numbered from 0.
type Aggregator[In, Out any] interface {
	// Accumulators returns an accumulator for each of the measures, in their order.
	Accumulators() []Accumulator
	// Load takes a chunk and describes its rows.
	Load(chunk In) (Rows, error)
	// Add adds each row of the loaded chunk to its slot in every accumulator.
	Add(slots []int32) error
	// Results returns a chunk with a row for each slot from 0 up to len(keys), which
	// is valid until the next call. Spans is nil if there are no windows.
	Results(keys [][]byte, spans []windows.Span) (Out, error)
}

// An Accumulator holds one measure's partial result for each slot.
type Accumulator interface {
	// Resize keeps the first n slots, adding empty ones if there are fewer.
	Resize(n int)
	// Append appends a slot's partial result to dst. The bytes are stored, and may
	// be none for an empty slot.
	Append(dst []byte, slot int32) []byte
	// Merge adds each partial result to its slot, in order. An empty partial result adds nothing. The
	// bytes are valid only until Merge returns.
	Merge(slots []int32, partials wire.List) error
}

// A SlotError is the failure of one slot of an [Accumulator], such as an overflow.
type SlotError struct {
	Slot int32
	Err  error
}

func (e SlotError) Error() string { return e.Err.Error() }
func (e SlotError) Unwrap() error { return e.Err }

// An Explainer is an [Aggregator], or the functions of an [Over], that can name an accumulator and a key in an error.
type Explainer interface {
	Explain(failed Accumulator, key []byte, err error) error
}

// Traits implements Operator.
func (a *Aggregation[In, Out]) Traits() (Traits, error) {
	layout := slices.Sorted(slices.Values(a.Measures))
	t := Traits{Kind: KindAggregate, Layout: layout, Lateness: a.Lateness, Revises: a.Window == nil || a.Mode != Append || a.Lateness > 0}
	t.Withholds, t.SkipsPartial = a.Window != nil && a.Mode == Append, a.Window != nil
	t.Convert = func(from []string, w *state.Writer, e state.Entry) error {
		if _, hasPanes := a.Window.(windows.Overlapping); !hasPanes && isMemberBucket(e.Bucket) {
			keepMember(w, e, from, layout)
			return nil
		}
		value, err := convertValue(nil, e.Value, from, layout)
		w.Put(e.Bucket, e.Key, value)
		return err
	}
	if a.Lateness < 0 || a.Lateness > 0 && (a.Window == nil || a.Mode == Complete) {
		return t, errors.New("an allowed lateness must be positive, and needs windows that close")
	}
	if a.Window == nil {
		return t, nil
	}
	if err := a.Window.Check(); err != nil {
		return t, err
	}
	t.Retention = Retention{Windows: a.Window.Spec(), Expires: a.Mode != Complete}
	t.Retention.Windows.Gap, t.ByClock = a.RowGap, a.ByClock
	t.SkipsPartial = a.RowGap == "" // with no fixed gap, any session may lack rows from before the operator was added
	if t.Retention.Expires {
		t.Closed = func(watermark int64) int64 { return windows.Closed(a.Window, watermark) }
	}
	if _, sessions := a.Window.(windows.Sessions); sessions {
		t.Convert, t.Lag = convertSessions(layout), time.Microsecond
		if a.Mode == Update || a.Lateness > 0 {
			return t, errors.New("sessions merge, so an early or a late result could not replace the ones before it; " +
				"write each when it closes, with a longer watermark delay if rows come late")
		}
	}
	return t, nil
}

// Step implements Operator. Rows are combined within each task before the shuffle.
func (a *Aggregation[In, Out]) Step(before *rdd.RDD[State], input *rdd.RDD[In], marks Marks) *rdd.RDD[State] {
	partials := a.combine(input, before.Partitions(), marks.Before)
	return step(before, partials, func(out *collector) reducer { return a.reducer(a.Mode, marks, out) })
}

// Results implements Operator.
func (a *Aggregation[In, Out]) Results(after *rdd.RDD[State], mark Mark) *rdd.RDD[Out] {
	if !mark.Added || a.Window == nil {
		return results(after, a.decoder)
	}
	return results(after, func() decoder[Out] {
		decode := a.decoder()
		return func(results []state.Entry) (Out, error) {
			return decode(slices.DeleteFunc(results, func(e state.Entry) bool { return a.earliestRow(e) < mark.Whole }))
		}
	})
}

// earliestRow returns the least event time of a row that would count toward a result.
func (a *Aggregation[In, Out]) earliestRow(result state.Entry) int64 {
	span, _ := a.spanOf(result)
	if sessions, ok := a.Window.(windows.Sessions); ok {
		return windows.Add(span.Start, -sessions.Gap)
	}
	return span.Start
}

// spanOf returns the window of a result, which is in the bucket of that window's end, and its measures.
func (a *Aggregation[In, Out]) spanOf(result state.Entry) (span windows.Span, measures []byte) {
	switch w := a.Window.(type) {
	case windows.Sessions:
		start, rest, _ := wire.Int(result.Value) // merging reports a value that is cut short
		return windows.Span{Start: start, End: result.Bucket}, rest
	case windows.Overlapping:
		span = w.Window(w.EndedBy(result.Bucket))
	case windows.Disjoint:
		span = w.Of(result.Bucket - 1)
	}
	return span, result.Value
}

// Batch aggregates all of input at once, into at most state.Groups partitions.
func (a *Aggregation[In, Out]) Batch(input *rdd.RDD[In], partitions int) *rdd.RDD[Out] {
	partials := a.combine(input, min(partitions, state.Groups), Start)
	return reduceOnce(partials, "aggregate", func(marks Marks, out *collector) reducer { return a.reducer(Append, marks, out) }, a.decoder)
}

func (a *Aggregation[In, Out]) reducer(mode Mode, marks Marks, out *collector) reducer {
	_, measures := a.start()
	switch w := a.Window.(type) {
	case windows.Overlapping:
		out.byBucket = true
		r := &paneReducer{results: out, sum: blockSum{measures: measures}, blocks: newBlocks(w), mode: mode, marks: marks, due: Never}
		measures.keyOf = func(slot int32) []byte { return r.keys.Key(r.sum.keys[slot]) }
		return r
	case windows.Sessions:
		s := &sessions{measures: measures, gap: w.Gap.Microseconds(), rowGaps: a.RowGap != "", complete: mode == Complete}
		measures.keyOf = func(int32) []byte { return s.key }
		return &keyReducer{results: out, handle: s.handle, marks: marks, everyKey: mode == Complete, alarm: Never}
	default:
		out.byBucket = true
		return newDisjointReducer(totals{measures: measures}, a.setsOf(measures), a.Window != nil, mode, marks, out)
	}
}

// start returns an aggregator, with its accumulators in the order of the layout.
func (a *Aggregation[In, Out]) start() (Aggregator[In, Out], *measures) {
	aggregator := a.New()
	order := make([]int32, len(a.Measures))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortStableFunc(order, func(i, j int32) int { return cmp.Compare(a.Measures[i], a.Measures[j]) })
	m := newMeasures(record.Gather(nil, aggregator.Accumulators(), order))
	m.explainer, _ = aggregator.(Explainer)
	return aggregator, m
}

// decoder reads results.
func (a *Aggregation[In, Out]) decoder() decoder[Out] {
	aggregator, measures := a.start()
	var keys [][]byte
	var spans []windows.Span
	var span windows.Span
	_, sessions := a.Window.(windows.Sessions)
	return func(results []state.Entry) (none Out, err error) {
		keys, spans = keys[:0], spans[:0]
		measures.resize(0)
		for slot, e := range results {
			keys = append(keys, e.Key)
			if a.Window != nil {
				// Only sessions with one end can differ in their start.
				if sessions || slot == 0 || e.Bucket != span.End {
					span, e.Value = a.spanOf(e)
				}
				spans = append(spans, span)
			}
			measures.queue(int32(slot), e.Value, len(results))
		}
		if err := measures.merge(len(results)); err != nil {
			return none, err
		}
		return aggregator.Results(keys, spans)
	}
}

// Scan gives the results that one group of the state has so far, for every window
// that still takes rows.
func (a *Aggregation[In, Out]) Scan(stored *state.Group, mark Mark, emit rdd.Emit[Out]) error {
	out := new(collector)
	if err := a.reducer(Complete, Marks{mark, mark}, out).group(stored, nil, new(state.Writer)); err != nil {
		return err
	}
	return decodeCollected(out, a.decoder, emit)
}
