// Package operators has the keyed operators, which work on the bytes of keys and on event times. SQL and the typed Go API share them. Each
// supplies an encoder, which takes keys and values from its own kind of chunk, and a decoder, which builds such a chunk from results.
//
// An operator works on RDDs and knows nothing of the batch loop. In a stream, the loop passes it the previous batch's state RDD, and
// keeps the RDD that it returns. A reduce task goes through its key groups in order. Within a group, each key that has input or a
// due timer gets a turn: one call of the operator's code, with that key's rows and state.
package operators

import (
	"bytes"
	"fmt"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// Operator turns chunks of type In into chunks of type Out, by way of keyed state.
type Operator[In, Out any] interface {
	// Traits describes the operator, or returns an error if its settings are invalid.
	Traits() (Traits, error)
	// Step returns the state after a batch: the input is shuffled by key, and joined
	// with the state before, partition by partition.
	Step(before *rdd.RDD[State], input *rdd.RDD[In], marks Marks) *rdd.RDD[State]
	// Results returns the output of the batch that made the state.
	Results(after *rdd.RDD[State], mark Mark) *rdd.RDD[Out]
}

// Traits is what the batch loop must know of an operator.
type Traits struct {
	// Kind and Retention go into the descriptor by which the operator finds its stored state after a restart.
	Kind      Kind
	Retention Retention
	// Layout says what the state holds for each key.
	Layout []string
	Sides  [2]string // of a join: what its left and right inputs are
	// Convert rewrites an entry that was stored with the layout from, such as an aggregate's before a measure was added. It
	// puts the result under the same key. It is nil if the operator's state cannot be converted.
	Convert func(from []string, w *state.Writer, e state.Entry) error

	// Closed rounds a watermark down to the least one with the same effect, such as the start of the
	// current window. It is nil if the operator does not use the watermark.
	Closed    func(watermark int64) int64
	Behind    time.Duration // how far Closed holds a watermark back before it rounds it
	Lateness  time.Duration // how far Mark.Expired is behind Mark.Closed: for windows, how long a closed one still takes rows
	Lag       time.Duration // how far the event times of its results may be behind the watermark
	Revises   bool          // a result may replace an earlier one
	Withholds bool          // its state may hold rows, or totals, that no result has shown yet
	// ByClock says that its watermark is the clock, whatever the event times of its input.
	ByClock bool
	// Waits says that it stores each row until the watermark has passed it.
	Waits bool
	// SkipsPartial says that it gives no result for a window that starts before Mark.Whole.
	SkipsPartial bool
	// Retracts says that it takes or gives retractions, so its results would be wrong for good if it missed any input.
	Retracts bool
	// RetractsRevised says that it follows a window that is written more than once, and retracts each earlier result of that window.
	RetractsRevised bool
	// SmallBatches says that it does not combine rows before the shuffle, so larger batches would use more memory and save no work.
	SmallBatches bool
	// MirrorsSink says that its state is the set of keys that a sink holds, and is not part of the query.
	MirrorsSink bool
}

func exactly(watermark int64) int64 { return watermark }

// Marks says how far an operator had come before a batch, and how far it comes with it. No field of a mark ever decreases.
type Marks struct {
	Before Mark `json:"before"`
	After  Mark `json:"after"`
}

// Mark is how far an operator has come, between two batches.
type Mark struct {
	Closed   int64 `json:"closed"`             // the watermark: windows that end by it are closed
	Expired  int64 `json:"expired"`            // windows that end by this take no more rows
	Clock    int64 `json:"clock"`              // the driver's clock
	Batches  int64 `json:"batches"`            // how many batches the operator has run
	Withheld bool  `json:"withheld,omitempty"` // Traits.Withholds was true in the operator's last batch
	Ended    bool  `json:"ended,omitempty"`    // the input was drained; no more rows will come
	// Added says that an edit added the operator after some input had been read. The operator has then seen
	// every row whose event time is Whole or later, but may have missed earlier ones.
	Added bool  `json:"added,omitempty"`
	Whole int64 `json:"whole,omitempty"`
}

// Alarms returns the time up to which alarms are due. When the input ends, all alarms are due, as all timers are.
func (m Mark) Alarms() int64 {
	if m.Ended {
		return windows.End
	}
	return m.Clock
}

// Start is the mark of a new operator.
var Start = Mark{Closed: windows.Beginning, Expired: windows.Beginning, Clock: windows.Beginning}

// Rows describes the rows of a chunk.
type Rows struct {
	// Keys is a binary vector of each row's key. Equal keys must have equal bytes,
	// in every process and every release.
	Keys   *record.Vector
	Times  []int64       // event times, if the operator needs them
	Gaps   []int64       // each row's session gap, which is positive, if sessions have no fixed gap
	Origin record.Origin // the rows' source records, so that late rows can be rejected
}

// timeOf returns Never if rows have no event times.
func (r *Rows) timeOf(row int) int64 {
	if len(r.Times) == 0 {
		return Never
	}
	return r.Times[row]
}

// rejectBefore rejects the rows that are behind a watermark, and appends the others to onTime.
func (r *Rows) rejectBefore(watermark int64, onTime []int32) ([]int32, error) {
	for row := range r.Keys.Len() {
		if r.timeOf(row) >= watermark {
			onTime = append(onTime, int32(row))
		} else if err := r.rejectLate(row, watermark); err != nil {
			return onTime, err
		}
	}
	return onTime, nil
}

func (r *Rows) rejectLate(row int, watermark int64) error {
	return r.Origin.RejectOrFail(row, record.Late, lateError{r.Times[row], watermark})
}

type lateError struct{ time, watermark int64 }

func (e lateError) Error() string {
	return fmt.Sprintf("the event time %s is too late: all up to %s has closed", windows.Text(e.time), windows.Text(e.watermark))
}

// Never is the time of a timer that is not set.
const Never = state.Forever

// State is one partition of an operator's state, as a batch left it.
type State struct {
	*state.Version
	// Alarm is when, by the clock, the operator next needs a batch even without input.
	Alarm int64
	// Due is the end of the first open window that has rows, or Never if there is none. It is windows.Beginning if the answer
	// would take a read of the state's files. It is nil for an operator that has no fixed windows.
	Due *int64
	// ResultBytes is how much the batch's results take, beside its changes.
	ResultBytes int64
	results     resultSet
}

// A reducer does one task's work on the state, a key group at a time.
type reducer interface {
	// group takes a group's entries and its frames from the shuffle, and adds its changes to w.
	group(stored *state.Group, frames [][]byte, w *state.Writer) error
	finish() outcome
}

// outcome is what a reducer reports at the end of its task.
type outcome struct {
	alarm int64
	// changesAreResults says that the changes to the state are also the results, so the reducer has not copied them to its collector.
	changesAreResults bool
}

func step(before *rdd.RDD[State], shuffled *rdd.RDD[[]byte], start func(*collector) reducer) *rdd.RDD[State] {
	return stepWith(before, shuffled, func(shuffled rdd.Partition[[]byte], before *state.Version, out *collector) (State, error) {
		return reduce(before, shuffled, out, start)
	})
}

// stepWith returns the state that next makes of each partition of the input and of the state before.
func stepWith[In any](before *rdd.RDD[State], input *rdd.RDD[In], next func(rdd.Partition[In], *state.Version, *collector) (State, error)) *rdd.RDD[State] {
	return rdd.Zip(input, before, "state",
		func(t *rdd.Task, input rdd.Partition[In], before rdd.Partition[State], emit rdd.Emit[State]) error {
			return before.Each(func(before State) error {
				after, err := next(input, before.Version, &collector{task: t})
				if err != nil {
					return err
				}
				return emit.One(after)
			})
		}).Pin()
}

// reduceOnce returns the results of an operator that starts empty and is given all of its input in one batch.
func reduceOnce[Out any](shuffled *rdd.RDD[[]byte], name string, start func(Marks, *collector) reducer, decode func() decoder[Out]) *rdd.RDD[Out] {
	whole := Marks{Start, Mark{Closed: windows.End, Expired: windows.End}}
	return rdd.New(shuffled.Context(), name, shuffled.Partitions(), func(t *rdd.Task, p int, emit rdd.Emit[Out]) error {
		var unlimited *state.Home
		empty, out := unlimited.Empty(state.RangeOf(p, shuffled.Partitions())), &collector{task: t}
		defer out.discard()
		after, err := reduce(empty, shuffled.Partition(t, p), out, func(out *collector) reducer { return start(whole, out) })
		if err != nil {
			return err
		}
		return decodeAll(t.Context(), after.results, decode, emit)
	}, shuffled.OneToOne())
}

func reduce(before *state.Version, shuffled rdd.Partition[[]byte], out *collector, start func(*collector) reducer) (after State, err error) {
	byGroup := make([][][]byte, before.To-before.From)
	if err := shuffled.Each(func(frame []byte) error {
		at := int(frame[0]) - before.From
		byGroup[at] = append(byGroup[at], frame[1:])
		return nil
	}); err != nil {
		return after, err
	}
	var w state.Writer
	var changes [][]byte
	r := start(out)
	after.Version, err = before.Update(out.context(), func(group int, stored *state.Group) ([]byte, error) {
		w.Reset()
		if err := r.group(stored, byGroup[group-before.From], &w); err != nil || len(w.Frame()) == 0 {
			return nil, err
		}
		changes = append(changes, bytes.Clone(w.Frame()))
		return changes[len(changes)-1], nil
	})
	if err == nil {
		after.results, after.ResultBytes, err = out.finish()
	}
	if err != nil {
		out.discard()
		return after, err
	}
	done := r.finish()
	after.Alarm = done.alarm
	if windowed, ok := r.(interface{ firstDue() int64 }); ok {
		after.Due = new(windowed.firstDue())
	}
	if done.changesAreResults {
		after.results.frames = framesOf(changes)
	}
	return after, nil
}
