package stream_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/engine"
)

func TestDistinctWithinDropsOnlyValuesNearOneThatItGave(t *testing.T) {
	for seed := range uint64(16) {
		random, within := rand.New(rand.NewPCG(seed, 0)), []int{0, 1, 7, 40}[seed%4]
		r := newRig(t, 1, 0)
		r.delay = seconds(60)
		r.declare = func(p *stream.Pipeline, _ string) {
			once := stream.DistinctWithin(r.events(p), "once", keyOf, seconds(within))
			stream.To(stream.Map(once, func(e event) sum { return sum{int(e.Time.Sub(hour).Seconds()), e.Key, e.Value} }), "out", r.sink)
		}
		var want []sum
		for i := range 300 {
			row := sum{i - random.IntN(60), fmt.Sprint("k", random.IntN(3)), int64(i)}
			r.topic.Append(0, at(row.Start, row.Key, row.Sum))
			near := func(given sum) bool {
				return given.Key == row.Key && max(given.Start-row.Start, row.Start-given.Start) <= within
			}
			if !slices.ContainsFunc(want, near) {
				want = append(want, row)
			}
			if random.IntN(60) == 0 {
				r.options.BatchRecords = 5 + random.Int64N(50)
				r.run(engine.CaughtUp)
			}
		}
		r.feed(at(1000, "last", 0))
		r.want(append(want, sum{1000, "last", 0})...)
		r.wantRejected()
		sameRows(t, "state", []string{`"last"`}, r.state("key"))
	}
}

func TestADrainThatRejectedMostOfItsInputFails(t *testing.T) {
	r := newRig(t, 1, time.Minute)
	r.feed(at(1, "a", 1), at(600, "a", 2))
	r.topic.Append(0, at(2, "a", 4), at(3, "a", 8), at(4, "a", 16))
	for range 2 {
		if err := r.try(t.Context(), engine.Drained); !errors.Is(err, engine.ErrMostlyLate) {
			t.Fatalf("got %v", err)
		}
	}
	r.want(sum{0, "a", 1}, sum{600, "a", 2})
	r.options.KeepGoing = true
	r.run(engine.Drained)
}

func TestDistinctAfterAnotherOperatorKeepsTheEarliestValueOfABatch(t *testing.T) {
	r := newRig(t, 1, 0)
	r.declare = func(p *stream.Pipeline, _ string) {
		firsts := stream.Distinct(r.events(p), "each key", keyOf)
		first := stream.Distinct(firsts, "of all", func(event) bool { return true })
		stream.To(stream.Map(first, func(e event) sum { return sum{0, e.Key, e.Value} }), "out", r.sink)
	}
	var records []string
	for i := range 50 {
		records = append(records, at(i, fmt.Sprint("k", i), int64(i)))
	}
	r.feed(records...)
	r.want(sum{0, "k0", 0})
}
