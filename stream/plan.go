package stream

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

const (
	recordsPerTask = 500_000
	// In a backlog, a partition waits once it is this far ahead of the slowest.
	maxLead = 10 * time.Minute
)

// nextPlan asks the sources what is new. The plan is nil if there is nothing to
// read and no window to close. Known limits it to the input seen before.
func (l *loop) nextPlan(ctx context.Context, known bool) (p *plan, backlog bool, err error) {
	offers, err := l.offers(ctx, known)
	if err != nil {
		return nil, false, err
	}
	now := l.options.Now().UnixMicro()
	p = &plan{
		Batch: l.progress.Batch + 1, Time: now, Future: now + l.options.MaxFuture.Microseconds(),
		Program: l.program, Partitions: l.start.Partitions, Tables: l.tables,
		Splits: map[string][]Split{}, Marks: map[string]operators.Marks{}, Streaks: l.progress.Streaks, Before: l.last,
	}
	for _, s := range l.sources {
		if splits := offers[s.name].Splits; len(splits) > 0 {
			if p.Splits[s.name] = splits; l.progress.Drained {
				return nil, false, fmt.Errorf("%s has new input, but this pipeline was drained and its windows are closed for good; "+
					"use a new checkpoint folder to process the input again", s.name)
			}
		}
		backlog = backlog || len(l.backlog[s.name]) > 0
	}
	if l.options.Until == Drained && len(p.Splits) == 0 && !l.progress.Drained {
		if p.Drain, err = true, l.checkEnded(offers); err != nil {
			return nil, false, err
		}
	}
	if closes := l.mark(p, offers); !closes && !p.Drain && len(p.Splits) == 0 {
		return nil, false, nil
	}
	return p, backlog, nil
}

func (l *loop) offers(ctx context.Context, known bool) (map[string]Offer, error) {
	tasks := max(1, l.scheduler.Slots())
	want := Want{Records: cmp.Or(l.options.BatchRecords, int64(tasks)*recordsPerTask), Tasks: tasks, Known: known}
	offers, backlog := map[string]Offer{}, map[string][]string{}
	for _, s := range l.sources {
		want.Hold = nil
		if at := slices.IndexFunc(l.readers, func(r *reader) bool { return r.source == s.name && r.eventTime != nil }); at >= 0 {
			want.Hold = l.progress.clock(l.readers[at].clock()).Ahead(l.backlog[s.name], maxLead)
		}
		offer, err := s.Offer(ctx, want)
		if err == nil && len(offer.Splits) == 0 && len(want.Hold) > 0 {
			want.Hold = nil // the slow partitions have nothing to give after all
			offer, err = s.Offer(ctx, want)
		}
		if err != nil {
			return nil, fmt.Errorf("source %s: %w", s.name, err)
		}
		offers[s.name] = offer
		for _, partition := range offer.Partitions {
			if partition.Backlog {
				backlog[s.name] = append(backlog[s.name], partition.Name)
			}
		}
	}
	l.backlog = backlog
	return offers, nil
}

func (l *loop) checkEnded(offers map[string]Offer) error {
	for _, s := range l.sources {
		for _, p := range offers[s.name].Partitions {
			if p.Blocked {
				return fmt.Errorf("cannot drain yet: %s (%s) has input that is still being written, or cannot be reached", s.name, p.Name)
			}
		}
	}
	return nil
}

// mark fills in which windows the batch closes, and reports whether there are any.
func (l *loop) mark(p *plan, offers map[string]Offer) (closes bool) {
	for _, op := range l.operators {
		if op.window == nil {
			continue
		}
		watermark := windows.End
		for i := 0; i < len(op.readers) && !p.Drain; i++ {
			watermark = min(watermark, l.watermark(op.readers[i], offers[op.readers[i].source], p.Time))
		}
		closed, ok := l.progress.Closed[op.id]
		if !ok {
			closed = windows.Beginning
		}
		marks := operators.Marks{Closed: closed, Closing: max(closed, op.window.Closed(watermark))}
		p.Marks[op.id], closes = marks, closes || marks.Closing > marks.Closed
	}
	return closes
}

// watermark follows from the batches that are done, and from which partitions have more.
func (l *loop) watermark(r *reader, offer Offer, now int64) int64 {
	offered := map[string]bool{}
	for _, s := range offer.Splits {
		offered[s.Partition] = true
	}
	partitions := make([]windows.Partition, len(offer.Partitions))
	for i, p := range offer.Partitions {
		partitions[i] = windows.Partition{Name: p.Name, Pending: offered[p.Name] || p.Backlog || p.Blocked, Held: p.Unordered && p.Backlog}
	}
	t := l.progress.clock(r.clock()).Time(partitions, now, l.options.Idle)
	if t == windows.Beginning {
		return t
	}
	return t - r.eventTime.Delay.Microseconds()
}
