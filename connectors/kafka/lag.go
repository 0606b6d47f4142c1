package kafka

import (
	"context"
	"maps"
)

// Lag returns how many records each partition has beyond the position. If a leader does not answer soon, its last known offsets are used.
func (s *source) Lag(ctx context.Context) (map[string]int64, error) {
	lags := map[string]int64{}
	for _, f := range s.topics {
		stable := f.stableOffsets(ctx)
		for p, offset := range stable {
			lags[partitionName(f.at.Topic, p)] = f.unreadBefore(p, offset)
		}
	}
	return lags, ctx.Err()
}

// stableOffsets returns each partition's last stable offset, and does not change the follower.
func (f *follower) stableOffsets(ctx context.Context) map[int32]int64 {
	stable := map[int32]int64{}
	for p, seen := range f.seen {
		stable[int32(p)] = seen.stable
	}
	var t *topic
	f.client.tryBriefly(ctx, func(ctx context.Context) (err error) {
		t, err = f.client.topic(ctx, f.at.Topic)
		return err
	})
	if t == nil || t.id.differs(f.at.ID) {
		return stable
	}
	byLeader := map[int32][]int32{}
	for _, p := range t.partitions() {
		byLeader[t.leaders[p]] = append(byLeader[t.leaders[p]], p)
	}
	for _, partitions := range byLeader {
		f.client.tryBriefly(ctx, func(ctx context.Context) error {
			offsets, err := f.client.offsetsAt(ctx, t, partitions, logEnd)
			maps.Copy(stable, offsets)
			return err
		})
	}
	return stable
}

// tryBriefly calls try once, with a short timeout, and drops its error. It is for results that the caller can do without.
func (c *client) tryBriefly(ctx context.Context, try func(context.Context) error) {
	soon, cancel := context.WithTimeout(ctx, leaderPatience)
	defer cancel()
	err := try(soon)
	if err != nil && ctx.Err() == nil {
		c.forget(err)
	}
}
