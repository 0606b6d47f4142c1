package postgres

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgproto3"
)

// A reporter sends status updates, which tell the server how much WAL the slot may release. It is the only writer on a replication
// session. It keeps reporting while the receiver waits for the engine, so that the server does not time out.
type reporter struct {
	*follower
	stream    session
	notes     *quietNotes
	confirmed lsn // never 0, for which pglogrepl would confirm all that has been received
}

const (
	reportEvery = time.Second
	// farewellWait bounds the last report, and the wait for the server to process it.
	farewellWait = 2 * time.Second
)

// run reports until ctx ends, and then once more, and ends the session.
func (r *reporter) run(ctx context.Context) (err error) {
	for err == nil && ctx.Err() == nil {
		select {
		case <-time.After(reportEvery):
		case <-r.reply:
		case <-ctx.Done():
			continue
		}
		err = r.report(ctx)
	}
	if err != nil && ctx.Err() == nil {
		_ = r.stream.Conn().Close() // closing the socket ends the receiver
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellWait)
	defer cancel()
	// If any of this fails, the slot only keeps its log until the next run.
	_ = r.stream.Conn().SetDeadline(time.Now().Add(farewellWait))
	if r.report(ctx) == nil {
		r.stream.Frontend().Send(&pgproto3.Terminate{})
		_ = r.stream.Frontend().Flush()
	}
	return nil
}

func (r *reporter) report(ctx context.Context) error {
	note, received := r.quietNote()
	if note.Until > r.confirmed {
		keep, err := r.sub.first.run.MustKeep(ctx)
		if err != nil {
			return err
		} else if keep {
			return r.reportReceived(received)
		}
		err = r.notes.write(ctx, note)
		if err != nil {
			return err
		}
		r.confirmed = note.Until
	}
	status := pglogrepl.StandbyStatusUpdate{WALWritePosition: max(received, r.confirmed), WALFlushPosition: r.confirmed, WALApplyPosition: r.confirmed}
	return r.sub.first.about(classify(pglogrepl.SendStandbyStatusUpdate(ctx, r.stream.PgConn, status)))
}

// reportReceived sends a status with no flushed position, which pglogrepl cannot do. A server that is shutting down waits until all
// that it has sent is confirmed as flushed. If the client reports no flushed position, the received position is enough.
func (r *reporter) reportReceived(received lsn) error {
	var status [34]byte // the written, flushed and applied positions, the time, and whether to answer
	status[0] = pglogrepl.StandbyStatusUpdateByteID
	binary.BigEndian.PutUint64(status[1:], uint64(received))
	r.stream.Frontend().Send(&pgproto3.CopyData{Data: status[:]})
	return r.sub.first.about(classify(r.stream.Frontend().Flush()))
}

// quietNote returns how far the slot may move: up to the first transaction whose batch is not done.
func (f *follower) quietNote() (note quietNote, received lsn) {
	f.mu.Lock()
	defer f.mu.Unlock()
	note = quietNote{Until: f.received, Since: map[string]lsn{}}
	if len(f.batches) > 0 {
		note.Until = f.batches[0].first
	}
	for _, feed := range f.feeds {
		if feed.fresh {
			// The slot must stay, since the previous driver may still log a plan with its own, earlier snapshot.
			return quietNote{}, f.received
		}
		note.Since[feed.position.Snapshot] = feed.position.LSN
	}
	return note, f.received
}
