// Package operators has the keyed operators, written once over key bytes and
// event times. SQL and the typed Go API are two fronts on them: each says how to
// take keys and values from its own kind of chunk, and how to build one from results.
//
// An operator works on RDDs and knows nothing of the batch loop. In a stream, the
// loop gives it the state RDD of the batch before and keeps the one it returns.
package operators

import (
	"cmp"
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// Aggregation groups chunks of type In by key and window, and gives chunks of type Out.
type Aggregation[In, Out any] struct {
	// Window is nil if rows are grouped by key alone.
	Window *windows.Tumbling
	Mode   Mode
	// Measures says what each accumulator computes, such as "sum(cost: BIGINT)".
	// Stored state is matched by these, in any order.
	Measures []string
	// New returns an aggregator for one task.
	New func() Aggregator[In, Out]
}

// Mode says which results a batch of a stream gives.
type Mode uint8

// The modes.
const (
	Append   Mode = iota // each window once, when it closes; without windows, as Update
	Update               // the groups that the batch had rows for
	Complete             // all groups; no window closes
)

// An Aggregator computes the measures of many groups at once. The operator gives
// each group a slot, numbered from 0.
type Aggregator[In, Out any] interface {
	// Accumulators returns one for each of the measures, in their order.
	Accumulators() []Accumulator
	// Load takes a chunk and describes its rows.
	Load(chunk In) (Rows, error)
	// Add adds each row of the loaded chunk to its slot in every accumulator.
	Add(slots []int32) error
	// Results returns a chunk with a row for each slot from 0 up to len(keys), which
	// is valid until the next call. Spans is nil if there are no windows.
	Results(keys [][]byte, spans []windows.Span) (Out, error)
}

// Rows describes the rows of a chunk.
type Rows struct {
	// Keys is a binary vector of each row's key. Equal keys must have equal bytes,
	// in every process and every release.
	Keys   *record.Vector
	Times  []int64       // event times, if there are windows
	Origin record.Origin // by which late rows are rejected
}

// An Accumulator holds one measure's partial result for each slot.
type Accumulator interface {
	// Resize keeps the first n slots, adding empty ones if there are fewer.
	Resize(n int)
	// Append appends a slot's partial result to dst. The bytes are stored, and may
	// be none for an empty slot.
	Append(dst []byte, slot int32) []byte
	// Merge adds each partial result to its slot, in order. One with no bytes adds
	// nothing. The bytes are valid until it returns.
	Merge(slots []int32, partials [][]byte) error
}

// Marks places a batch in event time.
type Marks struct {
	Closed  int64 `json:"closed"`  // windows that end by this time were closed before the batch
	Closing int64 `json:"closing"` // and by this time, once it is done
}

// Open is the marks of a batch before any window has closed.
var Open = Marks{windows.Beginning, windows.Beginning}

// State is one partition of an operator's state, as a batch left it.
type State struct {
	*state.Version
	results [][]byte // frames of the batch's results
}

// Layout returns the measures in the order in which they are stored.
func (a *Aggregation[In, Out]) Layout() []string { return slices.Sorted(slices.Values(a.Measures)) }

// Closes reports whether the watermark closes the aggregation's windows.
func (a *Aggregation[In, Out]) Closes() bool { return a.Window != nil && a.Mode != Complete }

// Step returns the state after a batch: the input is combined within each task,
// shuffled by key, and joined with the state before, partition by partition.
func (a *Aggregation[In, Out]) Step(before *rdd.RDD[State], input *rdd.RDD[In], marks Marks) *rdd.RDD[State] {
	partials := a.combine(input, before.Partitions(), marks.Closed)
	return rdd.Zip(partials, before, "state",
		func(_ *rdd.Task, partials rdd.Partition[[]byte], before rdd.Partition[State], emit rdd.Emit[State]) error {
			return before.Each(func(before State) error {
				after, err := a.reduce(before.Version, partials, a.Mode, marks.Closing)
				if err != nil {
					return err
				}
				return emit.One(after)
			})
		}).Pin()
}

// Results returns what the batch that made the state gives.
func (a *Aggregation[In, Out]) Results(after *rdd.RDD[State]) *rdd.RDD[Out] {
	return rdd.Transform(after, "results", func(_ *rdd.Task, in rdd.Partition[State], emit rdd.Emit[Out]) error {
		return in.Each(func(s State) error { return a.decode(s.results, emit) })
	})
}

// Batch aggregates all of input at once, into at most state.Groups partitions.
func (a *Aggregation[In, Out]) Batch(input *rdd.RDD[In], partitions int) *rdd.RDD[Out] {
	partitions = min(partitions, state.Groups)
	partials := a.combine(input, partitions, windows.Beginning)
	return rdd.New(input.Context(), "aggregate", partitions, func(t *rdd.Task, p int, emit rdd.Emit[Out]) error {
		after, err := a.reduce(state.Empty(state.RangeOf(p, partitions)), partials.Partition(t, p), Update, windows.Beginning)
		if err != nil {
			return err
		}
		return a.decode(after.results, emit)
	}, partials.OneToOne())
}

// start returns an aggregator, with its accumulators in the order of Layout.
func (a *Aggregation[In, Out]) start() (Aggregator[In, Out], *measures) {
	aggregator := a.New()
	order := make([]int32, len(a.Measures))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortStableFunc(order, func(i, j int32) int { return cmp.Compare(a.Measures[i], a.Measures[j]) })
	return aggregator, &measures{accumulators: record.Gather(nil, aggregator.Accumulators(), order)}
}

// decode turns frames of results into chunks.
func (a *Aggregation[In, Out]) decode(frames [][]byte, emit rdd.Emit[Out]) error {
	if len(frames) == 0 {
		return nil
	}
	aggregator, measures := a.start()
	var keys [][]byte
	var spans []windows.Span
	flush := func() error {
		if err := measures.merge(len(keys)); err != nil || len(keys) == 0 {
			return err
		}
		chunk, err := aggregator.Results(keys, spans)
		if err == nil {
			err = emit.One(chunk)
		}
		keys, spans = keys[:0], spans[:0]
		measures.resize(0)
		return err
	}
	for _, frame := range frames {
		for r := state.Read(frame); r.Next(); {
			measures.queue(int32(len(keys)), r.Value)
			keys = append(keys, r.Key)
			if a.Window != nil {
				spans = append(spans, a.Window.Ending(r.Bucket))
			}
			if len(keys) == record.BatchRows {
				if err := flush(); err != nil {
					return err
				}
			}
		}
	}
	return flush()
}
