package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streamd/streamd/stream/connector"
)

const produceTimeout = 20 * time.Second

// sequence returns the sequence number for a partition's next count records.
func (p *producer) sequence(partition int32, count int) int32 {
	first := p.sequences[partition]
	p.sequences[partition] = (first + int32(count)) & math.MaxInt32
	return first
}

// produce writes one record batch to each of some partitions, which must be enlisted, and removes each batch from the map once it is
// written. Retrying is safe, since brokers recognise a repeated batch by its sequence number.
func (p *producer) produce(ctx context.Context, batches map[int32]batch, buffer *[]byte) error {
	return p.persist(ctx, func() error {
		t, err := p.client.topic(ctx, p.topic)
		if err != nil {
			return err
		}
		byLeader := map[int32][]kmsg.ProduceRequestTopicPartition{}
		for partition, b := range batches {
			leader, err := t.leader(partition)
			if err != nil {
				return err
			}
			byLeader[leader] = append(byLeader[leader], kmsg.ProduceRequestTopicPartition{Partition: partition, Records: b})
		}
		answers, failure := p.sendToLeaders(ctx, byLeader, buffer)
		for _, answer := range answers {
			err := produceError(answer)
			switch {
			case err == nil:
				delete(batches, answer.Partition)
			case failure == nil || !passing(err):
				failure = fmt.Errorf("partition %d: %w", answer.Partition, err)
			}
		}
		if failure == nil && len(batches) > 0 {
			return errNoProgress
		}
		return failure
	})
}

// sendToLeaders sends every leader its batches before it waits for any response. It returns the answers that came, and an error if
// some did not.
func (p *producer) sendToLeaders(
	ctx context.Context, byLeader map[int32][]kmsg.ProduceRequestTopicPartition, buffer *[]byte,
) (answers []kmsg.ProduceResponseTopicPartition, failure error) {
	var links []*link
	for leader, partitions := range byLeader {
		l, err := p.client.borrow(ctx, leader)
		if err == nil {
			defer l.giveBack()
			err = l.send(&kmsg.ProduceRequest{
				Version: 9, TransactionID: &p.id, Acks: -1, TimeoutMillis: int32(produceTimeout.Milliseconds()),
				Topics: []kmsg.ProduceRequestTopic{{Topic: p.topic, Partitions: partitions}},
			}, buffer)
		}
		if err != nil {
			failure = err
			break
		}
		links = append(links, l)
	}
	for _, l := range links {
		resp, err := receive[*kmsg.ProduceResponse](l, buffer)
		if err != nil {
			failure = cmp.Or(failure, err)
			continue
		}
		for _, topic := range resp.Topics {
			answers = append(answers, topic.Partitions...)
		}
	}
	return answers, failure
}

func produceError(answer kmsg.ProduceResponseTopicPartition) error {
	switch err := brokerError(answer.ErrorCode); {
	case err == nil || is(err, kafkago.DuplicateSequenceNumber):
		return nil
	case is(err, kafkago.MessageSizeTooLarge, kafkago.RecordListTooLarge):
		return errors.New("the broker found a record batch too large; raise the topic's max.message.bytes, " +
			"or allow this user DescribeConfigs on the topic so that rows are fitted to it")
	case is(err, errCorrupt):
		return connector.Retry(errors.New("a record batch reached the broker corrupt"))
	case is(err, kafkago.InvalidTimestamp):
		return fmt.Errorf("the broker found a timestamp beyond the topic's %s or %s; check the clocks, "+
			"and allow this user DescribeConfigs on the topic so that such rows are rejected", beforeConfig, afterConfig)
	case answer.ErrorMessage != nil:
		return fmt.Errorf("%w (%s)", err, *answer.ErrorMessage)
	default:
		return err
	}
}
