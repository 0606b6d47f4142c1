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

// fetcher makes one fetch after another, and keeps its connection between them.
type fetcher struct {
	client  *client
	link    *link // nil at first, and after a failure
	from    []cursor
	request []byte
}

func (f *fetcher) close() {
	if f.link != nil {
		f.link.giveBack()
		f.link = nil
	}
}

// waiting reports whether it has asked for something, and has yet to read the answers.
func (f *fetcher) waiting() bool { return f.link != nil && f.link.asked != nil }

// ask asks for up to size bytes from each of some partitions that have one leader,
// but at least one record batch in all if there is any.
func (f *fetcher) ask(ctx context.Context, t *topic, from []cursor, size int, wait time.Duration) error {
	leader, err := t.leader(from[0].partition)
	if err != nil {
		return err
	}
	if f.link == nil || f.link.broker != leader {
		f.close()
		if f.link, err = f.client.borrow(ctx, leader); err != nil {
			return err
		}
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
	if f.from, err = from, f.link.send(req, &f.request); err != nil {
		f.close()
	}
	return err
}

// answers reads those to the last ask. They are in the order of its cursors, and point into buffer.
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
	// Brokers put partitions with errors last; the cursors are in order.
	slices.SortFunc(answers, func(a, b fetched) int { return int(a.Partition - b.Partition) })
	if !slices.EqualFunc(answers, f.from, func(a fetched, at cursor) bool { return a.Partition == at.partition }) {
		return nil, errNoProgress
	}
	return answers, nil
}

// fetch is a single ask, with its answers.
func (c *client) fetch(ctx context.Context, t *topic, from []cursor, size int, wait time.Duration, buffer *[]byte) ([]fetched, error) {
	f := fetcher{client: c}
	defer f.close()
	if err := f.ask(ctx, t, from, size, wait); err != nil {
		return nil, err
	}
	return f.answers(buffer)
}
