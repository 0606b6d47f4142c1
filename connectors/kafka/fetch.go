package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	readCommitted = 1
	fetchByID     = 13 // the first version of Fetch to name a topic by its id, from Kafka 3.1
)

// errNoProgress is a transient error for a response that lacks what was asked for, as from a broker that is throttling the client or
// catching up.
var errNoProgress = errors.New("the broker's answer lacks what was asked for")

// pageRequest asks for up to size bytes of a partition, from an offset.
type pageRequest struct {
	partition int32
	offset    int64
	size      int
}

// fetched is a broker's answer for one partition.
type fetched = kmsg.FetchResponseTopicPartition

// fetchError returns the error in the answer to a fetch from an offset, or nil.
func fetchError(answer fetched, offset int64) error {
	err := brokerError(answer.ErrorCode)
	if is(err, errCorrupt) {
		return fmt.Errorf("partition %d: %w", answer.Partition, damage{offset, "is corrupt on the broker"})
	}
	return err
}

// fetcher makes one fetch after another, and keeps its connection between them.
type fetcher struct {
	client  *client
	link    *link // nil at first, and after a failure
	topic   *topic
	from    []pageRequest
	request []byte
}

func (f *fetcher) close() {
	if f.link != nil {
		f.link.giveBack()
		f.link = nil
	}
}

// waiting reports whether a request has been sent whose response is still unread.
func (f *fetcher) waiting() bool { return f.link != nil && f.link.asked != nil }

// ask sends a fetch request for some partitions that have the same leader. The broker returns the first record batch that it finds,
// even if that is larger than the requested size.
func (f *fetcher) ask(ctx context.Context, t *topic, from []pageRequest, wait time.Duration) error {
	slices.SortFunc(from, func(a, b pageRequest) int { return int(a.partition - b.partition) })
	leader, err := t.leader(from[0].partition)
	if err != nil {
		return err
	}
	if f.link == nil || f.link.broker != leader {
		f.close()
		f.link, err = f.client.borrow(ctx, leader)
		if err != nil {
			return err
		}
	}
	asked := kmsg.FetchRequestTopic{Topic: t.name, TopicID: t.id}
	for _, at := range from {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = at.partition, at.offset, int32(at.size)
		p.CurrentLeaderEpoch = t.epoch(at.partition)
		asked.Partitions = append(asked.Partitions, p)
	}
	req := kmsg.NewPtrFetchRequest()
	req.Version = fetchByID
	if t.id == (topicID{}) {
		req.Version = fetchByID - 1
	}
	req.IsolationLevel, req.Topics = readCommitted, []kmsg.FetchRequestTopic{asked}
	req.MinBytes, req.MaxWaitMillis = 1, int32(wait.Milliseconds())
	f.topic, f.from = t, from
	err = f.link.send(req, &f.request)
	if err != nil {
		f.close()
	}
	return err
}

// answers reads the response to the last ask. The answers are in partition order, and their records point into buffer.
func (f *fetcher) answers(buffer *[]byte) ([]fetched, error) {
	resp, err := receive[*kmsg.FetchResponse](f.link, buffer)
	if err != nil {
		f.close()
		return nil, err
	}
	if err := brokerError(resp.ErrorCode); err != nil {
		return nil, err
	}
	var answers []fetched
	for _, topic := range resp.Topics {
		answers = append(answers, topic.Partitions...)
	}
	// Brokers put partitions with errors last.
	slices.SortFunc(answers, func(a, b fetched) int { return int(a.Partition - b.Partition) })
	if !slices.EqualFunc(answers, f.from, func(a fetched, at pageRequest) bool { return a.Partition == at.partition }) {
		return nil, errNoProgress
	}
	hasRecords := slices.ContainsFunc(answers, func(a fetched) bool { return len(a.RecordBatches) > 0 })
	if hasRecords && resp.Version < fetchByID && f.topic.id != (topicID{}) {
		return answers, f.confirmTopic()
	}
	return answers, nil
}

// confirmTopic fails if a topic that was fetched by name, and not by id, has been recreated.
func (f *fetcher) confirmTopic() error {
	now, err := f.client.describe(f.link.ctx, f.topic.name, false)
	if err == nil && now.id.differs(f.topic.id) {
		return kafkago.InconsistentTopicID
	}
	return err
}

// fetch sends one fetch request and returns its answers.
func (c *client) fetch(ctx context.Context, t *topic, from []pageRequest, wait time.Duration, buffer *[]byte) ([]fetched, error) {
	f := fetcher{client: c}
	defer f.close()
	if err := f.ask(ctx, t, from, wait); err != nil {
		return nil, err
	}
	return f.answers(buffer)
}
