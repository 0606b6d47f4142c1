package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/streamd/streamd/bench/peer"
	"github.com/streamd/streamd/bench/results"
)

const (
	steadyInterval = time.Second // streamd's default
	readCPUEvery   = 100 * time.Millisecond
)

// steadyRates are in records a second. The target's size is the number of records at the highest rate.
// A run at a lower rate lasts as long, with fewer records.
var steadyRates = []int{20_000, 200_000}

// steady measures the CPU time of a job that follows records which come at a steady rate.
func (b *bench) steady(ctx context.Context, t trial) (rows []results.Row, err error) {
	if err := b.warmUp(ctx, t, 0); err != nil {
		return nil, err
	}
	for _, rate := range steadyRates {
		at := t
		at.size = t.size * rate / slices.Max(steadyRates)
		at.spec.Records = at.size
		var samples []sample
		for i := range b.runs {
			one, err := b.runSteady(ctx, at, rate)
			if err != nil {
				return nil, err
			}
			log.Printf("%s on %s at %d a second, run %d: %v", t.column, t.workload, rate, i+1, one)
			samples = append(samples, one)
		}
		row := b.row(at, samples)
		row.Case = fmt.Sprintf("%s at %s a second", t.workload, humanize.Comma(int64(rate)))
		rows = append(rows, row)
	}
	return rows, nil
}

// runSteady makes one run. It counts from the first row of output to the last, so an engine that falls behind pays for all the records too.
func (b *bench) runSteady(ctx context.Context, t trial, rate int) (sample, error) {
	metering, stop := context.WithCancel(ctx)
	defer stop()
	metered := make(chan cpuReadings, 1)
	l := live{interval: steadyInterval, started: func(pid int) {
		go func() { metered <- readCPU(metering, pid) }()
	}}
	s := &schedule{rate: rate}
	arrivals, err := b.followSchedule(ctx, t, l, s)
	if err != nil {
		return sample{}, err
	}
	stop()
	readings, end := <-metered, arrivals[len(arrivals)-1].at
	return sample{usage: usage{wall: end.Sub(s.began), cpu: readings.at(end) - readings.at(s.began)}, written: len(arrivals)}, nil
}

type cpuReading struct {
	time time.Time
	cpu  time.Duration
}

type cpuReadings []cpuReading

// readCPU reads a process's CPU time again and again, until ctx ends.
func readCPU(ctx context.Context, pid int) (all cpuReadings) {
	for tick := time.Tick(readCPUEvery); ctx.Err() == nil; <-tick {
		all = append(all, cpuReading{time.Now(), peer.CPUWithoutJIT(pid)})
	}
	return all
}

// at returns the first reading after a time. There always is one, since the process runs on for a lull after its last row.
func (all cpuReadings) at(t time.Time) time.Duration {
	return all[slices.IndexFunc(all, func(r cpuReading) bool { return r.time.After(t) })].cpu
}
