package main

import "context"

var engines = []engine{
	{name: "streamd", dialect: "streamd", program: streamd{}},
	{name: "streamd-cluster", dialect: "streamd", program: streamd{flags: []string{"--workers", "2"}}},
	{name: "streamd-go", dialect: "streamd", program: streamd{goJobs: true}},
	{name: "floor", dialect: "streamd", program: floor{}, onlyJSON: true},
	{name: "duckdb", dialect: "duckdb", program: duckDB{}},
	{name: "spark", dialect: "spark", program: jvm("spark")},
	{name: "flink", dialect: "flink", program: jvm("flink"), dealtFiles: true},
	{name: "kafka-streams", dialect: "kafka-streams", program: jvm("kafka-streams"), revisesWindows: true},
}

type engine struct {
	name    string
	dialect string // the name of its folder of settings, and of its script in each workload's folder
	program
	// dealtFiles is for an engine that reads a folder's files in no order, and would find records
	// late. It gets one file for each core, each of which spans the whole time, as a partition does.
	dealtFiles bool
	// revisesWindows is for one that writes a window's count so far with every commit.
	revisesWindows bool
	// onlyJSON is for one that skips the workloads whose input is in another format.
	onlyJSON bool
}

type program interface {
	build(context.Context, *bench) error
	// start takes options for a JVM.
	start(ctx context.Context, b *bench, options ...string) (session, error)
}

// session runs jobs, one at a time. After a failure it can only be closed.
type session interface {
	run(context.Context, job) (usage, error)
	close()
}

func (e engine) String() string { return e.name }

func (e engine) isPeer() bool { return e.dialect != "streamd" }

func (e engine) onJVM() bool {
	_, is := e.program.(jvm)
	return is
}

// batch returns the engine's limit on the records in a batch: the given one for a peer, and none for streamd.
func (e engine) batch(peers int) int {
	if e.isPeer() {
		return peers
	}
	return 0
}

// running is an engine that has been started.
type running struct {
	name string
	session
}

func (b *bench) startEngine(ctx context.Context, e engine, options ...string) error {
	b.stopEngine()
	s, err := e.start(ctx, b, options...)
	if err == nil {
		b.engine = &running{e.name, s}
	}
	return err
}

func (b *bench) stopEngine() {
	if b.engine != nil {
		b.engine.close()
		b.engine = nil
	}
}
