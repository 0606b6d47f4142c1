//go:build unix

package kafka_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"golang.org/x/sync/errgroup"

	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/internal/kafkatest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// cable stands between embedded brokers and their clients, and can be pulled.
type cable struct {
	mu       sync.Mutex
	pulled   map[string]bool // by the broker's address
	conns    map[string][]net.Conn
	loseNext atomic.Bool // drop the next response, and its connection
}

func embedded(t *testing.T, partitions int, options ...kfake.Opt) (fixture, *kfake.Cluster, *cable) {
	t.Helper()
	c := &cable{pulled: map[string]bool{}, conns: map[string][]net.Conn{}}
	cluster := kafkatest.Embedded(t, append(options, kfake.ListenFn(func(network, address string) (net.Listener, error) {
		l, err := net.Listen(network, address)
		return cableListener{l, c}, err
	}))...)
	return topicOn(t, cluster.ListenAddrs(), partitions), cluster, c
}

func (c *cable) pull(broker string, pulled bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pulled[broker] = pulled
	for _, conn := range c.conns[broker] {
		conn.Close()
	}
}

type cableListener struct {
	net.Listener
	*cable
}

func (l cableListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	broker := l.Addr().String()
	if l.conns[broker] = append(l.conns[broker], conn); l.pulled[broker] {
		conn.Close()
	}
	return cableConn{conn, l.cable}, nil
}

type cableConn struct {
	net.Conn
	*cable
}

func (c cableConn) Write(b []byte) (int, error) {
	if c.loseNext.CompareAndSwap(true, false) {
		c.Close()
	}
	return c.Conn.Write(b)
}

// warnings counts what is logged during a test, which must not be parallel.
type warnings struct {
	slog.Handler
	count *atomic.Int32
}

func countWarnings(t *testing.T) *atomic.Int32 {
	w, before := warnings{slog.NewTextHandler(io.Discard, &slog.HandlerOptions{Level: slog.LevelWarn}), new(atomic.Int32)}, slog.Default()
	slog.SetDefault(slog.New(w))
	t.Cleanup(func() { slog.SetDefault(before) })
	return w.count
}

func (w warnings) Handle(context.Context, slog.Record) error {
	w.count.Add(1)
	return nil
}

// apacheKafka starts a real broker that no other test shares, and returns what kills and restarts it.
func apacheKafka(t *testing.T) (brokers []string, restart func()) {
	script := exec.Command("../../integration/kafka.sh", "serve", "0")
	stderr, err := script.StderrPipe()
	must(t, err)
	must(t, script.Start())
	t.Cleanup(func() {
		must(t, script.Process.Signal(syscall.SIGTERM))
		_ = script.Wait() // its status is the signal's
	})
	for lines := bufio.NewScanner(stderr); lines.Scan(); t.Log(lines.Text()) {
		if _, address, ready := strings.Cut(lines.Text(), "STREAMD_TEST_BROKERS="); ready {
			return []string{address}, func() { must(t, script.Process.Signal(syscall.SIGUSR1)) }
		}
	}
	t.Fatal("Apache Kafka did not start")
	return nil, nil
}

func TestBrokerRestartIsWaitedFor(t *testing.T) {
	var f fixture
	var stop, resume func()
	if kafkatest.Real() {
		brokers, restart := apacheKafka(t)
		f, resume = topicOn(t, brokers, 1), func() {}
		stop = func() {
			conn, err := net.Dial("tcp", brokers[0])
			must(t, err)
			defer conn.Close()
			restart()
			_, _ = conn.Read(make([]byte, 1)) // returns when the broker is dead
		}
	} else {
		var c *cable
		f, _, c = embedded(t, 1, kfake.NumBrokers(1))
		stop, resume = func() { c.pull(f.brokers[0], true) }, func() { c.pull(f.brokers[0], false) }
	}
	f.produce(0, upTo(-5, 0)...)
	source := f.openSource(kafka.SourceConfig{}, nil)
	split := offer(t, source, connector.Want{}).Splits[0]
	writer := f.start(kafka.SinkConfig{}, numbers).stall(1, 0)

	warned := countWarnings(t)
	stop()
	var waiting errgroup.Group
	var rows int
	waiting.Go(func() error { _, err := writer.Finish(); return err })
	waiting.Go(func() error { _, err := source.Offer(t.Context(), connector.Want{Records: 1}); return err })
	waiting.Go(func() error {
		return source.Read(t.Context(), split, numbers, func(b *record.Batch) error { rows += b.Len; return nil })
	})
	kafkatest.Eventually(t, "the source and the sink have warned", func() bool { return warned.Load() >= 2 })
	resume()
	must(t, waiting.Wait())
	equal(t, rows, 5)
	equal(t, warned.Load(), 2)
	equal(t, f.consumed(), upTo(-5, many))
}

func TestWaitEndsWithItsContext(t *testing.T) {
	t.Parallel()
	f, cluster, _ := embedded(t, 1)
	f.produce(0, 1)
	source := f.openSource(kafka.SourceConfig{}, nil)
	splits := offer(t, source, connector.Want{}).Splits
	ctx, cancel := context.WithCancel(t.Context())
	cluster.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		cancel()
		return nil, nil, true // never answer
	})
	if err := source.Read(ctx, splits[0], numbers, nil); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want the context's error", err)
	}
	equal(t, read(t, source, splits), []int64{1})
}

func TestLeadersAndCoordinatorsMove(t *testing.T) {
	t.Parallel()
	f, cluster, _ := embedded(t, 4)
	source, r := f.openSource(kafka.SourceConfig{}, nil), f.start(kafka.SinkConfig{}, numbers)
	move := func() {
		for p := range int32(4) {
			must(t, cluster.MoveTopicPartition(f.topic, p, (cluster.LeaderFor(f.topic, p)+1)%3))
		}
		cluster.RehashCoordinators()
	}
	w := r.stall(1, 0)
	move()
	_, err := w.Finish()
	must(t, err)
	move()
	splits := offer(t, source, connector.Want{}).Splits
	move()
	equal(t, slices.Sorted(slices.Values(read(t, source, splits))), upTo(0, many))
}

func TestUnreachableLeaderBlocksOnlyItsPartitions(t *testing.T) {
	t.Parallel()
	f, cluster, c := embedded(t, 2)
	must(t, errors.Join(cluster.MoveTopicPartition(f.topic, 0, 0), cluster.MoveTopicPartition(f.topic, 1, 1)))
	source := fixture{t, f.brokers[:1], f.topic}.openSource(kafka.SourceConfig{}, nil)
	equal(t, drain(t, source, 10), nil)
	f.produce(0, 1)
	f.produce(1, 2)

	c.pull(f.brokers[1], true)
	var o connector.Offer
	kafkatest.Eventually(t, "the other leader is read", func() bool {
		o = offer(t, source, connector.Want{Records: 10})
		return len(o.Splits) > 0
	})
	equal(t, o.Partitions, []connector.Partition{{Name: f.topic + "[0]"}, {Name: f.topic + "[1]", Blocked: true, Unreachable: true}})
	equal(t, read(t, source, o.Splits), []int64{1})

	c.pull(f.brokers[1], false)
	equal(t, drain(t, source, 0), []int64{1, 2})
}

var transactionKeys = []kmsg.Key{
	kmsg.FindCoordinator, kmsg.InitProducerID, kmsg.OffsetFetch, kmsg.AddPartitionsToTxn,
	kmsg.Produce, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn,
}

func TestLostResponsesDoubleNothing(t *testing.T) {
	t.Parallel()
	f, cluster, c := embedded(t, 1)
	driver := f.start(kafka.SinkConfig{}, numbers)
	for i, key := range transactionKeys {
		n := int64(i)
		lost := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Observe: true, When: func(kmsg.Request) bool {
			c.loseNext.Store(true)
			return true
		}})
		worker := f.worker(driver)
		must(t, worker.publish(2*n+1, 0, rowsOf(2*n)))
		must(t, worker.publish(2*n+2, 0, rowsOf(2*n+1)))
		equal(t, lost.Hits(), 1)
	}
	equal(t, f.consumed(), upTo(0, 2*int64(len(transactionKeys))))
}

// loseAnswer cuts off the answer to the next request of a kind, and gives that request so that it can be sent again.
func loseAnswer(cluster *kfake.Cluster, c *cable, key kmsg.Key) <-chan kmsg.Request {
	unanswered := make(chan kmsg.Request, 1)
	cluster.ControlKey(key.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		cluster.DropControl()
		unanswered <- req
		c.loseNext.Store(true)
		return nil, nil, false
	})
	return unanswered
}

// A commit that went unanswered may reach the broker again, in the middle of the next transaction.
func TestDelayedCommitCannotEndTheNextTransaction(t *testing.T) {
	t.Parallel()
	f, cluster, c := embedded(t, 1)
	r := f.start(kafka.SinkConfig{}, numbers)
	delayed := loseAnswer(cluster, c, kmsg.EndTxn)
	must(t, r.publish(1, 0, rowsOf(-1)))
	w := r.stall(2, 0)
	_, err := kafkatest.Client(t, f.brokers, kgo.MaxVersions(kversion.V3_0_0())).Request(t.Context(), <-delayed)
	must(t, err)
	w.Abort()
	equal(t, f.consumed(), []int64{-1})
}

func TestPassingErrorsAreRetried(t *testing.T) {
	t.Parallel()
	f, cluster, _ := embedded(t, 1)
	driver := f.start(kafka.SinkConfig{}, numbers)
	var n int64
	for _, key := range transactionKeys {
		for _, code := range []*kerr.Error{kerr.ConcurrentTransactions, kerr.NotCoordinator, kerr.CoordinatorNotAvailable, kerr.CoordinatorLoadInProgress, kerr.RequestTimedOut} {
			fault := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: code, Count: 2})
			must(t, f.worker(driver).publish(n+1, 0, rowsOf(n)))
			equal(t, fault.Hits(), 2)
			n++
		}
	}
	equal(t, f.consumed(), upTo(0, n))
}

func TestDeniedRequestsSayWhatToAllow(t *testing.T) {
	t.Parallel()
	f, cluster, _ := embedded(t, 2)
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.TransactionalIDAuthorizationFailed})
	failsWith(t, f.sink(kafka.SinkConfig{}).Open(t.Context(), newOutput(numbers), connector.Resume{}), "id_prefix")

	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	r := f.start(kafka.SinkConfig{}, numbers)
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.AddPartitionsToTxn}, Partitions: []int32{1}, Err: kerr.TopicAuthorizationFailed})
	err := r.publish(1, 0, rowsOf(1, 2))
	failsWith(t, err, f.topic, "to write it")
	equal(t, retryable(err), false)
}

func TestOlderBrokers(t *testing.T) {
	t.Parallel()
	f, _, _ := embedded(t, 2, kfake.MaxVersions(kversion.V3_0_0()))
	must(t, f.start(kafka.SinkConfig{}, numbers).publish(2, 0, rowsOf(1, 2)))
	equal(t, drain(t, f.openSource(kafka.SourceConfig{}, nil), 0), []int64{1, 2})

	f, _, _ = embedded(t, 1, kfake.MaxVersions(kversion.V2_4_0()))
	f.produce(0, 1)
	equal(t, drain(t, f.openSource(kafka.SourceConfig{}, nil), 0), []int64{1})
	failsWith(t, f.sink(kafka.SinkConfig{}).Open(t.Context(), newOutput(numbers), connector.Resume{}), "Kafka 3.0")
}

// bothFailToOpen checks a source and a sink at once, since each takes seconds to give up.
func bothFailToOpen(f fixture, phrases ...string) {
	f.t.Helper()
	source, sink := f.source(kafka.SourceConfig{}), f.sink(kafka.SinkConfig{})
	sourceErr := make(chan error)
	go func() { sourceErr <- source.Open(f.t.Context(), nil) }()
	sinkErr := sink.Open(f.t.Context(), newOutput(numbers), connector.Resume{})
	failsWith(f.t, <-sourceErr, phrases...)
	failsWith(f.t, sinkErr, phrases...)
}

func TestMissingTopic(t *testing.T) {
	t.Parallel()
	bothFailToOpen(fixture{t, kafkatest.Brokers(t), "no-such-topic"}, `"no-such-topic"`, "does not exist", "create it")
}

func TestOnlyASinkLetsTheBrokerCreateItsTopic(t *testing.T) {
	t.Parallel()
	f := fixture{t, kafkatest.Embedded(t, kfake.AllowAutoTopicCreation()).ListenAddrs(), "new"}
	failsWith(t, f.source(kafka.SourceConfig{}).Open(t.Context(), nil), "does not exist")
	must(t, f.start(kafka.SinkConfig{}, numbers).publish(1, 0, rowsOf(1)))
	equal(t, f.consumed(), []int64{1})
}

func TestUnreachableBroker(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	bothFailToOpen(fixture{t, []string{silent.Addr().String()}, "t"}, "cannot reach Kafka at "+silent.Addr().String(), "option brokers")
}
