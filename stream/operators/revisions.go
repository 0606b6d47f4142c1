package operators

import (
	"time"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// Revisions follows a windowed Aggregation that writes a window more than once. It turns those results into changes, in which each result
// retracts the previous one of its window. It keeps a window's last result until the window takes no more rows.
type Revisions[In, Out any] struct {
	// Window and Lateness are the aggregation's.
	Window   windows.Kind
	Lateness time.Duration
	// A row's key is that of its group and window, and its event time is the window's last instant.
	NewEncoder func() Encoder[In]
	NewDecoder func() ChangeDecoder[Out]
}

// Traits implements Operator.
func (r *Revisions[In, Out]) Traits() (Traits, error) {
	closed := func(watermark int64) int64 { return windows.Closed(r.Window, watermark) }
	return Traits{Kind: KindRevisions, Closed: closed, Lateness: r.Lateness, Retracts: true, RetractsRevised: true}, nil
}

// Step implements Operator. A key's state is its window's end, and then the row.
func (r *Revisions[In, Out]) Step(before *rdd.RDD[State], input *rdd.RDD[In], marks Marks) *rdd.RDD[State] {
	return step(before, route(input, before.Partitions(), windows.Beginning, r.NewEncoder, skipNone), func(results *collector) reducer {
		out := changeWriter{results: results}
		var value []byte
		return &keyReducer{results: results, marks: marks, alarm: Never, handle: func(k *Key) error {
			end, row, _ := wire.Int(k.State)
			for _, e := range k.Events {
				if len(k.State) > 0 {
					out.emit(row, -1)
				}
				out.emit(e.Value, 1)
				end = e.Time + 1
				value = append(wire.AppendInt(value[:0], end), e.Value...)
				row, k.State = e.Value, value
			}
			k.Timer = windows.Add(end, r.Lateness)
			if end <= marks.After.Expired {
				k.State = nil
			}
			return nil
		}}
	})
}

// Results implements Operator.
func (r *Revisions[In, Out]) Results(after *rdd.RDD[State], _ Mark) *rdd.RDD[Out] {
	return results(after, changeDecoder(r.NewDecoder))
}

// Scan gives the last results that one group of the state has.
func (r *Revisions[In, Out]) Scan(stored *state.Group, _ Mark, emit rdd.Emit[Out]) error {
	out := changeWriter{results: new(collector)}
	for _, value := range Keys(stored) {
		_, row, _ := wire.Int(value)
		out.emit(row, 1)
	}
	return decodeCollected(out.results, changeDecoder(r.NewDecoder), emit)
}
