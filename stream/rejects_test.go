package stream_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/streamtest"
)

func TestBadRecordsAreKeptAndTheStreamGoesOn(t *testing.T) {
	r := newRig(t, 1, 0)
	r.declare = func(p *stream.Pipeline, _ string) {
		r.write(sums(stream.TryMap(r.events(p), func(e event) (event, error) {
			if e.Value < 0 {
				return e, errors.New("negative")
			}
			return e, nil
		}), "sums", 0))
	}
	r.feed(at(1, "a", 1), `{"k":"a","v":2,"s":"ab`, at(2, "a", -4), `{"k":"a","v":8}`, at(3, "a", 16))
	r.want(sum{0, "a", 17})
	want := []string{`malformed {"k":"a","v":2,"s":"ab`, "failed " + at(2, "a", -4), `malformed {"k":"a","v":8}`}
	if diff := cmp.Diff(want, r.own("streamd.rejected", "reason", "record")); diff != "" {
		t.Errorf("rejected (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff([]string{"1 5 3 1"}, r.own("streamd.batches", "batch", "read", "rejected", "written")); diff != "" {
		t.Errorf("batches (-want +got):\n%s", diff)
	}
}

func TestRecordIsRejectedOnceThoughReplayedAndReadTwice(t *testing.T) {
	r := newRig(t, 1, 0)
	r.declare = func(p *stream.Pipeline, _ string) {
		events := r.events(p)
		r.write(sums(events, "sums", time.Minute))
		stream.To(stream.Filter(events, func(event) bool { return false }), "nothing", r.sink)
	}
	r.topic.Append(0, at(1, "a", 1), "{")
	r.crashAfter(1)
	r.run(engine.Drained)
	r.wantRejected("malformed [0]@1")
	if got := r.own("streamd.batches", "read", "rejected")[0]; got != "2 1" {
		t.Errorf("read and rejected: %s", got)
	}
}

func TestThousandBadRecordsInARowStopThePipeline(t *testing.T) {
	bad := func(n int) []string { return slices.Repeat([]string{`{"v":"many"}`}, n) }
	r := newRig(t, 2, 0)
	r.feed(append(bad(999), at(1, "a", 1))...)
	r.feed(bad(600)...)
	r.topic.Append(0, bad(400)...)
	r.fails("1000 records of events", "[0]@1999", "--keep-going")
	r.fails("--keep-going")

	r.options.KeepGoing = true
	r.feed(at(2, "a", 2))
	r.want(sum{0, "a", 1}, sum{0, "a", 3})
	if n := len(r.own("streamd.rejected", "reason")); n != 1999 {
		t.Errorf("%d records were kept", n)
	}

	r.options.KeepGoing = false
	r.topic.Append(0, bad(500)...)
	r.topic.Append(1, bad(500)...)
	r.fails("--keep-going")
}

func TestResultThatFailsIsKeptAndTheStreamGoesOn(t *testing.T) {
	r := newRig(t, 1, 0)
	r.cluster.Partitions = 1
	r.declare = func(p *stream.Pipeline, _ string) {
		r.write(stream.TryMap(sums(r.events(p), "sums", 0), func(total stream.Total[string, int64]) (stream.Total[string, int64], error) {
			if total.Value == 0 {
				return total, errors.New("division by zero")
			}
			return total, nil
		}))
	}
	r.feed(at(1, "a", 0))
	r.feed(at(2, "a", 2))
	r.want(sum{0, "a", 2})
	if got := r.own("streamd.rejected", "reason", "source", "record"); len(got) != 1 || !strings.HasPrefix(got[0], "failed sums {") || !strings.Contains(got[0], `"Key":"a"`) {
		t.Errorf("rejected %v", got)
	}
}

func TestRejectedRecordsAreBoundedOnDisk(t *testing.T) {
	r := newRig(t, 1, 0)
	r.options.RejectedBytes, r.options.BatchRecords = 40<<10, 1
	r.topic.Append(0, slices.Repeat([]string{"{"}, 30)...)
	for start := range 3 { // as a supervisor would
		if r.fails("40 KiB", "--drop-rejected"); len(r.files("rejected")) != 10 {
			t.Errorf("start %d stopped at %d files", start, len(r.files("rejected")))
		}
	}
	r.options.DropRejected = true
	r.feed()
	if kept := r.own("streamd.rejected", "position"); len(kept) > 10 || kept[len(kept)-1] != "[0]@29" {
		t.Errorf("it kept %v", kept)
	}
}

func TestBoundOnRejectedRecordsCountsWhatIsStoredThroughCrashes(t *testing.T) {
	r := newRig(t, 1, 0)
	r.declare = func(p *stream.Pipeline, _ string) { stream.To(r.events(p), "events", r.sink) }
	r.options.RejectedBytes, r.options.BatchRecords, r.options.KeepGoing = 1<<20, 500, true
	r.topic.Append(0, slices.Repeat([]string{"{"}, 20_000)...)
	r.crashAfter(4)
	r.crashAfter(8)
	r.fails("1.0 MiB")
	var sizes []int64
	for _, name := range r.files("rejected") {
		f, err := r.options.Checkpoint.Open(t.Context(), "rejected/"+name)
		if err != nil {
			t.Fatal(err)
		}
		sizes = append(sizes, f.Size())
		_ = f.Close()
	}
	var beforeLast int64
	for _, size := range sizes[:len(sizes)-1] {
		beforeLast += size
	}
	if beforeLast >= 1<<20 || beforeLast+sizes[len(sizes)-1] < 1<<20 {
		t.Errorf("it stopped with files of %v bytes", sizes)
	}
}

// recut is a source that cuts its runs by how many columns are read, as Kafka's may.
type recut struct{ connector.Source }

func (r recut) Read(ctx context.Context, split connector.Split, columns record.Schema, emit func(*record.Batch) error) error {
	if len(columns) == 0 {
		if err := emit(&record.Batch{Origin: record.Origin{Raw: &record.Raw{}}}); err != nil {
			return err
		}
	}
	return r.Source.Read(ctx, split, columns, emit)
}

func TestASharedSourceKeepsTheRecordThatWasRejected(t *testing.T) {
	r := newRig(t, 1, 0)
	r.declare = func(p *stream.Pipeline, _ string) {
		events := stream.From[event](p, "events", recut{r.topic.Source()})
		r.write(sums(events, "sums", 0))
		stream.To(events, "copy", &streamtest.Sink{})
	}
	r.feed(at(1, "a", 1), "{")
	sameRows(t, "rejected", []string{"[0]@1 {"}, r.own("streamd.rejected", "position", "record"))
}

func TestOneBatchCannotFillTheDiskWithRejectedRecords(t *testing.T) {
	const limit = 2 << 20
	r := newRig(t, 1, 0)
	r.options.RejectedBytes, r.options.KeepGoing = limit, true
	r.topic.Append(0, slices.Repeat([]string{strings.Repeat("x", 2000)}, 10_000)...)
	r.topic.Append(0, at(1, "a", 1))
	checkSize := func() {
		t.Helper()
		var size int64
		for _, name := range r.files("rejected") {
			info, err := os.Stat(r.options.Checkpoint.Path("rejected/" + name))
			if err != nil {
				t.Fatal(err)
			}
			size += info.Size()
		}
		if size > 2*limit {
			t.Fatalf("the rejected records take %d bytes", size)
		}
	}
	for range 3 { // as a supervisor would
		r.fails("--rejected-limit", "--drop-rejected")
		checkSize()
	}
	r.want()

	r.options.DropRejected = true
	r.feed()
	checkSize()
	r.want(sum{0, "a", 1})
	sameRows(t, "counts", []string{"10001 10000"}, r.own("streamd.batches", "read", "rejected"))
}
