package kafka

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const readCommitted = 1

// errNoProgress is an answer with nothing of use in it, as from a broker that is
// throttling the client or catching up.
var errNoProgress = errors.New("the broker's answer lacks what was asked for")

// cursor is a place to fetch from.
type cursor struct {
	partition int32
	offset    int64
}

// fetched is a broker's answer for one partition.
type fetched = kmsg.FetchResponseTopicPartition

// fetch reads up to size bytes from each of some partitions that have one leader,
// but at least one record batch in all if there is any. The answers are in the order
// of from, and point into buffer.
func (c *client) fetch(ctx context.Context, t *topic, from []cursor, size int, wait time.Duration, buffer *[]byte) ([]fetched, error) {
	leader, err := t.leader(from[0].partition)
	if err != nil {
		return nil, err
	}
	asked := kmsg.FetchRequestTopic{Topic: t.name, TopicID: t.id}
	for _, at := range from {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = at.partition, at.offset, int32(size)
		asked.Partitions = append(asked.Partitions, p)
	}
	req := kmsg.NewPtrFetchRequest()
	req.Version = 13 // the first to name the topic by its id
	if t.id == (topicID{}) {
		req.Version = 12
	}
	req.IsolationLevel, req.Topics = readCommitted, []kmsg.FetchRequestTopic{asked}
	req.MinBytes, req.MaxWaitMillis = 1, int32(wait.Milliseconds())

	resp, err := callWith[*kmsg.FetchResponse](ctx, c, leader, req, buffer)
	if err != nil {
		return nil, err
	}
	if err := brokerError(resp.ErrorCode); err != nil {
		return nil, err
	}
	var answers []fetched
	for _, topic := range resp.Topics {
		answers = append(answers, topic.Partitions...)
	}
	// Brokers put partitions with errors last; from is in order.
	slices.SortFunc(answers, func(a, b fetched) int { return int(a.Partition - b.Partition) })
	if !slices.EqualFunc(answers, from, func(a fetched, at cursor) bool { return a.Partition == at.partition }) {
		return nil, errNoProgress
	}
	return answers, nil
}
