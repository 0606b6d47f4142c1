package operators

import "github.com/streamd/streamd/rdd"

// Departures takes the whole result of a query in each batch. It gives the keys that were in the previous
// batch's result and are not in this one's, so that a sink can delete them.
type Departures[C any] struct {
	// Layout says what the keys are made of.
	Layout []string

	NewEncoder func() Encoder[C]
	// NewDecoder returns a decoder that is given keys in place of rows.
	NewDecoder func() Decoder[C]
}

// Traits implements Operator.
func (d *Departures[C]) Traits() (Traits, error) {
	return Traits{Kind: KindSinkKeys, Layout: d.Layout, MirrorsSink: true}, nil
}

// Step implements Operator.
func (d *Departures[C]) Step(before *rdd.RDD[State], input *rdd.RDD[C], marks Marks) *rdd.RDD[State] {
	return step(before, route(input, before.Partitions(), marks.Before.Closed, d.NewEncoder, skipNone), func(out *collector) reducer {
		return &keyReducer{results: out, marks: marks, unsorted: true, everyKey: true, alarm: Never, handle: func(k *Key) error {
			k.State = seen
			if len(k.Events) == 0 {
				k.State = nil
				k.Emit(Never, nil, k.Bytes)
			}
			return nil
		}}
	})
}

// Results implements Operator.
func (d *Departures[C]) Results(after *rdd.RDD[State], _ Mark) *rdd.RDD[C] {
	return results(after, func() decoder[C] { return d.NewDecoder().ofValues() })
}
