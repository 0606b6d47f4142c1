package main

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/streamd/streamd/bench/results"
)

// heaps lists the heap sizes to try, in MiB.
var heaps = []int{128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192}

const (
	heapPatience = 4 * time.Minute
	// An unlimited batch is a peer's fastest, but a bounded one needs less memory.
	frugalBatch = recordsPerFile
)

// leastMemory gives a JVM ever larger heaps until the job finishes, and reports the peak memory of that one cold run.
func (b *bench) leastMemory(ctx context.Context, t trial) ([]results.Row, error) {
	if !t.engine.onJVM() {
		return b.backlog(ctx, t)
	}
	var failure error
	for _, heap := range heaps {
		var one sample
		one, failure = b.runWithin(ctx, t, heap)
		if failure == nil {
			log.Printf("%s on %s, in a heap of %d MiB: %v", t.column, t.workload, heap, one)
			return []results.Row{b.row(t, []sample{one})}, nil
		} else if ctx.Err() != nil {
			break
		}
		cause, _, _ := strings.Cut(failure.Error(), "\n")
		log.Printf("%s on %s failed in a heap of %d MiB: %s", t.column, t.workload, heap, cause)
	}
	return nil, failure
}

func (b *bench) runWithin(ctx context.Context, t trial, heap int) (sample, error) {
	if err := b.load(ctx, t.input(frugalBatch)); err != nil {
		return sample{}, err
	}
	limited, cancel := context.WithTimeout(ctx, heapPatience)
	defer cancel()
	err := b.startEngine(limited, t.engine, "-Xms32m", fmt.Sprintf("-Xmx%dm", heap),
		"-XX:NewRatio=2", "-XX:-UseTransparentHugePages", "-XX:+ExitOnOutOfMemoryError")
	if err != nil {
		return sample{}, err
	}
	defer b.stopEngine()
	return b.runChecked(ctx, t, frugalBatch)
}
