//go:build unix

package kafka_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/internal/kafkatest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// truncatable returns a topic whose partition 0 holds the numbers up to 200, and what puts it
// under a new leader that has only the first 100.
func truncatable(t *testing.T) (f fixture, truncate func()) {
	t.Parallel()
	// Under ZooKeeper, a lone broker that restarts keeps its leader epochs.
	if kafkatest.Real() && !kafkatest.HasConfig(t, kafkatest.Brokers(t), "zookeeper.connect") {
		return truncatableOnDisk(t)
	}
	f, cluster, shrink := shrinkable(t)
	return f, func() {
		shrink()
		cluster.ShufflePartitionLeaders()
	}
}

// shrinkable is truncatable on embedded brokers, and with no new leader epoch.
func shrinkable(t *testing.T) (f fixture, cluster *kfake.Cluster, shrink func()) {
	// Without topic ids, a topic that is created again passes for the same.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Metadata.Int16(), 9)
	versions.SetMaxKeyVersion(kmsg.Fetch.Int16(), 12)
	versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 12)
	f, cluster, _ = embedded(t, 2, kfake.MaxVersions(versions))
	f.produce(1, -1)
	f.produce(0, upTo(0, 100)...)
	f.produce(0, upTo(100, 200)...)
	return f, cluster, func() {
		must(t, errors.Join(cluster.DeleteTopic(f.topic), cluster.CreateTopic(f.topic, 2, nil)))
		f.produce(1, -1)
		f.produce(0, upTo(0, 100)...)
	}
}

// truncatableOnDisk has a real broker lose the end of its log, as in a power cut.
func truncatableOnDisk(t *testing.T) (f fixture, truncate func()) {
	brokers, restart := apacheKafka(t)
	f = topicOn(t, brokers, 2)
	f.produce(1, -1)
	f.produce(0, upTo(0, 100)...)
	dirs, err := f.admin().DescribeBrokerLogDirs(t.Context(), 1, nil)
	must(t, err)
	segment := filepath.Join(dirs.Sorted()[0].Dir, f.topic+"-0", "00000000000000000000.log")
	half, err := os.Stat(segment)
	must(t, err)
	f.produce(0, upTo(100, 200)...)
	return f, func() {
		must(t, os.Truncate(segment, half.Size()))
		restart()
		admin := f.admin()
		kafkatest.Eventually(t, "the broker is back", func() bool {
			ends, _ := admin.ListEndOffsets(t.Context(), f.topic)
			return ends.Error() == nil && ends[f.topic][0].Offset == 100
		})
	}
}

func TestTruncatedLog(t *testing.T) {
	f, truncate := truncatable(t)
	config, accepting := kafka.SourceConfig{}, kafka.SourceConfig{ContinueOnDataLoss: true}
	running, behind := f.openSource(config, nil), f.openSource(config, nil)
	start := positionOf(t, running)
	logged := offer(t, running, connector.Want{}).Splits
	must(t, running.Advance(logged))
	reached, latest := positionOf(t, running), positionOf(t, f.openSource(kafka.SourceConfig{Start: kafka.Latest}, nil))
	must(t, behind.Advance(offer(t, behind, connector.Want{Records: 101}).Splits))

	truncate()
	phrases := []string{f.topic, "partition 0", "offsets 100 to 199", "on_data_loss 'continue'"}
	failsWith(t, nextBatch(t, running), phrases...)
	f.produce(0, upTo(1000, 1300)...) // the log grows past the position

	replayed, rewound := f.openSource(config, start), f.openSource(config, start)
	must(t, replayed.Advance(logged))
	must(t, rewound.Properties().Reread(reached, nil))
	for _, source := range []connector.Source{running, f.openSource(config, reached), f.openSource(config, latest), replayed, rewound} {
		failsWith(t, nextBatch(t, source), phrases...)
	}
	ignore := func(*record.Batch) error { return nil }
	failsWith(t, f.source(config).Read(t.Context(), logged[0], numbers, ignore), phrases...)
	together, done := f.source(config).(connector.GroupReader).Group(logged)
	defer done()
	failsWith(t, together(t.Context(), logged[0], numbers, ignore), phrases...)

	equal(t, drain(t, behind, 0), upTo(1000, 1300)) // it had read nothing that is gone

	goingOn := f.openSource(accepting, start)
	equal(t, read(t, goingOn, logged[:1]), upTo(0, 100))
	must(t, goingOn.Advance(logged))
	equal(t, drain(t, goingOn, 0), upTo(1000, 1300))
	f.produce(0, 1300)
	equal(t, drain(t, f.openSource(config, positionOf(t, goingOn)), 0), []int64{1300})
}

func TestALeaderThatComesBackWithItsOwnLongerLog(t *testing.T) {
	t.Parallel()
	f, cluster, _ := embedded(t, 1)
	f.produce(0, upTo(0, 100)...)
	source := f.openSource(kafka.SourceConfig{}, nil)
	drain(t, source, 0)
	cluster.ShufflePartitionLeaders()
	f.produce(0, upTo(100, 150)...)
	equal(t, drain(t, source, 0), upTo(100, 150))
	position := positionOf(t, source)

	cluster.ShufflePartitionLeaders()
	f.produce(0, upTo(150, 200)...)
	equal(t, drain(t, f.openSource(kafka.SourceConfig{}, position), 0), upTo(150, 200)) // a clean election

	// The first leader never saw epoch 1, and has 200 records of epoch 0.
	cluster.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		resp := req.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		resp.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{
			Topic: f.topic, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{LeaderEpoch: 0, EndOffset: 200}},
		}}
		return resp, nil, true
	})
	failsWith(t, nextBatch(t, f.openSource(kafka.SourceConfig{}, position)), "offsets 100 to 149", "on_data_loss 'continue'")
}

func TestLogThatShrankUnderOneLeaderIsRemembered(t *testing.T) {
	t.Parallel()
	f, _, shrink := shrinkable(t)
	running := f.openSource(kafka.SourceConfig{}, nil)
	drain(t, running, 0)
	position := positionOf(t, running)
	shrink()
	logged := offer(t, running, connector.Want{}).Splits
	f.produce(0, upTo(1000, 1300)...)

	// Each start runs the logged batch first.
	failsWith(t, f.openSource(kafka.SourceConfig{}, position).Read(t.Context(), logged[0], numbers, nil), "offsets 100 to 199", "on_data_loss 'continue'")
	goingOn := f.openSource(kafka.SourceConfig{ContinueOnDataLoss: true}, position)
	equal(t, read(t, goingOn, logged), nil)
	must(t, goingOn.Advance(logged))
	equal(t, drain(t, f.openSource(kafka.SourceConfig{}, positionOf(t, goingOn)), 0), upTo(1000, 1300))
}

// Format 1 stored no leader epochs.
func TestPositionsAndSplitsOfFormat1(t *testing.T) {
	t.Parallel()
	f, cluster, _ := embedded(t, 2)
	f.produce(0, 0, 1)
	cluster.ShufflePartitionLeaders()
	f.produce(0, 2, 3)
	f.produce(1, 4, 5)
	topics, err := f.admin().ListTopics(t.Context(), f.topic)
	must(t, err)
	id := topics[f.topic].ID
	stored := func(format string) json.RawMessage {
		return fmt.Appendf(nil, format, f.topic, base64.RawURLEncoding.EncodeToString(id[:]))
	}
	source := f.openSource(kafka.SourceConfig{}, stored(`{"topics":[{"topic":%q,"id":%q,"next":{"0":1,"1":1},"first":{"0":0,"1":0}}]}`))
	logged := []connector.Split{{Partition: f.topic + "[0]", Range: stored(`{"topic":%q,"id":%q,"partition":0,"from":1,"to":3}`)}}
	equal(t, read(t, source, logged), []int64{1, 2})
	must(t, source.Advance(logged))
	equal(t, drain(t, source, 0), []int64{3, 5})
}

func TestLeaderEpochThatWentBackIsWaitedFor(t *testing.T) {
	f, cluster, _ := embedded(t, 1)
	f.produce(0, 1, 2)
	position := fmt.Appendf(nil, `{"topics":[{"topic":%q,"next":{"0":1},"epochs":{"0":1}}]}`, f.topic)
	equal(t, drain(t, f.openSource(kafka.SourceConfig{ContinueOnDataLoss: true}, position), 0), []int64{2})

	source, warned := f.openSource(kafka.SourceConfig{}, position), countWarnings(t)
	offered := make(chan error, 1)
	go func() {
		_, err := source.Offer(t.Context(), connector.Want{})
		offered <- err
	}()
	kafkatest.Eventually(t, "the source says that it waits", func() bool { return warned.Load() > 0 })
	equal(t, len(offered), 0)
	cluster.ShufflePartitionLeaders()
	must(t, <-offered)
}
