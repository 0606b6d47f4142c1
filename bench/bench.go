package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/streamd/streamd/bench/results"
	"github.com/streamd/streamd/bench/workloads"
	"github.com/streamd/streamd/internal/kafkatest"
)

// bench is one invocation.
type bench struct {
	options
	root     string // of the repository
	registry string // the URL of a stand-in for a schema registry
	measured results.Set
	answers  map[question]workloads.Answer

	medium medium          // the one in use
	loaded map[string]bool // the inputs that are known to be on it
	engine *running        // the one in use, or nil
}

// trial is what one figure is measured on.
type trial struct {
	workload workloads.Workload
	spec     workloads.Spec
	engine   engine
	column   string
	size     int // the records before a variant changes them; it chooses the figure's line in the table
}

func run(ctx context.Context, o options, stdout io.Writer) (err error) {
	goMod, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return fmt.Errorf("finding the repository: %w", err)
	}
	b := &bench{options: o, root: filepath.Dir(string(goMod)), answers: map[question]workloads.Answer{}}
	b.cache, err = filepath.Abs(cmp.Or(b.cache, filepath.Join(b.root, ".cache", "bench")))
	if err != nil {
		return err
	}
	if b.profiles != "" {
		if err := os.MkdirAll(b.profiles, 0o777); err != nil {
			return err
		}
	}
	for _, e := range b.engines {
		if b.loadOnly && e.isPeer() {
			continue
		}
		log.Printf("building %s", e)
		if err := e.build(ctx, b); err != nil {
			return fmt.Errorf("building %s: %w", e, err)
		}
	}
	if b.target.toIceberg { // streamd reads every engine's table for the check
		if err := (streamd{}).build(ctx, b); err != nil {
			return fmt.Errorf("building streamd: %w", err)
		}
	}
	registry, stop := kafkatest.StartRegistry()
	defer stop()
	registry.Add(kafkatest.Schema{Subject: "events-value", Schema: workloads.AvroSchema})
	b.registry = registry.URL
	for _, from := range b.from {
		err = errors.Join(err, b.runFrom(ctx, from, stdout))
	}
	fmt.Fprint(stdout, b.measured.Tables())
	return err
}

// runFrom runs every trial on one medium. If a trial fails, the others still run.
func (b *bench) runFrom(ctx context.Context, from string, stdout io.Writer) (err error) {
	if from == "files" {
		b.medium = folders{b.cache}
	} else if b.medium, err = openKafka(ctx, b.root, b.brokers); err != nil {
		return err
	}
	defer b.medium.close()
	if b.target.toIceberg {
		b.medium = lake{b.medium, folders{b.cache}, streamd{}.binary(b)}
	}
	b.loaded = map[string]bool{}
	if b.loadOnly {
		return b.keepLoaded(ctx, stdout)
	}
	defer b.stopEngine()

	for _, t := range b.trials() {
		rows, failure := b.target.measure(b, ctx, t)
		if failure != nil {
			b.stopEngine()
			failure = fmt.Errorf("%s on %s from %s: %w", t.engine, t.workload, from, failure)
			log.Print(failure)
		} else {
			failure = b.record(rows)
		}
		err = errors.Join(err, failure)
		if ctx.Err() != nil {
			break
		}
	}
	return err
}

// trials lists the trials engine by engine, so that only one JVM runs at a time, and serves every workload.
func (b *bench) trials() (all []trial) {
	for _, e := range b.engines {
		for _, w := range b.workloads {
			readsOnlyJSON := e.onlyJSON || b.medium.brokers() == ""
			if b.scriptParts(e.dialect, w) == nil || readsOnlyJSON && w.Input.Format != "" {
				continue
			}
			spec, size := b.input, cmp.Or(b.sizes[w.Name], b.input.Records)
			spec.Records, spec.Density, spec.Partitions = size, size, cmp.Or(spec.Partitions, w.Input.UsualPartitions, runtime.NumCPU())
			if b.target.variants == nil {
				all = append(all, trial{w, spec, e, e.name, size})
			}
			for _, v := range b.target.variants {
				t := trial{w, spec, e, v.name, size}
				v.change(&t.spec)
				all = append(all, t)
			}
		}
	}
	// With no peers, order by workload instead. The machine's speed drifts, so runs that are compared should be close in time.
	if !slices.ContainsFunc(b.engines, engine.isPeer) {
		place := func(t trial) int {
			return slices.IndexFunc(b.workloads, func(w workloads.Workload) bool { return w.Name == t.workload.Name })
		}
		slices.SortStableFunc(all, func(a, b trial) int { return place(a) - place(b) })
	}
	return all
}

// record saves figures as soon as they are known, so that an interrupted command keeps them.
func (b *bench) record(rows []results.Row) error {
	for _, row := range rows {
		b.measured = b.measured.With(row)
	}
	if !b.save {
		return nil
	}
	return results.Publish(filepath.Join(b.root, "docs"), rows...)
}
