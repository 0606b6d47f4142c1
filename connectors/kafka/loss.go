package kafka

import (
	"context"
	"fmt"
	"log/slog"
)

// dataLoss says which records are gone.
type dataLoss string

const errRecreated dataLoss = "the topic was deleted and created again (or these are other brokers), so the old one's unread records are lost"

func (d dataLoss) Error() string {
	return string(d) + "; to go on with the records that remain, set the option on_data_loss 'continue' " +
		"(ContinueOnDataLoss in Go) for one run, or use a new checkpoint. After a rewind, you can also rewind to a later batch"
}

func deletedOffsets(partition int32, from, to int64) dataLoss {
	return dataLoss(fmt.Sprintf("offsets %d to %d of partition %d are needed but were deleted, by retention or by hand", from, to-1, partition))
}

// tolerate returns a loss as an error, unless the user has chosen to go on.
func (s *source) tolerate(loss dataLoss) error {
	if !s.config.ContinueOnDataLoss {
		return loss
	}
	slog.Warn("going on after data loss", "topic", s.config.name(), "loss", string(loss))
	return nil
}

// outOfRange finds out why an offset is outside a partition's log, and returns the nearest offset in the log. Its error is the loss,
// unless that is tolerated.
func (s *source) outOfRange(ctx context.Context, t *topic, partition int32, offset int64) (int64, error) {
	starts, err := s.client.offsetsAt(ctx, t, []int32{partition}, logStart)
	if err != nil {
		return 0, err
	}
	if start := starts[partition]; offset < start {
		return start, s.tolerate(deletedOffsets(partition, offset, start))
	}
	ends, err := s.client.offsetsAt(ctx, t, []int32{partition}, logEnd)
	if err != nil {
		return 0, err
	}
	if end := ends[partition]; offset > end {
		return end, s.tolerate(dataLoss(fmt.Sprintf(
			"partition %d ends at offset %d, so offsets %d to %d were cut off or never written", partition, end, end, offset-1)))
	}
	return 0, errNoProgress
}
