package stream_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/storage/storagetest"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/streamtest"
)

// randomEvents fills the topic with events that are less than the delay out of order,
// and returns their sums in 10 s windows.
func randomEvents(r *rig, random *rand.Rand, partitions, n int) (want []sum) {
	totals := map[sum]int64{}
	for p := range partitions {
		for i, t := 0, 0; i < n; i++ {
			t += random.IntN(3)
			second, key, value := max(0, t-random.IntN(2)), fmt.Sprint("k", random.IntN(20)), random.Int64N(1000)
			r.topic.Append(p, at(second, key, value))
			totals[sum{Start: second / 10 * 10, Key: key}] += value
		}
	}
	for row, total := range totals {
		row.Sum = total
		want = append(want, row)
	}
	return want
}

func TestLineageJoinsThePreviousStateAndStaysBounded(t *testing.T) {
	const batches = 1000
	r := newRig(t, 1, 0)
	r.options.BatchRecords = 1
	r.topic.Append(0, slices.Repeat([]string{at(1, "a", 1)}, batches)...)
	states := regexp.MustCompile(`state \[batch (\d+)#`)
	var longest, cuts, last, mostFiles int
	r.options.OnBatch = func(report engine.Report) {
		lineage := report.Lineage()
		chain := states.FindAllStringSubmatch(lineage, -1)
		for i, state := range chain {
			if want := fmt.Sprint(report.Batch - int64(i)); state[1] != want {
				t.Errorf("state %s comes where %s should:\n%s", state[1], want, lineage)
			}
		}
		if report.Batch == 2 {
			checkGolden(t, "lineage.txt", lineage)
		}
		if report.Batch > 1 && len(chain) < 2 {
			t.Errorf("batch %d does not join the state before:\n%s", report.Batch, lineage)
		}
		if len(chain) < last {
			cuts++
		}
		longest, last = max(longest, len(chain)), len(chain)
		mostFiles = max(mostFiles, len(r.files("log"))+len(r.files("state"))+len(r.files("checkpoints")))
	}
	r.run(engine.CaughtUp)
	if longest > 130 || cuts < batches/130 || mostFiles > 300 {
		t.Errorf("the lineage reached %d batches and was cut %d times, with up to %d files", longest, cuts, mostFiles)
	}
	if out := r.output(); len(out) != batches || out[batches-1].Sum != batches {
		t.Errorf("%d rows, ending in %v", len(out), out[len(out)-1])
	}
	if log, checkpoints := r.files("log"), r.files("checkpoints"); len(log) > 0 || len(checkpoints) != 1 {
		t.Errorf("a clean end left %v and %v", log, checkpoints)
	}
}

func checkGolden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if os.Getenv("UPDATE_GOLDEN") != "" {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Error(err)
		}
	}
	if want, err := os.ReadFile(path); err != nil || got != string(want) {
		t.Errorf("%s differs (%v); got:\n%s", path, err, got)
	}
}

func TestLosingAWorkerRecomputesOnlyItsPartitions(t *testing.T) {
	r := newRig(t, 4, 10*time.Second)
	r.cluster.Workers, r.cluster.Partitions, r.options.BatchRecords = 2, 4, 40
	want := randomEvents(r, rand.New(rand.NewPCG(1, 0)), 4, 100)
	var lost string
	r.options.OnBatch = func(report engine.Report) {
		if report.Batch == 5 {
			lost = r.cluster.Lose(1)
		}
	}
	r.run(engine.Drained)
	r.want(want...)
	recomputed := regexp.MustCompile(`"partitions":\{(.*?)\}`).FindAllStringSubmatch(r.log.String(), -1)
	if len(recomputed) != 1 || !regexp.MustCompile(`^"`+lost+`":\d+$`).MatchString(recomputed[0][1]) {
		t.Errorf("after losing %s, the log says:\n%s", lost, r.log.String())
	}
}

// restoring calls a function as a state file is opened.
type restoring struct {
	storage.Store
	call func()
}

func (s restoring) Open(ctx context.Context, name string) (storage.File, error) {
	if strings.HasPrefix(name, "state/") {
		s.call()
	}
	return s.Store.Open(ctx, name)
}

func TestSecondWorkerIsLostWhileTheStateOfTheFirstIsRestored(t *testing.T) {
	r := newRig(t, 1, 0)
	r.cluster.Workers, r.cluster.Partitions, r.options.BatchRecords, r.latest = 3, 6, 50, true
	var round []string
	var want []sum
	for k := range 50 {
		round, want = append(round, at(1, fmt.Sprint(k), 1)), append(want, sum{0, fmt.Sprint(k), 4})
	}
	r.feed(round...)
	var lost atomic.Int64
	r.options.OnBatch = func(engine.Report) {
		if lost.CompareAndSwap(0, 1) {
			r.cluster.Lose(0)
		}
	}
	r.options.Checkpoint = restoring{r.options.Checkpoint, func() {
		if lost.CompareAndSwap(1, 2) {
			r.cluster.Add()
			r.cluster.Lose(0)
		}
	}}
	r.feed(slices.Repeat(round, 3)...)
	r.want(want...)
	if rows := len(r.sink.Rows()); lost.Load() != 2 || rows != 200 {
		t.Errorf("%d workers were lost, and %d rows written", lost.Load(), rows)
	}
}

// Time is not asserted, but what it comes from: how much a batch or a restart has to go through.
func TestChainedAggregatesStayFlatOverThousandsOfBatches(t *testing.T) {
	batches := int64(5000)
	if testing.Short() {
		batches = 600
	}
	r, disk := newRig(t, 1, 0), storagetest.NewDisk()
	r.options.Checkpoint = storage.DirOn(disk.Mount(func(storagetest.Call) error { return nil }), "checkpoint")
	r.options.BatchRecords, r.latest = 1, true
	r.declare = func(p *stream.Pipeline, _ string) {
		r.write(sums(stream.Map(sums(r.events(p), "first", seconds(1)), func(w stream.Total[string, int64]) event {
			return event{Key: w.Key, Value: w.Value}
		}), "second", 0))
	}
	for i := range int(batches) {
		r.topic.Append(0, at(i, "a", 1))
	}
	var lineage, stored int
	states := regexp.MustCompile(`state \[batch \d+#\d+`)
	ctx, crash := context.WithCancel(t.Context())
	defer crash()
	r.options.OnBatch = func(report engine.Report) {
		if report.Batch%50 == 0 {
			drawn := states.FindAllString(report.Lineage(), -1) // one that two RDDs read is drawn twice
			lineage = max(lineage, len(slices.Compact(slices.Sorted(slices.Values(drawn)))))
			stored = max(stored, len(slices.Concat(slices.Collect(maps.Values(disk.Files()))...)))
		}
		if report.Batch == batches {
			crash()
		}
	}
	if err := r.try(ctx, engine.CaughtUp); ctx.Err() == nil {
		t.Fatal(err)
	}
	if replayed := len(r.files("log")); lineage == 0 || lineage > 2*130 || replayed > 200 || stored > 400<<10 {
		t.Errorf("the lineage reached %d states and the folder %d bytes, and %d batches are left to replay", lineage, stored, replayed)
	}
	r.options.OnBatch = nil
	r.run(engine.Drained)
	r.want(sum{0, "a", batches})
}

func TestSecondDriverFencesTheFirst(t *testing.T) {
	first := newRig(t, 1, 0)
	first.options.BatchRecords = 1
	first.topic.Append(0, at(1, "a", 1), at(2, "a", 2), at(3, "a", 4))
	second := newRig(t, 1, 0)
	second.topic, second.sink, second.options = first.topic, first.sink, first.options
	first.options.OnBatch = func(engine.Report) { second.run(engine.CaughtUp) }
	if err := first.try(t.Context(), engine.CaughtUp); !errors.Is(err, ledger.ErrFenced) {
		t.Fatalf("the first driver ended with %v", err)
	}
	second.feed(at(4, "a", 8))
	second.want(sum{0, "a", 1}, sum{0, "a", 3}, sum{0, "a", 7}, sum{0, "a", 15})
}

// scaled multiplies each value by a factor that the program's text chooses.
func scaled(r *rig, factor func(text string) int64) {
	r.options.BatchRecords = 1
	r.declare = func(p *stream.Pipeline, text string) {
		by := factor(text)
		r.write(sums(stream.Map(r.events(p), func(e event) event { e.Value *= by; return e }), "sums", 0))
	}
	r.topic.Append(0, at(1, "a", 1), at(2, "a", 1), at(3, "a", 1))
}

func TestEditTakesEffectAfterTheLoggedBatches(t *testing.T) {
	r := newRig(t, 1, 0)
	r.cluster.Workers = 2
	scaled(r, func(text string) int64 { return int64(len(text)) })
	r.text = "x"
	r.crashAfter(2)
	r.text = strings.Repeat("x", 10)
	r.feed()
	r.want(sum{0, "a", 1}, sum{0, "a", 2}, sum{0, "a", 12})
}

func TestReplayByChangedCodeIsRefused(t *testing.T) {
	r, factor := newRig(t, 1, 0), int64(1)
	scaled(r, func(string) int64 { return factor })
	r.crashAfter(2)
	factor = 10
	r.fails("batch 1", "differs", "--accept-changes")
	factor = 1
	r.feed()
	r.want(sum{0, "a", 1}, sum{0, "a", 2}, sum{0, "a", 3})
}

func TestEditThatWouldLoseStateNeedsConsent(t *testing.T) {
	r := newRig(t, 1, time.Minute)
	r.feed(at(1, "a", 1))
	r.declare = func(p *stream.Pipeline, _ string) { r.write(sums(r.events(p), "sums", time.Hour)) }
	r.topic.Append(0, at(2, "a", 2))
	r.fails("windows of 1m0s", "windows of 1h0m0s", "--accept-changes")
	r.options.AcceptChanges = true
	r.run(engine.Drained)
	r.want(sum{0, "a", 2})
}

func TestReplaySeesTheLookupTableThatTheBatchSaw(t *testing.T) {
	r, rates := newRig(t, 1, 0), streamtest.NewTopic(1)
	r.options.BatchRecords = 1
	r.declare = func(p *stream.Pipeline, _ string) {
		key := func(e event) string { return e.Key }
		r.write(sums(stream.Join(r.events(p), stream.NewTable(p, "rates", rates.Source(), key), key, func(e, rate event) event {
			e.Value *= rate.Value
			return e
		}), "sums", 0))
	}
	rates.Append(0, at(0, "a", 1))
	r.topic.Append(0, at(1, "a", 1), at(2, "a", 1), at(3, "a", 1), at(4, "b", 1))
	r.crashAfter(2)
	rates.Append(0, at(0, "a", 100))
	r.feed()
	r.want(sum{0, "a", 1}, sum{0, "a", 2}, sum{0, "a", 103})
	if tables := r.files("tables"); len(tables) != 1 {
		t.Errorf("stored tables: %v", tables)
	}
}

func TestStopFinishesTheBatchAndCheckpoints(t *testing.T) {
	r, stop := newRig(t, 1, 0), make(chan struct{})
	r.options.Stop, r.options.BatchRecords = stop, 1
	r.options.OnBatch = func(engine.Report) { close(stop) }
	r.topic.Append(0, at(1, "a", 1), at(2, "a", 1))
	r.run(engine.Stopped)
	r.want(sum{0, "a", 1})
	if log := r.files("log"); len(log) > 0 {
		t.Errorf("left to replay: %v", log)
	}
}

// forgetful is a sink whose Commit says so many times that it has lost what the tasks wrote.
type forgetful struct {
	*streamtest.Sink
	losses int
}

func (f *forgetful) Commit(context.Context, int64, [][]byte) error {
	if f.losses == 0 {
		return nil
	}
	f.Sink, f.losses = &streamtest.Sink{}, f.losses-1
	return connector.Retry(errors.New("it failed over"))
}

func TestABatchThatASinkLosesIsWrittenAgain(t *testing.T) {
	r, sink := newRig(t, 1, 0), &forgetful{&streamtest.Sink{}, 5}
	r.declare = func(p *stream.Pipeline, _ string) {
		stream.To(stream.Map(sums(r.events(p), "sums", 0), asSum), "out", sink)
	}
	r.topic.Append(0, at(1, "a", 1), at(2, "a", 2), "{")
	r.fails("it failed over")
	r.feed()
	r.sink = sink.Sink
	r.want(sum{0, "a", 3})
	r.wantRejected("malformed [0]@2")
}
