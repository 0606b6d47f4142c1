// State measures what state costs, and how that depends on its size, the slide of its windows and
// the memory that it has. It runs the measurements that are named, or all, from the repository's root.
//
//	go run ./bench/state [-binary FILE] [-against FILE] [NAME...]
//
// The names are scaling, distinct, totals, skewed, join, deduplication, lookup, percentiles, operators, restart,
// runaway, flink and speed. Flink needs Java and Maven.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/streamd/streamd/connectors/discard"
	"github.com/streamd/streamd/connectors/files"
	"github.com/streamd/streamd/internal/memory"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/windows"
)

// A trial fills the state with Keys, and then times Batches of Touched records.
type trial struct {
	Keys, Touched, Batches int64
	Padding                int // bytes of state for each key, beside its count
	Slide                  time.Duration
	Folder                 string // with the records as files, unless it is empty
	Memory                 int64
}

type result struct {
	Median, All time.Duration // of the timed batches
	StateBytes  int64
	PeakBytes   int64
}

var (
	binary   = flag.String("binary", "", "the streamd `file` to measure, in place of one built from this source")
	against  = flag.String("against", "", "a second streamd `file`, such as the last release, to compare the speed with")
	runs     = flag.Int("runs", 7, "how many runs are behind each median")
	profile  = flag.String("cpu-profile", "", "write the CPU profile of its last run to this `file`, by its absolute path")
	oneTrial = flag.String("trial", "", "run this trial of the scaling, in JSON")
)

func main() {
	flag.Parse()
	if *oneTrial != "" {
		child(*oneTrial)
		return
	}
	if *binary == "" {
		var remove func()
		*binary, remove = build("./cmd/streamd")
		defer remove()
	}
	for _, l := range append([]limit{{"scaling", scaling}}, limits...) {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), l.name) {
			l.measure(*binary)
		}
	}
}

// build returns the binary of a package, and a function that removes it.
func build(mainPackage string) (binary string, remove func()) {
	folder, err := os.MkdirTemp("", "streamd-bench-")
	check(err)
	binary = filepath.Join(folder, filepath.Base(mainPackage))
	cmd := exec.Command("go", "build", "-o", binary, mainPackage)
	cmd.Stderr = os.Stderr
	check(cmd.Run())
	return binary, func() { check(os.RemoveAll(folder)) }
}

// scaling runs Go jobs in this binary. Their records come from memory unless it says otherwise.
func scaling(string) {
	small, large := measure(trial{Keys: 1e6, Touched: 1e5, Batches: 40}), measure(trial{Keys: 20e6, Touched: 1e5, Batches: 40})
	fmt.Printf("100k keys touched a batch: %v over 1M keys, %v over 20M: %.2f times\n", small.Median, large.Median, ratio(large.Median, small.Median))

	windowed := trial{Keys: 100, Touched: 1e6, Batches: 20}
	for _, source := range []string{"memory", "JSON files"} {
		if source != "memory" {
			windowed.Folder = windowed.write()
			defer os.RemoveAll(windowed.Folder)
		}
		windowed.Slide = time.Hour
		tumbling := measure(windowed)
		windowed.Slide = time.Second
		sliding := measure(windowed)
		fmt.Printf("20M records from %s, of 100 keys over 5,000 s, in windows of an hour: %v tumbling, %v sliding by 1 s: %.2f times\n",
			source, tumbling.All, sliding.All, ratio(sliding.All, tumbling.All))
	}

	wide := trial{Keys: 7e6, Touched: 2e4, Batches: 40, Padding: 180}
	inMemory := measure(wide)
	wide.Memory = 256 << 20
	spilled := measure(wide)
	fmt.Printf("%d MiB of state, 20k keys a batch: %v in %d MiB of memory, %v in %d MiB under a budget of %d MiB: %.1f times\n", spilled.StateBytes>>20,
		inMemory.Median, inMemory.PeakBytes>>20, spilled.Median, spilled.PeakBytes>>20, wide.Memory>>20, ratio(spilled.Median, inMemory.Median))
}

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

// measure runs a trial in a process of its own, so that its peak memory can be measured.
func measure(t trial) (r result) {
	argument, _ := json.Marshal(t)
	cmd := exec.Command(os.Args[0], "-trial", string(argument))
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err := errors.Join(err, json.Unmarshal(output, &r)); err != nil {
		log.Fatal(err)
	}
	r.PeakBytes = cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10
	return r
}

func child(argument string) {
	var t trial
	err := json.Unmarshal([]byte(argument), &t)
	r, failure := t.run()
	if err := errors.Join(err, failure, json.NewEncoder(os.Stdout).Encode(r)); err != nil {
		log.Fatal(err)
	}
}

type event struct {
	Key  int64
	Time time.Time
}

type total struct {
	Count   int64
	Padding []byte
}

func (t trial) run() (r result, err error) {
	folder, err := os.MkdirTemp("", "streamd-bench-")
	if err != nil {
		return r, err
	}
	defer os.RemoveAll(folder)
	rc := rdd.Local(rdd.WithMemory(t.Memory))
	defer rc.Close()
	memory.PaceCollector()
	debug.SetMemoryLimit(memory.HeapLimit(rc.Memory().Limit()))

	var read int64
	var times []time.Duration
	began := time.Now()
	options := engine.Options{Checkpoint: storage.Dir(folder), Until: engine.CaughtUp, Log: slog.New(slog.DiscardHandler), OnBatch: func(report engine.Report) {
		if t.Slide > 0 || read >= t.Keys && report.Read > 0 {
			took := time.Since(began) // with the log, and any wait for a checkpoint
			times, r.All = append(times, took), r.All+took
		}
		read, began = read+report.Read, time.Now()
		for _, size := range report.State {
			r.StateBytes = size.Bytes
		}
	}}
	err = engine.Run(context.Background(), rc, engine.Program{Declare: t.declare}, options)
	if want := t.Keys + t.Batches*t.Touched; err == nil && read != want {
		err = fmt.Errorf("read %d records of %d", read, want)
	} else if err == nil {
		r.Median = slices.Sorted(slices.Values(times))[len(times)/2]
	}
	r.Median, r.All = r.Median.Round(10*time.Microsecond), r.All.Round(time.Millisecond)
	return r, err
}

func (t trial) declare(p *stream.Pipeline, _ string) error {
	padding := make([]byte, t.Padding)
	f := stream.Folder[event, int64, total]{
		Key:   func(e event) int64 { return e.Key },
		Add:   func(sum *total, _ event) { sum.Count, sum.Padding = sum.Count+1, padding },
		Merge: func(sum *total, other total) { sum.Count += other.Count },
	}
	if t.Slide == time.Hour {
		f.Window = windows.Tumbling{Size: time.Hour}
	} else if t.Slide > 0 {
		f.Window = windows.Sliding{Size: time.Hour, Slide: t.Slide}
	}
	var source connector.Source = &generator{trial: t}
	if t.Folder != "" {
		source = files.JSONSource(files.SourceConfig{Path: t.Folder, Ordered: true})
	}
	events := stream.FromTimed(p, "events", source, func(e event) time.Time { return e.Time }, time.Second)
	stream.To(stream.Map(stream.Fold(events, "counts", f), func(sum stream.Total[int64, total]) int64 { return sum.Value.Count }), "out", discard.Sink())
	return nil
}
