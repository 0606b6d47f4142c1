package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	sendEvery = 5 * time.Millisecond
	// openingRecords are sent first. The schedule's clock starts once the first row of output shows that the job is running.
	openingRecords = 100
)

// followSchedule runs a job on a new topic, to which a schedule sends the trial's input.
func (b *bench) followSchedule(ctx context.Context, t trial, l live, s *schedule) ([]arrival, error) {
	in := t.input(0)
	in.tag = rand.Text()
	if err := b.medium.create(ctx, b.medium.name(in), in.Partitions); err != nil {
		return nil, err
	}
	defer b.medium.remove(ctx, b.medium.name(in))
	in.Generate(in.Spec, func(record []byte) { s.records = append(s.records, bytes.Clone(record)) })

	return b.follow(ctx, t, in, l, func() error { syscall.Sync(); return nil }, func(ctx context.Context, flowing <-chan struct{}) error {
		return s.send(ctx, b.medium.(*kafka), in, flowing)
	})
}

// schedule sends records at a steady rate. It does not slow down for an engine or a broker that
// falls behind: a record that is sent late still counts from when it was due.
type schedule struct {
	rate    int // records a second
	records [][]byte
	began   time.Time
}

func (s *schedule) due(n int) time.Time {
	return s.began.Add(time.Duration(n-openingRecords) * (time.Second / time.Duration(s.rate)))
}

func (s *schedule) send(ctx context.Context, k *kafka, in input, flowing <-chan struct{}) error {
	producer, err := k.loader(in, kgo.ProducerLinger(time.Millisecond))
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
		producer.Produce(ctx, &kgo.Record{Topic: k.name(in), Partition: int32(n % in.Partitions), Value: record}, failed.Promise())
	}
	return errors.Join(producer.Flush(ctx), failed.Err())
}
