package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"

	"github.com/streamd/streamd/bench/workloads"
)

// medium holds inputs and outputs, as topics or as folders. It prints as its name.
type medium interface {
	fmt.Stringer
	// name returns the topic or folder of an input, and outputName that of an output.
	name(input) string
	outputName(label string) string
	brokers() string

	// load writes an input, unless it is there already.
	load(context.Context, input) error
	// preread reads all of an input, and does nothing with it.
	preread(context.Context, input) error
	create(ctx context.Context, output string, partitions int) error
	// scan calls row with each committed row of an output, and with its message key in Kafka. The rows of one key come in the order written.
	scan(ctx context.Context, output string, row func(key, value []byte) error) error
	remove(ctx context.Context, name string)
	close()
}

// input is generated records, and how they are cut into files.
type input struct {
	*workloads.Input
	workloads.Spec
	tag     string // sets apart a topic that is filled while a job runs
	perFile int    // the records in each file, with the files in name order; 0 deals the records out to one file for each core
}

const recordsPerFile = 1_000_000

func (t trial) input(batch int) input {
	in := input{Input: t.workload.Input, Spec: t.spec}
	if !t.engine.dealtFiles {
		// Spark gives each task whole files where it can, so the number of files is a multiple of the cores.
		files := runtime.NumCPU() * (1 + (in.Records-1)/(runtime.NumCPU()*recordsPerFile))
		in.perFile = min(recordsPerFile, cmp.Or(batch, 1+(in.Records-1)/files))
	}
	return in
}

// label differs between inputs that have different records.
func (in input) label() string {
	label := fmt.Sprintf("%s-%d-%d-%d-%d", in.Name, in.Records, in.Density, in.Partitions, in.Seed)
	if in.Hot {
		label += "-hot"
	}
	return label + in.tag
}

// load makes sure that an input and its static tables exist. They are kept for later commands.
func (b *bench) load(ctx context.Context, in input) error {
	name := b.medium.name(in)
	if b.loaded[name] {
		return nil
	}
	log.Printf("loading %s", name)
	if err := b.medium.load(ctx, in); err != nil {
		b.medium.remove(ctx, name)
		return fmt.Errorf("loading %s: %w", name, err)
	}
	b.loaded[name] = true
	return b.writeTables(in)
}

func (b *bench) tables(in input) string {
	return filepath.Join(b.cache, fmt.Sprintf("tables-%s-%d", in.Name, in.Seed))
}

func (b *bench) writeTables(in input) (err error) {
	if in.Tables == nil {
		return nil
	}
	for name, contents := range in.Tables(in.Spec) {
		err = errors.Join(err, os.MkdirAll(b.tables(in), 0o777), os.WriteFile(filepath.Join(b.tables(in), name), contents, 0o666))
	}
	return err
}

type question struct {
	workload string
	spec     workloads.Spec
}

// answer returns a trial's expected output, which is computed once for all the engines.
func (b *bench) answer(t trial) workloads.Answer {
	q := question{t.workload.Name, t.spec}
	answer, known := b.answers[q]
	if !known {
		answer = t.workload.Solve(t.spec)
		b.answers[q] = answer
	}
	answer.Revised = answer.Revised || t.engine.revisesWindows
	return answer
}
