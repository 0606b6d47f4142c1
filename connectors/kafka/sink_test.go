package kafka_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/internal/kafkatest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

var texts = record.Schema{{Name: "k", Type: record.Type{Kind: record.String}}, numbers[0]}

// textRows numbers the given texts, of which "null" is null.
func textRows(ks ...string) *record.Batch {
	b := record.NewBatch(texts)
	for i, k := range ks {
		if k == "null" {
			b.Columns[0].AppendNull()
		} else {
			b.Columns[0].AppendBytes([]byte(k))
		}
		b.Columns[1].Ints = append(b.Columns[1].Ints, int64(i))
	}
	b.Len = len(ks)
	return b
}

func TestKeysLandWhereJavaPutsThem(t *testing.T) {
	// What BuiltInPartitioner.partitionForKey of kafka-clients 4.4.0 gives for k0 to k99.
	const java = "5534401422403210511244530051240041314513022254422124523440502130310441222504142453402224021543401405"
	f := newTopic(t, 6)
	var keys []string
	for i := range 100 {
		keys = append(keys, fmt.Sprint("k", i))
	}
	must(t, f.start(kafka.SinkConfig{Key: []string{"K"}}, texts).publish(1, 0, textRows(keys...)))
	got := make([]byte, len(keys))
	for _, r := range kafkatest.Consume(t, f.brokers, f.topic) {
		i := slices.Index(keys, string(r.Key))
		equal(t, string(r.Value), fmt.Sprintf(`{"k":"k%d","n":%d}`, i, i))
		got[i] = '0' + byte(r.Partition)
	}
	equal(t, string(got), java)
}

func TestKeyForms(t *testing.T) {
	t.Parallel()
	for key, want := range map[string][]string{
		"k":   {"a", "", "<none>"},
		"n":   {"0", "1", "2"},
		"n k": {`{"n":0,"k":"a"}`, `{"n":1,"k":""}`, `{"n":2,"k":null}`},
		"":    {"<none>", "<none>", "<none>"},
	} {
		t.Run(key, func(t *testing.T) {
			f := newTopic(t, 1)
			must(t, f.start(kafka.SinkConfig{Key: strings.Fields(key)}, texts).publish(1, 0, textRows("a", "", "null")))
			var got []string
			for _, r := range kafkatest.Consume(t, f.brokers, f.topic) {
				if r.Key == nil {
					r.Key = []byte("<none>")
				}
				got = append(got, string(r.Key))
			}
			equal(t, got, want)
		})
	}
}

func TestKeylessRowsAreSpreadInOrder(t *testing.T) {
	f := newTopic(t, 4)
	must(t, f.start(kafka.SinkConfig{}, numbers).publish(4, 0, rowsOf(upTo(0, many)...)))
	records := kafkatest.Consume(t, f.brokers, f.topic)
	equal(t, len(records), many)
	for _, r := range records {
		equal(t, string(r.Value), objects(4*r.Offset + int64(r.Partition))[0])
	}
}

func TestEveryCodecIsWritten(t *testing.T) {
	t.Parallel()
	for code, name := range codecNames {
		t.Run(name, func(t *testing.T) {
			f := newTopic(t, 1)
			must(t, f.start(kafka.SinkConfig{Compression: name}, numbers).publish(1, 0, rowsOf(upTo(0, 5000)...)))
			records := kafkatest.Consume(t, f.brokers, f.topic)
			equal(t, kafkatest.Values(records), objects(upTo(0, 5000)...))
			equal(t, records[0].Attrs.CompressionType(), uint8(code))
		})
	}
}

func TestPublishedPartitionIsSkipped(t *testing.T) {
	f := newTopic(t, 3)
	first := f.start(kafka.SinkConfig{}, numbers)
	must(t, first.publish(1, 0, rowsOf(1)))
	must(t, first.publish(2, 0, rowsOf(2)))
	must(t, first.publish(2, 0, rowsOf(2)))
	must(t, f.worker(first).publish(2, 0, rowsOf(2)))

	second := f.next(first, kafka.SinkConfig{})
	must(t, second.open(1, 2))
	must(t, second.publish(2, 0, rowsOf(2)))
	must(t, second.publish(2, 1, rowsOf(3)))
	must(t, second.Commit(t.Context(), 2, [][]byte{nil, nil}))
	must(t, second.publish(3, 0, rowsOf(4)))
	must(t, second.Flush(t.Context()))
	equal(t, slices.Sorted(slices.Values(drain(t, f.openSource(kafka.SourceConfig{}, nil), 0))), upTo(1, 5))
	equal(t, f.consumed(), upTo(1, 5))
}

func TestOutputsOfOnePipelineKeepTheirOwnMarkers(t *testing.T) {
	f := newTopic(t, 1)
	a := f.start(kafka.SinkConfig{}, numbers)
	must(t, a.publish(1, 0, rowsOf(1)))
	b := f.worker(a)
	b.out.Name = "out:0"
	must(t, b.open(0, 0))
	must(t, b.publish(1, 0, rowsOf(2)))
	equal(t, f.consumed(), []int64{1, 2})
}

func TestNoRowsNoTransaction(t *testing.T) {
	f := newTopic(t, 1)
	r := f.start(kafka.SinkConfig{}, numbers)
	must(t, r.publish(1, 0, rowsOf()))
	ends, err := f.admin().ListEndOffsets(t.Context(), f.topic)
	must(t, err)
	equal(t, ends[f.topic][0].Offset, 0)
	f.start(kafka.SinkConfig{}, numbers) // nothing marks the topic as another pipeline's
}

func TestPartitionMovesBetweenWorkersAndBack(t *testing.T) {
	f := newTopic(t, 2)
	a := f.start(kafka.SinkConfig{}, numbers)
	b := f.worker(a)
	must(t, a.publish(1, 0, rowsOf(1)))
	must(t, b.publish(2, 0, rowsOf(2)))
	must(t, a.publish(3, 0, rowsOf(3)))
	must(t, b.publish(3, 0, rowsOf(3))) // its producer last saw batch 2
	must(t, b.publish(4, 0, rowsOf(4)))
	equal(t, f.consumed(), upTo(1, 5))
}

func TestLostAttemptThatStillRuns(t *testing.T) {
	f := newTopic(t, 2)
	a := f.start(kafka.SinkConfig{}, numbers)
	b := f.worker(a)
	lost := a.stall(1, 0)
	must(t, b.publish(1, 0, rowsOf(upTo(0, many)...)))
	if _, err := lost.Finish(); !retryable(err) {
		t.Fatalf("the fenced attempt ended with %v, want an error to retry", err)
	}

	// One that starts late leaves the next batch's transaction alone.
	live := b.stall(2, 0)
	must(t, a.publish(1, 0, rowsOf(upTo(0, many)...)))
	_, err := live.Finish()
	must(t, err)
	equal(t, f.consumed(), slices.Sorted(slices.Values(slices.Repeat(upTo(0, many), 2))))
}

func TestRacingAttemptsPublishOnce(t *testing.T) {
	f := newTopic(t, 2)
	driver := f.start(kafka.SinkConfig{}, numbers)
	workers := []run{driver, driver, f.worker(driver), f.worker(driver)}
	for batch := int64(1); batch <= 10; batch++ {
		var attempts sync.WaitGroup
		for _, w := range workers {
			attempts.Go(func() {
				if err := w.publish(batch, 0, rowsOf(2*batch, 2*batch+1)); err != nil && !retryable(err) {
					t.Error(err)
				}
			})
		}
		attempts.Wait()
		must(t, driver.publish(batch, 0, rowsOf(2*batch, 2*batch+1)))
	}
	equal(t, f.consumed(), upTo(2, 22))
}

func TestAbortPublishesNothing(t *testing.T) {
	f := newTopic(t, 2)
	r := f.start(kafka.SinkConfig{}, numbers)
	r.stall(1, 0).Abort()
	equal(t, f.consumed(), nil)
	must(t, r.publish(1, 0, rowsOf(1)))
	equal(t, f.consumed(), []int64{1})
}

func TestDeadRunsTransactionDoesNotBlockConsumers(t *testing.T) {
	f := newTopic(t, 2)
	dead := f.start(kafka.SinkConfig{}, numbers)
	dead.stall(1, 7)
	next := f.next(dead, kafka.SinkConfig{})
	must(t, next.open(0, 1))
	must(t, next.publish(1, 0, rowsOf(1)))
	equal(t, f.consumed(), []int64{1})
}

func TestOlderDriverIsFenced(t *testing.T) {
	f := newTopic(t, 2)
	zombie := f.start(kafka.SinkConfig{}, numbers)
	must(t, zombie.publish(1, 0, rowsOf(-1)))
	midway := zombie.stall(2, 1)

	live := f.next(zombie, kafka.SinkConfig{})
	must(t, live.open(1, 2))
	writing := live.stall(2, 1)
	if _, err := midway.Finish(); err == nil {
		t.Fatal("the older driver's transaction committed")
	}
	for _, slot := range []int{0, 1, 9} { // one with a producer in hand, one in use, and a new one
		err := zombie.publish(2, slot, rowsOf(-2))
		failsWith(t, err, "taken over")
		equal(t, retryable(err), false)
	}
	failsWith(t, zombie.open(1, 2), "taken over")
	_, err := writing.Finish()
	must(t, err)
	equal(t, f.consumed(), upTo(-1, many))
}

func TestSinkAheadOfTheLogIsRefused(t *testing.T) {
	f := newTopic(t, 1)
	first := f.start(kafka.SinkConfig{}, numbers)
	for batch := int64(1); batch <= 5; batch++ {
		must(t, first.publish(batch, int(batch%2), rowsOf(batch)))
	}
	must(t, first.Flush(t.Context()))
	restored := f.next(first, kafka.SinkConfig{})
	failsWith(t, restored.open(3, 4), "holds batch 5", "ends at batch 4", "newest checkpoint")
	failsWith(t, restored.Open(t.Context(), restored.out, connector.Resume{Share: true}), "holds batch 5")
	failsWith(t, restored.publish(3, 1, rowsOf(0)), "holds batch 5")

	fresh := run{t, f.sink(kafka.SinkConfig{}), newOutput(numbers)}
	failsWith(t, fresh.open(0, 0), f.topic, first.out.Pipeline, "--share-sink")
	must(t, fresh.Open(t.Context(), fresh.out, connector.Resume{Share: true}))
	must(t, fresh.publish(1, 0, rowsOf(6)))

	must(t, first.publish(6, 0, rowsOf(7)))
	must(t, f.next(first, kafka.SinkConfig{}).open(6, 6))
	equal(t, f.consumed(), upTo(1, 8))
}

func TestExpiredTransaction(t *testing.T) {
	f := newTopic(t, 1)
	first := f.start(kafka.SinkConfig{}, numbers)
	hasty := run{t, f.sink(kafka.SinkConfig{TransactionTimeout: 2 * time.Second}), first.out}
	w := hasty.stall(1, 0)
	equal(t, f.consumed(), nil) // which waits for the broker to abort it
	_, err := w.Finish()
	failsWith(t, err, "transaction_timeout")
	equal(t, retryable(err), true)

	second := f.next(first, kafka.SinkConfig{})
	must(t, second.open(0, 1))
	must(t, second.publish(1, 0, rowsOf(upTo(0, many)...)))
	must(t, second.publish(2, 0, rowsOf()))
	must(t, second.publish(3, 0, rowsOf()))
	must(t, f.next(second, kafka.SinkConfig{}).open(2, 3))
	equal(t, f.consumed(), upTo(0, many))
}

func TestExpiredMarkers(t *testing.T) {
	f := newTopic(t, 1)
	first := f.start(kafka.SinkConfig{IDPrefix: "team"}, numbers)
	expire := func(name string) {
		t.Helper()
		deleted, err := f.admin().DeleteGroup(t.Context(), "team:"+first.out.Pipeline+":out:"+name)
		must(t, errors.Join(err, deleted.Err))
	}
	restart := func(after run, goOn bool) run {
		return f.next(after, kafka.SinkConfig{IDPrefix: "team", ContinueOnDataLoss: goOn})
	}
	must(t, first.publish(1, 1, rowsOf(1)))
	must(t, first.publish(2, 0, rowsOf(2)))
	must(t, first.Flush(t.Context()))

	expire("1") // an idle slot's
	second := restart(first, false)
	must(t, second.open(1, 2))
	must(t, second.Flush(t.Context()))

	expire("0") // older than the head that the second start wrote
	third := restart(second, false)
	must(t, third.open(1, 2))
	must(t, third.publish(2, 0, rowsOf(2)))
	must(t, third.publish(2, 1, rowsOf(3)))
	equal(t, f.consumed(), upTo(1, 4))
	must(t, third.Flush(t.Context()))

	expire("driver")
	expire("1")
	for range 2 {
		failsWith(t, restart(third, false).open(1, 2), "batch 2 may or may not", "on_data_loss 'continue'")
	}
	fourth := restart(third, true)
	must(t, fourth.open(1, 2))
	must(t, fourth.Flush(t.Context()))

	// A head about to expire may have outlasted the markers.
	var old kadm.Offsets
	renewed := time.Now().Add(-7 * 24 * time.Hour).Format(time.RFC3339)
	old.Add(kadm.Offset{Topic: f.topic, At: fourth.out.Epoch, LeaderEpoch: -1, Metadata: `{"renewed":"` + renewed + `","batch":0,"slots":0}`})
	must(t, f.admin().CommitAllOffsets(t.Context(), "team:"+first.out.Pipeline+":out:driver", old))
	failsWith(t, restart(fourth, false).open(1, 2), "batch 2 may or may not")

	expire("driver")
	must(t, restart(fourth, false).open(2, 2)) // with no batch in doubt, none is needed
}

func TestMarkersAreTrustedOnlyForTheBrokersOwnRetention(t *testing.T) {
	t.Parallel()
	f, _, _ := embedded(t, 1, kfake.BrokerConfigs(map[string]string{"offsets.retention.minutes": "1440"}))
	first := f.start(kafka.SinkConfig{}, numbers)
	restartAfter := func(age time.Duration) error {
		var head kadm.Offsets
		text := `{"renewed":"` + time.Now().Add(-age).Format(time.RFC3339) + `","batch":0,"slots":0}`
		head.Add(kadm.Offset{Topic: f.topic, At: first.out.Epoch, LeaderEpoch: -1, Metadata: text})
		must(t, f.admin().CommitAllOffsets(t.Context(), "streamd:"+first.out.Pipeline+":out:driver", head))
		return f.next(first, kafka.SinkConfig{}).open(0, 1)
	}
	failsWith(t, restartAfter(24*time.Hour), "batch 1 may or may not")
	must(t, restartAfter(20*time.Hour))
}

func TestRowsThatTheTopicWouldRefuse(t *testing.T) {
	f := newTopic(t, 2, "max.message.bytes=2000", "cleanup.policy=compact")
	failsWith(t, f.sink(kafka.SinkConfig{}).Open(t.Context(), newOutput(texts), connector.Resume{}), "'key' is required", "compacted")

	r := f.start(kafka.SinkConfig{Key: []string{"k"}}, texts)
	wide := func(c string) string { return strings.Repeat(c, 900) }
	rows := textRows(wide("a"), wide("bb"), wide("c"), "null", wide("d"))
	err := r.publish(1, 0, rows)
	failsWith(t, err, "max.message.bytes is 2000")
	equal(t, retryable(err), false)

	// What a replay would refuse, the published attempt may have written.
	for _, want := range [][]string{{"11 refused", "13 refused"}, nil} {
		raw := &record.Raw{}
		rows.Origin = record.Origin{Raw: raw, Index: []int32{10, 11, 12, 13, 14}}
		must(t, r.publish(1, 0, rows))
		var refused []string
		for _, rejection := range raw.Rejections {
			refused = append(refused, fmt.Sprint(rejection.Index, " ", rejection.Reason))
		}
		equal(t, refused, want)
	}
	equal(t, f.consumed(), []int64{0, 2, 4})
}
