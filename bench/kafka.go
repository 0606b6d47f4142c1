package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamd/streamd/bench/workloads"
)

// patience is how long a broker may keep us waiting.
const patience = time.Minute

// serveKafka starts Apache Kafka on loopback.
func serveKafka(ctx context.Context, root string) (brokers string, stop func(), err error) {
	cmd := exec.Command(filepath.Join(root, "integration", "kafka.sh"), "serve", "0")
	cmd.Env = append([]string{"STREAMD_KAFKA_HEAP=1g"}, os.Environ()...)
	// Out of reach of Ctrl-C, so that it is still there while topics are removed.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return "", nil, err
	}
	if err := cmd.Start(); err != nil {
		return "", nil, err
	}
	interrupt := func() { _ = cmd.Process.Signal(syscall.SIGTERM) } // fails only if it has ended
	defer context.AfterFunc(ctx, interrupt)()
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if _, brokers, ready := strings.Cut(lines.Text(), "STREAMD_TEST_BROKERS="); ready {
			return brokers, func() {
				interrupt()
				_ = cmd.Wait() // reports the signal
			}, nil
		}
		log.Print(lines.Text())
	}
	return "", nil, fmt.Errorf("starting Apache Kafka: %w", cmd.Wait())
}

// kafka loads and reads topics with franz-go, whose client no engine uses.
type kafka struct {
	seeds  kgo.Opt
	client *kgo.Client
	admin  *kadm.Client
}

func dialKafka(brokers string) (*kafka, error) {
	seeds := kgo.SeedBrokers(strings.Split(brokers, ",")...)
	client, err := kgo.NewClient(seeds, kgo.MetadataMinAge(10*time.Millisecond),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MaxBufferedRecords(100_000), kgo.RecordDeliveryTimeout(patience))
	if err != nil {
		return nil, err
	}
	return &kafka{seeds, client, kadm.NewClient(client)}, nil
}

func (k *kafka) close() { k.client.Close() }

// create returns once the topic is served, so that no engine is timed waiting for it.
func (k *kafka) create(ctx context.Context, topic string, partitions int) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, err := k.admin.CreateTopic(ctx, int32(partitions), -1, nil, topic); err != nil {
		return err
	}
	for poll := time.Tick(20 * time.Millisecond); ; <-poll {
		if ends, err := k.ends(ctx, topic); len(ends) == partitions || ctx.Err() != nil {
			return err
		}
	}
}

func (k *kafka) remove(ctx context.Context, topic string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	k.client.PurgeTopicsFromClient(topic)
	if _, err := k.admin.DeleteTopic(ctx, topic); err != nil {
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

func (k *kafka) produce(ctx context.Context, topic string, generate func(workloads.Emit)) error {
	failed := kgo.AbortingFirstErrPromise(k.client)
	generate(func(partition int, value []byte) {
		k.client.Produce(ctx, &kgo.Record{Topic: topic, Partition: int32(partition), Value: bytes.Clone(value)}, failed.Promise())
	})
	return errors.Join(k.client.Flush(ctx), failed.Err())
}

// verify passes a topic's committed records to a check, and counts them.
func (k *kafka) verify(ctx context.Context, topic string, check workloads.Check) (rows int, err error) {
	unread, err := k.ends(ctx, topic)
	if err != nil {
		return 0, err
	}
	maps.DeleteFunc(unread, func(_ int32, end kadm.ListedOffset) bool { return end.Offset == 0 })
	// A transaction's marker may be a partition's last record.
	consumer, err := kgo.NewClient(k.seeds, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		return 0, err
	}
	defer consumer.Close()

	for len(unread) > 0 {
		wait, cancel := context.WithTimeout(ctx, patience)
		fetches := consumer.PollFetches(wait)
		cancel()
		if err := fetches.Err(); err != nil {
			return rows, fmt.Errorf("reading %s, perhaps behind an open transaction: %w", topic, err)
		}
		for r := range fetches.RecordsAll() {
			if r.Offset+1 >= unread[r.Partition].Offset {
				delete(unread, r.Partition)
			}
			if r.Attrs.IsControl() {
				continue
			}
			rows++
			if err := check.Add(r.Value); err != nil {
				return rows, err
			}
		}
	}
	return rows, check.Done()
}
