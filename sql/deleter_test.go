package sql_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/streamtest"
)

// upsertOnly is a keyed sink whose writers cannot delete.
type upsertOnly struct {
	*streamtest.Sink
	asked atomic.Int64 // for its properties
}

func (s *upsertOnly) Properties(columns record.Schema) connector.SinkProperties {
	s.asked.Add(1)
	return s.Sink.Properties(columns)
}

func (s *upsertOnly) Begin(ctx context.Context, out connector.Output, batch int64, partition int) (connector.Writer, error) {
	w, err := s.Sink.Begin(ctx, out, batch, partition)
	return struct{ connector.Writer }{w}, err
}

// runLeader writes the key with the greatest total to a sink, until the input has been read.
func runLeader(r *rig, sink connector.Sink) error {
	config, options := r.config(), r.options
	config.Connectors[0].Sink = func(table.Spec) (connector.Sink, error) { return sink, nil }
	options.Until = engine.CaughtUp
	script := keyedWhole + "INSERT INTO board SELECT k AS c, sum(v) AS n FROM sa GROUP BY k ORDER BY n DESC LIMIT 1"
	return engine.Run(r.Context(), rdd.Local(), program(config, script), options)
}

func TestASinkThatCannotDeleteStopsThePipelineExceptInADryRun(t *testing.T) {
	for _, dryRun := range []bool{false, true} {
		r := newRig(t, 1)
		sink := &upsertOnly{Sink: r.sinks["sink"]}
		if dryRun {
			r.options.Redirect = func(string) connector.Sink { return sink }
		}
		r.topics["a"].Append(0, event(1, "p", 1))
		if err := runLeader(r, sink); err != nil {
			t.Fatal(err)
		}
		r.topics["a"].Append(0, event(2, "q", 2))
		err := runLeader(r, sink)
		if dryRun && err != nil || !dryRun && (err == nil || !strings.Contains(err.Error(), "the sink board cannot delete rows")) {
			t.Fatalf("with dryRun = %t, got the error %v", dryRun, err)
		}
		if !dryRun {
			// The batch is not lost: a sink that can delete finishes it.
			if err := runLeader(r, sink.Sink); err != nil {
				t.Fatal(err)
			}
			if got := tableOf(t, sink.Rows()); len(got) != 1 || got[0] != `{"c":"q","n":2}` {
				t.Errorf("the sink holds %v", got)
			}
		}
	}
}

func TestBatchesDoNotAskASinkForItsProperties(t *testing.T) {
	r := newRig(t, 1)
	sink := &upsertOnly{Sink: r.sinks["sink"]}
	r.options.BatchRecords = 1
	var asked []int64
	r.options.OnBatch = func(engine.Report) { asked = append(asked, sink.asked.Load()) }
	r.topics["a"].Append(0, event(1, "p", 1), event(2, "p", 1), event(3, "p", 1))
	if err := runLeader(r, sink); err != nil || len(asked) < 2 || asked[0] != sink.asked.Load() {
		t.Errorf("the sink had been asked %v times after each batch; the error is %v", asked, err)
	}
}
