package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

const (
	// A task reads firstRecords in the first batch. Each later one is up to growth times the
	// one before, as far as memory and mostRecords allow.
	firstRecords, growth, mostRecords = 16_000, 16, 3_000_000
	bytesPerTask                      = 128 << 20
	// In a backlog, a partition waits once it is this far ahead of the slowest.
	maxLead = 10 * time.Minute
)

// nextPlan asks the sources what is new. The plan is nil if there is nothing to
// read and no window to close. Known limits it to the input seen before.
func (l *loop) nextPlan(ctx context.Context, known bool) (p *ledger.Plan, backlog bool, err error) {
	l.watchdog.waitFor("the lookup tables")
	l.refreshTables(ctx)
	defer l.lag.hold()()
	if !known {
		l.looked = l.options.Now().UnixMicro()
	}
	offers, err := l.offers(ctx, known, l.holds())
	if err != nil {
		return nil, false, err
	}
	now := l.options.Now().UnixMicro()
	p = &ledger.Plan{
		Format: storage.Format, Batch: l.progress.Batch + 1, Time: now, Future: now + l.options.MaxFuture.Microseconds(),
		Program: l.program, Partitions: l.start.Partitions, Tables: l.tables,
		Splits: map[string][]connector.Split{}, Tasks: map[string][]int{},
		Marks: map[string]operators.Marks{}, Streaks: l.progress.Streaks, Before: l.progress.Ending(),
	}
	if l.last != nil {
		p.Before = &l.last.Completion
	}
	for _, s := range l.sources {
		if splits := offers[s.name].Splits; len(splits) > 0 {
			p.Splits[s.name], p.Tasks[s.name] = splits, packTasks(splits, max(1, l.scheduler.Slots()), l.keepsOrder(s))
			if l.progress.Drained {
				return nil, false, fmt.Errorf("%s has new input, but this pipeline was drained and its windows are closed for good; "+
					"use a new checkpoint folder to process the input again", s.name)
			}
		}
		if s.Properties().Compacted {
			p.Kept = append(p.Kept, s.name)
		}
		backlog = backlog || len(l.backlog[s.name]) > 0
	}
	if l.options.Until == Drained && len(p.Splits) == 0 && !l.progress.Drained {
		if p.Drain, err = true, l.checkEnded(offers); err != nil {
			return nil, false, err
		}
	}
	if due := l.mark(p, offers); !due && !p.Drain && len(p.Splits) == 0 && !l.owesBatch() {
		return nil, false, nil
	}
	return p, backlog, nil
}

func (l *loop) offers(ctx context.Context, known bool, holds map[string]map[string]bool) (map[string]connector.Offer, error) {
	tasks := max(1, l.scheduler.Slots())
	most := cmp.Or(l.options.BatchRecords, int64(tasks)*mostRecords)
	want := connector.Want{Records: min(most, cmp.Or(l.records, int64(tasks)*firstRecords)), Tasks: tasks, Known: known}
	offers, backlog, offered, blocked := map[string]connector.Offer{}, map[string][]string{}, false, false
	var unreachable string
	for _, s := range l.sources {
		if want.Hold, want.Tasks = holds[s.name], tasks; l.keepsOrder(s) {
			want.Tasks = 1
		}
		l.watchdog.waitFor("the source " + s.name)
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
		return l.offers(ctx, known, nil) // the slow partitions have nothing to give after all
	}
	l.backlog, l.blocked = backlog, blocked
	l.watchdog.offered(unreachable)
	return offers, nil
}

// keepsOrder reports whether a source's records go straight to a sink in which the last row of a
// key wins. Tasks publish in any order, so a partition must then not be cut among several.
func (l *loop) keepsOrder(s *namedSource) bool {
	return slices.ContainsFunc(l.outputs, func(o *output) bool {
		return o.properties().Upserts && slices.ContainsFunc(o.direct, func(r *reader) bool { return r.source == s })
	})
}

// holds returns, by source, the partitions of a backlog that are far ahead of the slowest one that
// feeds the same operator. Reading them would only add to state that cannot be freed yet.
func (l *loop) holds() map[string]map[string]bool {
	holds := map[string]map[string]bool{}
	for _, op := range l.operators {
		if op.Closed == nil {
			continue
		}
		slowest := windows.End
		for _, c := range op.input.clocks {
			slowest = min(slowest, l.progress.Clock(c.clock()).Slowest(l.backlog[c.source.name]))
		}
		for _, c := range op.input.clocks {
			source := c.source.name
			for _, partition := range l.backlog[source] {
				if p, known := l.progress.Clock(c.clock())[partition]; known && p.Max > windows.Add(slowest, maxLead) {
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

// clockOf returns the first event time that a source is read by, or nil.
func (l *loop) clockOf(s *namedSource) windows.Clock {
	if at := slices.IndexFunc(l.readers, func(r *reader) bool { return r.source == s && r.eventTime != nil }); at >= 0 {
		return l.progress.Clock(l.readers[at].clock())
	}
	return nil
}

func (l *loop) checkEnded(offers map[string]connector.Offer) error {
	for _, s := range l.sources {
		for _, p := range offers[s.name].Partitions {
			if p.Blocked {
				return fmt.Errorf("cannot drain yet: %s (%s) has input that is still being written, or cannot be reached", s.name, p.Name)
			}
		}
	}
	return nil
}

// batchBytes is how much memory one batch may hold, in shuffles, changes and results.
func (l *loop) batchBytes() int64 {
	return min(l.rc.Memory().Limit()/16, int64(max(1, l.scheduler.Slots()))*bytesPerTask)
}

// resize fits the next batch to the memory that a record took in this one.
func (l *loop) resize(done *outcome) {
	if done.Read > 0 {
		fit := l.batchBytes() / (done.held/done.Read + 1) / int64(len(l.sources))
		l.records = max(1, min(fit, max(l.records, growth*done.Read, firstRecords)))
	}
}
