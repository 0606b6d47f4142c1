package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamd/streamd/bench/workloads"
)

// patience is how long a broker may keep us waiting.
const patience = time.Minute

// kafka is the medium of topics. It uses franz-go's client, which no engine does.
type kafka struct {
	address string
	client  *kgo.Client
	admin   *kadm.Client
	stop    func() // stops the broker, if the benchmark started it
}

// openKafka connects to brokers, or starts one if none is named.
func openKafka(ctx context.Context, root, brokers string) (k *kafka, err error) {
	k = &kafka{address: brokers, stop: func() {}}
	if brokers == "" {
		log.Print("starting Apache Kafka")
		k.address, k.stop, err = serveKafka(ctx, root)
		if err != nil {
			return nil, err
		}
	}
	k.client, err = k.producer()
	if err != nil {
		k.stop()
		return nil, err
	}
	k.admin = kadm.NewClient(k.client)
	// A new broker creates its internal topics when it is first asked for these coordinators. Ask now, so that no engine waits for that.
	k.admin.FindGroupCoordinators(ctx, "bench")
	k.admin.FindTxnCoordinators(ctx, "bench")
	return k, nil
}

func (k *kafka) dial(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, kgo.SeedBrokers(strings.Split(k.address, ",")...))...)
}

func (k *kafka) producer(options ...kgo.Opt) (*kgo.Client, error) {
	return k.dial(append([]kgo.Opt{
		kgo.MetadataMinAge(10 * time.Millisecond), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedRecords(100_000), kgo.RecordDeliveryTimeout(patience),
	}, options...)...)
}

var codecs = map[string]kgo.CompressionCodec{"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(), "snappy": kgo.SnappyCompression()}

// smallBatchBytes is the default batch.size of Kafka's own producer.
const smallBatchBytes = 16 << 10

// loader returns a producer for an input.
func (k *kafka) loader(in input, options ...kgo.Opt) (*kgo.Client, error) {
	if codec, compressed := codecs[in.Compression]; compressed {
		options = append(options, kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(smallBatchBytes))
	}
	return k.producer(options...)
}

func (k *kafka) close() {
	k.client.Close()
	k.stop()
}

func (*kafka) String() string                 { return "kafka" }
func (k *kafka) brokers() string              { return k.address }
func (*kafka) name(in input) string           { return "bench-input-" + in.label() }
func (*kafka) outputName(label string) string { return "bench-output-" + label }

// create returns once the topic is served, so that no engine is timed waiting for it.
func (k *kafka) create(ctx context.Context, topic string, partitions int) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, err := k.admin.CreateTopic(ctx, int32(partitions), -1, nil, topic); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return err
	}
	for poll := time.Tick(20 * time.Millisecond); ; <-poll {
		if ends, err := k.ends(ctx, topic); len(ends) == partitions || ctx.Err() != nil {
			return err
		}
	}
}

// remove deletes a topic, and those named after it: Kafka Streams' own, or those of an input's tables.
func (k *kafka) remove(ctx context.Context, topic string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	all, err := k.admin.ListTopics(ctx)
	if err == nil {
		derived := slices.DeleteFunc(all.Names(), func(name string) bool { return !strings.HasPrefix(name, topic+".") })
		doomed := slices.Concat(derived, []string{topic})
		k.client.PurgeTopicsFromClient(doomed...)
		_, err = k.admin.DeleteTopics(ctx, doomed...)
	}
	if err != nil {
		log.Printf("could not delete %s: %v", topic, err)
	}
}

// ends returns the offset after each partition's last record, committed or not.
func (k *kafka) ends(ctx context.Context, topic string) (map[int32]kadm.ListedOffset, error) {
	ends, err := k.admin.ListEndOffsets(ctx, topic)
	if err := cmp.Or(err, ends.Error()); err != nil {
		return nil, err
	}
	return ends[topic], nil
}

// topic returns the topic of one of an input's database tables, or its only topic if table is empty.
func (k *kafka) topic(in input, table string) string {
	if table == "" {
		return k.name(in)
	}
	return k.name(in) + "." + table
}

func (k *kafka) topics(in input) (topics []string) {
	if in.Topics == nil {
		return []string{k.name(in)}
	}
	for _, table := range in.Topics {
		topics = append(topics, k.topic(in, table))
	}
	return topics
}

func (k *kafka) createTopics(ctx context.Context, in input) error {
	for _, topic := range k.topics(in) {
		if err := k.create(ctx, topic, in.Partitions); err != nil {
			return err
		}
	}
	return nil
}

// record copies a message of an input.
func (k *kafka) record(in input, m workloads.Message) *kgo.Record {
	return &kgo.Record{Topic: k.topic(in, m.Table), Partition: int32(m.Partition), Key: bytes.Clone(m.Key), Value: bytes.Clone(m.Value)}
}

func (k *kafka) load(ctx context.Context, in input) error {
	if err := k.createTopics(ctx, in); err != nil {
		return err
	}
	ends, err := k.ends(ctx, k.topics(in)[0])
	if err != nil {
		return err
	}
	for _, end := range ends {
		if end.Offset > 0 {
			return nil
		}
	}
	loader, err := k.loader(in)
	if err != nil {
		return err
	}
	defer loader.Close()
	failed := kgo.AbortingFirstErrPromise(loader)
	in.Messages(in.Spec, func(m workloads.Message) { loader.Produce(ctx, k.record(in, m), failed.Promise()) })
	return errors.Join(loader.Flush(ctx), failed.Err())
}

// consumer reads a topic's committed records from the start.
func (k *kafka) consumer(topic string, options ...kgo.Opt) (*kgo.Client, error) {
	return k.dial(append(options, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond))...)
}

func (k *kafka) scan(ctx context.Context, topic string, row func(key, value []byte) error) error {
	unread, err := k.ends(ctx, topic)
	if err != nil {
		return err
	}
	maps.DeleteFunc(unread, func(_ int32, end kadm.ListedOffset) bool { return end.Offset == 0 })
	// A transaction's marker may be a partition's last record.
	consumer, err := k.consumer(topic, kgo.KeepControlRecords(), kgo.FetchMaxPartitionBytes(4<<20))
	if err != nil {
		return err
	}
	defer consumer.Close()

	for len(unread) > 0 {
		wait, cancel := context.WithTimeout(ctx, patience)
		fetches := consumer.PollFetches(wait)
		cancel()
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("reading %s, perhaps behind an open transaction: %w", topic, err)
		}
		for r := range fetches.RecordsAll() {
			if r.Offset+1 >= unread[r.Partition].Offset {
				delete(unread, r.Partition)
			}
			if r.Attrs.IsControl() {
				continue
			}
			if err := row(r.Key, r.Value); err != nil {
				return err
			}
		}
	}
	return nil
}
