package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// preread fetches all of a topic without decoding its records, and fails unless it has just those of the input.
func (k *kafka) preread(ctx context.Context, in input) error {
	topic, records := k.name(in), 0
	topics, listErr := k.admin.ListTopics(ctx, topic)
	ends, endsErr := k.ends(ctx, topic)
	if err := cmp.Or(listErr, endsErr); err != nil {
		return err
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
				return err
			} else if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
				return err
			}
			got := response.Topics[0].Partitions[0]
			next := offsetAfter(got.RecordBatches)
			if next <= part.FetchOffset {
				return cmp.Or(kerr.ErrorForCode(got.ErrorCode), fmt.Errorf("%s has nothing at offset %d", topic, part.FetchOffset))
			}
			part.FetchOffset = next
		}
		records += int(part.FetchOffset)
	}
	if records != in.Records {
		return fmt.Errorf("it has %d records, not %d; delete it", records, in.Records)
	}
	return nil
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
