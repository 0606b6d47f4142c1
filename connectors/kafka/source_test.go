package kafka_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/internal/kafkatest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// codecNames is in the order of Kafka's numbers for them.
var codecNames = []string{"none", "gzip", "snappy", "lz4", "zstd"}

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

func padded(ns []int64) (records []*kgo.Record) {
	for _, n := range ns {
		records = append(records, &kgo.Record{
			Key: fmt.Append(nil, n), Value: fmt.Appendf(nil, `{"n":%d,"pad":%q}`, n, strings.Repeat("x", int(n%500))),
			Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("v")}},
		})
	}
	return records
}

func TestEveryCodecAndBatchSizeReadsAlike(t *testing.T) {
	t.Parallel()
	for name, codec := range codecs {
		t.Run(name, func(t *testing.T) {
			f := newTopic(t, 1)
			f.produceRecords(padded(upTo(0, 1500)), kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(16<<10))
			f.produceRecords(padded(upTo(1500, 9000)), kgo.ProducerBatchCompression(codec))
			source := f.openSource(kafka.SourceConfig{}, nil)
			must(t, source.Advance(offer(t, source, connector.Want{Records: 7}).Splits))
			split := offer(t, source, connector.Want{Records: 8900}).Splits[0]

			// The first read sizes its fetches blindly, and the second from the first.
			worker := f.source(kafka.SourceConfig{})
			for range 2 {
				var ns []int64
				var lengths []int
				must(t, worker.Read(t.Context(), split, numbers, func(b *record.Batch) error {
					ns, lengths = append(ns, b.Columns[0].Ints...), append(lengths, b.Len)
					equal(t, b.Origin.Raw.Locate(0), fmt.Sprintf("%s[0]@%d", f.topic, b.Columns[0].Ints[0]))
					return nil
				}))
				equal(t, ns, upTo(7, 8907))
				equal(t, lengths, append(slices.Repeat([]int{1024}, 8), 708))
			}
		})
	}
}

// A topic with its own compression makes a real broker write each codec as Java does.
func TestBatchesRewrittenByTheBroker(t *testing.T) {
	t.Parallel()
	for _, codec := range codecNames[1:] {
		t.Run(codec, func(t *testing.T) {
			f := newTopic(t, 1, "compression.type="+codec, "message.timestamp.type=LogAppendTime")
			f.produceRecords(padded(upTo(0, 1000)), kgo.ProducerBatchCompression(kgo.NoCompression()))
			equal(t, drain(t, f.openSource(kafka.SourceConfig{}, nil), 300), upTo(0, 1000))
		})
	}
}

func TestOnlyCommittedRecordsAreRead(t *testing.T) {
	f := newTopic(t, 1)
	a, b := f.transactionalClient(), f.transactionalClient()
	f.transact(a, 1)(kgo.TryCommit)
	f.transact(a, 100, 101)(kgo.TryAbort)
	f.transact(a, 2)(kgo.TryCommit)
	endA, endB := f.transact(a, 102), f.transact(b, 3)
	f.produce(0, 4)
	endB(kgo.TryCommit)
	endA(kgo.TryAbort)
	f.transact(a, 5)(kgo.TryCommit)
	equal(t, f.consumed(), upTo(1, 6))

	for _, records := range []int64{0, 1, 2, 3} {
		equal(t, drain(t, f.openSource(kafka.SourceConfig{}, nil), records), upTo(1, 6))
	}
}

func TestOpenTransactionBlocksItsPartition(t *testing.T) {
	f := newTopic(t, 2)
	f.produce(0, 1)
	end := f.transact(f.transactionalClient(), 2)
	f.produce(0, 3)
	source, late := f.openSource(kafka.SourceConfig{}, nil), f.openSource(kafka.SourceConfig{Start: kafka.Latest}, nil)
	equal(t, drain(t, source, 0), []int64{1})
	equal(t, offer(t, source, connector.Want{}).Partitions, []connector.Partition{{Name: f.topic + "[0]", Blocked: true}, {Name: f.topic + "[1]"}})

	end(kgo.TryCommit)
	equal(t, f.consumed(), upTo(1, 4))
	equal(t, drain(t, source, 0), []int64{2, 3})
	equal(t, drain(t, late, 0), []int64{2, 3})
	equal(t, offer(t, source, connector.Want{}).Partitions[0].Blocked, false)
}

func TestCompactedTopic(t *testing.T) {
	t.Parallel()
	var brokers []string
	compact := func() {}
	if kafkatest.Real() {
		brokers = kafkatest.Brokers(t)
	} else {
		cluster := kafkatest.Embedded(t)
		brokers, compact = cluster.ListenAddrs(), cluster.Compact
	}
	f := topicOn(t, brokers, 1, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0")
	n := int64(0)
	write := func(key string) {
		var records []*kgo.Record
		for _, value := range objects(upTo(n, n+20)...) {
			records = append(records, kgo.KeyStringRecord(key, value))
		}
		f.produceRecords(records)
		n += 20
	}
	for _, key := range strings.Fields("a b b b c b b d") {
		write(key)
	}
	// The last segment is never compacted, so the keys before it settle.
	var survivors []int64
	kafkatest.Eventually(t, "the topic is compacted", func() bool {
		compact()
		survivors = f.consumed()
		return len(survivors) <= 23
	})
	equal(t, survivors[:3], []int64{19, 99, 139})
	equal(t, drain(t, f.openSource(kafka.SourceConfig{}, nil), 7), survivors)
}

func TestLatestIsResolvedOnce(t *testing.T) {
	f := newTopic(t, 2)
	f.produce(0, 1)
	config := kafka.SourceConfig{Start: kafka.Latest}
	position := positionOf(t, f.openSource(config, nil))
	f.produce(0, 2)
	f.produce(1, 3)
	equal(t, drain(t, f.openSource(config, position), 0), []int64{2, 3})
}

func TestStartAndEnd(t *testing.T) {
	f := newTopic(t, 2)
	base := time.Now().Add(-time.Hour).Truncate(time.Second)
	second := func(n int64) time.Time { return base.Add(time.Duration(n) * time.Second) }
	write := func(from, to int64) {
		var records []*kgo.Record
		for _, n := range upTo(from, to) {
			records = append(records, &kgo.Record{Partition: int32(n % 2), Value: []byte(objects(n)[0]), Timestamp: second(n)})
		}
		f.produceRecords(records)
	}
	write(0, 10)
	cases := []struct {
		start, end kafka.Bound
		want       []int64
		source     connector.Source
	}{
		{start: kafka.At(second(3)), end: kafka.At(second(7)), want: upTo(3, 7)},
		{start: kafka.At(second(9)), want: upTo(9, 20)},
		{end: kafka.At(second(15)), want: upTo(0, 15)},
		{end: kafka.Latest, want: upTo(0, 10)},
		{start: kafka.Offsets(2, 1), end: kafka.Offsets(7, 6), want: upTo(3, 13)},
	}
	for i, c := range cases {
		cases[i].source = f.openSource(kafka.SourceConfig{Start: c.start, End: c.end}, nil)
	}
	write(10, 20)
	for _, c := range cases {
		resumed := f.openSource(kafka.SourceConfig{Start: c.start, End: c.end}, positionOf(t, c.source))
		equal(t, slices.Sorted(slices.Values(drain(t, resumed, 3))), c.want)
	}

	failsWith(t, f.source(kafka.SourceConfig{Start: kafka.Offsets(1)}).Open(t.Context(), nil), "'start'", "partitions 0 to 1")
	failsWith(t, nextBatch(t, f.openSource(kafka.SourceConfig{Start: kafka.Offsets(0, 50)}, nil)), "partition 1 ends at offset 10")
}

func TestOfferSharesRecordsAmongPartitions(t *testing.T) {
	f := newTopic(t, 4)
	f.produce(0, upTo(0, 100)...)
	f.produce(1, upTo(100, 104)...)
	f.produce(2, upTo(200, 300)...)
	source := f.openSource(kafka.SourceConfig{}, nil)
	backlogs := func(o connector.Offer) (b []bool) {
		for _, p := range o.Partitions {
			b = append(b, p.Backlog)
		}
		return b
	}

	o := offer(t, source, connector.Want{Records: 24})
	equal(t, read(t, source, o.Splits), slices.Concat(upTo(0, 10), upTo(100, 104), upTo(200, 210)))
	equal(t, backlogs(o), []bool{true, false, true, false})

	o = offer(t, source, connector.Want{Records: 24, Hold: map[string]bool{f.topic + "[0]": true, f.topic + "[1]": true}})
	equal(t, read(t, source, o.Splits), upTo(200, 224))
	equal(t, backlogs(o), []bool{true, true, true, false})

	f.produce(3, 999)
	equal(t, len(read(t, source, offer(t, source, connector.Want{Known: true}).Splits)), 204)
	equal(t, len(read(t, source, offer(t, source, connector.Want{}).Splits)), 205)
}

func TestLargeRangeIsCutForTasks(t *testing.T) {
	f := newTopic(t, 1)
	f.produce(0, upTo(0, 50_000)...)
	source := f.openSource(kafka.SourceConfig{}, nil)
	splits := offer(t, source, connector.Want{Tasks: 3}).Splits
	equal(t, len(splits), 3)
	equal(t, read(t, source, splits), upTo(0, 50_000))

	stop := errors.New("stop")
	if err := source.Read(t.Context(), splits[0], numbers, func(*record.Batch) error { return stop }); !errors.Is(err, stop) {
		t.Fatalf("got %v, want emit's error", err)
	}
	equal(t, read(t, source, splits), upTo(0, 50_000))
}

func TestAddedPartitionIsReadFromItsBeginning(t *testing.T) {
	f := newTopic(t, 1)
	config := kafka.SourceConfig{Start: kafka.Latest}
	running := f.openSource(config, nil)
	position := positionOf(t, running)
	f.produce(0, 1, 2)
	logged := offer(t, running, connector.Want{}).Splits

	added, err := f.admin().CreatePartitions(t.Context(), 1, f.topic)
	must(t, errors.Join(err, added.Error()))
	kafkatest.Eventually(t, "the running source sees the partition", func() bool {
		return len(offer(t, running, connector.Want{}).Partitions) == 2
	})
	f.produce(1, 3, 4)
	equal(t, drain(t, running, 0), upTo(1, 5))

	restarted := f.openSource(config, position)
	must(t, restarted.Advance(logged))
	equal(t, read(t, restarted, logged), []int64{1, 2})
	equal(t, drain(t, restarted, 0), []int64{3, 4})
}

func TestRecreatedTopic(t *testing.T) {
	f := newTopic(t, 1)
	f.produce(0, upTo(0, 10)...)
	running := f.openSource(kafka.SourceConfig{}, nil)
	old := offer(t, running, connector.Want{}).Splits
	must(t, running.Advance(old))
	position := positionOf(t, running)

	_, err := f.admin().DeleteTopic(t.Context(), f.topic)
	must(t, err)
	kafkatest.CreateTopic(t, f.brokers, f.topic, 1)
	f.produce(0, upTo(100, 115)...)

	phrases := []string{f.topic, "created again", "on_data_loss 'continue'"}
	failsWith(t, running.Read(t.Context(), old[0], numbers, nil), phrases...)
	_, err = running.Offer(t.Context(), connector.Want{})
	failsWith(t, err, phrases...)
	failsWith(t, f.source(kafka.SourceConfig{}).Open(t.Context(), position), phrases...)

	goingOn := f.openSource(kafka.SourceConfig{ContinueOnDataLoss: true}, position)
	equal(t, read(t, goingOn, old), nil)
	equal(t, drain(t, goingOn, 0), upTo(100, 115))
	f.produce(0, 115)
	equal(t, drain(t, f.openSource(kafka.SourceConfig{}, positionOf(t, goingOn)), 0), []int64{115})
}

func TestOffsetsLostToRetention(t *testing.T) {
	f := newTopic(t, 1)
	f.produce(0, upTo(0, 10)...)
	source := f.openSource(kafka.SourceConfig{}, nil)
	must(t, source.Advance(offer(t, source, connector.Want{Records: 2}).Splits))
	planned := offer(t, source, connector.Want{}).Splits

	var before kadm.Offsets
	before.AddOffset(f.topic, 0, 6, -1)
	deleted, err := f.admin().DeleteRecords(t.Context(), before)
	must(t, errors.Join(err, deleted.Error()))

	phrases := []string{f.topic, "offsets 2 to 5 of partition 0", "on_data_loss 'continue'"}
	_, err = source.Offer(t.Context(), connector.Want{})
	failsWith(t, err, phrases...)
	failsWith(t, source.Read(t.Context(), planned[0], numbers, nil), phrases...)

	goingOn := f.openSource(kafka.SourceConfig{ContinueOnDataLoss: true}, positionOf(t, source))
	equal(t, read(t, goingOn, planned), upTo(6, 10))
	equal(t, drain(t, goingOn, 0), upTo(6, 10))
	equal(t, drain(t, f.openSource(kafka.SourceConfig{}, nil), 0), upTo(6, 10))
}

func TestBadRecordsAreRejectedAndTombstonesSkipped(t *testing.T) {
	f := newTopic(t, 1)
	var records []*kgo.Record
	for _, value := range []string{`{"n":1}`, `{"n":2,"s":"ab`, `{"n":3}`, `{"n":007}`, `{"n":5}`, ``} {
		records = append(records, &kgo.Record{Value: []byte(value)})
	}
	f.produceRecords(append(records, &kgo.Record{Key: []byte("gone")}))
	source := f.openSource(kafka.SourceConfig{}, nil)
	var rejected []string
	must(t, source.Read(t.Context(), offer(t, source, connector.Want{}).Splits[0], numbers, func(b *record.Batch) error {
		equal(t, b.Columns[0].Ints, []int64{1, 3, 5})
		raw := b.Origin.Raw
		for _, r := range raw.Rejections {
			where := strings.TrimPrefix(raw.Locate(r.Index), f.topic)
			rejected = append(rejected, fmt.Sprintf("%s %s %#q", where, r.Reason, raw.Values[r.Index]))
		}
		return nil
	}))
	equal(t, rejected, []string{
		"[0]@1 malformed `{\"n\":2,\"s\":\"ab`", "[0]@3 malformed `{\"n\":007}`", "[0]@5 malformed ``",
	})
}

func TestPositionOfAnotherTopicIsRefused(t *testing.T) {
	f := newTopic(t, 1)
	position := positionOf(t, f.openSource(kafka.SourceConfig{}, nil))
	other := topicOn(t, f.brokers, 1).source(kafka.SourceConfig{})
	failsWith(t, other.Open(t.Context(), position), f.topic, "new checkpoint")
	failsWith(t, other.Open(t.Context(), []byte(`{"files":[]}`)), "another kind of source")
}
