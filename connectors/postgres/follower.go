package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/errgroup"

	"github.com/streamd/streamd/internal/retry"
)

// A follower receives a slot's changes in the background, and gathers whole transactions into batches. It lasts
// as long as one replication session. After any failure its subscription makes another from the sources' positions.
type follower struct {
	sub    *subscription
	cancel context.CancelFunc
	ended  chan struct{}
	reply  chan struct{} // the server wants a status

	mu      sync.Mutex
	changed chan struct{} // closed and replaced when any of the following changes
	feeds   []*feed       // by source; nil until the slot exists
	started bool          // the snapshots are in the spool, and changes are arriving
	away    bool          // the last attempt to start could not reach the server
	err     error

	received   lsn // every transaction before it has arrived
	backlogEnd lsn // the end of the WAL when the follower started
	batches    []*changeBatch
	wanted     int64 // how many records the engine wants in a batch
	slot       slotState
	first      lsn // the first value of received
}

// A changeBatch is a series of whole transactions. The follower keeps it until the engine's batch that reads it is done.
type changeBatch struct {
	first, end lsn // the commit of the first transaction, and the end of the last
	runs       []recordRun
	counts     []int64 // of the records in each run
	records    int64
	closed     bool // no more transactions may join it
	// joinUntil keeps the batch open until every transaction before that point has joined it.
	joinUntil lsn
}

// mostBatchPieces bounds a batch of wide rows, since the engine asks only for a number of records.
const mostBatchPieces = 64

func (b *changeBatch) isFull(wanted int64) bool {
	return b.records >= wanted || slices.ContainsFunc(b.runs, func(r recordRun) bool { return len(r.pieces) >= mostBatchPieces })
}

// newFollower starts a follower after a delay. The follower outlives ctx, and keeps only its values, through which it reports its waits.
func newFollower(ctx context.Context, s *startup, wanted int64, delay time.Duration) *follower {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	f := &follower{
		sub: s.subscription, cancel: cancel, wanted: wanted,
		ended: make(chan struct{}), reply: make(chan struct{}, 1), changed: make(chan struct{}),
	}
	go func() {
		defer close(f.ended)
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
		run := f.follow
		if s.rebuilds() {
			run = f.copyForRebuild
		}
		err := run(ctx, s)
		f.update(func() { f.err = err })
	}()
	return f
}

func (f *follower) stop() {
	f.cancel()
	<-f.ended
}

func (f *follower) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	f.notify()
}

func (f *follower) notify() {
	close(f.changed)
	f.changed = make(chan struct{})
}

// await returns once a condition holds or ctx ends. The caller holds the mutex, which await releases while it waits.
func (f *follower) await(ctx context.Context, condition func() bool) error {
	for !condition() && ctx.Err() == nil {
		changed := f.changed
		f.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		f.mu.Lock()
	}
	return ctx.Err()
}

// start runs the startup, and retries for as long as the server is unreachable.
func (f *follower) start(ctx context.Context, s *startup) (stream session, err error) {
	err = f.sub.first.persist(ctx, func() (err error) {
		stream, err = s.start(ctx, func() { f.update(func() { f.feeds, f.slot, f.away = s.feeds, s.slot, false }) })
		if isPassing(err) {
			f.update(func() { f.away = true })
			f.sub.closeIdle()
		}
		return err
	})
	return stream, err
}

func (f *follower) follow(ctx context.Context, s *startup) error {
	first := f.sub.first
	stream, err := f.start(ctx, s)
	if err != nil {
		return err
	}
	defer stream.Conn().Close()
	var backlogEnd lsn
	err = first.once(ctx, func(c session) (err error) {
		backlogEnd, err = c.markLog()
		return err
	})
	if err != nil {
		return first.about(err)
	}
	f.update(func() { f.started, f.received, f.first, f.backlogEnd = true, s.from(), s.from(), backlogEnd })

	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return f.receive(groupCtx, stream) })
	group.Go(func() error { return f.watch(groupCtx) })
	group.Go(func() error {
		r := &reporter{follower: f, stream: stream, notes: s.notes, confirmed: s.slot.confirmed}
		return r.run(groupCtx)
	})
	return group.Wait()
}

// receive reads the session until the server ends it, which the reporter asks for once ctx has ended.
func (f *follower) receive(ctx context.Context, stream session) error {
	a := &assembler{follower: f, routes: map[uint32][]*route{}, described: map[uint32]bool{}, runs: make([]recordRun, len(f.feeds))}
	for {
		message, err := stream.Frontend().Receive()
		if err != nil {
			return f.sub.first.about(classify(err))
		}
		switch m := message.(type) {
		case *pgproto3.CopyData:
			if ctx.Err() == nil {
				err = f.handle(ctx, a, m.Data)
			}
		case *pgproto3.ErrorResponse:
			err = f.sub.first.about(f.diagnose(ctx, pgconn.ErrorResponseToPgError(m)))
		case *pgproto3.CommandComplete, *pgproto3.CopyDone:
			err = f.sub.first.about(retry.Passing{Err: errors.New("the server has ended replication")})
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
	}
}

// diagnose classifies an error on the replication session. If the slot or a table turns out to be lost, it marks the error as
// transient, so that the next follower's startup reports the real cause.
func (f *follower) diagnose(ctx context.Context, answer *pgconn.PgError) error {
	if f.checkSlotAndTables(ctx) != nil {
		return retry.Passing{Err: answer}
	}
	return classify(answer)
}

func (f *follower) handle(ctx context.Context, a *assembler, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	switch data[0] {
	case pglogrepl.XLogDataByteID:
		logged, err := pglogrepl.ParseXLogData(data[1:])
		if err != nil {
			return err
		}
		return a.handle(ctx, logged.WALData)
	case pglogrepl.PrimaryKeepaliveMessageByteID:
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		if err == nil && a.commit == 0 {
			f.update(func() { f.received = max(f.received, keepalive.ServerWALEnd) })
		}
		if keepalive.ReplyRequested && len(f.reply) == 0 {
			f.reply <- struct{}{}
		}
		return err
	}
	return nil
}

// addTransaction moves a transaction's records to the open batch. It waits while there are two closed batches, which bounds the
// memory: the engine is reading the first, and the second is ready.
func (f *follower) addTransaction(ctx context.Context, runs []recordRun, commit, end, joinUntil lsn) error {
	var records int64
	for i := range runs {
		records += runs[i].count()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.notify()
	if records == 0 {
		f.received = max(f.received, end)
		return nil
	}
	b := f.openBatch()
	if b != nil && f.endsBefore(b, commit) {
		b.closed = true
		f.notify()
	}
	err := f.await(ctx, func() bool { return len(f.batches) < 2 || f.openBatch() != nil })
	if err != nil {
		return err
	}
	b = f.openBatch()
	if b == nil {
		b = &changeBatch{first: commit, runs: make([]recordRun, len(runs)), counts: make([]int64, len(runs))}
		f.batches = append(f.batches, b)
	}
	for i, feed := range f.feeds {
		b.counts[i] += runs[i].count()
		feed.arrived += runs[i].count()
		err := feed.moveRun(ctx, &b.runs[i], &runs[i], commit)
		if err != nil {
			f.err = err // set under the lock, so that no round is cut from half of the transaction
			return err
		}
	}
	b.end, b.records, b.joinUntil = end, b.records+records, max(b.joinUntil, joinUntil)
	f.received = max(f.received, end)
	return nil
}

func (f *follower) openBatch() *changeBatch {
	if len(f.batches) == 0 || f.batches[len(f.batches)-1].closed {
		return nil
	}
	return f.batches[len(f.batches)-1]
}

// endsBefore reports whether a transaction must go into the next batch. A table's snapshot goes between
// the transactions before it and those after, so that every batch leaves all the tables at one point.
func (f *follower) endsBefore(b *changeBatch, commit lsn) bool {
	crossesSnapshot := slices.ContainsFunc(f.feeds, func(feed *feed) bool {
		return feed.inSnapshot() && b.first < feed.position.LSN && feed.position.LSN <= commit
	})
	return crossesSnapshot || b.isFull(f.wanted) && commit >= b.joinUntil
}

// watch polls the slot and the tables, since DDL is not replicated. It polls every second, or less often if there are so many tables
// that polling would keep the server busy.
func (f *follower) watch(ctx context.Context) error {
	for {
		began := time.Now()
		err := f.checkSlotAndTables(ctx)
		if err != nil {
			return err
		}
		select {
		case <-time.After(min(max(time.Second, 20*time.Since(began)), 30*time.Second)):
		case <-ctx.Done():
			return nil
		}
	}
}

func (f *follower) checkSlotAndTables(ctx context.Context) error {
	var slot slotState
	err := f.sub.first.once(ctx, func(c session) (err error) {
		slot, err = c.describeSlot(f.sub.slot)
		return err
	})
	if err != nil {
		return f.sub.first.about(err)
	}
	f.update(func() { f.slot = slot })
	if slot.loss() != nil {
		return lossError{f.sub.first, slot.loss()}
	}
	for _, feed := range f.feeds {
		err := f.verify(ctx, feed)
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) shapeOf(feed *feed) tableShape {
	f.mu.Lock()
	defer f.mu.Unlock()
	return feed.position.Shape
}

// verify compares a table with its stored shape, and returns a lossError if changes were missed. Otherwise it updates the shape,
// which may have new partitions, wider columns or new enum labels.
func (f *follower) verify(ctx context.Context, feed *feed) error {
	feed.verifying.Lock()
	defer feed.verifying.Unlock()
	source, before := feed.source, position{Slot: f.sub.slot, Shape: f.shapeOf(feed)}
	var now tableShape
	var loss error
	err := source.once(ctx, func(c session) error {
		t, err := c.describeFollowed(source.Table, feed.table.fields, source.key)
		if err == nil {
			now, loss, err = source.compare(c, f.sub.server, t, before)
		}
		return err
	})
	switch {
	case err != nil:
		return source.about(err)
	case loss != nil:
		return lossError{source, loss}
	}
	f.update(func() { feed.position.Shape = now })
	if len(feed.converter.evaluations) > 0 && !slices.Equal(now.Columns, before.Shape.Columns) {
		return source.about(retry.Passing{Err: fmt.Errorf("a column of %s has been widened", feed.table.name)}) // a new follower builds a new converter
	}
	return nil
}
