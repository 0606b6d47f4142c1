package postgres

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// Sink returns a sink that writes a table with COPY, and creates it if it is missing.
//
// Without a key, each task appends its partition in a transaction of its own. With
// one, the last row of a key must win wherever it is in the batch, so tasks hand their
// rows to the driver, which merges them in the order of the partitions.
func Sink(c Config) connector.Sink {
	return &sink{database: newDatabase(c), notedBuckets: notedBuckets}
}

type sink struct {
	*database
	surveys atomic.Pointer[cachedTarget]

	// On the driver:
	out     connector.Output
	sealed  int64   // the last batch that the table had whole
	edits   []int64 // the batches after which edits were made that can still be undone
	settled bool    // no row is doomed
	tidied  int64   // the oldest edit at the time when the notes of older edits were last deleted

	noted        *notedKeys // nil unless keys are being noted
	notedBuckets int
}

// cachedTarget is the target as this process surveyed it under the driver with that epoch.
type cachedTarget struct {
	target
	epoch int64
}

// Properties implements connector.Sink. The driver writes an upsert in one transaction, so its rows are visible only after Commit.
func (s *sink) Properties(columns record.Schema) connector.SinkProperties {
	var key []int
	for _, name := range s.Key {
		key = append(key, columns.Index(name))
	}
	if slices.Contains(key, -1) { // Open reports the unknown column.
		key = nil
	}
	return connector.SinkProperties{
		Upserts: s.keyed(), Key: key, PublishesAtCommit: s.keyed(), Location: s.URL + "\x00" + s.Table,
		Check: s.Check, CheckResume: s.CheckResume, Position: s.Position, Undoer: s,
	}
}

func (s *sink) keyed() bool { return len(s.Key) > 0 }

// Check names each missing column, index and permission, with the statement that fixes it.
func (s *sink) Check(ctx context.Context, out connector.Output) error {
	return s.about(s.once(ctx, func(c session) error {
		_, err := c.survey(s.Config, out)
		return err
	}))
}

// CheckResume fails where Open would, and changes nothing.
func (s *sink) CheckResume(ctx context.Context, out connector.Output, from connector.Resume) error {
	return s.about(s.once(ctx, func(c session) error {
		t, err := c.survey(s.Config, out)
		if err != nil || t.oid == "" || t.markers.oid == "" {
			return err
		}
		m := markers{c, t, out}
		if err := cmp.Or(m.checkAlone(from), m.agrees(from)); err != nil || from.Position == "" {
			return err
		}
		sealed, err := m.last(driverSlot, driverSlot)
		if err != nil {
			return err
		}
		return s.checkSealed(sealed, sealedAt(from.Position, t))
	}))
}

func (s *sink) Open(ctx context.Context, out connector.Output, from connector.Resume) error {
	s.out, s.noted = out, nil
	s.surveys.Store(nil)
	if err := s.once(ctx, s.create); err != nil {
		return s.about(err)
	}
	return s.transact(ctx, func(m markers) (err error) {
		if err := m.takeOver(from); err != nil {
			return err
		}
		s.sealed, err = m.last(driverSlot, driverSlot)
		if err != nil {
			return err
		}
		s.settled, err = m.settled()
		if err != nil {
			return err
		}
		committed := sealedAt(from.Position, m.target)
		if err := s.checkSealed(s.sealed, committed); err != nil || s.sealed >= committed {
			return err
		}
		s.sealed = committed // so that later runs do not report a loss that the user has accepted
		return m.raise(driverSlot, committed)
	})
}

// create makes the tables that are missing. The lock keeps two pipelines from both trying.
func (s *sink) create(c session) error {
	t, err := c.survey(s.Config, s.out)
	if err != nil || t.definitions(c, s.out.Schema) == "" {
		return err
	}
	if err := c.exec("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s'; " +
		"SELECT pg_advisory_xact_lock(hashtext('" + markerTable + "'))"); err != nil {
		return err
	}
	t, err = c.survey(s.Config, s.out)
	if err != nil {
		return err
	}
	if err := c.exec(t.definitions(c, s.out.Schema)); err != nil {
		return err
	}
	return c.exec("COMMIT")
}

func (s *sink) target(c session, out connector.Output) (target, error) {
	if known := s.surveys.Load(); known != nil && known.epoch == out.Epoch {
		return known.target, nil
	}
	t, err := c.survey(s.Config, out)
	if err == nil {
		s.surveys.Store(&cachedTarget{t, out.Epoch})
	}
	return t, err
}

func (s *sink) Begin(ctx context.Context, out connector.Output, batch int64, partition int) (connector.Writer, error) {
	w := &writer{ctx: ctx, sink: s, out: out, batch: batch, slot: int64(partition)}
	if s.keyed() {
		return &upserter{writer: w}, nil
	}
	return w, nil
}

// Commit merges an upsert's rows, or checks that the rows which tasks appended are still there. It then marks the batch as whole.
func (s *sink) Commit(ctx context.Context, batch int64, receipts [][]byte) error {
	if !slices.ContainsFunc(receipts, func(rows []byte) bool { return len(rows) > 0 }) {
		return nil
	}
	err := s.seal(ctx, batch, func(m markers, last int64) error {
		if s.keyed() {
			return s.newUpsert(m, last, batch).apply(receipts)
		}
		return m.checkAppended(batch, receipts)
	})
	if err == nil {
		s.tidied = s.oldestEdit()
	}
	return err
}

// seal runs work in one transaction with the driver's marker for a batch, unless the batch is already committed. It passes work the
// last batch that the table holds.
func (s *sink) seal(ctx context.Context, batch int64, work func(m markers, last int64) error) error {
	err := s.transact(ctx, func(m markers) error {
		last, err := m.claim(driverSlot, batch)
		if err != nil || last == batch {
			return err
		}
		if err := s.checkSealed(last, s.sealed); err != nil {
			return err
		}
		if err := work(m, last); err != nil {
			return err
		}
		return m.exec("COMMIT")
	})
	if err == nil {
		s.sealed = batch
	}
	return err
}

// transact runs one of the driver's transactions, and retries it after transient errors.
func (s *sink) transact(ctx context.Context, transaction func(markers) error) error {
	return s.about(s.persist(ctx, func() error {
		return s.once(ctx, func(c session) error {
			t, err := s.target(c, s.out)
			if err != nil {
				return err
			}
			return transaction(markers{c, t, s.out})
		})
	}))
}

func (*sink) Flush(context.Context) error { return nil }
