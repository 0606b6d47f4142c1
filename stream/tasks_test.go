package stream_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
)

// counted is a sink that counts its attempts, each of which is a transaction in Kafka.
type counted struct {
	connector.Sink
	attempts *atomic.Int64
}

func (c counted) Begin(ctx context.Context, out connector.Output, batch int64, partition int) (connector.Writer, error) {
	c.attempts.Add(1)
	return c.Sink.Begin(ctx, out, batch, partition)
}

func TestSmallPartitionsShareTasks(t *testing.T) {
	const partitions = 1000
	for _, workers := range []int{0, 3} {
		r := newRig(t, partitions, 0)
		r.cluster.Workers = workers
		var attempts atomic.Int64
		r.declare = func(p *stream.Pipeline, _ string) {
			stream.To(stream.Map(r.events(p), func(e event) sum { return sum{0, e.Key, e.Value} }), "out", counted{r.sink, &attempts})
		}
		for p := range partitions {
			r.topic.Append(p, at(1, fmt.Sprint(p), 1), at(2, fmt.Sprint(p), 2))
		}
		r.topic.Append(777, "{")
		r.run(engine.CaughtUp)

		if n := attempts.Load(); n > 8 {
			t.Errorf("with %d workers, the batch took %d attempts", workers, n)
		}
		values := map[string][]int64{}
		for _, row := range r.output() {
			values[row.Key] = append(values[row.Key], row.Sum)
		}
		for p := range partitions {
			if got := values[fmt.Sprint(p)]; !slices.Equal(got, []int64{1, 2}) {
				t.Fatalf("partition %d gave %v", p, got)
			}
		}
		r.wantRejected("malformed [777]@2")
	}
}
