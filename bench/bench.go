package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/streamd/streamd/bench/workloads"
)

// A JVM runs its job this many times before it is measured, on an input of its own.
const (
	warmUps       = 2
	warmUpRecords = 3_000_000
)

// bench is one invocation.
type bench struct {
	options
	root  string // of the repository
	kafka *kafka
}

func run(ctx context.Context, o options, stdout io.Writer) (err error) {
	b := &bench{options: o}
	goMod, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return fmt.Errorf("finding the repository: %w", err)
	}
	b.root = filepath.Dir(string(goMod))

	if !b.loadOnly {
		for _, e := range b.engines {
			log.Printf("building %s", e.name)
			if err := e.build(ctx, b); err != nil {
				return fmt.Errorf("building %s: %w", e.name, err)
			}
		}
	}
	if b.brokers == "" {
		log.Print("starting Apache Kafka")
		var stop func()
		if b.brokers, stop, err = serveKafka(ctx, b.root); err != nil {
			return err
		}
		defer stop()
	}
	if b.kafka, err = dialKafka(b.brokers); err != nil {
		return err
	}
	defer b.kafka.close()
	if b.loadOnly {
		return b.keepLoaded(ctx, stdout)
	}

	// One failure does not cost the other engines their figures.
	var results []result
	for _, w := range b.workloads {
		some, failure := b.compare(ctx, w)
		results, err = append(results, some...), errors.Join(err, failure)
	}
	return errors.Join(err, report(stdout, results))
}

// compare runs each engine on a workload.
func (b *bench) compare(ctx context.Context, w workloads.Workload) (results []result, err error) {
	in, err := b.load(ctx, w, b.input)
	if err != nil {
		return nil, err
	}
	defer b.unload(ctx, in)

	var warmUp *input
	if slices.ContainsFunc(b.engines, engine.isPeer) {
		spec := b.input
		spec.Records, spec.Seed = min(spec.Records, warmUpRecords), ^spec.Seed
		if warmUp, err = b.load(ctx, w, spec); err != nil {
			return nil, err
		}
		defer b.unload(ctx, warmUp)
	}

	for _, e := range b.engines {
		samples, failure := b.sample(ctx, e, in, warmUp)
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s on %s: %w", e.name, w.Name, failure))
			continue
		}
		results = append(results, result{w.Name, e.name, e.isPeer(), in.spec.Records, samples})
	}
	return results, err
}

func (b *bench) sample(ctx context.Context, e engine, in, warmUp *input) (samples []sample, err error) {
	s, err := e.start(ctx, b)
	if err != nil {
		return nil, err
	}
	defer s.close()
	for i := 0; e.isPeer() && i < warmUps; i++ {
		one, err := b.runChecked(ctx, s, warmUp)
		if err != nil {
			return nil, fmt.Errorf("warming up: %w", err)
		}
		log.Printf("%s on %s, warm-up: %v", e.name, in.workload, one)
	}
	for i := range b.runs {
		one, err := b.runChecked(ctx, s, in)
		if err != nil {
			return nil, err
		}
		log.Printf("%s on %s, run %d: %v", e.name, in.workload, i+1, one)
		samples = append(samples, one)
	}
	return samples, nil
}

// runChecked runs a job from nothing, with a new checkpoint and a new output topic.
func (b *bench) runChecked(ctx context.Context, s session, in *input) (one sample, err error) {
	j := job{in: in, brokers: b.brokers, output: "bench-output-" + strings.ToLower(rand.Text())}
	if j.dir, err = os.MkdirTemp("", "streamd-bench-"); err != nil {
		return one, err
	}
	defer os.RemoveAll(j.dir)
	if err := b.kafka.create(ctx, j.output, in.spec.Partitions); err != nil {
		return one, err
	}
	defer b.kafka.remove(ctx, j.output)

	if found, err := b.kafka.preread(ctx, in.topic); err != nil {
		return one, fmt.Errorf("reading the input: %w", err)
	} else if found != in.spec.Records {
		return one, fmt.Errorf("%s has %d records, not %d; delete it", in.topic, found, in.spec.Records)
	}
	if one.usage, err = s.run(ctx, j); err != nil {
		return one, err
	}
	if one.rows, err = b.kafka.verify(ctx, j.output, in.NewCheck()); err != nil {
		return one, fmt.Errorf("checking the output: %w", err)
	}
	return one, nil
}
