package stream_test

import (
	"testing"
	"time"

	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/streamtest"
)

func TestWindowIsWrittenOnceWhenItCloses(t *testing.T) {
	r := newRig(t, 1, 10*time.Second)
	r.feed(at(1, "a", 1), at(9, "a", 2), at(10, "b", 4))
	r.want()
	r.feed(at(3, "a", 8), at(11, "b", 16))
	r.want(sum{0, "a", 11})
	r.run(engine.Drained)
	r.want(sum{0, "a", 11}, sum{10, "b", 20})
}

func TestRunningTotalWritesTheKeysOfEachBatch(t *testing.T) {
	r := newRig(t, 1, 0)
	r.feed(at(1, "a", 1), at(2, "b", 2), at(3, "a", 4))
	r.feed(at(4, "b", 8))
	r.run(engine.Drained)
	r.want(sum{0, "a", 5}, sum{0, "b", 2}, sum{0, "b", 10})
}

func TestClosedWindowDoesNotReopenAfterARestart(t *testing.T) {
	r := newRig(t, 1, 10*time.Second)
	r.feed(at(6, "a", 1))
	r.feed(at(100, "a", 2))
	r.feed(at(7, "a", 4))
	r.feed(at(200, "a", 8))
	r.want(sum{0, "a", 1}, sum{100, "a", 2})
	r.wantRejected("late [0]@2")
}

func TestFastClockDoesNotMakeOthersLate(t *testing.T) {
	r := newRig(t, 1, 10*time.Second)
	r.feed(at(1, "a", 1))
	r.feed(`{"k":"a","v":100,"t":"2099-01-01T00:00:00Z"}`)
	r.feed(at(2, "a", 1), at(3, "a", 1))
	r.feed(at(30, "a", 1))
	r.want(sum{0, "a", 3})
	r.wantRejected("future [0]@1")
}

func TestUnevenCatchUpDropsNothing(t *testing.T) {
	r := newRig(t, 2, 10*time.Second)
	r.options.BatchRecords = 200
	var want []sum
	for i := range 1000 {
		r.topic.Append(0, at(i/10, "a", 1))
		r.topic.Append(1, at(i*10, "a", 1))
		want = append(want, sum{i * 10, "a", 1})
	}
	for i := range 10 {
		want[i].Sum += 100
	}
	r.run(engine.Drained)
	r.want(want...)
	r.wantRejected()
}

func TestQuietPartitionsStopHoldingTheWatermark(t *testing.T) {
	r := newRig(t, 3, 10*time.Second)
	r.feed(at(1, "a", 1), at(30, "a", 2))
	r.now = r.now.Add(29 * time.Second)
	r.feed()
	r.want()
	r.now = r.now.Add(time.Second)
	r.feed()
	r.want(sum{0, "a", 1})
}

func TestPartitionWithUnreadRecordsIsNeverIdle(t *testing.T) {
	r := newRig(t, 2, 10*time.Second)
	r.options.BatchRecords = 2
	r.options.OnBatch = func(engine.Report) { r.now = r.now.Add(time.Hour) }
	r.topic.Append(0, at(500, "a", 1))
	r.topic.Append(1, at(1, "a", 1), at(2, "a", 1), at(3, "a", 1), at(4, "a", 1))
	r.feed()
	r.feed()
	r.want(sum{0, "a", 4})
	r.wantRejected()
}

func TestWatermarkIsMeasuredBeforeFilters(t *testing.T) {
	r := newRig(t, 1, 0)
	r.declare = func(p *stream.Pipeline, _ string) {
		r.write(sums(stream.Filter(r.events(p), func(e event) bool { return e.Key == "a" }), "sums", 10*time.Second))
	}
	r.feed(at(1, "a", 1), at(30, "b", 1))
	r.want(sum{0, "a", 1})
}

func TestSecondFoldSeesTheWindowsOfTheFirst(t *testing.T) {
	r := newRig(t, 1, 0)
	r.declare = func(p *stream.Pipeline, _ string) {
		first := stream.Map(sums(r.events(p), "first", 10*time.Second), func(t stream.Total[string, int64]) event {
			return event{Key: t.Key, Value: t.Value}
		})
		r.write(sums(first, "second", time.Minute))
	}
	r.feed(at(1, "a", 1), at(12, "a", 1), at(55, "a", 1))
	r.feed(at(130, "a", 1))
	r.want(sum{0, "a", 3})
}

func TestDrainIsFinal(t *testing.T) {
	r := newRig(t, 1, 10*time.Second)
	r.topic.Append(0, at(1, "a", 1))
	r.run(engine.Drained)
	r.run(engine.Drained)
	r.topic.Append(0, at(50, "a", 1))
	r.fails("drained", "events")
	r.want(sum{0, "a", 1})
}

func TestSlowBatchDoesNotMakePartitionsIdle(t *testing.T) {
	r, stop := newRig(t, 2, 10*time.Second), make(chan struct{})
	r.topic.Append(0, at(100, "a", 1))
	r.topic.Append(1, at(1, "a", 2))
	r.options.Stop = stop
	r.options.OnBatch = func(report engine.Report) {
		if report.Batch == 1 { // it took a minute, in which more came
			r.now = r.now.Add(time.Minute)
			r.topic.Append(1, at(2, "a", 4))
		} else if report.Read > 0 {
			close(stop)
		}
	}
	r.run(engine.Stopped)
	r.wantRejected()
}

func TestSourceThatIsFarAheadWaitsForTheOther(t *testing.T) {
	r, sparse := newRig(t, 1, 0), streamtest.NewTopic(1)
	r.options.BatchRecords = 10
	r.declare = func(p *stream.Pipeline, _ string) {
		other := stream.FromTimed(p, "sparse", sparse.Source(), func(e event) time.Time { return e.Time }, 0)
		r.write(sums(stream.Union(r.events(p), other), "sums", time.Second))
	}
	for i := range 400 {
		if r.topic.Append(0, at(10*i, "a", 1)); i%4 == 0 {
			sparse.Append(0, at(10*i, "b", 1))
		}
	}
	var most int64
	r.options.OnBatch = func(report engine.Report) {
		for _, size := range report.State {
			most = max(most, size.Keys)
		}
	}
	if r.run(engine.Drained); most > 60 || len(r.output()) != 500 {
		t.Errorf("%d windows, of which %d were open at once", len(r.output()), most)
	}
}
