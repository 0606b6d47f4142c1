package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"time"
)

// streamd is measured whole: a cold process for each job, from its start to its exit.
type streamd struct {
	goJobs bool // run the workload's job in the Go API, and not its SQL
	flags  []string
}

func (s streamd) mainPackage() string {
	if s.goJobs {
		return "./bench/gojobs"
	}
	return "./cmd/streamd"
}

func (s streamd) binary(b *bench) string {
	return filepath.Join(b.root, ".cache", "bench", path.Base(s.mainPackage()))
}

func (s streamd) build(ctx context.Context, b *bench) error {
	return execute(ctx, b.root, "go", "build", "-o", s.binary(b), s.mainPackage())
}

func (s streamd) start(_ context.Context, b *bench) (session, error) {
	return streamdSession{s, b}, nil
}

type streamdSession struct {
	streamd
	bench *bench
}

func (s streamdSession) run(ctx context.Context, j job) (usage, error) {
	pipeline := j.in.workload
	if !s.goJobs {
		pipeline = s.bench.script(pipeline, "streamd")
	}
	args := slices.Concat([]string{"run", pipeline, "--drain", "--checkpoint", j.checkpoint()}, j.setFlags(), s.flags)
	return measure(exec.CommandContext(ctx, s.binary(s.bench), args...))
}

func (streamdSession) close() {}

// measure runs a command. The CPU time includes the children that it waits for.
func measure(cmd *exec.Cmd) (usage, error) {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return usage{}, err
	}
	peak := watchMemory(cmd.Process.Pid)
	err := cmd.Wait()
	u := usage{wall: time.Since(start), peakRSS: peak()}
	if err != nil {
		return u, fmt.Errorf("%w\n%s", err, &output)
	}
	u.cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return u, nil
}
