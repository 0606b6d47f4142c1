package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/streamd/streamd/internal/retry"
	"github.com/streamd/streamd/internal/storage"
)

// A feed is a follower's state for one table.
type feed struct {
	source    *changeSource
	table     followedTable
	converter *converter
	origin    lsn          // the source's position when the follower was made
	from      lsn          // the feed skips the transactions before this
	manifest  []piece      // the snapshot's pieces, while some rows are unread
	copied    atomic.Int64 // how many rows of a snapshot have been copied
	verifying sync.Mutex   // held while the table is compared with its shape

	// Once the follower has started, its mutex guards these.
	position position // after the last batch that is done, or before a new snapshot
	fresh    bool     // the table has or needs a new snapshot, and no batch has read from that yet
	arrived  int64    // how many changes have been received
	replaces bool     // the new snapshot replaces rows from an earlier one
}

func (f *feed) inSnapshot() bool { return f.fresh || f.position.Unread > 0 }

// A recordRun is a sequence of one table's records: first the records in pieces, and then the records in data.
type recordRun struct {
	pieces  []piece
	data    []byte
	records int64 // in data
}

func (r *recordRun) count() int64 { return recordsIn(r.pieces) + r.records }

// encodeRun converts the records in r.data and appends them to r.pieces as a block. The last record committed at the given LSN.
func (f *feed) encodeRun(ctx context.Context, r *recordRun, at lsn) (err error) {
	if r.records == 0 {
		return nil
	}
	data := r.data
	if len(f.converter.evaluations) > 0 {
		err = f.source.withRetries(ctx, func(s session) (err error) {
			data, err = f.converter.evaluate(s, r.data)
			return err
		})
	}
	if err != nil && ctx.Err() == nil {
		return lossError{f.source, fmt.Errorf("the server can no longer convert a value of a change: %w", err)}
	} else if err != nil {
		return err
	}
	p := piece{Block: encodeBlock(f.table.fields, data), Records: r.records}
	if len(p.Block) > inlineBytes || len(r.data) >= blockBytes {
		p, err = f.storeBlock(ctx, p.Block, p.Records, at)
	}
	r.pieces, r.data, r.records = append(r.pieces, p), r.data[:0], 0
	return err
}

func (f *feed) storeBlock(ctx context.Context, block []byte, records int64, at lsn) (piece, error) {
	p := piece{File: f.source.spool.newName(at, f.source.run.Epoch), Records: records}
	return p, storage.Put(ctx, f.source.spool.store, p.File, block)
}

// moveRun moves a transaction's records to the end of a batch's.
func (f *feed) moveRun(ctx context.Context, batch, transaction *recordRun, at lsn) error {
	if len(transaction.pieces) > 0 {
		err := f.encodeRun(ctx, batch, at)
		if err != nil {
			return err
		}
	}
	batch.pieces, batch.data = append(batch.pieces, transaction.pieces...), append(batch.data, transaction.data...)
	batch.records += transaction.records
	*transaction = recordRun{data: transaction.data[:0]}
	if len(batch.data) < blockBytes {
		return nil
	}
	return f.encodeRun(ctx, batch, at)
}

func isPassing(err error) bool {
	_, passing := errors.AsType[retry.Passing](err)
	return passing
}
