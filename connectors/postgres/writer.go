package postgres

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"github.com/streamd/streamd/connectors/internal/deliver"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// copyBytes is how many bytes of rows are buffered before a COPY, when no row can be rejected by itself.
const copyBytes = 1 << 20

// savepointBytes is how many bytes of rows are appended under one savepoint. They stay in memory until it is released.
const savepointBytes = 16 << 20

// writer is one attempt at a partition. For an append, it copies the rows into the target. For an upsert, it puts them in its
// receipt, and first tries in the stage any rows that the table might refuse.
type writer struct {
	ctx         context.Context
	sink        *sink
	out         connector.Output
	batch, slot int64

	conn      session // none before the first row
	target    target
	staging   *staging
	statement string
	published bool // another attempt has published the partition
	rows      deliver.Rows
	receipt   []byte

	// One savepoint serves many runs of rows, because a transaction with more than 64 subtransactions
	// slows every session of the server.
	hasSavepoint bool
	unreleased   []byte // the rows appended since the savepoint, which a refusal rolls back too
}

func (w *writer) begin() (err error) {
	w.Abort()
	w.conn, err = w.sink.acquire(w.ctx)
	if err != nil {
		return err
	}
	t, err := w.sink.target(w.conn, w.out)
	if err != nil {
		return err
	}
	w.target, w.staging = t, t.newStaging(w.out.Schema, t.written)
	w.statement = t.copyInto(t.name)
	if t.staged {
		w.statement = t.appendThroughStage()
		if err := w.conn.makeStage(t); err != nil {
			return err
		}
	}
	if w.sink.keyed() {
		w.statement = t.copyInto(stage)
		return w.conn.exec("BEGIN") // so that the stage is emptied only once
	}
	last, err := markers{w.conn, t, w.out}.claim(w.slot, w.batch)
	w.published, w.receipt = last == w.batch, []byte("appended")
	return err
}

func (w *writer) Write(b *record.Batch) error { return w.sink.about(w.write(b)) }

// connect begins the attempt on the server, unless that is done.
func (w *writer) connect() error {
	if w.conn.PgConn != nil {
		return nil
	}
	return w.sink.persist(w.ctx, w.begin)
}

func (w *writer) write(b *record.Batch) error {
	if b.Len == 0 {
		return nil
	}
	err := w.connect()
	if err != nil || w.published {
		return err
	}
	origin := b.Origin
	if w.sink.keyed() && w.target.surelyStages(b, w.target.written) {
		origin = record.Origin{}
	}
	// A row can be rejected only during this call, so rows with a known origin are sent now and are not buffered.
	if origin.Known() {
		if err := w.flush(record.Origin{}); err != nil {
			return err
		}
	}
	staged := w.staging.pick(b)
	for row := range b.Len {
		w.rows.Data = w.staging.appendLine(w.rows.Data, staged, row)
		w.rows.End()
	}
	if origin.Known() || len(w.rows.Data) >= copyBytes {
		return w.flush(origin)
	}
	return nil
}

func (w *writer) flush(origin record.Origin) error {
	defer w.rows.Reset()
	switch {
	case w.rows.Len() == 0:
		return nil
	case origin.Known():
		return deliver.Sift(0, w.rows.Len(), origin, func(from, to int) error { return w.try(w.rows.Span(from, to)) })
	case w.sink.keyed():
		w.receipt = append(w.receipt, w.rows.Data...)
		return nil
	case w.hasSavepoint:
		return w.try(w.rows.Data)
	}
	return w.copy(w.rows.Data, w.statement)
}

// try copies rows. If the server refuses them, the rows that were copied earlier still stay.
func (w *writer) try(rows []byte) error {
	err := w.tryCopy(rows, w.statement)
	switch {
	case err == nil && w.sink.keyed():
		w.receipt = append(w.receipt, rows...)
	case err == nil && len(w.unreleased)+len(rows) >= savepointBytes:
		return w.releaseSavepoint()
	case err == nil:
		w.unreleased = append(w.unreleased, rows...)
	case isRefusal(err) && len(w.unreleased) > 0:
		return cmp.Or(w.appendAgain(), err)
	}
	return err
}

// tryCopy copies rows, and rolls back to the savepoint if they are refused.
func (w *writer) tryCopy(rows []byte, statement string) error {
	if !w.hasSavepoint {
		statement, w.hasSavepoint = "SAVEPOINT try; "+statement, true
	}
	err := w.copy(rows, statement)
	if isRefusal(err) {
		return cmp.Or(w.conn.exec("ROLLBACK TO try"), err)
	}
	return err
}

// appendAgain copies the rows that a rollback to the savepoint undid. It then releases the savepoint, so that the next rollback does
// not undo them again.
func (w *writer) appendAgain() error {
	err := w.copy(w.unreleased, w.statement)
	if isRefusal(err) { // Another session has written a row that conflicts. The next attempt finds which.
		return connector.Retry(errors.New(err.Error()))
	}
	if err != nil {
		return err
	}
	return w.releaseSavepoint()
}

func (w *writer) releaseSavepoint() error {
	w.hasSavepoint, w.unreleased = false, w.unreleased[:0]
	return w.conn.exec("RELEASE try")
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[deliver.Refusal](err)
	return refused
}

func (w *writer) copy(rows []byte, statement string) error {
	_, err := w.conn.CopyFrom(w.ctx, bytes.NewReader(rows), statement)
	return w.target.classify(err)
}

func (w *writer) Finish() ([]byte, error) {
	defer w.Abort()
	err := w.flush(record.Origin{})
	if err == nil && w.conn.PgConn != nil && w.conn.TxStatus() != 'I' {
		err = w.conn.exec("COMMIT")
	}
	return w.receipt, w.sink.about(err)
}

func (w *writer) Abort() {
	if w.conn.PgConn != nil {
		w.sink.release(w.conn)
		w.conn.PgConn = nil
	}
}
