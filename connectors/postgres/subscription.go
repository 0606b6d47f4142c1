package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/streamd/streamd/stream/connector"
)

// A subscription is the sources of one pipeline in one database, and their slot. The driver's goroutine calls it.
type subscription struct {
	slot    string
	server  server
	first   *changeSource // the slot is read with this source's connection settings
	sources []*changeSource
	// postponed is set in a rebuild of a pipeline that has no slot in this database. The rebuild then reads nothing, and the pipeline
	// takes the snapshot afterwards.
	postponed bool

	follower *follower // nil before the first offer, and after a failure
	round    *round    // the last round that was offered, until its batch is done
	horizon  lsn       // how far the log had been received at the last offer that looked for new input
}

// A round is what the sources offer for one batch.
type round struct {
	offers []connector.Offer // by source
	after  []position
	batch  *changeBatch // nil unless the round holds changes
	// offered and advanced say, for each source, whether the engine has called its Offer and its Advance.
	offered, advanced []bool
}

func (r *round) isEmpty() bool {
	return !slices.ContainsFunc(r.offers, func(o connector.Offer) bool { return len(o.Splits) > 0 })
}

func newSubscription(ctx context.Context, first *changeSource, srv server) (*subscription, error) {
	s := &subscription{slot: slotName(first.run.Pipeline, srv), server: srv, first: first}
	if s.rebuilds() {
		return s, s.borrowSlot(ctx)
	}
	return s, nil
}

func slotName(pipeline string, srv server) string {
	return fmt.Sprintf("streamd_%s_%s", pipeline, srv.databaseOID)
}

func (s *subscription) describe() string {
	statements := fmt.Sprintf("SELECT pg_drop_replication_slot('%s');", s.slot)
	if s.first.publication == "" {
		statements += fmt.Sprintf(" DROP PUBLICATION %s;", s.slot)
	}
	return fmt.Sprintf("the replication slot %s in the PostgreSQL database %s (to drop it by hand: %s)", s.slot, s.server.database, statements)
}

// offer gives a source its share of a round. The first source to be asked plans the round for all.
func (s *subscription) offer(ctx context.Context, source *changeSource, want connector.Want) (connector.Offer, error) {
	at := slices.Index(s.sources, source)
	if s.round == nil || s.round.offered[at] && s.round.isEmpty() {
		next, err := s.plan(ctx, want)
		if err != nil {
			return connector.Offer{}, err
		}
		s.round = next
	}
	s.round.offered[at] = true
	return s.round.offers[at], nil
}

// restartDelay keeps a follower that fails at once from restarting in a tight loop.
const restartDelay = 100 * time.Millisecond

// plan returns the next round, from a new follower if need be.
func (s *subscription) plan(ctx context.Context, want connector.Want) (*round, error) {
	if want.Records == 0 {
		want.Records = math.MaxInt64
	}
	for delay := time.Duration(0); ; delay = restartDelay {
		if s.follower == nil {
			s.follower = newFollower(ctx, s.newStartup(want), want.Records, delay)
		}
		next, err := s.follower.nextRound(ctx, want)
		if err == nil || ctx.Err() != nil {
			return next, ctx.Err()
		}
		s.stopFollower()
		loss, isLoss := errors.AsType[lossError](err)
		switch {
		case isLoss && loss.source.ContinueOnDataLoss && loss.source.lost == nil:
			loss.source.lost = loss.cause
		case isPassing(err):
			slog.Info("connecting to a replication slot again", "slot", s.slot, "because", err)
			s.closeIdle()
		default:
			return nil, err
		}
	}
}

func (s *subscription) newStartup(want connector.Want) *startup {
	start := &startup{subscription: s, copiers: want.Tasks}
	for _, source := range s.sources {
		start.origins = append(start.origins, origin{source.position, source.lost})
	}
	return start
}

// advance ends the round once every source has advanced. Splits that this round did not offer come from an earlier driver's log. The
// follower's buffered changes then no longer match the positions, so advance stops the follower.
func (s *subscription) advance(source *changeSource, splits []connector.Split) {
	at, r := slices.Index(s.sources, source), s.round
	sameRange := func(a, b connector.Split) bool { return bytes.Equal(a.Range, b.Range) }
	if r == nil && len(splits) > 0 || r != nil && !slices.EqualFunc(splits, r.offers[at].Splits, sameRange) {
		s.stopFollower()
		return
	}
	if r == nil {
		return
	}
	r.advanced[at] = true
	if !slices.Contains(r.advanced, false) {
		s.follower.finishRound(r)
		s.round = nil
	}
}

func (s *subscription) lag(source *changeSource) int64 {
	if s.follower == nil {
		return 0
	}
	s.follower.mu.Lock()
	defer s.follower.mu.Unlock()
	return s.follower.lag(slices.Index(s.sources, source))
}

func (s *subscription) stopFollower() {
	if s.follower != nil {
		s.follower.stop()
	}
	s.follower, s.round = nil, nil
}

// closeIdle closes the sources' idle connections. When one connection has broken, the others probably have too.
func (s *subscription) closeIdle() {
	for _, source := range s.sources {
		_ = source.database.Close()
	}
}

// close ends replication. A dry run's slot ends with that, but its publication has to be dropped.
func (s *subscription) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if s.follower != nil && !s.first.run.DryRun && !s.rebuilds() {
		// After a takeover, or during a rebuild, another process goes on with the slot.
		if wanted, err := s.first.run.MustKeep(ctx); !wanted || err != nil {
			slog.Info("the server keeps its log for this pipeline until the next run, or until streamd unsubscribe", "slot", s.slot)
		}
	}
	s.stopFollower()
	if !s.first.run.DryRun {
		return nil
	}
	defer s.closeIdle()
	err := s.first.once(ctx, func(c session) error { return c.dropPublication(s.slot) })
	if err != nil {
		slog.Warn("the publication of this dry run could not be dropped", "publication", s.slot, "error", err)
	}
	return err
}
