package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/streamd/streamd/bench/workloads"
)

// input is a workload's records in a topic, with its tables and its answer.
type input struct {
	workloads.Dataset
	workload string
	spec     workloads.Spec
	topic    string
	tables   string // the folder of the Dataset's files
	kept     bool   // by an earlier --load-only
}

// load fills a topic, unless the brokers have it already.
func (b *bench) load(ctx context.Context, w workloads.Workload, spec workloads.Spec) (*input, error) {
	in := &input{workload: w.Name, spec: spec, topic: fmt.Sprintf("bench-%s-%d-%d-%x", w.Name, spec.Records, spec.Partitions, spec.Seed)}
	in.tables = filepath.Join(b.root, ".cache", "bench", in.topic)
	err := b.kafka.create(ctx, in.topic, spec.Partitions)
	if in.kept = errors.Is(err, kerr.TopicAlreadyExists); in.kept {
		log.Printf("reusing %s", in.topic)
		in.Dataset = w.Generate(spec, func(int, []byte) {})
		err = nil
	} else if err == nil {
		log.Printf("loading %s", in.topic)
		if err = b.kafka.produce(ctx, in.topic, func(emit workloads.Emit) { in.Dataset = w.Generate(spec, emit) }); err != nil {
			b.unload(ctx, in)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("loading %s: %w", in.topic, err)
	}
	for name, contents := range in.Files {
		if err := errors.Join(os.MkdirAll(in.tables, 0o777), os.WriteFile(filepath.Join(in.tables, name), contents, 0o666)); err != nil {
			return nil, err
		}
	}
	return in, nil
}

func (b *bench) unload(ctx context.Context, in *input) {
	if !in.kept {
		b.kafka.remove(ctx, in.topic)
	}
}

// keepLoaded is --load-only. Each command that it prints can be run again and again.
func (b *bench) keepLoaded(ctx context.Context, stdout io.Writer) error {
	for _, w := range b.workloads {
		in, err := b.load(ctx, w, b.input)
		if err != nil {
			return err
		}
		j := job{in: in, brokers: b.brokers, output: in.topic + "-output"}
		if err := b.kafka.create(ctx, j.output, in.spec.Partitions); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return err
		}
		fmt.Fprintf(stdout, "streamd run %s --drain --checkpoint \"$(mktemp -d)\" --share-sink %s\n",
			b.script(w.Name, "streamd"), strings.Join(j.setFlags(), " "))
	}
	return nil
}
