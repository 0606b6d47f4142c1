package engine

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/streamd/streamd/stream/ledger"
)

// sourceSet is a pipeline's sources, as the driver opens them and moves them from batch to batch.
type sourceSet struct {
	all      []*namedSource
	watchdog *watchdog
	reached  map[string]json.RawMessage // in a rebuild, the positions that the sources stop at

	lag  lagMeter
	torn error // set if the positions are between two batches, and so must not be checkpointed
}

// open starts each source from its position in a checkpoint.
func (set *sourceSet) open(ctx context.Context, c *ledger.Checkpoint) error {
	for _, s := range set.all {
		set.watchdog.waitFor("the source " + s.name)
		if err := s.open(ctx, c.Positions[s.name], c.Reached.Input[s.name], set.reached[s.name]); err != nil {
			return fmt.Errorf("source %s: %w", s.name, err)
		}
	}
	return nil
}

// open starts a source from a position. After a rewind, reached says how far the source had come, so that it can check that the
// input still exists. In a rebuild, limit is where the source stops. A subscriber ignores the limit, since a rebuild reads a
// new snapshot of it.
func (s *namedSource) open(ctx context.Context, position json.RawMessage, reached []ledger.Input, limit json.RawMessage) error {
	if limit != nil && !s.subscribes() {
		start, err := s.Properties().Retrace(limit)
		if err != nil {
			return err
		}
		if position == nil {
			position = start
		}
		reached = []ledger.Input{{Position: limit}}
	}
	err := s.Open(ctx, position)
	for _, r := range reached {
		if reread := s.Properties().Reread; reread != nil && err == nil {
			err = reread(r.Position, r.Splits)
		}
	}
	return err
}

// advance moves the sources past a batch. If the batch has just been committed, they may also publish their positions.
func (set *sourceSet) advance(ctx context.Context, b *Batch, committed bool) error {
	defer set.lag.hold()()
	for _, s := range set.all {
		set.torn = s.Advance(b.plan.Splits[s.name])
		if set.torn != nil {
			return fmt.Errorf("source %s: %w", s.name, set.torn)
		}
	}
	for _, s := range set.all {
		if report := s.Properties().Committed; report != nil && committed {
			report(ctx, b.Pipeline)
		}
	}
	return nil
}

// storePositions puts the position of each source into a checkpoint.
func (set *sourceSet) storePositions(c *ledger.Checkpoint) (err error) {
	if set.torn != nil {
		return set.torn
	}
	defer set.lag.hold()()
	for _, s := range set.all {
		c.Positions[s.name], err = s.Position()
		if err != nil {
			return err
		}
	}
	return nil
}
