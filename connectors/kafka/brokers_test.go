//go:build unix

package kafka_test

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/internal/kafkatest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

func TestUnknownServerErrorsAreRetried(t *testing.T) {
	t.Parallel()
	f, cluster, _ := embedded(t, 2)
	var faults []*kfake.FaultHandle
	failOnce := func(keys ...kmsg.Key) {
		for _, key := range keys {
			faults = append(faults, cluster.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: kerr.UnknownServerError}))
		}
	}
	failOnce(transactionKeys...)
	must(t, f.start(kafka.SinkConfig{}, numbers).publish(2, 0, rowsOf(1, 2)))
	failOnce(kmsg.Metadata, kmsg.ListOffsets, kmsg.Fetch)
	source := f.openSource(kafka.SourceConfig{}, nil)
	splits := offer(t, source, connector.Want{}).Splits
	failOnce(kmsg.Fetch)
	equal(t, read(t, source, splits), []int64{1, 2})
	for _, fault := range faults {
		equal(t, fault.Hits(), 1)
	}
}

func TestCorruptLogIsAnError(t *testing.T) {
	t.Parallel()
	f, cluster, _ := embedded(t, 1)
	f.produce(0, 1)
	source, r := f.openSource(kafka.SourceConfig{}, nil), f.start(kafka.SinkConfig{}, numbers)
	splits := offer(t, source, connector.Want{}).Splits
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch, kmsg.Produce}, Err: kerr.CorruptMessage, Count: 3})

	phrases := []string{f.topic, "partition 0", "offset 0 is corrupt"}
	_, err := source.Offer(t.Context(), connector.Want{})
	failsWith(t, err, phrases...)
	failsWith(t, source.Read(t.Context(), splits[0], numbers, func(*record.Batch) error { return nil }), phrases...)
	err = r.publish(1, 0, rowsOf(2))
	failsWith(t, err, "corrupt")
	equal(t, retryable(err), true)
}

func TestThrottledClientSendsNothing(t *testing.T) {
	f, cluster, _ := embedded(t, 1)
	f.produce(0, 1)
	source := f.openSource(kafka.SourceConfig{}, nil)
	splits := offer(t, source, connector.Want{}).Splits
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var fetches atomic.Int32
	cluster.ControlKey(kmsg.Fetch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		fetches.Add(1)
		resp := req.ResponseKind().(*kmsg.FetchResponse)
		resp.ThrottleMillis = 3_600_000
		return resp, nil, true
	})
	warned := countWarnings(t)
	failed := make(chan error)
	go func() { failed <- source.Read(ctx, splits[0], numbers, nil) }()
	kafkatest.Eventually(t, "the source says that it waits", func() bool { return warned.Load() >= 2 || fetches.Load() > 1 })
	cancel()
	equal(t, errors.Is(<-failed, context.Canceled), true)
	equal(t, fetches.Load(), 1)
}

func TestHungSeedBrokersDoNotFailAStart(t *testing.T) {
	f := newTopic(t, 1)
	f.brokers = f.brokers[:1]
	for range 2 {
		silent, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer silent.Close()
		f.brokers = append(f.brokers, silent.Addr().String())
	}
	var starts errgroup.Group
	for range 10 { // each picks its seeds at random
		source := f.source(kafka.SourceConfig{})
		starts.Go(func() error { return source.Open(t.Context(), nil) })
	}
	must(t, starts.Wait())
}

func TestLagIsMeasuredDuringABatch(t *testing.T) {
	t.Parallel()
	f, cluster, c := embedded(t, 2)
	must(t, errors.Join(cluster.MoveTopicPartition(f.topic, 0, 0), cluster.MoveTopicPartition(f.topic, 1, 1)))
	f.produce(0, 1, 2)
	f.produce(1, 3)
	source := f.openSource(kafka.SourceConfig{}, nil)
	offered, position := offer(t, source, connector.Want{}), positionOf(t, source)
	f.produce(0, 4)
	f.produce(1, 5)
	expect := func(first, second int64) {
		t.Helper()
		lags, err := source.Properties().Lag(t.Context())
		must(t, err)
		equal(t, lags, map[string]int64{f.topic + "[0]": first, f.topic + "[1]": second})
	}
	expect(3, 2)
	equal(t, positionOf(t, source), position)
	equal(t, offer(t, source, connector.Want{Known: true}), offered)

	c.pull(f.brokers[1], true)
	kafkatest.Eventually(t, "the other leader is measured", func() bool {
		lags, _ := source.Properties().Lag(t.Context())
		return lags[f.topic+"[0]"] == 3
	})
	expect(3, 1)
}
