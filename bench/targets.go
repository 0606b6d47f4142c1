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
	// variants, if there are any, are the table's columns in place of the engines.
	variants []variant
	measure  func(*bench, context.Context, trial) ([]results.Row, error)
}

func (t target) String() string { return t.name }

// variant is a change to the input.
type variant struct {
	name   string
	change func(*workloads.Spec)
}

const fullSize = 10_000_000

var (
	bothMedia = []string{"kafka", "files"}
	fromFiles = bothMedia[1:]
	ours      = []string{"streamd"}
	everyPeer = []string{"streamd", "duckdb", "spark", "flink", "kafka-streams"}
)

var targets = []target{
	{
		name: "throughput", about: "streamd beside its peers on a backlog; the default",
		workloads: workloads.Main, engines: everyPeer, from: bothMedia, records: fullSize, measure: (*bench).throughput,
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
			{"base", func(*workloads.Spec) {}},
			{"input", func(s *workloads.Spec) { s.Records *= 10 }},
			{"keys", func(s *workloads.Spec) { s.Density *= 10 }},
			{"both", func(s *workloads.Spec) { s.Records, s.Density = 10*s.Records, 10*s.Density }},
		},
	},
}

func only(wanted ...string) []workloads.Workload {
	return slices.DeleteFunc(slices.Clone(workloads.Main), func(w workloads.Workload) bool { return !slices.Contains(wanted, w.Name) })
}
