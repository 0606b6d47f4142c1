// Package demo is the world around `streamd demo`: an embedded Kafka-protocol
// broker, ad clicks that flow into it, and a reader of the results.
package demo

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// SQL is the pipeline. It reads the topic clicks and campaigns.csv, and writes the topic stats.
//
//go:embed pipeline.sql
var SQL string

const (
	ads           = 100
	tick          = 50 * time.Millisecond
	eventsPerTick = 250
)

var campaigns = []string{"bicycles", "coffee", "headphones", "tents"}

// World is a running broker, on loopback.
type World struct {
	broker *kfake.Cluster
	client *kgo.Client
}

// Start starts the broker, and writes campaigns.csv into dir.
func Start(dir string) (*World, error) {
	table := []byte("ad_id,campaign_id\n")
	for ad := range ads {
		table = fmt.Appendf(table, "ad-%d,%s\n", ad, campaigns[ad%len(campaigns)])
	}
	if err := os.WriteFile(filepath.Join(dir, "campaigns.csv"), table, 0o600); err != nil {
		return nil, err
	}
	// The broker keeps its records in memory, so it must let old ones go.
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, "clicks"), kfake.SeedTopics(1, "stats"),
		kfake.BrokerConfigs(map[string]string{"log.retention.bytes": "67108864"}))
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()),
		kgo.ConsumeTopics("stats"), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(200*time.Millisecond))
	if err != nil {
		broker.Close()
		return nil, err
	}
	return &World{broker, client}, nil
}

// Broker returns the broker's address.
func (w *World) Broker() string { return w.broker.ListenAddrs()[0] }

// Close stops the broker.
func (w *World) Close() {
	w.client.Close()
	w.broker.Close()
}

// Click produces views and clicks, a little out of order, until ctx ends.
func (w *World) Click(ctx context.Context) error {
	for now := range time.Tick(tick) {
		events := make([]*kgo.Record, eventsPerTick)
		for i := range events {
			events[i] = &kgo.Record{Topic: "clicks", Value: fmt.Appendf(nil, `{"ad_id":"ad-%d","event_type":%q,"cost":0.%02d,"ts":%q}`,
				rand.IntN(ads), []string{"view", "view", "click"}[rand.IntN(3)], 1+rand.IntN(99),
				now.Add(-rand.N(200*time.Millisecond)).UTC().Format(time.RFC3339Nano))}
		}
		if err := w.client.ProduceSync(ctx, events...).FirstErr(); err != nil || ctx.Err() != nil {
			return unlessDone(ctx, err)
		}
		w.broker.ApplyRetention()
	}
	return nil
}

// Show prints the committed records of the topic stats as they come, until ctx ends.
func (w *World) Show(ctx context.Context, out io.Writer) (err error) {
	for err == nil {
		fetches := w.client.PollFetches(ctx)
		err = fetches.Err()
		for _, r := range fetches.Records() {
			_, failed := fmt.Fprintf(out, "%s\n", r.Value)
			err = errors.Join(err, failed)
		}
	}
	return unlessDone(ctx, err)
}

func unlessDone(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
