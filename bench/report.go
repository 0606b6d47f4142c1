package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

// sample is one run whose output was right.
type sample struct {
	usage
	rows int // written
}

func (s sample) String() string {
	text := fmt.Sprintf("%.2f s, %.2f CPU-s, %d MiB, %d rows", s.wall.Seconds(), s.cpu.Seconds(), s.peakRSS>>20, s.rows)
	if s.jit > 0 {
		text += fmt.Sprintf("; %.2f CPU-s of JIT compiling not counted", s.jit.Seconds())
	}
	return text
}

// result is the runs of one engine on one workload.
type result struct {
	workload, engine string
	peer             bool
	records          int
	samples          []sample
}

func (r result) median(of func(sample) float64) float64 {
	values := make([]float64, len(r.samples))
	for i, s := range r.samples {
		values[i] = of(s)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (r result) perSecond() float64 {
	return float64(r.records) / r.median(func(s sample) float64 { return s.wall.Seconds() })
}

func (r result) perCPUSecond() float64 {
	return float64(r.records) / r.median(func(s sample) float64 { return s.cpu.Seconds() })
}

// report prints the medians, and each speed as a multiple of the best peer's.
func report(w io.Writer, results []result) error {
	if len(results) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "workload\tengine\trecords/s\tvs best peer\trecords/CPU-s\tvs best peer\tpeak RSS MiB\trows written\t")
	for _, r := range results {
		fmt.Fprintf(table, "%s\t%s\t", r.workload, r.engine)
		for _, speed := range []func(result) float64{result.perSecond, result.perCPUSecond} {
			fmt.Fprintf(table, "%.0f\t%s\t", speed(r), versusPeers(r, results, speed))
		}
		fmt.Fprintf(table, "%.0f\t%.0f\t\n",
			r.median(func(s sample) float64 { return float64(s.peakRSS) / (1 << 20) }),
			r.median(func(s sample) float64 { return float64(s.rows) }))
	}
	return table.Flush()
}

func versusPeers(r result, results []result, speed func(result) float64) string {
	best := 0.0
	for _, other := range results {
		if other.peer && other.workload == r.workload {
			best = max(best, speed(other))
		}
	}
	if best == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2fx", speed(r)/best)
}
