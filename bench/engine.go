package main

import (
	"context"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

var engines = []engine{
	{"streamd", streamd{}},
	{"streamd-cluster", streamd{flags: []string{"--workers", "2"}}},
	{"streamd-go", streamd{goJobs: true}},
	{"spark", peer("spark")},
	{"flink", peer("flink")},
}

type engine struct {
	name string
	program
}

func (e engine) isPeer() bool {
	_, is := e.program.(peer)
	return is
}

type program interface {
	build(ctx context.Context, b *bench) error
	start(ctx context.Context, b *bench) (session, error)
}

// session runs the jobs of one workload, one at a time.
type session interface {
	run(ctx context.Context, j job) (usage, error)
	close()
}

// usage is what a job cost its engine. The broker's share is not in it.
type usage struct {
	wall, cpu time.Duration
	jit       time.Duration // a JVM's compilers' CPU time, which is not in cpu
	peakRSS   int64         // bytes
}

// job is one run of a workload.
type job struct {
	in      *input
	brokers string
	output  string // an empty topic
	dir     string // an empty folder
}

func (j job) checkpoint() string { return filepath.Join(j.dir, "checkpoint") }

// vars fills ${NAME} in every engine's SQL.
func (j job) vars() map[string]string {
	return map[string]string{"BROKERS": j.brokers, "INPUT": j.in.topic, "OUTPUT": j.output, "TABLES": j.in.tables}
}

// setFlags is vars for streamd's command line.
func (j job) setFlags() (flags []string) {
	vars := j.vars()
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		flags = append(flags, "--set", name+"="+vars[name])
	}
	return flags
}

// script returns the path of a workload's SQL in one engine's dialect.
func (b *bench) script(workload, dialect string) string {
	return filepath.Join(b.root, "bench", "workloads", workload, dialect+".sql")
}

// execute runs a build tool, which is heard only if it fails.
func execute(ctx context.Context, dir, tool string, args ...string) error {
	cmd := exec.CommandContext(ctx, tool, args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", tool, err, output)
	}
	return nil
}
