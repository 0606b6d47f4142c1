package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/streamd/streamd/bench/results"
)

const (
	liveRate    = 100_000 // records a second
	liveDensity = 500_000 // gives the workload totals 100,000 keys
)

// latency measures the time from when each record is due to be sent until a row shows it.
func (b *bench) latency(ctx context.Context, t trial) ([]results.Row, error) {
	t.spec.Density = liveDensity
	if err := b.warmUp(ctx, t, 0); err != nil {
		return nil, err
	}
	var medians, tails []sample
	for i := range b.runs {
		delays, err := b.delays(ctx, t)
		if err != nil {
			return nil, err
		}
		percentile := func(p int) sample { return sample{usage: usage{wall: delays[(len(delays)-1)*p/100]}} }
		medians, tails = append(medians, percentile(50)), append(tails, percentile(99))
		log.Printf("%s on %s, run %d: p50 %v, p99 %v, most %v", t.column, t.workload, i+1, medians[i].wall, tails[i].wall, slices.Max(delays))
	}
	median, tail := b.row(t, medians), b.row(t, tails)
	median.Case, tail.Case = t.workload.Name+", median", t.workload.Name+", p99"
	return []results.Row{median, tail}, nil
}

// delays makes one run, and returns the sorted delays of the records. It leaves out the first third, as a warm-up.
func (b *bench) delays(ctx context.Context, t trial) (delays []time.Duration, err error) {
	s := &schedule{rate: liveRate}
	arrivals, err := b.followSchedule(ctx, t, live{interval: liveInterval}, s)
	if err != nil {
		return nil, err
	}
	trace := t.workload.Trace(t.spec)
	for _, a := range arrivals {
		shown, err := trace(a.row)
		if err != nil {
			return nil, fmt.Errorf("the row %s: %w", a.row, err)
		}
		for _, n := range shown {
			if n >= max(openingRecords, t.spec.Records/3) {
				delays = append(delays, a.at.Sub(s.due(n)))
			}
		}
	}
	slices.Sort(delays)
	return delays, nil
}
