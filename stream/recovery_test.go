package stream_test

import (
	"context"
	"errors"
	"fmt"
	"io"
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
	"github.com/streamd/streamd/stream"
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

// crashingStore ends the run at its n-th durable write, before or after it.
type crashingStore struct {
	storage.Store
	left  atomic.Int64
	crash context.CancelFunc
}

var errCrashed = errors.New("crashed")

func (s *crashingStore) step() error {
	if s.left.Add(-1) >= 0 {
		return nil
	}
	s.crash()
	return errCrashed
}

func (s *crashingStore) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	if err := s.step(); err != nil {
		return err
	}
	return errors.Join(s.Store.Create(ctx, name, write), s.step())
}

func (s *crashingStore) Remove(ctx context.Context, name string) error {
	if err := s.step(); err != nil {
		return err
	}
	return s.Store.Remove(ctx, name)
}

func TestCrashesLostWorkersAndRescalesChangeNothing(t *testing.T) {
	for seed := range uint64(seeds()) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			r := newRig(t, 3, 10*time.Second)
			want, disk := randomEvents(r, random, 3, 150), r.options.Checkpoint
			var fuse atomic.Int64
			r.declare = func(p *stream.Pipeline, _ string) {
				r.write(sums(stream.Map(r.events(p), func(e event) event {
					if r.cluster.Workers > 0 && fuse.Add(-1) == 0 {
						r.cluster.Add()
						r.cluster.Lose(int(e.Value))
					}
					return e
				}), "sums", 10*time.Second))
			}
			r.options.OnBatch = func(report stream.Report) {
				if report.Batch%4 == 0 {
					r.now = r.now.Add(10 * time.Second) // brings on a checkpoint
				}
			}
			for runs := 0; ; runs++ {
				ctx, crash := context.WithCancel(t.Context())
				store := &crashingStore{Store: disk, crash: crash}
				store.left.Store(random.Int64N(int64(40 + runs)))
				fuse.Store(random.Int64N(150))
				r.options.Checkpoint, r.options.BatchRecords = store, 1+random.Int64N(60)
				r.cluster.Workers, r.cluster.Partitions = random.IntN(3), 1+random.IntN(5)
				err := r.try(ctx, stream.Drained)
				if err != nil && ctx.Err() == nil {
					t.Fatal(err)
				}
				if crash(); err == nil {
					break
				}
			}
			r.want(want...)
			r.wantRejected()
		})
	}
}

func TestLineageJoinsThePreviousStateAndStaysBounded(t *testing.T) {
	const batches = 1000
	r := newRig(t, 1, 0)
	r.options.BatchRecords = 1
	r.topic.Append(0, slices.Repeat([]string{at(1, "a", 1)}, batches)...)
	states := regexp.MustCompile(`state \[batch (\d+)#`)
	var longest, cuts, last, mostFiles int
	r.options.OnBatch = func(report stream.Report) {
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
	r.run(stream.CaughtUp)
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
	r.options.OnBatch = func(report stream.Report) {
		if report.Batch == 5 {
			lost = r.cluster.Lose(1)
		}
	}
	r.run(stream.Drained)
	r.want(want...)
	recomputed := regexp.MustCompile(`"partitions":\{(.*?)\}`).FindAllStringSubmatch(r.log.String(), -1)
	if len(recomputed) != 1 || !regexp.MustCompile(`^"`+lost+`":\d+$`).MatchString(recomputed[0][1]) {
		t.Errorf("after losing %s, the log says:\n%s", lost, r.log.String())
	}
}

func TestSecondDriverFencesTheFirst(t *testing.T) {
	first := newRig(t, 1, 0)
	first.options.BatchRecords = 1
	first.topic.Append(0, at(1, "a", 1), at(2, "a", 2), at(3, "a", 4))
	second := newRig(t, 1, 0)
	second.topic, second.sink, second.options = first.topic, first.sink, first.options
	first.options.OnBatch = func(stream.Report) { second.run(stream.CaughtUp) }
	if err := first.try(t.Context(), stream.CaughtUp); !errors.Is(err, stream.ErrFenced) {
		t.Fatalf("the first driver ended with %v", err)
	}
	second.feed(at(4, "a", 8))
	second.want(sum{0, "a", 1}, sum{0, "a", 3}, sum{0, "a", 7}, sum{0, "a", 15})
}

func TestDamagedFileStopsThePipelineAndIsNamed(t *testing.T) {
	damages := map[string]func([]byte) []byte{
		"flipped":   func(b []byte) []byte { b = slices.Clone(b); b[len(b)/2] ^= 1; return b },
		"truncated": func(b []byte) []byte { return b[:len(b)-1] },
		"emptied":   func([]byte) []byte { return nil },
		"newer":     func(b []byte) []byte { b = slices.Clone(b); b[4]++; return b },
	}
	for _, folder := range []string{"checkpoints", "log", "state"} {
		for how, damage := range damages {
			t.Run(folder+" "+how, func(t *testing.T) {
				r := newRig(t, 1, 0)
				r.feed(at(1, "a", 1))
				r.options.BatchRecords = 1
				r.topic.Append(0, at(2, "a", 2), at(3, "a", 4), at(4, "a", 8))
				r.crashAfter(3)
				path := r.options.Checkpoint.Path(folder + "/" + slices.Max(r.files(folder)))
				whole, err := os.ReadFile(path)
				if err := errors.Join(err, os.WriteFile(path, damage(whole), 0o644)); err != nil {
					t.Fatal(err)
				}
				r.fails(path, "damaged")
				if err := os.WriteFile(path, whole, 0o644); err != nil {
					t.Fatal(err)
				}
				r.feed()
				r.want(sum{0, "a", 1}, sum{0, "a", 3}, sum{0, "a", 7}, sum{0, "a", 15})
			})
		}
	}
}

func TestMissingFileStopsThePipeline(t *testing.T) {
	for _, folder := range []string{"checkpoints", "log", "state"} {
		t.Run(folder, func(t *testing.T) {
			r := newRig(t, 1, 0)
			r.feed(at(1, "a", 1))
			r.options.BatchRecords = 1
			r.topic.Append(0, at(2, "a", 2), at(3, "a", 4))
			r.crashAfter(3)
			names := r.files(folder)
			if folder == "log" {
				names = names[:1]
			}
			for _, name := range names {
				if err := r.options.Checkpoint.Remove(t.Context(), folder+"/"+name); err != nil {
					t.Fatal(err)
				}
			}
			r.fails(r.options.Checkpoint.Path(folder), "damaged")
		})
	}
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
	r.run(stream.Drained)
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
	rates.Append(0, `{"k":"a","v":1}`)
	r.topic.Append(0, at(1, "a", 1), at(2, "a", 1), at(3, "a", 1), at(4, "b", 1))
	r.crashAfter(2)
	rates.Append(0, `{"k":"a","v":100}`)
	r.feed()
	r.want(sum{0, "a", 1}, sum{0, "a", 2}, sum{0, "a", 103})
	if tables := r.files("tables"); len(tables) != 1 {
		t.Errorf("stored tables: %v", tables)
	}
}

func TestStopFinishesTheBatchAndCheckpoints(t *testing.T) {
	r, stop := newRig(t, 1, 0), make(chan struct{})
	r.options.Stop, r.options.BatchRecords = stop, 1
	r.options.OnBatch = func(stream.Report) { close(stop) }
	r.topic.Append(0, at(1, "a", 1), at(2, "a", 1))
	r.run(stream.Stopped)
	r.want(sum{0, "a", 1})
	if log := r.files("log"); len(log) > 0 {
		t.Errorf("left to replay: %v", log)
	}
}
