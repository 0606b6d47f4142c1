package postgres

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"

	"github.com/streamd/streamd/connectors/internal/deliver"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream"
)

// Sink returns a sink that writes a table with COPY, and creates it if it is missing.
//
// Without a key, each task appends its partition in a transaction of its own. With
// one, the last row of a key must win wherever it is in the batch, so tasks hand their
// rows to the driver, which merges them in the order of the partitions.
func Sink(c Config) stream.Sink { return &sink{database: newDatabase(c)} }

type sink struct {
	*database
	out     stream.Output // of the driver
	surveys atomic.Pointer[survey]
}

// survey is the target as a process found it under one driver.
type survey struct {
	target
	epoch int64
}

// Upserts reports whether rows replace those with the same key.
func (s *sink) Upserts(record.Schema) bool { return s.keyed() }

func (s *sink) keyed() bool { return len(s.Key) > 0 }

// PublishesAtCommit is true of an upsert, which is one transaction of the driver's.
func (s *sink) PublishesAtCommit() bool { return s.keyed() }

// Check names each missing column, index and permission, with the statement that mends it.
func (s *sink) Check(ctx context.Context, out stream.Output) error {
	return s.about(s.once(ctx, func(c session) error {
		_, err := c.survey(s.Config, out.Schema)
		return err
	}))
}

func (s *sink) Open(ctx context.Context, out stream.Output, from stream.Resume) error {
	s.out = out
	s.surveys.Store(nil)
	if err := s.once(ctx, s.create); err != nil {
		return s.about(err)
	}
	return s.about(s.persist(ctx, func() error {
		return s.once(ctx, func(c session) error {
			t, err := s.target(c, out)
			if err != nil {
				return err
			}
			return markers{c, t, out}.takeOver(from)
		})
	}))
}

// create makes the tables that are missing. The lock keeps two pipelines from both trying.
func (s *sink) create(c session) error {
	t, err := c.survey(s.Config, s.out.Schema)
	if err != nil || t.definitions(c, s.out.Schema) == "" {
		return err
	}
	if err := c.exec("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s'; " +
		"SELECT pg_advisory_xact_lock(hashtext('" + markerTable + "'))"); err != nil {
		return err
	}
	if t, err = c.survey(s.Config, s.out.Schema); err != nil {
		return err
	}
	if err := c.exec(t.definitions(c, s.out.Schema)); err != nil {
		return err
	}
	if t.oid == "" { // what was written to a table of this name has gone with it
		if _, err := c.query("UPDATE "+t.markers.name+" SET number = 0 WHERE target = $1 AND slot >= 0", t.name); err != nil {
			return err
		}
	}
	return c.exec("COMMIT")
}

func (s *sink) target(c session, out stream.Output) (target, error) {
	if known := s.surveys.Load(); known != nil && known.epoch == out.Epoch {
		return known.target, nil
	}
	t, err := c.survey(s.Config, out.Schema)
	if err == nil {
		s.surveys.Store(&survey{t, out.Epoch})
	}
	return t, err
}

func (s *sink) Begin(ctx context.Context, out stream.Output, batch int64, partition int) (stream.Writer, error) {
	return &writer{ctx: ctx, sink: s, out: out, batch: batch, slot: int64(partition)}, nil
}

// Commit merges an upsert's rows. Appended ones were published by their tasks.
func (s *sink) Commit(ctx context.Context, batch int64, receipts [][]byte) error {
	if !slices.ContainsFunc(receipts, func(rows []byte) bool { return len(rows) > 0 }) {
		return nil
	}
	return s.about(s.persist(ctx, func() error {
		return s.once(ctx, func(c session) error { return s.merge(c, batch, receipts) })
	}))
}

func (s *sink) merge(c session, batch int64, receipts [][]byte) error {
	t, err := s.target(c, s.out)
	if err == nil {
		err = c.makeStage(t)
	}
	if err != nil {
		return err
	}
	if published, err := (markers{c, t, s.out}).claim(0, batch); err != nil || published {
		return err
	}
	parts := make([]io.Reader, len(receipts))
	for i, rows := range receipts {
		parts[i] = bytes.NewReader(rows)
	}
	if _, err := c.CopyFrom(c.ctx, io.MultiReader(parts...), t.copyInto(stage)); err != nil {
		return classify(err)
	}
	return c.exec("SET LOCAL work_mem = '64MB'; " + t.merge() + "; COMMIT")
}

func (*sink) Flush(context.Context) error { return nil }

// copyBytes is how much is held back of rows that need no answer each.
const copyBytes = 1 << 20

// writer copies rows into the target or, for an upsert, the doubtful ones into the stage to see which it refuses.
type writer struct {
	ctx         context.Context
	sink        *sink
	out         stream.Output
	batch, slot int64

	conn      session // none before the first row
	target    target
	encoder   *encoder
	statement string
	published bool // by another attempt
	rows      deliver.Rows
	receipt   []byte
}

func (w *writer) begin() (err error) {
	w.Abort()
	if w.conn, err = w.sink.acquire(w.ctx); err != nil {
		return err
	}
	t, err := w.sink.target(w.conn, w.out)
	if err != nil {
		return err
	}
	w.target, w.encoder = t, newEncoder(w.out.Schema, t.written)
	if w.sink.keyed() {
		w.statement = t.copyInto(stage)
		if err := w.conn.makeStage(t); err != nil {
			return err
		}
		return w.conn.exec("BEGIN") // so that the stage is emptied only once
	}
	w.statement = t.copyInto(t.name)
	w.published, err = markers{w.conn, t, w.out}.claim(w.slot, w.batch)
	return err
}

func (w *writer) Write(b *record.Batch) error { return w.sink.about(w.write(b)) }

func (w *writer) write(b *record.Batch) error {
	if w.conn.PgConn == nil && b.Len > 0 {
		if err := w.sink.persist(w.ctx, w.begin); err != nil {
			return err
		}
	}
	if w.published {
		return nil
	}
	origin := b.Origin
	if w.sink.keyed() && b.Len > 0 && w.target.surelyStages(b) {
		origin = record.Origin{}
	}
	// A row can be rejected only during this call, so rows with an origin wait for no others.
	if origin.Known() {
		if err := w.flush(record.Origin{}); err != nil {
			return err
		}
	}
	for row := range b.Len {
		w.rows.Data = w.encoder.appendLine(w.rows.Data, b, row)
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
	}
	return w.copy(w.rows.Data, w.statement)
}

// try copies rows so that a refusal takes back only them.
func (w *writer) try(rows []byte) error {
	err := w.copy(rows, "SAVEPOINT try; "+w.statement+"; RELEASE try")
	if _, refused := errors.AsType[deliver.Refusal](err); refused {
		if err := w.conn.exec("ROLLBACK TO try; RELEASE try"); err != nil {
			return err
		}
	}
	if err == nil && w.sink.keyed() {
		w.receipt = append(w.receipt, rows...)
	}
	return err
}

func (w *writer) copy(rows []byte, statement string) error {
	_, err := w.conn.CopyFrom(w.ctx, bytes.NewReader(rows), statement)
	return classify(err)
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
