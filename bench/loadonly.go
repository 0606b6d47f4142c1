package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// commander is a program that runs each job as a command.
type commander interface {
	command(*bench, job) ([]string, error)
}

// keepLoaded implements --load-only. It loads the inputs, and prints a command for each streamd job, which can be run repeatedly.
func (b *bench) keepLoaded(ctx context.Context, stdout io.Writer) error {
	for _, t := range b.trials() {
		if err := b.loadAll(ctx, t); err != nil {
			return err
		}
		engine, ok := t.engine.program.(commander)
		if !ok {
			continue
		}
		in := t.input(0)
		label := fmt.Sprintf("%s-%s-%s", t.workload, b.medium, in.label())
		j := job{workload: t.workload, in: in, output: b.medium.outputName(label), dir: filepath.Join(b.cache, label)}
		if err := errors.Join(b.medium.create(ctx, j.output, in.Partitions), os.MkdirAll(j.dir, 0o777)); err != nil {
			return err
		}
		command, err := engine.command(b, j)
		if err != nil {
			return err
		}
		stale := j.checkpoint()
		if filepath.IsAbs(j.output) { // a folder, and not a topic
			stale += " " + j.output
		}
		fmt.Fprintf(stdout, "rm -rf %s; %s --share-sink\n", stale, strings.Join(command, " "))
	}
	return nil
}

func (b *bench) loadAll(ctx context.Context, t trial) error {
	batch := t.engine.batch(b.peerBatch)
	if err := b.load(ctx, t.input(batch)); err != nil || !t.engine.onJVM() {
		return err
	}
	return b.load(ctx, t.warming().input(batch))
}
