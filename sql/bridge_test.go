package sql_test

import (
	"slices"
	"testing"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/streamtest"
)

func TestAGoFunctionThatFailsInAStreamRejectsItsRecord(t *testing.T) {
	r := newRig(t, 1)
	r.cluster.Workers = 2
	r.feed("INSERT INTO sink SELECT go_inverse(v) AS x FROM STREAM a", event(0, "a", 4), event(1, "a", 0))
	r.expect("sink", `{"x":0.25}`)
	r.expectRejected("failed")
}

func TestTypedStreamsGoThroughSQL(t *testing.T) {
	type reading struct {
		K string
		V int
		T time.Time
	}
	type name struct{ K, Name string }
	type total struct {
		Name string
		Sum  float64
	}
	readings, totals := streamtest.NewTopic(1), &streamtest.Sink{}
	h := streamtest.New(t, func(p *stream.Pipeline) error {
		s := sql.SessionOf(p, sql.Config{})
		in := stream.FromTimed(p, "readings", readings.Source(), func(r reading) time.Time { return r.T }, 0)
		names := sql.FromRDD(s, rdd.FromSlice(p.Context(), []name{{"a", "first"}}, 1))
		out, err := sql.ToStream[total](sql.FromStream(s, "readings", in).
			JoinUsing(sql.Inner, names, "k").
			GroupBy("window(event_time, '1 minute'), name").Agg("sum(go_inverse(v)) AS sum"), "totals")
		if err == nil {
			stream.To(out, "totals", totals)
		}
		return err
	})
	h.Workers = 2
	start := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	streamtest.Send(h, readings, reading{"a", 2, start}, reading{"a", 0, start}, reading{"b", 1, start})
	streamtest.Send(h, readings, reading{"a", 4, start.Add(time.Second)}, reading{"a", 1, start.Add(time.Minute)})
	streamtest.Send(h, readings, reading{"a", 8, start})
	if got := streamtest.Take[total](h, totals); !slices.Equal(got, []total{{"first", 0.75}}) {
		t.Errorf("got %v", got)
	}
	if rejected := h.Rejected(10); len(rejected) != 2 {
		t.Errorf("want a failed and a late record, got %v", rejected)
	}
}
