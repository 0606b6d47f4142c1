package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/streamd/streamd/bench/peer"
)

// A peer reads the path of a script from each line of its input. It prints "start", runs the script, and prints
// "done". So one process serves both the warm-up and the measured runs, and no run includes the start of the
// process. A job that follows its input runs until the next line arrives.

// jvm is a peer in the folder of this name, which is a Maven project with the class Peer.
type jvm string

func (j jvm) project(b *bench) peer.Project {
	return peer.Project(filepath.Join(b.root, "bench", string(j)))
}

func (j jvm) build(ctx context.Context, b *bench) error { return j.project(b).Build(ctx) }

func (j jvm) start(ctx context.Context, b *bench, options ...string) (session, error) {
	const keepCompilers = "-XX:-UseDynamicNumberOfCompilerThreads" // a compiler thread that ended could no longer be asked for its CPU time
	process, err := j.project(b).Start(ctx, "Peer", append(options, keepCompilers)...)
	return peerSession{process, b, string(j)}, err
}

// duckDB runs each workload as a batch query.
type duckDB struct{}

func (duckDB) build(ctx context.Context, _ *bench) error {
	if output, err := exec.CommandContext(ctx, "python3", "-c", "import duckdb").CombinedOutput(); err != nil {
		return fmt.Errorf("it needs `pip install duckdb`: %w\n%s", err, output)
	}
	return nil
}

func (duckDB) start(ctx context.Context, b *bench, _ ...string) (session, error) {
	process, err := peer.Start(exec.CommandContext(ctx, "python3", filepath.Join(b.root, "bench", "duckdb", "peer.py")))
	return peerSession{process, b, "duckdb"}, err
}

type peerSession struct {
	*peer.Process
	bench   *bench
	dialect string
}

func (s peerSession) run(ctx context.Context, j job) (u usage, err error) {
	script, err := s.bench.writeScript(s.dialect, j)
	if err != nil {
		return u, err
	}
	unwatch := func() bool { return false }
	took, err := s.Run(script, func() {
		j.started(s.PID())
		if j.interval > 0 {
			unwatch = context.AfterFunc(ctx, func() { s.Ask("stop") })
		}
	})
	unwatch()
	return usage{wall: took.Wall, cpu: took.CPU, jit: took.JIT, peakRSS: took.PeakRSS}, err
}

func (s peerSession) close() { s.Close() }
