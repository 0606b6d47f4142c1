package kafka_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/streamd/streamd/connectors/internal/rowtest"
	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/internal/kafkatest"
	"github.com/streamd/streamd/stream/connector"
)

func TestDeleteWritesTombstonesWhereTheRowsWent(t *testing.T) {
	t.Parallel()
	for key, want := range map[string][]string{"k": {"a", "b", "c", ""}, "n k": {`{"n":0,"k":"a"}`, `{"n":1,"k":"b"}`, `{"n":2,"k":"c"}`, `{"n":3,"k":null}`}} {
		t.Run(key, func(t *testing.T) {
			f := newTopic(t, 7)
			r := f.start(kafka.SinkConfig{Key: strings.Fields(key)}, texts)
			r.out.Deletes = true
			must(t, r.publish(1, 0, textRows("a", "b", "c", "null", "stays")))
			deleting := func() connector.Writer {
				w := r.begin(2, 0)
				must(t, w.(connector.Deleter).Delete(textRows("a", "b", "c", "null")))
				return w
			}
			deleting().Abort()
			for range 2 { // the second attempt finds the marker
				_, err := deleting().Finish()
				must(t, err)
			}

			written, tombstones := map[string]int32{}, map[string][]int32{}
			for _, record := range kafkatest.Consume(t, f.brokers, f.topic) {
				if record.Value == nil {
					tombstones[string(record.Key)] = append(tombstones[string(record.Key)], record.Partition)
				} else {
					written[string(record.Key)] = record.Partition
				}
			}
			wanted := map[string][]int32{}
			for _, k := range want {
				wanted[k] = []int32{written[k]}
			}
			equal(t, tombstones, wanted)
		})
	}
}

// undeleted returns the keys of the records that no later tombstone deletes.
func (f fixture) undeleted() (ns []int64) {
	for _, r := range kafkatest.Consume(f.t, f.brokers, f.topic) {
		n, err := strconv.ParseInt(string(r.Key), 10, 64)
		must(f.t, err)
		if r.Value == nil {
			ns = slices.DeleteFunc(ns, func(other int64) bool { return other == n })
		} else {
			ns = append(ns, n)
		}
	}
	return ns
}

func TestTheKeyColumnIsFound(t *testing.T) {
	columns := rowtest.Schema(t, "n INT, _key STRING")
	equal(t, kafka.Sink(kafka.SinkConfig{}).Properties(columns).Key, []int{1})
	equal(t, kafka.Sink(kafka.SinkConfig{Key: []string{"n", "k"}}).Properties(texts).Key, []int{1, 0})
}
