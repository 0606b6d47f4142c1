package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamd/streamd/internal/kafkatest"
)

const manyPartitions = 1000

// wideCopy is a pipeline that copies a topic of many partitions, each with a key of its own.
type wideCopy struct {
	t            testing.TB
	client       *kgo.Client
	brokers      []string
	dir, in, out string
	rounds       int
}

func newWideCopy(t testing.TB, sinkPartitions int) *wideCopy {
	brokers := kafkatest.Brokers(t)
	c := &wideCopy{t: t, brokers: brokers, in: kafkatest.Topic(t, brokers, manyPartitions), out: kafkatest.Topic(t, brokers, sinkPartitions)}
	c.client = kafkatest.Client(t, brokers, kgo.DefaultProduceTopic(c.in), kgo.ManualFlushing())
	c.dir = folder(t, "job.sql", fmt.Sprintf(`
		CREATE TABLE input (k INT, n INT) USING kafka OPTIONS (brokers '%[1]s', topic '%[2]s');
		CREATE TABLE output USING kafka OPTIONS (brokers '%[1]s', topic '%[3]s', key 'k', id_prefix '%[3]s');
		INSERT INTO output SELECT * FROM STREAM input;`, strings.Join(brokers, ","), c.in, c.out))
	return c
}

// produce adds the next record of every key.
func (c *wideCopy) produce() {
	sent := kgo.AbortingFirstErrPromise(c.client)
	for k := range int32(manyPartitions) {
		c.client.Produce(c.t.Context(), &kgo.Record{Partition: k, Value: fmt.Appendf(nil, `{"k":%d,"n":%d}`, k, c.rounds)}, sent.Promise())
	}
	c.rounds++
	err := errors.Join(c.client.Flush(c.t.Context()), sent.Err())
	if err != nil {
		c.t.Fatal(err)
	}
}

func TestABatchFromManyPartitionsTakesFewTransactions(t *testing.T) {
	t.Setenv("STREAMD_TEST_BROKERS", "") // a real broker is slow to create so many
	t.Setenv("GOMAXPROCS", "32")
	const mostTransactions = 8
	c := newWideCopy(t, 1)
	admin := kadm.NewClient(c.client)
	var markers int64
	for _, rounds := range []int{1, 3, 1} {
		for range rounds {
			c.produce()
		}
		start(t, c.dir, "streamd", "run", "job.sql", "--once").succeed()
		// Each transaction takes one offset, for its commit marker.
		before := markers
		markers = must(admin.ListEndOffsets(t.Context(), c.out))[c.out][0].Offset - int64(c.rounds*manyPartitions)
		if markers-before > mostTransactions {
			t.Errorf("%d records took %d transactions", rounds*manyPartitions, markers-before)
		}
	}
	groups := slices.DeleteFunc(must(admin.ListGroups(t.Context())).Groups(), func(id string) bool { return !strings.HasPrefix(id, c.out) })
	if len(groups) > mostTransactions+2 { // the driver's and the topic's
		t.Errorf("%d groups are left", len(groups))
	}

	var next [manyPartitions]int
	for _, r := range kafkatest.Consume(t, c.brokers, c.out) {
		var row struct{ K, N int }
		err := json.Unmarshal(r.Value, &row)
		if err != nil || row.N != next[row.K] {
			t.Fatalf("%s came in place of its key's record %d (%v)", r.Value, next[row.K], err)
		}
		next[row.K]++
	}
	if slices.Min(next[:]) != c.rounds {
		t.Errorf("a key has only %d of its %d records", slices.Min(next[:]), c.rounds)
	}
}

// BenchmarkManyPartitions is a batch of one record from each of 1,000 partitions, in a running pipeline. It
// times from the moment that the input can be read until a read-committed consumer has all of the output.
func BenchmarkManyPartitions(b *testing.B) {
	for _, sinkPartitions := range []int{8, manyPartitions} {
		b.Run(fmt.Sprint("into ", sinkPartitions), func(b *testing.B) {
			c := newWideCopy(b, sinkPartitions)
			watcher := kafkatest.Client(b, c.brokers, kgo.ConsumeTopics(c.out), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
			driver := start(b, c.dir, "streamd", "run", "job.sql", "--interval", "10ms")
			seen := 0
			await := func() {
				for seen < c.rounds*manyPartitions {
					seen += watcher.PollFetches(b.Context()).NumRecords()
				}
			}
			c.produce()
			await()
			for b.Loop() {
				b.StopTimer()
				driver.signal(syscall.SIGSTOP) // so that it finds all the records at once
				c.produce()
				b.StartTimer()
				driver.signal(syscall.SIGCONT)
				await()
			}
		})
	}
}
