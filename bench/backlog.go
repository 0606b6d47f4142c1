package main

import (
	"context"
	"fmt"
	"log"
	"runtime"
	"syscall"

	"github.com/streamd/streamd/bench/results"
	"github.com/streamd/streamd/bench/workloads"
)

// backlog measures an engine on an input that is all there at the start.
func (b *bench) backlog(ctx context.Context, t trial) ([]results.Row, error) {
	batch := t.engine.batch(b.peerBatch)
	samples, err := b.sample(ctx, t, batch)
	if err != nil {
		return nil, err
	}
	row := b.row(t, samples)
	if t.engine.onJVM() && !b.cold {
		err = b.discount(ctx, t, batch, &row)
	}
	return []results.Row{row}, err
}

// discount subtracts a job's fixed cost from a row, since a job that runs for days would not notice that cost. It measures the cost by running
// the job on almost no input. It subtracts at most half of the row, because beyond that the difference is mostly noise.
func (b *bench) discount(ctx context.Context, t trial, batch int, row *results.Row) error {
	t.spec.Records = leastPerPartition * t.spec.Partitions
	t.spec.Density = t.spec.Records
	fixed, err := b.runChecked(ctx, t, batch)
	if err != nil {
		return fmt.Errorf("measuring its fixed cost: %w", err)
	}
	log.Printf("%s on %s from %s, fixed cost: %v", t.column, t.workload, b.medium, fixed)
	if fixed.wall.Seconds() > row.Seconds/2 {
		log.Printf("that is over half of a run: %d records are too few to be fair to %s", row.Records, t.engine)
	}
	row.Seconds -= min(fixed.wall.Seconds(), row.Seconds/2)
	row.CPUSeconds -= min(fixed.cpu.Seconds(), row.CPUSeconds/2)
	return nil
}

// throughput is backlog with a table for each medium.
func (b *bench) throughput(ctx context.Context, t trial) ([]results.Row, error) {
	rows, err := b.backlog(ctx, t)
	for i := range rows {
		rows[i].Table, rows[i].Case = b.target.name+"-"+b.medium.String(), t.workload.Name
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

// warmUp starts a trial's engine, unless it is running. It then warms a JVM up by running the job:
// twice if the JVM is new, and once if it has run other jobs.
func (b *bench) warmUp(ctx context.Context, t trial, batch int) error {
	rounds := 1
	if b.engine == nil || b.engine.name != t.engine.name {
		if err := b.startEngine(ctx, t.engine); err != nil {
			return err
		}
		rounds = 2
	}
	for ; t.engine.onJVM() && !b.cold && rounds > 0; rounds-- {
		one, err := b.runChecked(ctx, t.warming(), batch)
		if err != nil {
			return fmt.Errorf("warming up: %w", err)
		}
		log.Printf("%s on %s from %s, warm-up: %v", t.column, t.workload, b.medium, one)
	}
	return nil
}

// warming returns the trial for a warm-up, which has other records, and 30% as many.
func (t trial) warming() trial {
	t.spec.Records, t.spec.Density, t.spec.Seed = t.spec.Records*3/10, t.spec.Density*3/10, t.spec.Seed+1
	return t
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
	one.usage, err = b.engine.run(ctx, j)
	if err != nil {
		return one, err
	}
	one.written, err = b.checkOutput(ctx, j, check)
	return one, err
}

// checkOutput returns how many rows a job wrote, or an error if they are not the answer.
func (b *bench) checkOutput(ctx context.Context, j job, check *workloads.Check) (written int, err error) {
	err = b.medium.scan(ctx, j.output, func(key, row []byte) error {
		written++
		return check.AddMessage(key, row)
	})
	if err == nil {
		err = check.Done()
	}
	if err != nil {
		return written, fmt.Errorf("checking the output: %w", err)
	}
	return written, nil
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
