package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"text/template"
	"time"
)

// job is one run of a workload.
type job struct {
	workload string
	in       input
	output   string // an empty topic or folder
	dir      string // an empty folder
	batch    int    // the most records in a batch, or 0 to leave it to the engine
	// interval, unless it is 0, makes the job follow its input until it is stopped, and commit this often.
	interval time.Duration
}

func (b *bench) newJob(ctx context.Context, t trial, in input) (j job, err error) {
	j = job{workload: t.workload.Name, in: in, output: b.medium.outputName(strings.ToLower(rand.Text()))}
	if j.dir, err = os.MkdirTemp("", "streamd-bench-"); err != nil {
		return j, err
	}
	if err = b.medium.create(ctx, j.output, in.Partitions); err != nil {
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
// medium, and the workload in its dialect.
func (b *bench) scriptParts(dialect, workload string) []string {
	return []string{
		filepath.Join(b.root, "bench", dialect, "settings.sql"),
		filepath.Join(b.root, "bench", dialect, b.medium.String()+".sql"),
		filepath.Join(b.root, "bench", "workloads", workload, dialect+".sql"),
	}
}

// writeScript joins the parts of a job's script, runs them as a text/template, and fills in each ${NAME}.
func (b *bench) writeScript(dialect string, j job) (path string, err error) {
	var source []byte
	for _, part := range b.scriptParts(dialect, j.workload) {
		text, readErr := os.ReadFile(part)
		source, err = append(source, text...), errors.Join(err, readErr)
	}
	parsed, parseErr := template.New(j.workload).Parse(string(source))
	if err := errors.Join(err, parseErr); err != nil {
		return "", err
	}
	var script strings.Builder
	if err := parsed.Execute(&script, struct{ Live bool }{j.interval > 0}); err != nil {
		return "", err
	}

	batch := cmp.Or(j.batch, j.in.Records)
	vars := b.places(j)
	vars["CHECKPOINT"] = j.checkpoint()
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
	path = filepath.Join(j.dir, "job.sql")
	return path, os.WriteFile(path, []byte(text), 0o666)
}
