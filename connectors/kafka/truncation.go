package kafka

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A leader that was elected uncleanly may lack the end of its predecessor's log, and gives those
// offsets to new records. So every stored offset comes with the epoch of the leader that had it,
// and a later leader is asked how much of that epoch it has kept (KIP-320).

// noEpoch is the leader epoch of an offset that was stored without one, or of brokers that keep none.
const noEpoch = -1

// cursor is an offset of a partition, with the epoch of a leader whose log reached it.
type cursor struct {
	partition int32
	offset    int64
	epoch     int32
	handovers []handover // oldest first
}

// A handover says that the records from Offset on were written by leaders later than Epoch.
type handover struct {
	Epoch  int32 `json:"epoch"`
	Offset int64 `json:"offset"`
}

// sharedUpTo returns the offset up to which a new leader's log matches the log that was read. The leader has
// answered that its last epoch up to the cursor's is lastEpoch, and that this epoch ends at end.
//
// The end alone can mislead. Say that leader 0 had 200 records, leader 1 took over with 100 and wrote 50, and
// leader 0 came back. Its log is long enough for a cursor at 150, but lacks the records of epoch 1.
func (at cursor) sharedUpTo(lastEpoch int32, end int64) int64 {
	for _, h := range at.handovers {
		if lastEpoch != noEpoch && lastEpoch <= h.Epoch {
			return min(end, h.Offset)
		}
	}
	return end
}

// checkEpoch fails if the metadata has an older leader epoch than the cursor. The error is transient, since the broker that gave the
// metadata may only be out of date.
func (s *source) checkEpoch(t *topic, at cursor) error {
	epoch := t.epoch(at.partition)
	if epoch == noEpoch || epoch >= at.epoch {
		return nil
	}
	err := s.tolerate(dataLoss(fmt.Sprintf("the leader epoch of partition %d has gone back from %d to %d, "+
		"so a broker is out of date, or the brokers were restored from an older copy", at.partition, at.epoch, epoch)))
	if err != nil {
		return unreachable{err}
	}
	return nil
}

// epochEnds returns, for each cursor whose leader has been replaced, the offset up to which the
// present leader has the same log.
func (s *source) epochEnds(ctx context.Context, t *topic, cursors []cursor) (map[int32]int64, error) {
	byLeader := map[int32][]kmsg.OffsetForLeaderEpochRequestTopicPartition{}
	byPartition := map[int32]cursor{}
	for _, at := range cursors {
		byPartition[at.partition] = at
		err := s.checkEpoch(t, at)
		if err != nil {
			return nil, err
		}
		leader, err := t.leader(at.partition)
		if err != nil {
			return nil, err
		}
		if at.epoch != noEpoch && at.epoch < t.epoch(at.partition) {
			byLeader[leader] = append(byLeader[leader], kmsg.OffsetForLeaderEpochRequestTopicPartition{
				Partition: at.partition, CurrentLeaderEpoch: t.epoch(at.partition), LeaderEpoch: at.epoch,
			})
		}
	}
	ends := map[int32]int64{}
	for leader, asked := range byLeader {
		resp, err := call[*kmsg.OffsetForLeaderEpochResponse](ctx, s.client, leader, &kmsg.OffsetForLeaderEpochRequest{
			Version: 4, ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: t.name, Partitions: asked}},
		})
		if err != nil {
			return nil, err
		}
		if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != len(asked) {
			return nil, errNoProgress
		}
		for _, p := range resp.Topics[0].Partitions {
			if p.ErrorCode != 0 {
				return nil, brokerError(p.ErrorCode)
			}
			if p.EndOffset >= 0 { // or else no later epoch has begun in the log
				ends[p.Partition] = byPartition[p.Partition].sharedUpTo(p.LeaderEpoch, p.EndOffset)
			}
		}
	}
	return ends, nil
}

// keptUpTo returns the cursor's offset. If the log was truncated before that, it returns the offset of the truncation, with the loss
// as its error unless that is tolerated. ends is a result of epochEnds.
func (s *source) keptUpTo(at cursor, ends map[int32]int64) (int64, error) {
	end, replaced := ends[at.partition]
	if !replaced || end >= at.offset {
		return at.offset, nil
	}
	return end, s.tolerate(dataLoss(fmt.Sprintf("partition %d was truncated at offset %d when its leader changed, "+
		"so the records at offsets %d to %d are gone, and others may have taken their place", at.partition, end, end, at.offset-1)))
}
