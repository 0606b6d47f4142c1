package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// preread fetches an input's topics, and fails unless they have exactly the input's number of records.
func (k *kafka) preread(ctx context.Context, in input) error {
	records := 0
	for _, topic := range k.topics(in) {
		n, err := k.fetchAll(ctx, topic)
		if err != nil {
			return err
		}
		records += n
	}
	if records != in.Records {
		return fmt.Errorf("it has %d records, not %d; delete it", records, in.Records)
	}
	return nil
}

// fetchAll fetches a topic's records without decoding them, and counts them.
func (k *kafka) fetchAll(ctx context.Context, topic string) (records int, err error) {
	topics, listErr := k.admin.ListTopics(ctx, topic)
	ends, endsErr := k.ends(ctx, topic)
	if err := cmp.Or(listErr, endsErr); err != nil {
		return 0, err
	}
	for p, end := range ends {
		leader := k.client.Broker(int(topics[topic].Partitions[p].Leader))
		part := kmsg.NewFetchRequestTopicPartition()
		part.Partition, part.PartitionMaxBytes = p, 4<<20
		for part.FetchOffset < end.Offset {
			request := kmsg.NewPtrFetchRequest()
			request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: topics[topic].ID, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
			response, err := request.RequestWith(ctx, leader)
			if err != nil {
				return 0, err
			} else if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
				return 0, err
			}
			got := response.Topics[0].Partitions[0]
			next := offsetAfter(got.RecordBatches)
			if next <= part.FetchOffset {
				return 0, cmp.Or(kerr.ErrorForCode(got.ErrorCode), fmt.Errorf("%s has nothing at offset %d", topic, part.FetchOffset))
			}
			part.FetchOffset = next
		}
		records += int(part.FetchOffset)
	}
	return records, nil
}

// offsetAfter returns the offset that follows the last whole record batch.
func offsetAfter(batches []byte) (next int64) {
	const lengthAt, bodyAt, lastDeltaAt = 8, 12, 23
	for len(batches) > bodyAt {
		size := bodyAt + int(binary.BigEndian.Uint32(batches[lengthAt:]))
		if size > len(batches) {
			break
		}
		next = int64(binary.BigEndian.Uint64(batches)) + int64(binary.BigEndian.Uint32(batches[lastDeltaAt:])) + 1
		batches = batches[size:]
	}
	return next
}
