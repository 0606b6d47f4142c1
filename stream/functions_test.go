package stream_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/streamtest"
)

// scaledTotal returns a rig that mirrors the sum of the users' latest spendings, each multiplied by a factor.
func scaledTotal(t *testing.T, factor *int, version *string) (*rig, *streamtest.Sink) {
	r, sink := newRig(t, 1, 0), keyedByFirst{&streamtest.Sink{Keyed: true}}
	r.build = "first"
	r.declare = func(p *stream.Pipeline, _ string) {
		factor := *factor
		p.FunctionVersion(*version)
		latest := stream.Latest(stream.From[spending](p, "spent", r.topic.Source()), "latest", stream.NewUpserts(userOf))
		totals := stream.FoldChanging(latest, "total", stream.NewTally(
			func(spending) string { return "all" },
			func(sum *int, s spending, times int64) { *sum += factor * s.Cents * int(times) },
			func(sum *int, other int) { *sum += other }))
		rows := stream.MapChanging(totals, func(t stream.Total[string, int]) spending { return spending{t.Key, t.Value} })
		stream.Mirror(rows, "out", userOf, sink)
	}
	r.feed(`{"user":"a","cents":7}`, `{"user":"b","cents":1}`)
	return r, sink.Sink
}

func TestAChangedFunctionOverChangingRowsIsRefusedUntilARebuild(t *testing.T) {
	factor, version := 1, ""
	r, sink := scaledTotal(t, &factor, &version)
	factor, r.build = 10, "second"
	r.topic.Append(0, `{"user":"a","cents":2}`)
	if err := r.try(t.Context(), engine.CaughtUp); !strings.Contains(fmt.Sprint(err), "may retract other rows") {
		t.Fatalf("the new executable gave %v, and wrote %v", err, sink.Rows())
	}
	r.options.Rebuild = engine.RebuildFirst
	r.run(engine.CaughtUp)
	r.options.Rebuild = engine.NoRebuild
	r.feed(`{"user":"b","cents":3}`)
	want := []string{`{"user":"all","cents":8}`, `{"user":"all","cents":80}`, `{"user":"all","cents":30}`, `{"user":"all","cents":50}`}
	sameRows(t, "sink", want, sink.Rows())
}

func TestAFunctionVersionStandsForTheExecutable(t *testing.T) {
	factor, version := 1, "1"
	r, sink := scaledTotal(t, &factor, &version)
	r.build = "second"
	r.feed(`{"user":"a","cents":2}`)
	sameRows(t, "sink", []string{`{"user":"all","cents":8}`, `{"user":"all","cents":3}`}, sink.Rows())
	version = "2"
	if err := r.try(t.Context(), engine.CaughtUp); !strings.Contains(fmt.Sprint(err), "FunctionVersion") {
		t.Errorf("a new version gave %v", err)
	}
}
