package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/internal/kafkatest"
	"github.com/streamd/streamd/stream/connector"
)

func TestTopicsThatMatchAPatternComeAndGo(t *testing.T) {
	first := newTopic(t, 1)
	first.produce(0, 1)
	config, all := kafka.SourceConfig{Pattern: first.topic + "(-x)?", Start: kafka.Latest}, fixture{t, first.brokers, ""}
	source := all.openSource(config, nil)
	before := positionOf(t, source)
	for suffix, n := range map[string]int64{"-x": 2, "-xy": 3} {
		kafkatest.CreateTopic(t, first.brokers, first.topic+suffix, 2)
		fixture{t, first.brokers, first.topic + suffix}.produce(1, n)
	}
	var splits []connector.Split
	kafkatest.Eventually(t, "the new topic is read", func() bool {
		splits = offer(t, source, connector.Want{Records: 10}).Splits
		return len(splits) > 0
	})
	equal(t, read(t, source, splits), []int64{2})
	// A crash that loses the batch must not make "latest" skip the new topic's record.
	equal(t, drain(t, all.openSource(config, before), 10), []int64{2})

	must(t, source.Advance(splits))
	_, err := first.admin().DeleteTopic(t.Context(), first.topic+"-x")
	must(t, err)
	kafkatest.Eventually(t, "the deletion is noticed", func() bool {
		_, err = source.Offer(t.Context(), connector.Want{Records: 10})
		return err != nil
	})
	failsWith(t, err, first.topic+"-x", "deleted", "on_data_loss")
	first.produce(0, 4)
	config.ContinueOnDataLoss = true
	equal(t, drain(t, all.openSource(config, positionOf(t, source)), 10), []int64{4})
}

func TestProgressReachesAConsumerGroup(t *testing.T) {
	f := newTopic(t, 2)
	f.produce(1, 1, 2, 3)
	source := f.openSource(kafka.SourceConfig{}, nil)
	drain(t, source, 10)
	source.(committer).Committed(t.Context(), f.topic)
	admin := f.admin()
	kafkatest.Eventually(t, "the offsets are committed", func() bool {
		offsets, _ := admin.FetchOffsets(t.Context(), "streamd:"+f.topic)
		return offsets[f.topic][1].At == 3 && len(offsets[f.topic]) == 2
	})
}

type committer interface {
	Committed(ctx context.Context, pipeline string)
}

func TestCompactedSaysSo(t *testing.T) {
	plain := newTopic(t, 1)
	for f, want := range map[*fixture]bool{&plain: false, new(topicOn(t, plain.brokers, 1, "cleanup.policy=compact")): true} {
		equal(t, f.openSource(kafka.SourceConfig{}, nil).Properties().Compacted, want)
	}
}

func TestSilentLeaderBlocksOnlyItsPartitions(t *testing.T) {
	t.Parallel()
	f, cluster, _ := embedded(t, 2)
	must(t, errors.Join(cluster.MoveTopicPartition(f.topic, 0, 0), cluster.MoveTopicPartition(f.topic, 1, 1)))
	source := f.openSource(kafka.SourceConfig{}, nil)
	equal(t, drain(t, source, 10), nil)
	f.produce(0, 1)
	f.produce(1, 2)

	// The leader takes one fetch and sits on it. Were the fetch given up, a second would be answered.
	awake := make(chan struct{})
	cluster.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		if cluster.CurrentNode() == 1 {
			cluster.DropControl()
			cluster.SleepControl(func() { <-awake })
		}
		return nil, nil, false
	})
	o := offer(t, source, connector.Want{Records: 10})
	close(awake)
	equal(t, o.Partitions, []connector.Partition{{Name: f.topic + "[0]"}, {Name: f.topic + "[1]", Blocked: true, Unreachable: true}})
	equal(t, read(t, source, o.Splits), []int64{1})
	kafkatest.Eventually(t, "the late answer is used", func() bool {
		return slices.Equal(read(t, source, offer(t, source, connector.Want{Records: 10}).Splits), []int64{1, 2})
	})
}

func TestARewindMissesWhatItCannotReadAgain(t *testing.T) {
	t.Parallel()
	brokers := kafkatest.Brokers(t)
	for loss, c := range map[string]struct {
		setting string
		lose    func(fixture) error
	}{
		"":          {"cleanup.policy=delete", func(fixture) error { return nil }},
		"compacted": {"cleanup.policy=compact", func(fixture) error { return nil }},
		"has been deleted": {"cleanup.policy=delete", func(f fixture) error {
			_, err := f.admin().DeleteTopic(t.Context(), f.topic)
			return err
		}},
		"offsets 0 to 0 of partition 0": {"cleanup.policy=delete", func(f fixture) error {
			var before kadm.Offsets
			before.AddOffset(f.topic, 0, 1, -1)
			deleted, err := f.admin().DeleteRecords(t.Context(), before)
			return errors.Join(err, deleted.Error())
		}},
	} {
		first := topicOn(t, brokers, 1)
		config, all := kafka.SourceConfig{Pattern: first.topic + "(-x)?"}, fixture{t, first.brokers, ""}
		to := positionOf(t, all.openSource(config, nil))
		added := fixture{t, first.brokers, first.topic + "-x"}
		kafkatest.CreateTopic(t, added.brokers, added.topic, 1, c.setting)
		added.produceRecords([]*kgo.Record{kgo.KeyStringRecord("a", `{"n":1}`), kgo.KeyStringRecord("b", `{"n":2}`)})
		running := all.openSource(config, to)
		logged := offer(t, running, connector.Want{}).Splits
		must(t, running.Advance(logged))
		reached := positionOf(t, running)
		must(t, c.lose(added))

		kafkatest.Eventually(t, "the rewind finds "+loss, func() bool {
			source := all.source(config)
			if source.Open(t.Context(), to) != nil {
				return false
			}
			byCheckpoint, byLog := source.Properties().Reread(reached, nil), source.Properties().Reread(to, logged)
			if loss == "" {
				return byCheckpoint == nil && byLog == nil
			}
			return strings.Contains(fmt.Sprint(byCheckpoint), loss) && strings.Contains(fmt.Sprint(byLog), loss)
		})
	}
}
