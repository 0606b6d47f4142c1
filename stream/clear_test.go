package stream_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/engine"
)

func TestAKeyThatIsClearedAndThenGivenTheSameStateKeepsIt(t *testing.T) {
	type turn = stream.Turn[string, int64, sum]
	r := newRig(t, 1, 0)
	r.declare = func(p *stream.Pipeline, _ string) {
		stream.To(stream.Process(stream.From[event](p, "events", r.topic.Source()), "toggle", stream.Processor[event, string, int64, sum]{
			Key: keyOf,
			OnValue: func(t *turn, e event) {
				if t.Key == "a" {
					t.Emit(sum{int(e.Value), t.Key, t.State})
				}
				t.State++
				if t.State == 2 {
					t.Clear()
				}
			},
		}), "out", r.sink)
	}
	// The other keys keep the deleted entry's table from being dropped or built anew.
	for i := range 3000 {
		r.topic.Append(0, at(0, fmt.Sprint("other", i), 0))
	}
	r.topic.Append(0, at(0, "a", 1))
	stop := make(chan struct{})
	r.options.Interval, r.options.Stop = 10*time.Millisecond, stop
	r.options.OnBatch = func(report engine.Report) {
		if report.Batch == 4 {
			close(stop)
		}
		r.topic.Append(0, at(0, "a", report.Batch+1))
	}
	r.run(engine.Stopped)
	r.want(sum{1, "a", 0}, sum{2, "a", 1}, sum{3, "a", 0}, sum{4, "a", 1})
}
