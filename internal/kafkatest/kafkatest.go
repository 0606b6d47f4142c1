// Package kafkatest gives tests a Kafka cluster, and franz-go as a client that
// shares no logic with streamd's own.
//
// The cluster is an embedded one on loopback, unless STREAMD_TEST_BROKERS names
// real brokers. Those are shared, so no two tests may name the same topic.
package kafkatest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// patience turns a hang into a failure.
const patience = time.Minute

// Real reports whether Brokers returns real brokers.
func Real() bool { return os.Getenv("STREAMD_TEST_BROKERS") != "" }

// Brokers returns the addresses of a cluster that lasts as long as the test.
func Brokers(t testing.TB) []string {
	t.Helper()
	if Real() {
		return strings.Split(os.Getenv("STREAMD_TEST_BROKERS"), ",")
	}
	return Embedded(t).ListenAddrs()
}

// Embedded starts three embedded brokers, for a test that injects faults.
func Embedded(t testing.TB, options ...kfake.Opt) *kfake.Cluster {
	t.Helper()
	cluster, err := kfake.NewCluster(options...)
	must(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// Client returns a client that is closed when the test ends. It produces each
// record to the partition that the record names.
func Client(t testing.TB, brokers []string, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(brokers...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }),
		kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.DisableClientMetrics(),
	}, options...)...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

// Topic creates a topic with a new name and settings such as "cleanup.policy=compact".
func Topic(t testing.TB, brokers []string, partitions int, settings ...string) string {
	t.Helper()
	name := "test-" + strings.ToLower(rand.Text()[:12])
	CreateTopic(t, brokers, name, partitions, settings...)
	return name
}

// CreateTopic creates a topic and waits until it is served.
func CreateTopic(t testing.TB, brokers []string, name string, partitions int, settings ...string) {
	t.Helper()
	configs := map[string]*string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = &value
	}
	client := Client(t, brokers)
	defer client.Close()
	admin := kadm.NewClient(client)
	var err error
	Eventually(t, "an earlier topic of that name is deleted", func() bool {
		_, err = admin.CreateTopic(t.Context(), int32(partitions), -1, configs, name)
		return !errors.Is(err, kerr.TopicAlreadyExists)
	})
	must(t, err)
	Eventually(t, "the new topic is served", func() bool {
		ends, err := admin.ListEndOffsets(t.Context(), name)
		return err == nil && ends.Error() == nil && len(ends[name]) == partitions
	})
}

// HasConfig reports whether the brokers' release knows a setting.
func HasConfig(t testing.TB, brokers []string, name string) bool {
	t.Helper()
	admin := kadm.NewClient(Client(t, brokers))
	all, err := admin.ListBrokers(t.Context())
	must(t, err)
	described, err := admin.DescribeBrokerConfigs(t.Context(), all[0].NodeID)
	must(t, err)
	return slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool { return c.Key == name })
}

// DeleteAtEnd deletes a topic when the test ends, so that its name can be used again.
func DeleteAtEnd(t testing.TB, brokers []string, name string) {
	admin := kadm.NewClient(Client(t, brokers))
	t.Cleanup(func() {
		_, err := admin.DeleteTopic(context.WithoutCancel(t.Context()), name)
		must(t, err)
	})
}

// Produce appends values, without keys, to one partition.
func Produce(t testing.TB, brokers []string, topic string, partition int, values ...string) {
	t.Helper()
	client := Client(t, brokers)
	defer client.Close()
	Send(t, client, topic, partition, values...)
}

// Send is Produce on a given client, which may be in a transaction.
func Send(t testing.TB, client *kgo.Client, topic string, partition int, values ...string) {
	t.Helper()
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Topic: topic, Partition: int32(partition), Value: []byte(value)}
	}
	must(t, client.ProduceSync(t.Context(), records...).FirstErr())
}

// Consume returns the committed records among all that a topic has been sent so
// far, by partition and offset. It waits for open transactions to end, and fails
// the test if one does not.
func Consume(t testing.TB, brokers []string, topic string) []*kgo.Record {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	client := Client(t, brokers, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	must(t, cmp.Or(err, ends.Error()))
	unread := map[int32]int64{}
	for partition, end := range ends[topic] {
		if end.Offset > 0 {
			unread[partition] = end.Offset
		}
	}

	var records []*kgo.Record
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("reading %s up to the offsets %v, perhaps behind an open transaction: %v", topic, unread, err)
		}
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() && r.Offset < unread[r.Partition] {
				records = append(records, r)
			}
			if r.Offset+1 >= unread[r.Partition] {
				delete(unread, r.Partition)
			}
		}
	}
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return cmp.Compare(a.Partition, b.Partition) })
	return records
}

// Values returns the value of each record.
func Values(records []*kgo.Record) []string {
	values := make([]string, len(records))
	for i, r := range records {
		values[i] = string(r.Value)
	}
	return values
}

// Eventually waits for something that a broker does in its own time.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	poll, deadline := time.Tick(10*time.Millisecond), time.After(patience)
	for !done() {
		select {
		case <-poll:
		case <-deadline:
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
