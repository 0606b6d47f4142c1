//go:build unix

package kafka_test

import (
	"encoding/binary"
	"hash/crc32"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/internal/kafkatest"
)

// nextProduce returns a request with which the open transaction in partition 0 could go on.
func (f fixture) nextProduce(transactionalID string, n int64) *kmsg.ProduceRequest {
	var producer kadm.DescribedProducer
	admin := f.admin()
	kafkatest.Eventually(f.t, "the transaction has rows", func() bool {
		described, err := admin.DescribeProducers(f.t.Context(), kadm.TopicsSet{f.topic: {0: {}}})
		must(f.t, err)
		described.EachProducer(func(p kadm.DescribedProducer) { producer = p })
		return producer.LastSequence > 0
	})
	row := kmsg.Record{Value: []byte(objects(n)[0])}
	row.Length = int32(len(row.AppendTo(nil)) - 1)
	const transactional = 0x10
	b := (&kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, Attributes: transactional, FirstTimestamp: producer.LastTimestamp, MaxTimestamp: producer.LastTimestamp,
		ProducerID: producer.ProducerID, ProducerEpoch: producer.ProducerEpoch, FirstSequence: producer.LastSequence + 1,
		NumRecords: 1, Records: row.AppendTo(nil),
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(b[8:], uint32(len(b)-12))
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
	return &kmsg.ProduceRequest{
		TransactionID: &transactionalID, Acks: -1, TimeoutMillis: 10_000,
		Topics: []kmsg.ProduceRequestTopic{{Topic: f.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: b}}}},
	}
}

// Brokers before Kafka 3.6 append such a request unless its epoch is out of date.
func TestProduceThatArrivesAfterAnAbortIsFenced(t *testing.T) {
	f := newTopic(t, 1)
	r := f.start(kafka.SinkConfig{}, numbers)
	w := r.begin(1, 0)
	must(t, w.Write(rowsOf(upTo(0, 30_000)...))) // it sends one chunk, and keeps the rest
	late := f.nextProduce("streamd:"+r.out.Pipeline+":out:0", -1)
	w.Abort()
	equal(t, f.consumed(), nil)

	topics, err := f.admin().ListTopics(t.Context(), f.topic)
	must(t, err)
	client := kafkatest.Client(t, f.brokers, kgo.MaxVersions(kversion.V3_0_0()), kgo.TransactionalID("only-for-its-settings"))
	resp, err := late.RequestWith(t.Context(), client.Broker(int(topics[f.topic].Partitions[0].Leader)))
	must(t, err)
	must(t, r.publish(1, 0, rowsOf(1)))
	equal(t, f.consumed(), []int64{1})
	if kafkatest.Real() { // the embedded broker looks for the transaction first
		isFenced(t, resp.Topics[0].Partitions[0].ErrorCode)
	}
}

func isFenced(t *testing.T, code int16) {
	t.Helper()
	if code != kerr.InvalidProducerEpoch.Code && code != kerr.ProducerFenced.Code {
		t.Errorf("the late request got %v, and not an error about its epoch", kerr.ErrorForCode(code))
	}
}

// A marker that went unanswered may reach the broker again once its transaction is over.
func TestMarkerThatArrivesAfterItsCommitIsFenced(t *testing.T) {
	t.Parallel()
	f, cluster, c := embedded(t, 1)
	r := f.start(kafka.SinkConfig{}, numbers)
	delayed := loseAnswer(cluster, c, kmsg.TxnOffsetCommit)
	must(t, r.publish(1, 0, rowsOf(1)))
	resp, err := (<-delayed).(*kmsg.TxnOffsetCommitRequest).RequestWith(t.Context(), kafkatest.Client(t, f.brokers, kgo.MaxVersions(kversion.V3_0_0())))
	must(t, err)
	isFenced(t, resp.Topics[0].Partitions[0].ErrorCode)
	equal(t, f.consumed(), []int64{1})
}
