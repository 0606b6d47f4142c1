// State measures how the cost of a batch depends on the size of the state, the slide of its
// windows and the memory that it has. Records come from memory, so that nothing else is timed.
//
//	go run ./bench/state
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/streamd/streamd/connectors/discard"
	"github.com/streamd/streamd/internal/memory"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/windows"
)

// A trial fills the state with Keys, and then times Batches of Touched records.
type trial struct {
	Keys, Touched, Batches int64
	Padding                int // bytes of state for each key, beside its count
	Slide                  time.Duration
	Memory                 int64
}

type result struct {
	Median, All time.Duration // of the timed batches
	StateBytes  int64
	PeakBytes   int64
}

func main() {
	if len(os.Args) == 2 {
		child(os.Args[1])
		return
	}
	small, large := measure(trial{Keys: 1e6, Touched: 1e5, Batches: 40}), measure(trial{Keys: 20e6, Touched: 1e5, Batches: 40})
	fmt.Printf("100k keys touched a batch: %v over 1M keys, %v over 20M: %.2f times\n", small.Median, large.Median, ratio(large.Median, small.Median))

	windowed := trial{Keys: 100, Touched: 1e6, Batches: 20, Slide: time.Hour}
	tumbling := measure(windowed)
	windowed.Slide = time.Second
	sliding := measure(windowed)
	fmt.Printf("20M records of 100 keys over 5,000 s, in windows of an hour: %v tumbling, %v sliding by 1 s: %.2f times\n", tumbling.All, sliding.All, ratio(sliding.All, tumbling.All))

	wide := trial{Keys: 7e6, Touched: 2e4, Batches: 40, Padding: 180}
	inMemory := measure(wide)
	wide.Memory = 256 << 20
	spilled := measure(wide)
	fmt.Printf("%d MiB of state, 20k keys a batch: %v in %d MiB of memory, %v in %d MiB under a budget of %d MiB: %.1f times\n", spilled.StateBytes>>20,
		inMemory.Median, inMemory.PeakBytes>>20, spilled.Median, spilled.PeakBytes>>20, wide.Memory>>20, ratio(spilled.Median, inMemory.Median))
}

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

// measure runs a trial in a process of its own, for the sake of its peak memory.
func measure(t trial) (r result) {
	argument, _ := json.Marshal(t)
	cmd := exec.Command(os.Args[0], string(argument))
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
	debug.SetMemoryLimit(memory.HeapLimit(rc.Memory().Limit()))

	var read int64
	var times []time.Duration
	began := time.Now()
	options := stream.Options{Checkpoint: storage.Dir(folder), Until: stream.CaughtUp, Log: slog.New(slog.DiscardHandler), OnBatch: func(report stream.Report) {
		if read >= t.Keys && report.Read > 0 {
			took := time.Since(began) // with the log, and any wait for a checkpoint
			times, r.All = append(times, took), r.All+took
		}
		read, began = read+report.Read, time.Now()
		for _, size := range report.State {
			r.StateBytes = size.Bytes
		}
	}}
	err = stream.Run(context.Background(), rc, stream.Program{Declare: t.declare}, options)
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
	events := stream.FromTimed(p, "events", &generator{trial: t}, func(e event) time.Time { return e.Time }, time.Second)
	stream.To(stream.Map(stream.Fold(events, "counts", f), func(sum stream.Total[int64, total]) int64 { return sum.Value.Count }), "out", discard.Sink())
	return nil
}

// generator gives each key once, and then keys at random, 4,000 to a second of event time.
type generator struct {
	trial
	next int64
}

func (g *generator) Open(context.Context, json.RawMessage) error { return nil }
func (g *generator) Position() (json.RawMessage, error) {
	return strconv.AppendInt(nil, g.next, 10), nil
}
func (g *generator) Close() error { return nil }

func (g *generator) Offer(_ context.Context, want stream.Want) (offer stream.Offer, err error) {
	end := g.Keys + g.Batches*g.Touched
	to := min(g.next+min(want.Records, g.Touched), end)
	if g.next < g.Keys {
		to = min(g.next+want.Records, g.Keys)
	}
	offer.Partitions = []stream.Partition{{Name: "0", Backlog: to < end}}
	for i, n := int64(0), int64(want.Tasks); i < n && to > g.next && err == nil; i++ {
		var span []byte
		span, err = json.Marshal([2]int64{g.next + (to-g.next)*i/n, g.next + (to-g.next)*(i+1)/n})
		offer.Splits = append(offer.Splits, stream.Split{Partition: "0", Range: span})
	}
	return offer, err
}

func (g *generator) Advance(splits []stream.Split) (err error) {
	var span [2]int64
	if len(splits) > 0 {
		err = json.Unmarshal(splits[len(splits)-1].Range, &span)
		g.next = span[1]
	}
	return err
}

func (g *generator) Read(_ context.Context, split stream.Split, columns record.Schema, emit func(*record.Batch) error) error {
	var span [2]int64
	err := json.Unmarshal(split.Range, &span)
	b, blank := record.NewBatch(columns), make([][]byte, record.BatchRows)
	for from := span[0]; from < span[1] && err == nil; from += record.BatchRows {
		b.Reset()
		for n := from; n < min(from+record.BatchRows, span[1]); n++ {
			key := n
			if n >= g.Keys {
				key = int64(uint64(n) * 0x9e3779b97f4a7c15 >> 16 % uint64(g.Keys))
			}
			b.Columns[0].Ints, b.Columns[1].Ints = append(b.Columns[0].Ints, key), append(b.Columns[1].Ints, 1e15+n*250)
			b.Origin.Index, b.Len = append(b.Origin.Index, int32(b.Len)), b.Len+1
		}
		b.Origin.Raw = &record.Raw{Values: blank[:b.Len]}
		err = emit(b)
	}
	return err
}
