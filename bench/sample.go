package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/streamd/streamd/bench/results"
)

// usage is what a job cost its engine. The broker's share is not in it.
type usage struct {
	wall, cpu time.Duration
	jit       time.Duration // a JVM's compilers' CPU time, which is not in cpu
	peakRSS   int64         // bytes
}

// sample is one run whose output was right.
type sample struct {
	usage
	written int // rows
}

func (s sample) String() string {
	text := fmt.Sprintf("%.2f s, %.2f CPU-s, %d MiB, %d rows", s.wall.Seconds(), s.cpu.Seconds(), s.peakRSS>>20, s.written)
	if s.jit > 0 {
		text += fmt.Sprintf("; %.2f CPU-s of JIT compiling not counted", s.jit.Seconds())
	}
	return text
}

// row gives the medians of a trial's runs.
func (b *bench) row(t trial, samples []sample) results.Row {
	median := func(of func(sample) float64) float64 {
		values := make([]float64, len(samples))
		for i, s := range samples {
			values[i] = of(s)
		}
		slices.Sort(values)
		return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	return results.Row{
		Table: b.target.name, Case: fmt.Sprintf("%s from %s", t.workload, b.medium), Column: t.column,
		Runs: len(samples), Records: t.size,
		Written:    int(median(func(s sample) float64 { return float64(s.written) })),
		Seconds:    median(func(s sample) float64 { return s.wall.Seconds() }),
		CPUSeconds: median(func(s sample) float64 { return s.cpu.Seconds() }),
		PeakMiB:    median(func(s sample) float64 { return float64(s.peakRSS) / (1 << 20) }),
	}
}
