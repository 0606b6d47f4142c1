package engine

import (
	"errors"
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
)

// A task stores its rejected records before its sink publishes the other rows, and nobody knows afterwards which attempt the
// sink has published. If the sink's table is fixed between two attempts, the second attempt would write a record that is listed
// as rejected, and a retry would write it again. So once an attempt has stored a record as rejected, all later attempts
// withhold that record from the sink.

// loadEarlier finds the records of the current split that earlier attempts at the task have rejected. It lists rejected/, which
// may be large, only for the task's first split.
func (r *readTask) loadEarlier() (err error) {
	b, ctx := r.batch, r.task.Context()
	isTasks := func(write *rdd.Action[written]) bool { return write.Node().ID == r.task.Stage() }
	if b.published || !b.plan.Resumed && !r.task.IsRepeat() || !b.built.Load() || !slices.ContainsFunc(b.writes, isTasks) {
		return nil
	}
	if r.storedEarlier == nil {
		files, err := ledger.RejectedSoFar(ctx, b.store, b.plan.Batch)
		if err != nil {
			return err
		}
		r.storedEarlier = &files
	}
	r.rejects.earlier, err = ledger.RejectedEarlier(ctx, b.store, b.plan, *r.storedEarlier, r.rejects.prefix)
	return err
}

// withheld returns the earlier attempts' rejections among the next n records.
func (r *rejects) withheld(n int) map[int32]record.Rejection {
	if len(r.earlier) == 0 {
		return nil
	}
	found := map[int32]record.Rejection{}
	for i := range n {
		if m, stored := r.earlier[r.Read+int64(i)]; stored {
			found[int32(i)] = record.Rejection{Index: i, Reason: m.Reason, Err: errors.New(m.Message)}
		}
	}
	return found
}

// writeRows gives a sink the rows whose records are not withheld, and rejects those that are.
func (o *output) writeRows(w connector.Writer, rows *record.Batch) error {
	if !rows.Origin.Known() || len(rows.Origin.Raw.Withheld) == 0 || o.properties.Withholds {
		return w.Write(rows)
	}
	var passed []int32
	for row := range rows.Len {
		if rows.Origin.IsWithheld(row) {
			rows.Origin.RejectWithheld(row)
		} else {
			passed = append(passed, int32(row))
		}
	}
	if passed == nil {
		return nil
	}
	rest := record.NewBatch(o.schema)
	rest.Take(rows, passed)
	return w.Write(rest)
}
