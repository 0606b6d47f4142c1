package postgres

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streamd/streamd/stream/connector"
)

// A rebuild reads one snapshot of its tables, and no changes. The pipeline's own slot gives those, from the point of
// the snapshot on, once the rebuilt state has replaced the pipeline's. So the rebuild
//
//   - holds the slot where it is, before it takes the snapshot. A driver that is running goes on reading it.
//   - adds its new tables to the slot's publication, also before the snapshot.
//   - takes the snapshot from a temporary slot, which ends with its session.
//
// Each round of the rebuild checks that the slot can still go on from the snapshot. That includes the last round, which runs once
// the pipeline's driver is fenced off. If the slot has moved past the snapshot, as when the hold has run out, the round takes a new
// one.

func (s *subscription) rebuilds() bool { return s.first.run.Rebuild != nil }

// borrowSlot makes a rebuild's subscription use the slot of the pipeline that is being rebuilt.
func (s *subscription) borrowSlot(ctx context.Context) error {
	pipeline, subscriptions, err := s.first.run.Rebuild.Pipeline(ctx)
	s.slot = slotName(pipeline, s.server)
	s.postponed = !slices.Contains(subscriptions, s.describe())
	if err != nil || s.postponed {
		return err
	}
	return s.first.once(ctx, func(c session) error {
		_, err := c.describeBorrowed(s.slot)
		return err
	})
}

// describeBorrowed fails if the slot is lost, since a rebuild does not create one.
func (s session) describeBorrowed(name string) (slotState, error) {
	slot, err := s.describeSlot(name)
	if err == nil && slot.loss() != nil {
		err = fmt.Errorf("%w. Before a rebuild, run the earlier program once with the option on_data_loss 'continue'", slot.loss())
	}
	return slot, err
}

// copyForRebuild takes the snapshot unless the rebuild has one, and holds the slot until ctx ends.
func (f *follower) copyForRebuild(ctx context.Context, s *startup) error {
	rebuild := f.sub.first.run.Rebuild
	if err := rebuild.Hold(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		for renew := time.Tick(connector.HoldTime / 10); err == nil; {
			select {
			case <-renew:
				err = rebuild.Hold(ctx)
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		return err
	})
	group.Go(func() error {
		stream, err := f.start(ctx, s)
		if err == nil {
			hangUp(stream.PgConn)
			f.update(func() { f.started, f.received, f.first = true, s.from(), s.from() })
		}
		return err
	})
	return group.Wait()
}
