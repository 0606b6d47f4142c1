package stream_test

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/streamtest"
)

type reading struct {
	N int `json:"n"`
}

type readings = stream.Stream[reading]

// runOnReadings runs a few batches of one record each through some operators.
func runOnReadings(t *testing.T, workers int, operators func(*stream.Pipeline, readings) readings) (*streamtest.Sink, error) {
	topic, sink := streamtest.NewTopic(1), &streamtest.Sink{}
	for range 4 {
		topic.Append(0, `{"n":1}`)
	}
	h := streamtest.New(t, func(p *stream.Pipeline) error {
		stream.To(operators(p, stream.From[reading](p, "in", topic.Source())), "out", sink)
		return nil
	})
	h.Workers, h.Options.BatchRecords = workers, 1
	return sink, h.Try(engine.CaughtUp)
}

func inBatches(s readings, f func(context.Context, *rdd.RDD[reading]) *rdd.RDD[reading]) readings {
	return stream.Transform(s, func(ctx context.Context, _ *stream.Batch, r *rdd.RDD[reading]) (*rdd.RDD[reading], error) {
		return f(ctx, r), nil
	})
}

func addedValues(table stream.Changing[reading]) readings {
	updates := stream.Updates(table, func(r reading) int { return r.N })
	return stream.Map(updates, func(u stream.Update[reading]) reading { return *u.After })
}

func TestCapturedValuesThatDifferStopAPipeline(t *testing.T) {
	for name, operators := range map[string]func(s readings, own int) readings{
		"Map": func(s readings, own int) readings {
			return stream.Map(s, func(reading) reading { return reading{own} })
		},
		"Filter":   func(s readings, own int) readings { return stream.Filter(s, func(r reading) bool { return r.N < own }) },
		"Distinct": func(s readings, own int) readings { return stream.Distinct(s, "d", func(reading) int { return own }) },
		"Fold": func(s readings, own int) readings {
			return stream.Map(stream.Fold(s, "f", stream.Folder[reading, int, int]{
				Key: func(reading) int { return 0 }, Add: func(total *int, _ reading) { *total += own }, Merge: func(total *int, n int) { *total += n },
			}), func(total stream.Total[int, int]) reading { return reading{total.Value} })
		},
		"Process": func(s readings, own int) readings {
			return stream.Process(s, "p", stream.Processor[reading, int, int, reading]{
				Key: func(reading) int { return 0 }, OnValue: func(turn *stream.Turn[int, int, reading], _ reading) { turn.Emit(reading{own}) },
			})
		},
		"CoProcess": func(s readings, own int) readings {
			key := func(reading) int { return 0 }
			ignore := func(*stream.Turn[int, int, reading], reading) {}
			emit := func(turn *stream.Turn[int, int, reading], _ reading) { turn.Emit(reading{own}) }
			return stream.CoProcess(s, s, "p", stream.NewCoProcessor(key, ignore, key, emit))
		},
		"OfTotal": func(s readings, own int) readings {
			counting := stream.NewFolder(func(reading) int { return 0 }, func(n *int, _ reading) { *n++ }, func(n *int, more int) { *n += more })
			return stream.Map(stream.Fold(s, "f", counting), stream.OfTotal(func(_, _ time.Time, _, _ int) reading { return reading{own} }))
		},
		"MapChanging": func(s readings, own int) readings {
			return addedValues(stream.MapChanging(stream.Added(s), func(reading) reading { return reading{own} }))
		},
		"FlatMapChanging": func(s readings, own int) readings {
			return addedValues(stream.FlatMapChanging(stream.Added(s), func(_ reading, emit func(reading)) { emit(reading{own}) }))
		},
		"Changing.Filter": func(s readings, own int) readings {
			return addedValues(stream.Added(s).Filter(func(r reading) bool { return r.N < own }))
		},
		"Transform": func(s readings, own int) readings {
			return inBatches(s, func(_ context.Context, r *rdd.RDD[reading]) *rdd.RDD[reading] {
				return rdd.Map(r, func(reading) reading { return reading{own} })
			})
		},
	} {
		sink, err := runOnReadings(t, 2, func(_ *stream.Pipeline, s readings) readings { return operators(s, rand.Int()) })
		if err == nil || !strings.Contains(err.Error(), "the function at captures_test.go:") || len(sink.Rows()) > 0 {
			t.Errorf("%s gave %v and wrote %v", name, err, sink.Rows())
		}
		_, err = runOnReadings(t, 2, func(p *stream.Pipeline, s readings) readings {
			agreed, err := rdd.Outside(p.Context(), func() (int, error) { return time.Now().Nanosecond(), nil })
			p.Fail(err)
			return operators(s, agreed)
		})
		if err != nil {
			t.Errorf("%s, with a value from the driver: %v", name, err)
		}
	}
}

func TestACapturedValueThatChangesStopsAPipeline(t *testing.T) {
	_, err := runOnReadings(t, 0, func(_ *stream.Pipeline, s readings) readings {
		var step int
		for step = range 2 {
			s = stream.Map(s, func(r reading) reading { return reading{r.N + step} })
		}
		return s
	})
	if err == nil || !strings.Contains(err.Error(), "map at captures_test.go:") || !strings.Contains(err.Error(), "has changed") {
		t.Errorf("got %v", err)
	}
}

func TestACounterOfTheTasksDoesNotStopAPipeline(t *testing.T) {
	sink, err := runOnReadings(t, 2, func(_ *stream.Pipeline, s readings) readings {
		var inStream, inRDD int64
		s = stream.Filter(s, func(reading) bool { return atomic.AddInt64(&inStream, 1) > 0 })
		return inBatches(s, func(_ context.Context, r *rdd.RDD[reading]) *rdd.RDD[reading] {
			return rdd.Filter(r, func(reading) bool { return atomic.AddInt64(&inRDD, 1)+atomic.LoadInt64(&inStream) > 0 })
		})
	})
	if err != nil || len(sink.Rows()) != 4 {
		t.Errorf("got %v, %v", sink.Rows(), err)
	}
}

func TestAnActionInAStreamsTaskStopsThePipeline(t *testing.T) {
	_, err := runOnReadings(t, 0, func(p *stream.Pipeline, s readings) readings {
		numbers := rdd.Range(p.Context(), 0, 10, 2)
		return stream.Map(s, func(reading) reading {
			n, _ := rdd.Count(t.Context(), numbers)
			return reading{n}
		})
	})
	if err == nil || !strings.Contains(err.Error(), "a task cannot run an action") {
		t.Errorf("got %v", err)
	}
}
