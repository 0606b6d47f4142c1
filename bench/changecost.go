package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamd/streamd/bench/peer"
	"github.com/streamd/streamd/bench/results"
	"github.com/streamd/streamd/bench/workloads"
)

const (
	changesPerRound = 1000
	changeRounds    = 60
	warmUpRounds    = 10
	// changeInterval leaves time to send a whole round between two batches.
	changeInterval = 50 * time.Millisecond
)

// changeCost measures a batch of 1,000 changes to tables that a running streamd has already read.
func (b *bench) changeCost(ctx context.Context, t trial) ([]results.Row, error) {
	var samples []sample
	for i := range b.runs {
		one, err := b.followChanges(ctx, t)
		if err != nil {
			return nil, err
		}
		log.Printf("%s on %s, run %d: %v a batch, and %v of CPU time", t.column, t.workload, i+1, one.wall, one.cpu)
		samples = append(samples, one)
	}
	row := b.row(t, samples)
	row.Case = t.workload.Name
	return []results.Row{row}, nil
}

// followChanges makes one run, on topics of its own.
func (b *bench) followChanges(ctx context.Context, t trial) (one sample, err error) {
	k, isKafka := b.medium.(*kafka)
	engine, isStreamd := t.engine.program.(commander)
	if !isKafka || !isStreamd {
		return one, errors.New("this target needs streamd and --from kafka")
	}
	t.spec = t.spec.ThenChanges(changeRounds * changesPerRound)
	in := t.input(0)
	in.tag = rand.Text()
	defer k.remove(ctx, k.name(in))
	loaded, changes, err := k.loadSnapshot(ctx, in, t.workload.Reads)
	if err != nil {
		return one, err
	}
	j, err := b.newJob(ctx, t, in)
	if err != nil {
		return one, err
	}
	defer b.removeJob(ctx, j)
	j.interval = changeInterval
	words, err := engine.command(b, j)
	if err != nil {
		return one, err
	}

	syscall.Sync()
	p, err := startPipeline(ctx, words)
	if err != nil {
		return one, err
	}
	_, err = p.awaitRecords(loaded)
	if err == nil {
		one.usage, err = timeRounds(ctx, k, p, changes)
	}
	if err := errors.Join(err, p.stop()); err != nil {
		return one, err
	}
	one.written, err = b.checkOutput(ctx, j, b.answer(t).NewCheck())
	return one, err
}

// loadSnapshot writes the messages of some of an input's tables, up to where the rounds of changes
// start. It returns how many it wrote, and the rest.
func (k *kafka) loadSnapshot(ctx context.Context, in input, tables []string) (loaded int, changes []*kgo.Record, err error) {
	if err := k.createTopics(ctx, in); err != nil {
		return 0, nil, err
	}
	failed, n := kgo.AbortingFirstErrPromise(k.client), 0
	in.Messages(in.Spec, func(m workloads.Message) {
		n++
		switch {
		case !slices.Contains(tables, m.Table):
		case n > in.Records-changeRounds*changesPerRound:
			changes = append(changes, k.record(in, m))
		default:
			k.client.Produce(ctx, k.record(in, m), failed.Promise())
			loaded++
		}
	})
	return loaded, changes, errors.Join(k.client.Flush(ctx), failed.Err())
}

// timeRounds sends each round of changes once the one before is done. It returns the median time of
// the batches that held a whole round, and the process's CPU time for each round, checkpoints included.
func timeRounds(ctx context.Context, k *kafka, p *pipeline, changes []*kgo.Record) (u usage, err error) {
	var times []time.Duration
	var cpuBefore time.Duration
	rounds := slices.Collect(slices.Chunk(changes, changesPerRound))
	for i, round := range rounds {
		if i == warmUpRounds {
			times, cpuBefore = nil, peer.CPU(p.pid())
		}
		if err := k.client.ProduceSync(ctx, round...).FirstErr(); err != nil {
			return u, err
		}
		batches, err := p.awaitRecords(len(round))
		if err != nil {
			return u, err
		}
		if batches[0].Read == changesPerRound {
			times = append(times, batches[0].Took)
		}
	}
	if len(times) == 0 {
		return u, fmt.Errorf("no batch held a whole round of %d changes", changesPerRound)
	}
	slices.Sort(times)
	cpu := (peer.CPU(p.pid()) - cpuBefore) / time.Duration(len(rounds)-warmUpRounds)
	return usage{wall: times[len(times)/2], cpu: cpu, peakRSS: peer.PeakRSS(p.pid())}, nil
}
