package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"
)

// floor measures the least that a job from Kafka to Kafka can cost. First streamd computes the job's output, which is not timed. Then
// bench/floor is timed as it reads and validates the input and writes that output, with no processing in between.
type floor struct{}

func (floor) binary(b *bench) string { return filepath.Join(b.cache, "floor") }

func (f floor) build(ctx context.Context, b *bench) error {
	if err := (streamd{}).build(ctx, b); err != nil {
		return err
	}
	return b.goBuild(ctx, f.binary(b), "./bench/floor")
}

func (floor) start(_ context.Context, b *bench, _ ...string) (session, error) {
	return floorSession{b}, nil
}

type floorSession struct{ bench *bench }

func (s floorSession) run(ctx context.Context, j job) (u usage, err error) {
	b, first := s.bench, j
	first.output, first.profile = j.output+"-rows", ""
	if err := b.medium.create(ctx, first.output, j.in.Partitions); err != nil {
		return u, err
	}
	defer b.medium.remove(ctx, first.output)
	if _, err := (streamdSession{bench: b}).run(ctx, first); err != nil {
		return u, err
	}
	cmd := exec.CommandContext(ctx, floor{}.binary(b), "-brokers", b.medium.brokers(), "relay", b.medium.name(j.in), first.output, j.output)
	printed, err := cmd.CombinedOutput()
	var wall, cpu float64
	if err == nil {
		_, err = fmt.Sscanf(string(printed), "%f s, %f CPU-s", &wall, &cpu)
	}
	if err != nil {
		return u, fmt.Errorf("%w\n%s", err, printed)
	}
	return usage{wall: time.Duration(wall * float64(time.Second)), cpu: time.Duration(cpu * float64(time.Second))}, nil
}

func (floorSession) close() {}
