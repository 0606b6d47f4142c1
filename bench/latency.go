package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamd/streamd/bench/results"
)

const (
	liveRate    = 100_000 // records a second
	liveDensity = 500_000 // which gives totals 100,000 keys
	sendEvery   = 5 * time.Millisecond
	// These go first, and the clock starts once they have come out.
	openingRecords = 100
)

// latency measures the time from when each record is due to be sent until a row shows it.
func (b *bench) latency(ctx context.Context, t trial) ([]results.Row, error) {
	t.spec.Density = liveDensity
	if err := b.warmUp(ctx, t, 0); err != nil {
		return nil, err
	}
	var medians, tails []sample
	for i := range b.runs {
		delays, err := b.delays(ctx, t)
		if err != nil {
			return nil, err
		}
		percentile := func(p int) sample { return sample{usage: usage{wall: delays[(len(delays)-1)*p/100]}} }
		medians, tails = append(medians, percentile(50)), append(tails, percentile(99))
		log.Printf("%s on %s, run %d: p50 %v, p99 %v, most %v", t.column, t.workload, i+1, medians[i].wall, tails[i].wall, slices.Max(delays))
	}
	median, tail := b.row(t, medians), b.row(t, tails)
	median.Case, tail.Case = t.workload.Name+", median", t.workload.Name+", p99"
	return []results.Row{median, tail}, nil
}

// delays makes one run, and returns in order the delay of each record after the first third.
func (b *bench) delays(ctx context.Context, t trial) (delays []time.Duration, err error) {
	in := t.input(0)
	in.tag = rand.Text()
	s := schedule{topic: b.medium.name(in)}
	if err := b.medium.create(ctx, s.topic, in.Partitions); err != nil {
		return nil, err
	}
	defer b.medium.remove(ctx, s.topic)
	in.Generate(in.Spec, func(record []byte) { s.records = append(s.records, bytes.Clone(record)) })

	arrivals, err := b.follow(ctx, t, in, func() error { syscall.Sync(); return nil }, func(ctx context.Context, flowing <-chan struct{}) error {
		return s.send(ctx, b.medium.(*kafka), in.Partitions, flowing)
	})
	if err != nil {
		return nil, err
	}
	trace := t.workload.Trace(t.spec)
	for _, a := range arrivals {
		shown, err := trace(a.row)
		if err != nil {
			return nil, fmt.Errorf("the row %s: %w", a.row, err)
		}
		for _, n := range shown {
			if n >= max(openingRecords, in.Records/3) {
				delays = append(delays, a.at.Sub(s.due(n)))
			}
		}
	}
	slices.Sort(delays)
	return delays, nil
}

// schedule sends records at a steady rate. It does not slow down for an engine or a broker that
// falls behind: a record that is sent late still counts from when it was due.
type schedule struct {
	topic   string
	records [][]byte
	began   time.Time
}

func (s *schedule) due(n int) time.Time {
	return s.began.Add(time.Duration(n-openingRecords) * (time.Second / liveRate))
}

func (s *schedule) send(ctx context.Context, k *kafka, partitions int, flowing <-chan struct{}) error {
	producer, err := k.producer(kgo.ProducerLinger(time.Millisecond))
	if err != nil {
		return err
	}
	defer producer.Close()
	failed := kgo.AbortingFirstErrPromise(producer)
	for n, record := range s.records {
		if n == openingRecords {
			select {
			case <-flowing:
				s.began = time.Now()
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if n >= openingRecords && time.Now().Before(s.due(n)) {
			time.Sleep(sendEvery)
		}
		producer.Produce(ctx, &kgo.Record{Topic: s.topic, Partition: int32(n % partitions), Value: record}, failed.Promise())
	}
	return errors.Join(producer.Flush(ctx), failed.Err())
}
