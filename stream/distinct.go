package stream

import (
	"time"

	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/operators"
)

// Distinct gives the first value of each key, and remembers every key for ever. The name identifies its state in the
// checkpoint. If the values have event times, values behind the watermark are rejected as late.
//
// The first value is the first to arrive. After a join or another stateful operator, it is the one with the earliest event time in its batch.
func Distinct[T, K any](s Stream[T], name string, key func(T) K) Stream[T] {
	return distinct(s, name, key, operators.Deduplication[*chunk[T]]{})
}

// DistinctWithin drops a value if it has already given a value with the same key whose event time differs by at most within. It
// forgets a value once the watermark is more than within past the value's time.
func DistinctWithin[T, K any](s Stream[T], name string, key func(T) K, within time.Duration) Stream[T] {
	return distinct(s, name, key, operators.Deduplication[*chunk[T]]{Expires: true, Within: within})
}

func distinct[T, K any](s Stream[T], name string, key func(T) K, d operators.Deduplication[*chunk[T]]) Stream[T] {
	s.watch(name, key, d.Within)
	rows, err := newKeyedRows(key)
	if s.check(name, err, s.needFinal()) {
		d.Layout = []string{rows.keys.Shape()}
	}
	d.NewEncoder, d.NewDecoder, d.Timed = rows.encoder, decoderOf(rows.values, s.timed), s.timed
	d.ByTime = s.timed && s.flow.FollowsState()
	return Stream[T]{engine.Stateful(s.flow, engine.ByName(name), &d, keyedView(rows.keys, func([]byte) (string, error) { return "", nil })), s.timed}
}
