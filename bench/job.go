package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/streamd/streamd/bench/workloads"
)

// job is one run of a workload.
type job struct {
	workload workloads.Workload
	in       input
	output   string // an empty topic or folder
	dir      string // an empty folder
	profile  string // the file for streamd's CPU profile, if any
	batch    int    // the most records in a batch, or 0 to leave it to the engine
	live
}

// live is for a job that follows its input until it is stopped.
type live struct {
	interval time.Duration // between its commits, or 0 for a job that works off a backlog
	started  func(pid int) // is called once the engine's process has started the job
}

func (b *bench) newJob(ctx context.Context, t trial, in input) (j job, err error) {
	j = job{workload: t.workload, in: in, output: b.medium.outputName(strings.ToLower(rand.Text()))}
	j.started = func(int) {}
	if b.profiles != "" {
		j.profile = filepath.Join(b.profiles, fmt.Sprintf("%s-%s-%s-%s.pprof", b.target, t.workload, b.medium, t.column))
	}
	j.dir, err = os.MkdirTemp("", "streamd-bench-")
	if err != nil {
		return j, err
	}
	err = b.medium.create(ctx, j.output, in.Partitions)
	if err != nil {
		b.removeJob(ctx, j)
	}
	return j, err
}

func (b *bench) removeJob(ctx context.Context, j job) {
	b.medium.remove(ctx, j.output)
	_ = os.RemoveAll(j.dir) // it is in the temporary folder
}

func (j job) checkpoint() string { return filepath.Join(j.dir, "checkpoint") }

// places is the variables that say where a job reads and writes.
func (b *bench) places(j job) map[string]string {
	return map[string]string{"BROKERS": b.medium.brokers(), "INPUT": b.medium.name(j.in), "OUTPUT": j.output, "TABLES": b.tables(j.in)}
}

// scriptParts returns the files that make up a script: an engine's settings, how it reaches the
// medium, and the workload in its dialect. It returns none if the engine lacks one.
func (b *bench) scriptParts(dialect string, w workloads.Workload) (paths []string) {
	for _, part := range [][]string{{dialect, "settings"}, {dialect, b.medium.String()}, {"workloads", cmp.Or(w.Suite, w.Name), dialect}} {
		path := filepath.Join(b.root, "bench", filepath.Join(part...)+extension(dialect))
		if _, err := os.Stat(path); err != nil {
			return nil
		}
		paths = append(paths, path)
	}
	return paths
}

func extension(dialect string) string {
	if dialect == "kafka-streams" {
		return ".properties"
	}
	return ".sql"
}

// writeScript joins the parts of a job's script, runs them as a text/template, and fills in each ${NAME}.
func (b *bench) writeScript(dialect string, j job) (path string, err error) {
	var source []byte
	for _, part := range b.scriptParts(dialect, j.workload) {
		text, readErr := os.ReadFile(part)
		source, err = append(source, text...), errors.Join(err, readErr)
	}
	if j.workload.Suite != "" {
		source = fmt.Appendf(source, "{{template %q .}}", j.workload.Name)
	}
	functions := template.FuncMap{
		"toIceberg": func() bool { return b.target.toIceberg },
		"inputIs":   func(format string) bool { return j.in.Format == format },
	}
	parsed, parseErr := template.New(dialect).Funcs(functions).Parse(string(source))
	if err := errors.Join(err, parseErr); err != nil {
		return "", err
	}
	var script strings.Builder
	if err := parsed.Execute(&script, struct{ Live, Steady bool }{j.interval > 0, j.interval >= steadyInterval}); err != nil {
		return "", err
	}

	batch := cmp.Or(j.batch, j.in.Records)
	vars := b.places(j)
	vars["CHECKPOINT"], vars["REGISTRY"] = j.checkpoint(), b.registry
	for name, n := range map[string]int{
		"CORES": runtime.NumCPU(), "RECORDS": j.in.Records, "INTERVAL_MS": int(j.interval.Milliseconds()),
		"BATCH": batch, "BATCH_FILES": 1 + (batch-1)/max(1, j.in.perFile),
	} {
		vars[name] = strconv.Itoa(n)
	}
	text := script.String()
	for name, value := range vars {
		text = strings.ReplaceAll(text, "${"+name+"}", value)
	}
	path = filepath.Join(j.dir, "job"+extension(dialect))
	return path, os.WriteFile(path, []byte(text), 0o666)
}
