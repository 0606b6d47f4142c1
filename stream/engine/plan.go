package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/internal/rebuild"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

const (
	// A task reads firstRecords in the first batch. Each later batch is up to growth times as large as the one before, as far
	// as memory and mostRecords allow.
	firstRecords, growth, mostRecords = 16_000, 16, 3_000_000
	bytesPerTask                      = 128 << 20
	// In a backlog, a partition waits once it is this far ahead of the slowest.
	maxLead = 10 * time.Minute
)

// planner decides what the next batch reads and which windows it closes, from the sources' offers and the progress of the
// finished batches. It runs nothing and stores nothing.
type planner struct {
	*Pipeline
	progress *ledger.Progress // which it only reads
	watchdog *watchdog
	slots    func() int // how many tasks can run at once

	// In a rebuild, goals has the watermark that each operator is to reach.
	// A goal may lie past the latest event time only if the pipeline follows the clock.
	goals            []rebuild.Goal
	goalsFollowClock bool

	records int64                      // how many the next batch may read from each source; 0 before the first
	looked  int64                      // when the sources last looked for new input
	now     int64                      // the time of the plan that is being made
	offered map[string]connector.Offer // by source, the last offer
	backlog map[string][]string        // by source, the partitions that had a backlog at the last offer
	blocked bool                       // some source may have input that it could not offer

	due         map[string]int64 // outcome.due of the last batch
	waits       []Wait           // of the last plan
	logged      []Wait
	lastClosing time.Time
}

// A draft is a plan with only its input and its times filled in, together with the offers that it was made from.
type draft struct {
	*ledger.Plan
	offers  map[string]connector.Offer
	hasWork bool // it reads records, closes windows or fires timers
	backlog bool // more input can be read after it
}

func (pl *planner) tasks() int { return max(1, pl.slots()) }

// next asks the sources for new input. With known, they offer only input that they have already seen.
func (pl *planner) next(ctx context.Context, known bool) (draft, error) {
	if !known {
		pl.looked = pl.options.Now().UnixMicro()
	}
	offers, err := pl.offers(ctx, known, pl.holds())
	if err != nil {
		return draft{}, err
	}
	p := pl.newPlan()
	for _, s := range pl.sources {
		if splits := offers[s.name].Splits; len(splits) > 0 {
			if pl.progress.Drained {
				return draft{}, fmt.Errorf("%s has new input, but this pipeline was drained and its windows are closed for good; "+
					"use a new checkpoint folder to process the input again", s.name)
			}
			p.Splits[s.name], p.Tasks[s.name] = splits, packTasks(splits, pl.tasks(), pl.keepsOrder(s))
		}
		if s.Properties().Compacted {
			p.Kept = append(p.Kept, s.name)
		}
	}
	p.Drain = pl.options.Until == Drained && len(p.Splits) == 0 && !pl.progress.Drained
	if p.Drain {
		if err := pl.checkEnded(offers); err != nil {
			return draft{}, err
		}
	}
	due := pl.mark(p, offers)
	return draft{Plan: p, offers: offers, hasWork: due || p.Drain || len(p.Splits) > 0, backlog: len(pl.backlog) > 0}, nil
}

// newPlan returns the plan of a next batch that does nothing.
func (pl *planner) newPlan() *ledger.Plan {
	pl.now = pl.options.Now().UnixMicro()
	return &ledger.Plan{
		Format: storage.Format, Batch: pl.progress.Batch + 1, Time: pl.now, Future: pl.now + pl.options.MaxFuture.Microseconds(),
		Splits: map[string][]connector.Split{}, Tasks: map[string][]int{},
		Marks: map[string]operators.Marks{}, Streaks: pl.progress.Streaks, Before: pl.progress.Ending(),
	}
}

// still returns the plan of a batch that reads nothing, and leaves the watermarks where they are.
func (pl *planner) still() *ledger.Plan {
	p := pl.newPlan()
	for _, op := range pl.operators {
		p.Marks[op.id] = op.advance(pl.progress.Mark(op.id), windows.Beginning, p)
	}
	return p
}

// release returns the plan of a batch that reads nothing, and advances only the watermarks of the operators that hold rows in
// time order. It takes the last batch's offers, and returns nil if none of those watermarks would move.
func (pl *planner) release(offers map[string]connector.Offer) *ledger.Plan {
	p, due := pl.newPlan(), false
	stays := func(op *operator) bool { return op.Closed != nil && !op.Waits }
	for i, w := range pl.watermarks(offers, false) {
		op := pl.operators[i]
		if stays(op) || slices.ContainsFunc(op.input.operators, stays) {
			w.Watermark = windows.Beginning
		}
		marks := op.advance(pl.progress.Mark(op.id), w.Watermark, p)
		p.Marks[op.id], due = marks, due || marks.After.Closed > marks.Before.Closed
	}
	if !due {
		return nil
	}
	return p
}

func (pl *planner) offers(ctx context.Context, known bool, holds map[string]map[string]bool) (map[string]connector.Offer, error) {
	tasks := pl.tasks()
	most := cmp.Or(pl.options.BatchRecords, int64(tasks)*mostRecords)
	want := connector.Want{Known: known}
	offers, backlog, offered, blocked := map[string]connector.Offer{}, map[string][]string{}, false, false
	var unreachable string
	for _, s := range pl.sources {
		want.Hold, want.Tasks, want.Records = holds[s.name], tasks, min(most, pl.shareOf(s))
		if pl.keepsOrder(s) {
			want.Tasks = 1
		}
		pl.watchdog.waitFor("the source " + s.name)
		offer, err := s.Offer(ctx, want)
		if err != nil {
			return nil, fmt.Errorf("source %s: %w", s.name, err)
		}
		offers[s.name], offered = offer, offered || len(offer.Splits) > 0
		for _, partition := range offer.Partitions {
			blocked = blocked || partition.Blocked
			if partition.Unreachable {
				unreachable = fmt.Sprintf("the source %s, whose partition %s cannot be reached", s.name, partition.Name)
			}
			if partition.Backlog {
				backlog[s.name] = append(backlog[s.name], partition.Name)
			}
		}
	}
	if !offered && len(holds) > 0 {
		return pl.offers(ctx, known, nil) // the slow partitions have nothing to give after all
	}
	pl.offered, pl.backlog, pl.blocked = offers, backlog, blocked
	pl.watchdog.offered(unreachable)
	return offers, nil
}

// shareOf returns how many records the next batch may read from a source. Sources with a backlog also divide among them the
// shares that the other sources left unused in the last batch, as when one large table is joined to several small ones.
func (pl *planner) shareOf(s *namedSource) int64 {
	share, unused := cmp.Or(pl.records, pl.firstBatch()), int64(0)
	if len(pl.backlog[s.name]) == 0 {
		return share
	}
	for name, offer := range pl.offered {
		left := share
		for _, split := range offer.Splits {
			left -= cmp.Or(split.Records, share)
		}
		if len(pl.backlog[name]) == 0 {
			unused += max(0, left)
		}
	}
	return share + unused/int64(len(pl.backlog))
}

// keepsOrder reports whether a source's records go straight to a sink in which the last row of a key wins. Tasks publish in any
// order, so each of the source's partitions must then be read by a single task.
func (pl *planner) keepsOrder(s *namedSource) bool {
	return slices.ContainsFunc(pl.outputs, func(o *output) bool {
		return slices.ContainsFunc(o.direct, func(r *reader) bool { return r.source == s }) && o.properties.Upserts
	})
}

// holds returns, by source, the backlogged partitions that are far ahead in event time of the slowest partition that feeds the
// same operator. Reading them would only add to state that cannot be freed yet.
func (pl *planner) holds() map[string]map[string]bool {
	holds := map[string]map[string]bool{}
	for _, op := range pl.operators {
		if op.Closed == nil {
			continue
		}
		slowest := windows.End
		for _, c := range op.input.eventClocks() {
			slowest = min(slowest, pl.progress.Clock(c.clock()).Slowest(pl.backlog[c.source.name]))
		}
		for _, c := range op.input.eventClocks() {
			source := c.source.name
			if c.eventTime.Unordered { // the watermark waits for all of its backlog
				continue
			}
			for _, partition := range pl.backlog[source] {
				if p, known := pl.progress.Clock(c.clock())[partition]; known && p.Max > windows.Add(slowest, maxLead) {
					if holds[source] == nil {
						holds[source] = map[string]bool{}
					}
					holds[source][partition] = true
				}
			}
		}
	}
	return holds
}

func (pl *planner) checkEnded(offers map[string]connector.Offer) error {
	for _, s := range pl.sources {
		for _, p := range offers[s.name].Partitions {
			if p.Blocked {
				return fmt.Errorf("cannot drain yet: %s (%s) has input that is still being written, or cannot be reached", s.name, p.Name)
			}
		}
	}
	return nil
}

// batchBytes is how much memory one batch may hold, in shuffles, changes and results.
func (pl *planner) batchBytes() int64 {
	each := int64(bytesPerTask)
	if len(pl.operators) > 0 && !slices.ContainsFunc(pl.operators, func(op *operator) bool { return !op.SmallBatches }) {
		each /= 4
	}
	return min(pl.rc.Memory().Limit()/16, int64(pl.tasks())*each)
}

// firstBatch returns how many records to read before it is known how much memory each takes.
func (pl *planner) firstBatch() int64 {
	const guessedBytes, least = 2 << 10, 4_000
	return min(int64(pl.tasks())*firstRecords, max(least, pl.batchBytes()/guessedBytes))
}

// resize fits the next batch to the memory that a record took in this one.
func (pl *planner) resize(done *outcome) {
	if done.Read > 0 {
		fit := pl.batchBytes() / (done.held/done.Read + 1) / int64(len(pl.sources))
		pl.records = max(1, min(fit, max(pl.records, growth*done.Read, firstRecords)))
	}
}
