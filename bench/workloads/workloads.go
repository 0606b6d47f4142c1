// Package workloads is what the benchmark runs: seeded generators of input, and the answer
// that each workload must give. The folder named after a workload has each engine's SQL.
//
// Nothing here uses streamd, so the answers are independent of every engine.
package workloads

import (
	"math/rand/v2"
	"time"
)

// Main lists the workloads that the headline figures come from.
var Main = []Workload{
	{Name: "ysb", Input: adEventsInput, Solve: solveYSB},
	{Name: "totals", Input: ordersInput, Solve: solveTotals, Trace: traceTotals},
	{Name: "sliding", Input: clicksInput, Solve: solveSliding},
	{Name: "sessions", Input: clicksInput, Solve: solveSessions},
	{Name: "etl", Input: clicksInput, Solve: solveETL, Trace: traceETL},
}

// Workload is one job for every engine.
type Workload struct {
	Name string
	// Suite, if it is set, names the folder in place of Name. Each script there defines a template for each workload.
	Suite string
	Input *Input
	// Reads, in a workload whose cost for each change is measured, names those of Input.Topics that it reads.
	Reads []string
	Solve func(Spec) Answer
	// Trace is nil for a workload whose results wait for a window to close.
	Trace func(Spec) Tracer
}

func (w Workload) String() string { return w.Name }

// Tracer takes each row of a checked output in turn. It returns the numbers of the input records that this row is the first to reflect.
type Tracer func(row []byte) (records []int, err error)

// Input is a kind of record, which several workloads may share.
type Input struct {
	Name string
	// Format is "avro" or "protobuf", which only Kafka can hold, or empty for JSON.
	Format string
	// Generate passes each record to emit, which must not keep the bytes. Record n is for
	// partition n modulo the partitions. The same Spec gives the same records.
	Generate func(spec Spec, emit func(record []byte))
	// GenerateKeyed takes the place of Generate in an input whose records have keys, which only Kafka can hold.
	GenerateKeyed func(spec Spec, emit func(Message))
	// Topics, unless it is nil, names the database tables that the input has a topic for.
	Topics []string
	// Tables, unless it is nil, gives static tables and schemas by file name.
	Tables func(Spec) map[string][]byte
	// UsualPartitions, unless it is 0, is how many its topic has by default.
	UsualPartitions int
	// Compression, unless it is empty, is Kafka's codec for its records, which are then sent in small batches.
	Compression string
}

// Spec chooses an input.
type Spec struct {
	Records    int // at least one for each partition
	Partitions int
	Seed       uint64
	// Density is the records in 1,000 s of event time. The number of keys is in proportion to it,
	// so with Density equal to Records an input has the same shape at any size.
	Density int
	Hot     bool // one key has half the records
}

// Times are in milliseconds.
const (
	second   = 1_000
	disorder = 2 * second // less than the jobs' watermark delay, so no record is late
)

// epoch is the event time of every first record.
var epoch = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

// time returns the event time of record n, before any disorder.
func (s Spec) time(n int) int64 { return epoch + int64(n)*1000*second/int64(s.Density) }

// closes reports whether record n is its partition's last. Spark cannot be told that a stream
// has ended, so such a record comes a minute after the others, and closes their windows.
func (s Spec) closes(n int) bool { return n >= s.Records-s.Partitions }

const closingDelay = 60 * second

// id returns the identifier of the nth key. No two are the same, and they are in no order.
func (s Spec) id(n int) uint64 {
	x := (uint64(n) + s.Seed<<32 + 1) * 0x9e3779b97f4a7c15
	return x ^ x>>29
}

// These are the independent streams of random numbers. Facts are the values that an answer depends on, and filler is the rest of a
// record. So an answer can be computed from the facts alone, which is quicker than generating the records again.
const (
	facts = iota
	filler
	tables
)

type random struct {
	*rand.Rand
	hot bool
}

func (s Spec) random(stream uint64) random {
	return random{rand.New(rand.NewPCG(s.Seed, stream)), s.Hot}
}

func (r random) pick(choices []string) string { return choices[r.IntN(len(choices))] }

// key draws one of so many keys.
func (r random) key(keys int) int {
	if r.hot && r.IntN(2) == 0 {
		return 0
	}
	return r.IntN(keys)
}
