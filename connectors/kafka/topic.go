package kafka

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// metadataAge bounds how long a new partition goes unnoticed.
const metadataAge = time.Second

var errMissingTopic = errors.New("the topic does not exist")

// topicID tells a topic from an earlier one of the same name. It is zero if the
// brokers keep no ids, and is spelt as Kafka's tools spell it.
type topicID [16]byte

func (id topicID) MarshalText() ([]byte, error) {
	return base64.RawURLEncoding.AppendEncode(nil, id[:]), nil
}

func (id *topicID) UnmarshalText(text []byte) error {
	b, err := base64.RawURLEncoding.AppendDecode(nil, text)
	if err != nil || len(b) != len(id) {
		return fmt.Errorf("%q is not a topic id", text)
	}
	*id = topicID(b)
	return nil
}

func (id topicID) differs(other topicID) bool {
	return id != other && id != topicID{} && other != topicID{}
}

// topic is an immutable copy of a topic's metadata.
type topic struct {
	name    string
	id      topicID
	leaders []int32 // by partition; negative if it has none
	epochs  []int32 // of those leaders
	brokers []int32 // all that are alive
	asOf    time.Time
}

// leader returns the broker that serves a partition.
func (t *topic) leader(partition int32) (int32, error) {
	if int(partition) >= len(t.leaders) || t.leaders[partition] < 0 {
		return 0, fmt.Errorf("partition %d: %w", partition, kafkago.LeaderNotAvailable)
	}
	return t.leaders[partition], nil
}

// epoch returns the epoch of a partition's leader. A broker refuses a request that names another than its own.
func (t *topic) epoch(partition int32) int32 {
	if int(partition) >= len(t.epochs) {
		return noEpoch
	}
	return t.epochs[partition]
}

// serves reports whether this metadata is for the span's topic, and is at least as recent as the span.
func (t *topic) serves(sp span) bool {
	return !t.id.differs(sp.ID) && int(sp.Partition) < len(t.leaders) && t.epoch(sp.Partition) >= sp.Epoch
}

// topic returns recent metadata.
func (c *client) topic(ctx context.Context, name string) (*topic, error) {
	c.mu.Lock()
	t := c.topics[name]
	c.mu.Unlock()
	if t != nil && time.Since(t.asOf) < metadataAge {
		return t, nil
	}
	return c.describe(ctx, name, false)
}

// describe asks for a topic's metadata. With create, a broker that is set to
// create missing topics does so.
func (c *client) describe(ctx context.Context, name string, create bool) (*topic, error) {
	resp, err := call[*kmsg.MetadataResponse](ctx, c, anyBroker, &kmsg.MetadataRequest{
		Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}, AllowAutoTopicCreation: create,
	})
	if err != nil {
		return nil, err
	}
	if len(resp.Topics) != 1 {
		return nil, errNoProgress
	}
	found := resp.Topics[0]
	if err := brokerError(found.ErrorCode); is(err, kafkago.UnknownTopicOrPartition) {
		return nil, fmt.Errorf("%w at %s; create it, or correct the option topic", errMissingTopic, c)
	} else if err != nil {
		return nil, err
	}
	if len(found.Partitions) == 0 {
		return nil, kafkago.LeaderNotAvailable
	}

	count := len(found.Partitions)
	t := &topic{name: name, id: found.TopicID, leaders: make([]int32, count), epochs: make([]int32, count), asOf: time.Now()}
	for _, p := range found.Partitions {
		if p.Partition < 0 || int(p.Partition) >= len(t.leaders) {
			return nil, errNoProgress
		}
		t.leaders[p.Partition], t.epochs[p.Partition] = p.Leader, p.LeaderEpoch
	}
	var addresses []string
	for _, b := range resp.Brokers {
		t.brokers = append(t.brokers, b.NodeID)
		addresses = append(addresses, net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.topics[name], c.learnt = t, addresses
	return t, nil
}

// The times that ListOffsets takes for the two ends of a partition.
const (
	logEnd   = -1 // the last stable offset
	logStart = -2
)

// offsetsAt returns, for each of the partitions, the offset of its first record
// at or after a time in milliseconds. It leaves out those that have none.
func (c *client) offsetsAt(ctx context.Context, t *topic, partitions []int32, millis int64) (map[int32]int64, error) {
	byLeader := map[int32][]kmsg.ListOffsetsRequestTopicPartition{}
	for _, p := range partitions {
		leader, err := t.leader(p)
		if err != nil {
			return nil, err
		}
		byLeader[leader] = append(byLeader[leader], kmsg.ListOffsetsRequestTopicPartition{Partition: p, CurrentLeaderEpoch: t.epoch(p), Timestamp: millis})
	}
	offsets := map[int32]int64{}
	for leader, asked := range byLeader {
		resp, err := call[*kmsg.ListOffsetsResponse](ctx, c, leader, &kmsg.ListOffsetsRequest{
			Version: 6, ReplicaID: -1, IsolationLevel: readCommitted,
			Topics: []kmsg.ListOffsetsRequestTopic{{Topic: t.name, Partitions: asked}},
		})
		if err != nil {
			return nil, err
		}
		if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != len(asked) {
			return nil, errNoProgress
		}
		for _, p := range resp.Topics[0].Partitions {
			if err := brokerError(p.ErrorCode); err != nil {
				return nil, err
			}
			if p.Offset >= 0 {
				offsets[p.Partition] = p.Offset
			}
		}
	}
	return offsets, nil
}

// partitions lists the numbers of all partitions.
func (t *topic) partitions() []int32 {
	all := make([]int32, len(t.leaders))
	for i := range all {
		all[i] = int32(i)
	}
	return all
}
