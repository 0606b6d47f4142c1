package main

import (
	"context"
	"slices"

	"github.com/streamd/streamd/bench/results"
	"github.com/streamd/streamd/bench/workloads"
)

// target is one question that the benchmark answers. Flags override the engines, media and size,
// and choose among the workloads.
type target struct {
	name, about string
	workloads   []workloads.Workload
	engines     []string
	from        []string
	records     int
	sizes       map[string]int // in place of records, by workload
	// variants, if there are any, are the table's columns in place of the engines.
	variants []variant
	measure  func(*bench, context.Context, trial) ([]results.Row, error)
	// toIceberg has the jobs write to a table, and not to the medium that they read.
	toIceberg bool
}

func (t target) String() string { return t.name }

// variant is a change to the input.
type variant struct {
	name   string
	change func(*workloads.Spec)
}

const fullSize = 10_000_000

var (
	bothMedia  = []string{"kafka", "files"}
	fromKafka  = bothMedia[:1]
	sqlEngines = []string{"streamd", "spark", "flink"}
	fromFiles  = bothMedia[1:]
	ours       = []string{"streamd"}
	everyPeer  = []string{"streamd", "duckdb", "spark", "flink", "kafka-streams"}
)

var targets = []target{
	{
		name: "throughput", about: "streamd beside its peers on a backlog; the default",
		workloads: workloads.Main, engines: everyPeer, from: bothMedia, records: fullSize, measure: (*bench).throughput,
	},
	{
		name: "realistic", about: "streamd beside Flink on nested or wide input that is compressed, skewed and in many partitions",
		workloads: workloads.Realistic, engines: []string{"streamd", "floor", "flink"}, from: fromKafka, records: 3_000_000, measure: (*bench).throughput,
	},
	{
		name: "steady", about: "streamd beside Flink on 20,000 and on 200,000 records a second, committing once a second",
		workloads: only("totals", "dedup", "clean"), engines: []string{"streamd", "flink"}, from: fromKafka, records: 2_000_000, measure: (*bench).steady,
	},
	{
		name: "nexmark", about: "the same on the queries of Nexmark",
		workloads: workloads.Nexmark, engines: sqlEngines, from: fromFiles, records: fullSize / 2, measure: (*bench).throughput,
	},
	{
		name: "changes", about: "streamd beside Flink on a backlog of inserts, updates and deletes",
		workloads: workloads.Changes, engines: []string{"streamd", "flink"}, from: fromKafka, records: 3_500_000, measure: (*bench).throughput,
		sizes: map[string]int{"latest": 8_000_000},
	},
	{
		name: "ordered", about: "streamd beside Flink on queries that take rows in time order",
		workloads: workloads.Ordered, engines: []string{"streamd", "flink"}, from: fromKafka, records: fullSize / 2, measure: (*bench).throughput,
	},
	{
		name: "iceberg", about: "streamd beside Flink on appends and upserts from Kafka to an Iceberg table",
		workloads: only("etl", "totals"), engines: []string{"streamd", "flink"}, from: fromKafka, records: fullSize, measure: (*bench).throughput,
		toIceberg: true,
	},
	{
		name: "change-cost", about: "a batch of 1,000 changes, over tables of one size and of ten times that",
		workloads: only("revenue", "top", "tpch-q3"), engines: ours, from: fromKafka, records: 100_000, measure: (*bench).changeCost,
		variants: []variant{
			{"base", func(*workloads.Spec) {}},
			{"tenfold", func(s *workloads.Spec) { s.Records *= 10 }},
		},
	},
	{
		name: "api", about: "the Go API against SQL",
		workloads: workloads.Main, engines: []string{"streamd", "streamd-go"}, from: fromFiles, records: fullSize, measure: (*bench).backlog,
	},
	{
		name: "cluster", about: "two worker processes against a local run",
		workloads: workloads.Main, engines: []string{"streamd", "streamd-cluster"}, from: fromFiles, records: fullSize, measure: (*bench).backlog,
	},
	{
		name: "skew", about: "one key with half the records against an even spread",
		workloads: only("ysb", "totals", "sliding", "sessions"), engines: ours, from: fromFiles, records: fullSize, measure: (*bench).backlog,
		variants: []variant{
			{"even", func(*workloads.Spec) {}},
			{"hot", func(s *workloads.Spec) { s.Hot = true }},
		},
	},
	{
		name: "growth", about: "ten times the input, the keys, and both",
		workloads: only("totals", "sliding", "sessions"), engines: ours, from: fromFiles, records: fullSize / 10, measure: (*bench).backlog,
		variants: []variant{
			// The base has a tenth of the usual keys, so that it has enough records to fill ten times as many keys too.
			{"base", func(s *workloads.Spec) { s.Density /= 10 }},
			{"input", func(s *workloads.Spec) { s.Records, s.Density = 10*s.Records, s.Density/10 }},
			{"keys", func(*workloads.Spec) {}},
			{"both", func(s *workloads.Spec) { s.Records *= 10 }},
		},
	},
	{
		name: "batch", about: "the time of a near-empty stateful batch",
		workloads: only("totals"), engines: []string{"streamd", "spark"}, from: bothMedia, records: 300 * smallBatch, measure: (*bench).smallBatches,
	},
	{
		name: "latency", about: "from Kafka to Kafka, at an interval of 20 ms and 100,000 records a second",
		workloads: only("totals", "etl"), engines: sqlEngines, from: fromKafka, records: 15 * liveRate, measure: (*bench).latency,
	},
	{
		name: "startup", about: "from the start of a process to its first result",
		workloads: only("totals"), engines: []string{"streamd", "flink"}, from: fromKafka, records: 1000, measure: (*bench).startup,
	},
	{
		name: "memory", about: "peak memory, with the least heap in which each peer finishes",
		workloads: only("ysb", "totals", "sessions"), engines: sqlEngines, from: fromFiles, records: fullSize, measure: (*bench).leastMemory,
	},
}

func only(wanted ...string) []workloads.Workload {
	all := slices.Concat(workloads.Main, workloads.Changes, workloads.Realistic)
	return slices.DeleteFunc(all, func(w workloads.Workload) bool { return !slices.Contains(wanted, w.Name) })
}
