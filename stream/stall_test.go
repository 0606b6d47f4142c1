package stream_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streamd/streamd/internal/retry"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
)

// server is one that a test takes down and brings back.
type server struct {
	retry.Server
	down atomic.Bool
}

func (s *server) await(ctx context.Context) error {
	return s.Persist(ctx, func() error {
		if s.down.Load() {
			return retry.Passing{Err: errors.New("it refuses connections")}
		}
		return nil
	})
}

type sinkBehind struct {
	connector.Sink
	*server
}

func (s sinkBehind) Begin(ctx context.Context, out connector.Output, batch int64, partition int) (connector.Writer, error) {
	if err := s.await(ctx); err != nil {
		return nil, err
	}
	return s.Sink.Begin(ctx, out, batch, partition)
}

// sourceBehind waits for its server, or with leaderless says that its partition cannot be reached.
type sourceBehind struct {
	connector.Source
	*server
	leaderless bool
}

func (s sourceBehind) Offer(ctx context.Context, want connector.Want) (connector.Offer, error) {
	if s.leaderless && s.down.Load() {
		return connector.Offer{Partitions: []connector.Partition{{Name: "0", Blocked: true, Unreachable: true}}}, nil
	}
	if err := s.await(ctx); err != nil {
		return connector.Offer{}, err
	}
	return s.Source.Offer(ctx, want)
}

func TestAStallSaysWhatItWaitsFor(t *testing.T) {
	for name, c := range map[string]struct {
		workers    int
		waitingFor string
	}{
		"sink":       {0, "batch 1 of the output out (the store: it refuses connections)"},
		"far sink":   {2, "batch 1 of the output out (the store: it refuses connections)"},
		"source":     {0, "the source events (the store: it refuses connections)"},
		"leaderless": {0, "the source events, whose partition 0 cannot be reached"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, s := newRig(t, 1, 0), &server{Server: retry.Server{Name: "the store", Longest: 100 * time.Millisecond}}
			s.down.Store(true)
			atSink := strings.HasSuffix(name, "sink")
			r.declare = func(p *stream.Pipeline, _ string) {
				source, sink := r.topic.Source(), connector.Sink(r.sink)
				if atSink {
					sink = sinkBehind{sink, s}
				} else {
					source = sourceBehind{source, s, name == "leaderless"}
				}
				stream.To(stream.Map(stream.From[event](p, "events", source), func(e event) sum { return sum{0, e.Key, e.Value} }), "out", sink)
			}
			var stall atomic.Pointer[engine.Stall]
			var lag atomic.Int64
			changed, stop, ended := make(chan struct{}, 1), make(chan struct{}), make(chan error, 1)
			notify := func() {
				select {
				case changed <- struct{}{}:
				default:
				}
			}
			await := func(holds func() bool) {
				for !holds() {
					select {
					case <-changed:
					case err := <-ended:
						t.Fatalf("the run ended with %v", err)
					}
				}
			}
			stall.Store(&engine.Stall{})
			r.cluster.Workers, r.options.Stop, r.options.Interval, r.options.StallAfter = c.workers, stop, 10*time.Millisecond, 200*time.Millisecond
			r.options.OnStall = func(s engine.Stall) { stall.Store(&s); notify() }
			r.options.OnLag = func(_ string, lags map[string]int64) { lag.Store(lags["0"]); notify() }
			r.options.OnPlan = func(engine.Standing) { notify() }
			r.topic.Append(0, at(1, "a", 1))
			go func() { ended <- r.try(t.Context(), engine.Stopped) }()

			await(func() bool { return stall.Load().WaitingFor == c.waitingFor })
			r.topic.Append(0, at(2, "a", 2))
			await(func() bool { return !atSink || lag.Load() == 2 })
			s.down.Store(false)
			await(func() bool { return stall.Load().Since.IsZero() && len(r.sink.Rows()) == 2 })
			close(stop)
			if err := <-ended; err != nil {
				t.Fatal(err)
			}
		})
	}
}
