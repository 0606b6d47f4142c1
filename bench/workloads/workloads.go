// Package workloads is what the benchmark runs: for each workload, a seeded
// generator of its input and the answer that it must give. The folder named after
// a workload has each engine's SQL.
//
// Nothing here uses streamd, so the answers are independent of every engine.
package workloads

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// All lists the workloads.
var All = []Workload{
	{"ysb", generateYSB},
	{"totals", generateTotals},
}

// Workload is one job for every engine.
type Workload struct {
	Name string
	// Generate passes each record to emit, which must not keep the bytes. The same
	// Spec gives the same records.
	Generate func(spec Spec, emit Emit) Dataset
}

// Spec chooses an input.
type Spec struct {
	Records    int // at least one for each partition
	Partitions int
	Seed       uint64
}

// Emit takes one JSON record for a partition.
type Emit func(partition int, value []byte)

// Dataset is what goes with the records.
type Dataset struct {
	Files map[string][]byte // static tables, by file name
	// NewCheck starts checking one run's output.
	NewCheck func() Check
}

// epoch is the event time of every first record.
var epoch = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

type random struct{ *rand.Rand }

func (s Spec) random() random { return random{rand.New(rand.NewPCG(s.Seed, 0))} }

func (r random) pick(choices []string) string { return choices[r.IntN(len(choices))] }

func (r random) uuid() string {
	a, b := r.Uint64(), r.Uint64()
	return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", a>>32, uint16(a>>16), uint16(a), b>>48, b&(1<<48-1))
}
