package operators

import (
	"cmp"
	"iter"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// An Encoder takes whole rows from chunks of type C, for one task.
type Encoder[C any] interface {
	// Load takes a chunk and describes its rows.
	Load(chunk C) (Rows, error)
	// Append appends one row of the loaded chunk to dst.
	Append(dst []byte, row int) []byte
}

// A Decoder builds a chunk from encoded rows and their event times, for one task. The
// chunk is valid until the next call.
type Decoder[C any] func(rows [][]byte, times []int64) (C, error)

func (decode Decoder[C]) ofValues() decoder[C] {
	var rows [][]byte
	var times []int64
	return func(results []state.Entry) (C, error) {
		rows, times = rows[:0], times[:0]
		for _, e := range results {
			rows, times = append(rows, e.Value), append(times, e.Bucket)
		}
		return decode(rows, times)
	}
}

// A rowFilter takes the numbers of some rows, in rising order, and returns the ones to shuffle. It belongs to one task.
type rowFilter func(rows Rows, chosen []int32) []int32

// route shuffles whole rows by key, each in the bucket of its event time. It rejects as late the rows before the time
// from. It leaves out the rows that the task's filter, if it has one, does not return.
func route[In any](input *rdd.RDD[In], partitions int, from int64, start func() Encoder[In], newFilter func() rowFilter) *rdd.RDD[[]byte] {
	return routeChunks(input, partitions, func(In) int64 { return from }, start, newFilter)
}

// routeChunks is route for an input whose chunks differ in the time before which their rows are late.
func routeChunks[In any](input *rdd.RDD[In], partitions int, from func(In) int64, start func() Encoder[In], newFilter func() rowFilter) *rdd.RDD[[]byte] {
	return rdd.Shuffle(input, "route", partitions, func(_ *rdd.Task, in rdd.Partition[In], out *shuffle.Output) error {
		encoder, router, filter := start(), newRouter(out), newFilter()
		var onTime []int32
		err := in.Each(func(chunk In) error {
			rows, err := encoder.Load(chunk)
			rows.Origin.MarkUsed()
			if err == nil {
				onTime, err = rows.rejectBefore(from(chunk), onTime[:0])
			}
			if err != nil {
				return err
			}
			chosen := onTime
			if filter != nil {
				chosen = filter(rows, onTime)
			}
			router.putRows(rows, chosen, encoder.Append)
			return nil
		})
		if err == nil {
			router.finish()
		}
		return err
	})
}

func skipNone() rowFilter { return nil }

// Keyed gives each key's rows to a handler, with the key's state and timers.
type Keyed[In, Out any] struct {
	// Kind is KindProcess if it is empty.
	Kind Kind
	// Layout says what the handler stores.
	Layout []string
	// Timed says that rows have event times, and that the operator uses the watermark. OnTime also rejects
	// the rows that are behind the watermark.
	Timed, OnTime bool
	// InOrder implies both Timed and OnTime, and also holds each row until the watermark has passed it. A key's events are
	// then later than those of all its earlier turns, and events with equal times come in one turn.
	InOrder bool
	// EveryBatch makes the handler's clock count batches, so that an alarm can give a key a turn in the next batch.
	EveryBatch bool

	NewEncoder func() Encoder[In]
	// NewHandler returns one task's handler. The values that it emits go to a Decoder.
	NewHandler func() func(*Key) error
	NewDecoder func() Decoder[Out]
}

// Traits implements Operator.
func (k *Keyed[In, Out]) Traits() (Traits, error) {
	t := Traits{Kind: cmp.Or(k.Kind, KindProcess), Layout: k.Layout, Revises: k.EveryBatch, Withholds: !k.EveryBatch, Waits: k.InOrder}
	if k.Timed || k.InOrder {
		t.Closed = exactly
	}
	return t, nil
}

// Step implements Operator.
func (k *Keyed[In, Out]) Step(before *rdd.RDD[State], input *rdd.RDD[In], marks Marks) *rdd.RDD[State] {
	from := windows.Beginning
	if k.OnTime || k.InOrder {
		from = marks.Before.Closed
	}
	if k.EveryBatch {
		marks.Before.Clock, marks.After.Clock = marks.Before.Batches*timerStep, marks.After.Batches*timerStep
		marks.After.Ended = false // the end of the input must not fire alarms that count batches
	}
	return step(before, route(input, before.Partitions(), from, k.NewEncoder, skipNone), func(out *collector) reducer {
		r := &keyReducer{results: out, handle: k.NewHandler(), marks: marks, alarm: Never}
		switch {
		case k.EveryBatch:
			return noAlarm{r}
		case k.InOrder:
			return &waitingRoom{reducer: r, marks: marks}
		}
		return r
	})
}

type noAlarm struct{ reducer }

func (noAlarm) finish() outcome { return outcome{alarm: Never} }

// Results implements Operator.
func (k *Keyed[In, Out]) Results(after *rdd.RDD[State], _ Mark) *rdd.RDD[Out] {
	return results(after, func() decoder[Out] { return k.NewDecoder().ofValues() })
}

// Keys gives each key in one group of the state of a Keyed or a Deduplication, with the
// state that its handler left.
func Keys(stored *state.Group) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, state []byte) bool) {
		for e := range stored.Between(state.Forever, state.Forever) {
			if _, _, kept := splitTimers(e.Value); !yield(e.Key, kept) {
				return
			}
		}
	}
}
