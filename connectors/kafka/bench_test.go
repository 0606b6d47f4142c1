//go:build unix

package kafka_test

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/internal/kafkatest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// measure runs a benchmark and reports this process's CPU time for each unit of
// work. That includes the embedded broker's, so use a real one.
func measure(b *testing.B, units int, unit string, work func()) {
	cpu := func() int64 {
		var usage syscall.Rusage
		must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	work()
	b.ReportAllocs()
	before := cpu()
	for b.Loop() {
		work()
	}
	total := float64(b.N * units)
	b.ReportMetric(float64(cpu()-before)/total, "cpu-ns/"+unit)
	b.ReportMetric(total/b.Elapsed().Seconds(), unit+"s/s")
}

func BenchmarkRead(b *testing.B) {
	const count = 400_000
	random := rand.New(rand.NewPCG(1, 2))
	id := func() string { return fmt.Sprintf("%018x%018x", random.Uint64(), random.Uint64()) }
	for _, codec := range codecNames {
		b.Run(codec, func(b *testing.B) {
			f := topicOn(b, kafkatest.Brokers(b), 1)
			records := make([]*kgo.Record, count)
			for n := range records {
				records[n] = kgo.SliceRecord(fmt.Appendf(nil,
					`{"user_id":%q,"page_id":%q,"ad_id":%q,"ad_type":"sponsored-search","event_type":"purchase","n":%d,"ip_address":"192.0.2.100"}`,
					id(), id(), id(), 1_700_000_000_000+n))
			}
			f.produceRecords(records, kgo.ProducerBatchCompression(codecs[codec]), kgo.MaxBufferedRecords(count))
			source := f.openSource(kafka.SourceConfig{}, nil)
			split := offer(b, source, connector.Want{}).Splits[0]
			measure(b, count, "record", func() {
				rows := 0
				must(b, source.Read(b.Context(), split, numbers, func(batch *record.Batch) error { rows += batch.Len; return nil }))
				equal(b, rows, count)
			})
		})
	}
}

func BenchmarkIdleOffer(b *testing.B) {
	source := topicOn(b, kafkatest.Brokers(b), 8).openSource(kafka.SourceConfig{}, nil)
	measure(b, 1, "offer", func() { offer(b, source, connector.Want{Records: 1000}) })
}

func BenchmarkWrite(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	keys := make([]string, record.BatchRows)
	batches := make([]*record.Batch, 1000)
	for i := range batches {
		for k := range keys {
			keys[k] = fmt.Sprint("user-", random.IntN(2_000_000))
		}
		batches[i] = textRows(keys...)
	}
	write := func(unit, codec string, rows ...*record.Batch) {
		b.Run(unit+"/"+codec, func(b *testing.B) {
			r := topicOn(b, kafkatest.Brokers(b), 8).start(kafka.SinkConfig{Key: []string{"k"}, Compression: codec}, texts)
			var batch int64
			measure(b, len(rows)*rows[0].Len, unit, func() {
				batch++
				w := r.begin(batch, 0)
				for _, some := range rows {
					must(b, w.Write(some))
				}
				_, err := w.Finish()
				must(b, err)
			})
		})
	}
	for _, codec := range codecNames {
		write("row", codec, batches...)
	}
	write("transaction", "none", textRows("one"))
}
