package streamtest

import (
	"context"
	"encoding/json"
	"log/slog"
	"testing"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/rddtest"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
)

// Harness runs a pipeline one step at a time, on a clock that only the test moves. Each step is a whole run from the previous
// step's checkpoint, so it also tests that the state is restored.
type Harness struct {
	// Workers is the number of simulated workers, each of which declares the pipeline for itself, as a process would. That
	// finds a job function that declares different pipelines in different processes. With 0, the driver runs all tasks.
	Workers int
	// Now is the clock. It starts at the real time.
	Now time.Time
	// Vars answers Pipeline.Var.
	Vars map[string]string
	// Options has the other settings of each run.
	Options engine.Options

	t       testing.TB
	declare func(*stream.Pipeline) error
}

// New returns a harness for the pipeline that declare declares, as a cli.Job does.
func New(t testing.TB, declare func(*stream.Pipeline) error) *Harness {
	log := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	return &Harness{Now: time.Now(), Options: engine.Options{Checkpoint: storage.Dir(t.TempDir()), Log: log}, t: t, declare: declare}
}

// Try runs the pipeline until it has caught up or is drained, and returns its error.
func (h *Harness) Try(until engine.Until) error {
	options := h.Options
	options.Until, options.Now = until, func() time.Time { return h.Now }
	options.Vars = func(name string) (string, bool) {
		value, set := h.Vars[name]
		return value, set
	}
	program := engine.Program{Declare: func(p *stream.Pipeline, _ string) error { return h.declare(p) }}
	cluster := rddtest.Cluster{Workers: h.Workers, Partitions: 3}
	return cluster.Run(h.t.Context(), func(ctx context.Context, rc *rdd.Context) error { return engine.Run(ctx, rc, program, options) })
}

func (h *Harness) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

// Step processes the new records in the topics, and closes the windows that the watermark then passes.
func (h *Harness) Step() {
	h.t.Helper()
	h.must(h.Try(engine.CaughtUp))
}

// Advance moves the clock and takes a Step, in which alarms come due and partitions go idle.
func (h *Harness) Advance(d time.Duration) {
	h.t.Helper()
	h.Now = h.Now.Add(d)
	h.Step()
}

// Drain takes a Step and then closes every window, as when the input has ended.
func (h *Harness) Drain() {
	h.t.Helper()
	h.must(h.Try(engine.Drained))
}

// Rejected returns the last n records that the pipeline could not use, newest first.
func (h *Harness) Rejected(n int) []ledger.Rejection {
	h.t.Helper()
	rejected, err := ledger.LatestRejections(h.t.Context(), h.Options.Checkpoint, n)
	h.must(err)
	return rejected
}

// Retry feeds the chosen rejected records through the pipeline again, as `streamd retry` does.
func (h *Harness) Retry(choice ledger.RetryChoice) ledger.RetryAnswer {
	h.t.Helper()
	id, err := ledger.RequestRetry(h.t.Context(), h.Options.Checkpoint, choice, "")
	h.must(err)
	h.must(h.Try(engine.Retried))
	answer, err := ledger.ReadAnswer(h.t.Context(), h.Options.Checkpoint, id)
	h.must(err)
	return *answer
}

// Send adds values to the first partition of a topic, as JSON, and takes a Step.
func Send[T any](h *Harness, topic *Topic, values ...T) {
	h.t.Helper()
	for _, v := range values {
		text, err := json.Marshal(v)
		h.must(err)
		topic.Append(0, string(text))
	}
	h.Step()
}

// Take returns the rows that a sink has got since the last Take, read from their JSON.
func Take[T any](h *Harness, sink *Sink) []T {
	h.t.Helper()
	rows := sink.Rows()[sink.taken:]
	sink.taken += len(rows)
	values := make([]T, len(rows))
	for i, row := range rows {
		h.must(json.Unmarshal([]byte(row), &values[i]))
	}
	return values
}
