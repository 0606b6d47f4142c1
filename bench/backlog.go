package main

import (
	"context"
	"fmt"
	"log"
	"runtime"
	"strings"
	"syscall"

	"github.com/streamd/streamd/bench/results"
)

// backlog measures how an engine works off an input that is all there at the start.
func (b *bench) backlog(ctx context.Context, t trial) ([]results.Row, error) {
	samples, err := b.sample(ctx, t, t.engine.batch(b.peerBatch))
	if err != nil {
		return nil, err
	}
	return []results.Row{b.row(t, samples)}, nil
}

// throughput is backlog with a table for each medium.
func (b *bench) throughput(ctx context.Context, t trial) ([]results.Row, error) {
	rows, err := b.backlog(ctx, t)
	for i := range rows {
		suite, name, nested := strings.Cut(t.workload.Name, "/")
		rows[i].Table, rows[i].Case = b.medium.String(), t.workload.Name
		if nested {
			rows[i].Table, rows[i].Case = suite+"-"+b.medium.String(), name
		}
	}
	return rows, err
}

// sample makes a trial's measured runs, in batches of at most so many records unless that is 0.
func (b *bench) sample(ctx context.Context, t trial, batch int) (samples []sample, err error) {
	if err := b.warmUp(ctx, t, batch); err != nil {
		return nil, err
	}
	for i := range b.runs {
		one, err := b.runChecked(ctx, t, batch)
		if err != nil {
			return nil, err
		}
		log.Printf("%s on %s from %s, run %d: %v", t.column, t.workload, b.medium, i+1, one)
		samples = append(samples, one)
	}
	return samples, nil
}

// warmUp starts a trial's engine, unless it is running. A JVM then runs the job on other records,
// three tenths as many: twice if it is new, and once if it has run other jobs.
func (b *bench) warmUp(ctx context.Context, t trial, batch int) error {
	rounds := 1
	if b.engine == nil || b.engine.name != t.engine.name {
		if err := b.startEngine(ctx, t.engine); err != nil {
			return err
		}
		rounds = 2
	}
	t.spec.Records, t.spec.Density, t.spec.Seed = t.spec.Records*3/10, t.spec.Density*3/10, t.spec.Seed+1
	for ; t.engine.onJVM() && rounds > 0; rounds-- {
		one, err := b.runChecked(ctx, t, batch)
		if err != nil {
			return fmt.Errorf("warming up: %w", err)
		}
		log.Printf("%s on %s from %s, warm-up: %v", t.column, t.workload, b.medium, one)
	}
	return nil
}

// runChecked runs a job from nothing, with a new checkpoint and a new output.
func (b *bench) runChecked(ctx context.Context, t trial, batch int) (one sample, err error) {
	in := t.input(batch)
	if err := b.load(ctx, in); err != nil {
		return one, err
	}
	j, err := b.newJob(ctx, t, in)
	if err != nil {
		return one, err
	}
	defer b.removeJob(ctx, j)
	j.batch = batch
	check := b.answer(t).NewCheck()

	if err := b.settle(ctx, in); err != nil {
		return one, err
	}
	if one.usage, err = b.engine.run(ctx, j); err != nil {
		return one, err
	}
	err = b.medium.scan(ctx, j.output, func(row []byte) error {
		one.written++
		return check.Add(row)
	})
	if err == nil {
		err = check.Done()
	}
	if err != nil {
		return one, fmt.Errorf("checking the output: %w", err)
	}
	return one, nil
}

// settle starts every run alike: with no work left over from the last, and with its input in the
// page cache, which a system may drop while it is idle.
func (b *bench) settle(ctx context.Context, in input) error {
	syscall.Sync()
	if err := b.medium.preread(ctx, in); err != nil {
		return fmt.Errorf("reading %s: %w", b.medium.name(in), err)
	}
	runtime.GC()
	return nil
}
