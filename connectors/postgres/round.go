package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/streamd/streamd/stream/connector"
)

// nextRound returns the input that can be read now.
func (f *follower) nextRound(ctx context.Context, want connector.Want) (*round, error) {
	sources := len(f.sub.sources)
	r := &round{offers: make([]connector.Offer, sources), after: make([]position, sources), offered: make([]bool, sources), advanced: make([]bool, sources)}
	err := f.choose(ctx, r, want)
	if err != nil || r.batch == nil {
		return r, err
	}
	// The batch is closed, so the receiver leaves it alone.
	for i, feed := range f.feeds {
		run := &r.batch.runs[i]
		if run.count() == 0 {
			continue
		}
		r.after[i].LSN = r.batch.end
		err = feed.encodeRun(ctx, run, r.batch.end-1)
		if err == nil {
			r.offers[i].Splits, err = splitsOf(cutRanges("changes from "+r.batch.first.String(), run.pieces, 0, run.count(), want.Tasks), r.after[i])
		}
		if err != nil {
			return nil, err
		}
	}
	return r, nil
}

// choose fills a round with a batch of changes, or with the next part of the snapshots, or with nothing.
func (f *follower) choose(ctx context.Context, r *round, want connector.Want) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.wanted = want.Records
	f.awaitInput(ctx)
	if f.err != nil {
		return f.err
	}
	if !want.Known || f.sub.horizon == 0 {
		f.sub.horizon = max(f.received, f.backlogEnd)
	}
	for i := 0; f.started && i < len(f.feeds); i++ {
		r.after[i] = f.feeds[i].position
	}
	due := f.dueSnapshots()
	switch {
	case len(due) > 0:
		err = f.offerSnapshots(r, due, want)
	case len(f.batches) > 0 && f.canClose(f.batches[0]) && f.batches[0].first < f.sub.horizon:
		r.batch, f.batches[0].closed = f.batches[0], true
	}
	for i := range r.offers {
		r.offers[i].Partitions = []connector.Partition{f.partition(i, r)}
	}
	return err
}

// offerWait is how long one offer waits for input that is on its way. A bounded run, as under --once, waits without a limit.
const offerWait = time.Second

// awaitInput waits for a snapshot or a backlog. It does not give up while the slot waits for open
// transactions, so that the pipeline shows as stalled if one of them never ends.
func (f *follower) awaitInput(ctx context.Context) {
	if f.sub.first.run.Bounded {
		_ = f.await(ctx, func() bool { return f.err != nil || f.isReady() })
		return
	}
	_ = f.await(ctx, func() bool { return f.err != nil || f.away || f.feeds != nil })
	ctx, cancel := context.WithTimeout(ctx, offerWait)
	defer cancel()
	_ = f.await(ctx, func() bool { return f.err != nil || f.away || f.isReady() })
}

// isReady reports whether waiting would not add to an offer.
func (f *follower) isReady() bool {
	switch {
	case !f.started:
		return false
	case len(f.dueSnapshots()) > 0:
		return true
	case len(f.batches) > 0:
		b := f.batches[0]
		return f.canClose(b) && (b.closed || b.isFull(f.wanted) || f.received >= f.backlogEnd)
	}
	return f.received >= f.backlogEnd
}

func (f *follower) canClose(b *changeBatch) bool { return b.closed || f.received >= b.joinUntil }

// dueSnapshots returns the feeds whose snapshots come before any transaction that is still to be read.
func (f *follower) dueSnapshots() (due []int) {
	next := f.received
	if len(f.batches) > 0 {
		next = f.batches[0].first
	}
	for i := 0; f.started && i < len(f.feeds); i++ {
		if f.feeds[i].inSnapshot() && f.feeds[i].position.LSN <= next {
			due = append(due, i)
		}
	}
	return due
}

// offerSnapshots offers some rows of every due table, so that the first batch makes all their positions durable.
func (f *follower) offerSnapshots(r *round, due []int, want connector.Want) (err error) {
	for _, i := range due {
		feed := f.feeds[i]
		var ranges []splitRange
		run := "snapshot at " + feed.position.LSN.String()
		if feed.fresh && feed.replaces {
			truncate := piece{Block: encodeBlock(feed.table.fields, recordHead{kind: recordTruncate}.append(nil)), Records: 1}
			ranges = cutRanges("before the "+run, []piece{truncate}, 0, 1, 1)
		}
		from, rows := recordsIn(feed.manifest)-feed.position.Unread, min(feed.position.Unread, want.Records)
		r.after[i].Unread -= rows
		r.offers[i].Splits, err = splitsOf(append(ranges, cutRanges(run, feed.manifest, from, from+rows, want.Tasks)...), r.after[i])
		if err != nil {
			return err
		}
	}
	return nil
}

// partition describes the input that a source still has after the round.
func (f *follower) partition(source int, r *round) connector.Partition {
	p := connector.Partition{Name: f.sub.slot, Retained: f.slot.retained, Lag: f.lag(source), Unreachable: f.away, Blocked: !f.isReady()}
	if !f.started {
		return p
	}
	p.Lag -= f.feeds[source].position.Unread - r.after[source].Unread
	if r.batch != nil {
		p.Lag -= r.batch.counts[source]
	}
	inSnapshot := slices.ContainsFunc(r.after, func(after position) bool { return after.Unread > 0 })
	moreBatches := slices.ContainsFunc(f.batches, func(b *changeBatch) bool { return b != r.batch })
	wasFull := r.batch != nil && r.batch.isFull(f.wanted)
	p.Backlog = inSnapshot || moreBatches || wasFull || f.received < f.backlogEnd
	p.Unordered = r.after[source].Unread > 0
	return p
}

// lag estimates how many records a source has beyond its position. For the WAL that has not arrived, it assumes as many records per
// byte as in the WAL that has.
func (f *follower) lag(source int) int64 {
	if f.feeds == nil {
		return 0
	}
	feed := f.feeds[source]
	if !f.started {
		return feed.copied.Load()
	}
	records := feed.position.Unread
	for _, b := range f.batches {
		records += b.counts[source]
	}
	if f.slot.end > f.received && f.received > f.first {
		records += int64(float64(feed.arrived) * float64(f.slot.end-f.received) / float64(f.received-f.first))
	}
	return records
}

// finishRound moves past a round whose batch is done.
func (f *follower) finishRound(r *round) {
	f.update(func() {
		for i, offer := range r.offers {
			if len(offer.Splits) == 0 {
				continue
			}
			feed := f.feeds[i]
			feed.position.LSN, feed.position.Unread, feed.fresh = r.after[i].LSN, r.after[i].Unread, false
		}
		if r.batch != nil {
			f.batches = slices.Delete(f.batches, 0, 1)
		}
	})
}
