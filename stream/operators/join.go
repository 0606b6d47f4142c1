package operators

import (
	"errors"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// Either is a chunk from one side of a join.
type Either[L, R any] struct {
	Left    L
	Right   R
	IsRight bool
}

// Join pairs the rows of two streams that have equal keys and are near in event time. It gives a pair when the
// pair's second row arrives. It keeps a row until the watermark shows that no other row can match it, and rejects
// rows that are behind the watermark as late. A null key matches nothing.
type Join[L, R, Out any] struct {
	// Two rows match if the right row's time minus the left row's is from Lower to Upper, both included.
	Lower, Upper time.Duration
	// Skew is how much further behind the watermark the left rows may be than the right rows, as after an earlier join. It is negative
	// if the right rows are further behind. Each side then has its own watermark, so a row waits no longer than the other side needs.
	Skew time.Duration
	// OuterLeft also gives the left rows that had no match, and OuterRight the right rows that had none.
	OuterLeft, OuterRight bool
	// FirstOnly gives a left row only with its first match, as a semi join needs.
	FirstOnly bool
	// Lasting makes it an inner join of rows that have no event time, which keeps every row for ever. The fields above are then ignored.
	Lasting bool
	// Layout says what the encoders store of each side.
	Layout []string
	// Sides tells the two inputs apart, so that an edit which swaps them is noticed.
	Sides [2]string

	NewLeft  func() Encoder[L]
	NewRight func() Encoder[R]
	// NewCondition, unless it is nil, returns one task's further test of pairs. The test returns the positions of the pairs that pass.
	NewCondition func() func(left, right [][]byte) ([]int32, error)
	// NewDecoder returns one task's function that builds a chunk of results. The missing side of a result
	// is nil. A pair's time is that of its later row.
	NewDecoder func() func(left, right [][]byte, times []int64) (Out, error)
}

// Traits implements Operator.
func (j *Join[L, R, Out]) Traits() (Traits, error) {
	if j.Lasting {
		return Traits{Kind: KindJoin, Layout: j.Layout, Sides: j.Sides, Withholds: true}, nil
	}
	t := Traits{Kind: KindJoin, Layout: j.Layout, Sides: j.Sides, Withholds: true, Closed: exactly, Lateness: j.Skew.Abs()}
	// A pair has the time of its later row, which is not behind the watermark. An unmatched row is behind
	// it by as long as it waited for a match.
	if j.OuterLeft {
		t.Lag = max(t.Lag, j.Upper)
	}
	if j.OuterRight {
		t.Lag = max(t.Lag, -j.Lower)
	}
	t.Retention = Retention{
		Expires: true, Lower: j.Lower, Upper: j.Upper,
		OuterLeft: j.OuterLeft, OuterRight: j.OuterRight, FirstOnly: j.FirstOnly,
	}
	if j.Lower > j.Upper {
		return t, errors.New("no two rows can be within the join's time bounds")
	}
	return t, nil
}

// A row in the shuffle starts with a byte that holds these flags.
const (
	fromRight = 1 << iota
	nullKey
)

// EitherEncoder returns the encoder of chunks from two sides. [Side] undoes what it adds.
func EitherEncoder[L, R any](left func() Encoder[L], right func() Encoder[R]) func() Encoder[Either[L, R]] {
	return func() Encoder[Either[L, R]] { return &eitherEncoder[L, R]{left: left(), right: right()} }
}

// Side returns a row as the encoder of its side gave it.
func Side(encoded []byte) (row []byte, isRight bool) { return encoded[1:], encoded[0]&fromRight != 0 }

type eitherEncoder[L, R any] struct {
	left    Encoder[L]
	right   Encoder[R]
	isRight bool
	keys    *record.Vector
}

func (e *eitherEncoder[L, R]) Load(chunk Either[L, R]) (rows Rows, err error) {
	e.isRight = chunk.IsRight
	if e.isRight {
		rows, err = e.right.Load(chunk.Right)
	} else {
		rows, err = e.left.Load(chunk.Left)
	}
	e.keys = rows.Keys
	return rows, err
}

func (e *eitherEncoder[L, R]) Append(dst []byte, row int) []byte {
	var flags byte
	if e.keys.IsNull(row) {
		flags = nullKey
	}
	if e.isRight {
		return e.right.Append(append(dst, flags|fromRight), row)
	}
	return e.left.Append(append(dst, flags), row)
}

// watermarks returns the watermark of each side. The side that is further behind has Mark.Expired, which is Skew behind Mark.Closed.
func (j *Join[L, R, Out]) watermarks(m Mark) [2]int64 {
	switch {
	case j.Skew > 0:
		return [2]int64{m.Expired, m.Closed}
	case j.Skew < 0:
		return [2]int64{m.Closed, m.Expired}
	}
	return [2]int64{m.Closed, m.Closed}
}

// Step implements Operator.
func (j *Join[L, R, Out]) Step(before *rdd.RDD[State], input *rdd.RDD[Either[L, R]], marks Marks) *rdd.RDD[State] {
	was, is := j.watermarks(marks.Before), j.watermarks(marks.After)
	lateBefore := func(chunk Either[L, R]) int64 {
		if chunk.IsRight {
			return was[1]
		}
		return was[0]
	}
	shuffled := routeChunks(input, before.Partitions(), lateBefore, EitherEncoder(j.NewLeft, j.NewRight), skipNone)
	return step(before, shuffled, func(out *collector) reducer {
		lower, upper := j.Lower.Microseconds(), j.Upper.Microseconds()
		r := &joinReducer{
			results: out, firstOnly: j.FirstOnly, width: max((upper-lower)/2, timerStep),
			sides: [2]side{
				{base: 0, first: lower, last: upper, outer: j.OuterLeft, before: was[1], after: is[1]},
				{base: 1 << 61, first: -upper, last: -lower, outer: j.OuterRight, before: was[0], after: is[0]},
			},
		}
		if j.NewCondition != nil {
			r.condition = j.NewCondition()
		}
		if j.Lasting {
			return &lastingReducer{joinReducer: r}
		}
		return r
	})
}

// Results implements Operator.
func (j *Join[L, R, Out]) Results(after *rdd.RDD[State], _ Mark) *rdd.RDD[Out] {
	return results(after, j.decoder)
}

// Scan gives the rows in one group of the state, each with the other side missing.
func (j *Join[L, R, Out]) Scan(stored *state.Group, _ Mark, emit rdd.Emit[Out]) error {
	r := joinReducer{results: new(collector), stored: stored, sides: [2]side{{outer: true}, {outer: true}}}
	for e := range stored.Between(byWatermark.bucket(windows.End)+1, state.Forever) {
		r.open(e.Bucket, e.Key)
	}
	for _, row := range r.rows {
		r.emitAlone(int(row.Value[0]&fromRight), row.Event)
	}
	return decodeCollected(r.results, j.decoder, emit)
}

// decoder reads results. A result's key is its left row and its value is its right row. Each starts
// with its byte of flags, or is empty if that side is missing.
func (j *Join[L, R, Out]) decoder() decoder[Out] {
	present := func(row []byte) []byte {
		if len(row) == 0 {
			return nil
		}
		return row[1:]
	}
	decode := j.NewDecoder()
	var left, right [][]byte
	var times []int64
	return func(results []state.Entry) (Out, error) {
		left, right, times = left[:0], right[:0], times[:0]
		for _, e := range results {
			left, right, times = append(left, present(e.Key)), append(right, present(e.Value)), append(times, e.Bucket)
		}
		return decode(left, right, times)
	}
}
