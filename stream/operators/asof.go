package operators

import (
	"iter"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// AsOfJoin pairs each left row with the latest right row of its key that is not later than it, if there is one. It gives the result once the
// watermark has passed the left row. Of right rows with equal times, the last to arrive counts. A null key matches nothing.
//
// Both sides wait for the watermark, so a key's state is just one right row. A left row behind the watermark is late. So is a right
// row, since results that it belonged in may have been given. But it still counts for the left rows to come.
type AsOfJoin[L, R, Out any] struct {
	// Strict takes only right rows that are earlier than the left row.
	Strict bool
	// Layout says what the encoders store of each side.
	Layout []string
	// Sides tells the two inputs apart, so that an edit which swaps them is noticed.
	Sides [2]string

	NewLeft  func() Encoder[L]
	NewRight func() Encoder[R]
	// NewDecoder is like that of a [Join]. A result's time is the left row's.
	NewDecoder func() func(left, right [][]byte, times []int64) (Out, error)
}

// Traits implements Operator.
func (j *AsOfJoin[L, R, Out]) Traits() (Traits, error) {
	return Traits{Kind: KindAsOfJoin, Layout: j.Layout, Sides: j.Sides, Withholds: true, Waits: true, Closed: exactly}, nil
}

// Step implements Operator.
func (j *AsOfJoin[L, R, Out]) Step(before *rdd.RDD[State], input *rdd.RDD[Either[L, R]], marks Marks) *rdd.RDD[State] {
	watermark := marks.Before.Closed
	newRight := func() Encoder[R] { return &versionEncoder[R]{rows: j.NewRight(), watermark: watermark} }
	return step(before, route(input, before.Partitions(), watermark, EitherEncoder(j.NewLeft, newRight), skipNone), func(out *collector) reducer {
		return &waitingRoom{reducer: &keyReducer{results: out, handle: j.handle, marks: marks, alarm: Never}, marks: marks}
	})
}

// versionEncoder writes a right row behind its event time. It reports the late rows, and moves them up to the watermark so that they are kept.
type versionEncoder[R any] struct {
	rows        Encoder[R]
	watermark   int64
	times, kept []int64
}

func (e *versionEncoder[R]) Load(chunk R) (Rows, error) {
	rows, err := e.rows.Load(chunk)
	e.times, e.kept = rows.Times, e.kept[:0]
	for row, t := range rows.Times {
		if t < e.watermark && err == nil {
			err = rows.rejectLate(row, e.watermark)
		}
		e.kept = append(e.kept, max(t, e.watermark))
	}
	rows.Times = e.kept
	return rows, err
}

func (e *versionEncoder[R]) Append(dst []byte, row int) []byte {
	return e.rows.Append(wire.AppendInt(dst, e.times[row]), row)
}

// splitVersion reverses versionEncoder.Append. With no bytes, it returns a time before all others and a nil row.
func splitVersion(version []byte) (t int64, row []byte) {
	if len(version) == 0 {
		return windows.Beginning, nil
	}
	t, row, _ = wire.Int(version) // shuffles and state have checksums
	return t, row
}

// handle keeps the latest version as the key's state. A result's key is the left row, and its value is the version.
func (j *AsOfJoin[L, R, Out]) handle(k *Key) error {
	latest, _ := splitVersion(k.State)
	advance := func(events []Event, before int64) {
		for _, e := range events {
			if version, isRight := Side(e.Value); isRight && e.Value[0]&nullKey == 0 {
				if t, _ := splitVersion(version); latest <= t && t < before {
					k.State, latest = version, t
				}
			}
		}
	}
	for tied := range runsOfEqualTimes(k.Events) {
		t := tied[0].Time
		if j.Strict {
			advance(tied, t)
		} else {
			advance(tied, Never)
		}
		for _, e := range tied {
			switch row, isRight := Side(e.Value); {
			case isRight:
			case e.Value[0]&nullKey != 0:
				k.Emit(t, row, nil)
			default:
				k.Emit(t, row, k.State)
			}
		}
		if j.Strict {
			advance(tied, Never)
		}
	}
	return nil
}

// runsOfEqualTimes cuts a key's events where their time changes.
func runsOfEqualTimes(events []Event) iter.Seq[[]Event] {
	return func(yield func([]Event) bool) {
		for from, to := 0, 1; from < len(events); from, to = to, to+1 {
			for to < len(events) && events[to].Time == events[from].Time {
				to++
			}
			if !yield(events[from:to]) {
				return
			}
		}
	}
}

// Results implements Operator.
func (j *AsOfJoin[L, R, Out]) Results(after *rdd.RDD[State], _ Mark) *rdd.RDD[Out] {
	return results(after, j.decoder)
}

// Scan gives the latest right row of each key in one group of the state, with the left side missing.
func (j *AsOfJoin[L, R, Out]) Scan(stored *state.Group, _ Mark, emit rdd.Emit[Out]) error {
	decode := j.NewDecoder()
	for _, version := range Keys(stored) {
		t, row := splitVersion(version)
		chunk, err := decode([][]byte{nil}, [][]byte{row}, []int64{t})
		if err == nil {
			err = emit.One(chunk)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *AsOfJoin[L, R, Out]) decoder() decoder[Out] {
	decode := j.NewDecoder()
	var left, right [][]byte
	var times []int64
	return func(results []state.Entry) (Out, error) {
		left, right, times = left[:0], right[:0], times[:0]
		for _, e := range results {
			_, match := splitVersion(e.Value)
			left, right, times = append(left, e.Key), append(right, match), append(times, e.Bucket)
		}
		return decode(left, right, times)
	}
}
