//go:build unix

package kafka_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// runs returns the numbers of each batch that the splits give.
func runs(t *testing.T, read connector.ReadFunc, splits []connector.Split) (all [][]int64) {
	t.Helper()
	for _, split := range splits {
		must(t, read(t.Context(), split, numbers, func(b *record.Batch) error {
			all = append(all, append([]int64{}, b.Columns[0].Ints...))
			return nil
		}))
	}
	return all
}

func runsOfGroup(t *testing.T, source connector.Source, splits []connector.Split) [][]int64 {
	t.Helper()
	read, done := source.(connector.GroupReader).Group(splits)
	defer done()
	return runs(t, read, splits)
}

func TestSmallSplitsShareFetches(t *testing.T) {
	t.Parallel()
	const partitions = 1000
	f, cluster, _ := embedded(t, partitions)
	var records []*kgo.Record
	var want [][]int64
	for n := range int64(partitions) {
		records, want = append(records, &kgo.Record{Partition: int32(n), Value: []byte(objects(n)[0])}), append(want, []int64{n})
	}
	f.produceRecords(records)
	source := f.openSource(kafka.SourceConfig{}, nil)
	splits := offer(t, source, connector.Want{}).Splits
	equal(t, splits[0].Records, 1)

	var largest atomic.Int32
	fetches := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Observe: true, Count: -1, When: func(req kmsg.Request) bool {
		var bytes int32
		for _, p := range req.(*kmsg.FetchRequest).Topics[0].Partitions {
			bytes += p.PartitionMaxBytes
		}
		largest.Store(max(largest.Load(), bytes))
		return true
	}})
	equal(t, runsOfGroup(t, source, splits), want)
	if fetches.Hits() > 12 || largest.Load() > 4<<20 {
		t.Errorf("%d fetches, of up to %d bytes", fetches.Hits(), largest.Load())
	}

	cluster.ShufflePartitionLeaders()
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Partitions: []int32{7}, Err: kerr.KafkaStorageError, Count: 3})
	equal(t, runsOfGroup(t, source, splits), want)
}

func TestGroupReadsAsSingleSplitsDo(t *testing.T) {
	const partitions = 20
	f, random := newTopic(t, partitions), rand.New(rand.NewPCG(1, 2))
	f.transact(f.transactionalClient(), -1, -2)(kgo.TryAbort)
	var n int64
	for range 3 {
		var records []*kgo.Record
		for p := range int32(partitions) {
			pad := strings.Repeat("x", []int{0, 0, 50, 400}[random.IntN(4)])
			for range []int{0, 1, 30, 1500}[random.IntN(4)] {
				records = append(records, &kgo.Record{Partition: p, Value: fmt.Appendf(nil, `{"n":%d,"pad":%q}`, n, pad)})
				n++
			}
		}
		f.produceRecords(records, kgo.ProducerBatchCompression(kgo.NoCompression()))
	}
	source := f.openSource(kafka.SourceConfig{}, nil)
	var rows int64
	for _, records := range []int64{20, 500, 5000, 0} {
		splits := offer(t, source, connector.Want{Records: records}).Splits
		together := runsOfGroup(t, source, splits)
		equal(t, together, runs(t, source.Read, splits))
		for _, run := range together {
			rows += int64(len(run))
		}
		must(t, source.Advance(splits))
	}
	equal(t, rows, n)
}
