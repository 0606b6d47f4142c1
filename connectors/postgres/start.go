package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/streamd/streamd/internal/retry"
	"github.com/streamd/streamd/internal/storage"
)

// A startup is one attempt to bring the slot, the publication and the snapshots to where replication can start.
type startup struct {
	*subscription
	origins []origin
	copiers int

	feeds []*feed
	notes *quietNotes
	slot  slotState
}

// origin is where a source stood when its follower was made.
type origin struct {
	position position
	lost     error
}

// start returns a replication session. The server is already sending changes on it, unless the run is a rebuild. start calls
// announce once the slot exists, and so no longer waits for open transactions.
func (s *startup) start(ctx context.Context, announce func()) (stream session, err error) {
	first := s.first
	s.notes = &quietNotes{store: first.spool.store, slot: s.subscription.slot, epoch: first.run.Epoch}
	err = first.once(ctx, s.prepare)
	if err != nil {
		return session{}, err
	}
	stream, err = first.connect(ctx, map[string]string{
		"replication": "database", "application_name": fmt.Sprintf(holderName, first.run.Epoch),
		"statement_timeout": "0", "lock_timeout": "0", "idle_in_transaction_session_timeout": "0", "idle_session_timeout": "0",
	})
	if err != nil {
		return session{}, first.about(err)
	}
	if slices.ContainsFunc(s.feeds, (*feed).isFresh) {
		err = s.takeSnapshots(stream, announce)
	}
	if err == nil {
		announce()
	}
	if err == nil && !s.rebuilds() {
		err = first.about(s.replicate(stream))
	}
	if err != nil {
		hangUp(stream.PgConn)
	}
	return stream, err
}

// prepare decides which tables can resume and which need a snapshot, and adds them all to the publication. If any table cannot be
// followed, it leaves the publication unchanged.
func (s *startup) prepare(c session) error {
	srv, err := c.describeServer()
	if err != nil {
		return s.first.about(err)
	}
	// Read the slot before the notes. A note is stored before the slot moves, so the notes then cover the slot's position.
	if s.rebuilds() {
		s.slot, err = c.describeBorrowed(s.subscription.slot)
	} else {
		s.slot, err = c.claimSlot(s.subscription.slot, s.first.run.Epoch)
	}
	if err != nil {
		return s.first.about(err)
	}
	notes, err := s.notes.read(c.ctx)
	if err != nil {
		return err
	}
	s.feeds = nil
	problems := []error{s.first.about(srv.check())}
	for i, source := range s.sources {
		f, err := s.newFeed(c.ctx, source, srv, s.origins[i], notes)
		s.feeds, problems = append(s.feeds, f), append(problems, err)
	}
	if !slices.Contains(s.feeds, nil) && slices.ContainsFunc(s.feeds, (*feed).isFresh) && !s.slot.invalidated {
		problems = append(problems, s.first.about(srv.checkRoom()))
	}
	err = errors.Join(problems...)
	if err != nil {
		return err
	}
	if s.rebuilds() && slices.ContainsFunc(s.feeds, (*feed).isFresh) {
		for _, f := range s.feeds { // No changes follow a rebuild's snapshots, so they must all be of one moment.
			f.startAfresh(s.slot.name)
		}
	}
	return s.first.about(s.publish(c, srv))
}

func (f *feed) isFresh() bool { return f.fresh }

// startAfresh marks a feed as needing a snapshot.
func (f *feed) startAfresh(slot string) {
	f.fresh, f.replaces = true, f.replaces || f.position.Snapshot != ""
	f.manifest, f.position = nil, position{Slot: slot}
}

// newFeed returns a feed that resumes from the source's position if it can, and that otherwise needs a snapshot.
func (s *startup) newFeed(ctx context.Context, source *changeSource, srv server, from origin, notes []quietNote) (*feed, error) {
	f := &feed{source: source, position: from.position, origin: from.position.LSN, from: resumeAt(from.position, notes)}
	var reason error
	err := source.once(ctx, func(c session) (err error) {
		f.table, err = source.inspect(c, srv)
		if err == nil && f.position.Snapshot != "" {
			reason, err = s.resume(c, srv, f, from.lost)
		}
		return err
	})
	if err != nil {
		return nil, source.about(err)
	}
	f.converter = newConverter(f.table)
	switch {
	case reason == nil && f.position.Snapshot != "":
		return f, nil
	case reason == nil:
	case s.rebuilds():
		slog.Info("the rebuild needs a new snapshot, since its last one no longer fits the table or the slot", "table", source.Table)
	case errors.Is(reason, errRewound), errors.Is(reason, errOtherColumns), source.ContinueOnDataLoss:
		slog.Warn("replacing a table's rows with a new snapshot", "table", source.Table, "because", reason)
	default:
		return nil, lossError{source, reason}
	}
	f.startAfresh(s.slot.name)
	return f, nil
}

// The user caused these two, so they lead to a new snapshot even without on_data_loss 'continue'.
var (
	errRewound      = errors.New("the pipeline was rewound, and its replication slot cannot be")
	errOtherColumns = errors.New("the program now reads other columns of it")
)

// resume prepares a feed to go on from its position, or returns the reason why it cannot.
func (s *startup) resume(c session, srv server, f *feed, lost error) (reason, err error) {
	if f.position.Slot != s.slot.name {
		return fmt.Errorf("the option url now names another database, and the one before may still have the replication slot %s", f.position.Slot), nil
	}
	now, altered, err := f.source.compare(c, srv, f.table, f.position)
	if err == nil && f.position.Unread > 0 {
		f.manifest, err = storage.GetJSON[[]piece](c.ctx, f.source.spool.store, f.position.Snapshot)
	}
	cleaned := errors.Is(err, fs.ErrNotExist) // the snapshot's files were deleted after a later checkpoint
	if err != nil && !cleaned {
		return nil, err
	}
	reason = cmp.Or(s.slot.loss(), altered, lost)
	overtaken := f.from < s.slot.confirmed || cleaned
	switch {
	case reason != nil:
		return reason, nil
	case f.from > s.slot.end:
		return errors.New("the server's log ends before what has been read of it, as after a restore"), nil
	case overtaken && f.source.rewound:
		return errRewound, nil
	case overtaken:
		return fmt.Errorf("its replication slot %s has moved past changes that this checkpoint has not read: "+
			"the checkpoint is an older copy, or another client has read the slot", s.slot.name), nil
	case !f.position.Shape.covers(now):
		return errOtherColumns, nil
	}
	f.position.Shape = now
	return nil, nil
}

// publish must run before the slot is created, because decoding reads the publication as it was at the time of each change.
func (s *startup) publish(c session, srv server) (err error) {
	name := s.first.publicationOf(s.slot.name)
	if s.slot.invalidated {
		s.slot.exists, err = false, c.dropSlot(s.slot.name)
	}
	if err == nil && s.first.publication == "" {
		err = s.publishOwn(c, name)
	}
	for _, f := range s.feeds {
		if f.fresh && err == nil {
			var published string
			published, err = c.membership(name, f.table)
			f.position.Shape = f.table.shape(srv.id, published)
		}
	}
	return err
}

// publishOwn adds the tables to streamd's publication. It removes any others, unless a rebuild or a later driver may need them.
func (s *startup) publishOwn(c session, name string) error {
	tables := make([]followedTable, len(s.feeds))
	for i, f := range s.feeds {
		tables[i] = f.table
	}
	others, err := c.publish(name, tables)
	if err != nil || len(others) == 0 || s.rebuilds() {
		return err
	}
	keep, err := s.first.run.MustKeep(c.ctx)
	if err != nil || keep {
		return err
	}
	return c.exec(fmt.Sprintf("ALTER PUBLICATION %s DROP TABLE ONLY %s", quote(name), strings.Join(others, ", ONLY ")))
}

// takeSnapshots copies the tables that need a snapshot. If the slot already exists, a temporary slot exports the snapshot. The slot
// itself is never recreated, since other tables and a driver that is being replaced may rely on it.
func (s *startup) takeSnapshots(stream session, announce func()) error {
	fresh := slices.DeleteFunc(slices.Clone(s.feeds), func(f *feed) bool { return !f.fresh })
	name := s.slot.name
	if s.slot.exists {
		name = "streamd_snapshot_" + strings.ToLower(rand.Text())
	}
	began := time.Now()
	slog.Info("taking a snapshot, once the transactions that are open have ended", "slot", s.slot.name, "tables", len(fresh))
	at, exported, err := stream.createSlot(name, s.slot.exists || s.first.run.DryRun)
	if err != nil {
		return s.first.about(err)
	}
	announce()
	err = copySnapshot(stream.ctx, exported, at, fresh, s.copiers)
	if err != nil {
		// If the session that exported the snapshot has ended, that is the cause.
		return cmp.Or(s.first.about(stream.exec("SELECT 1")), err)
	}
	slog.Info("the snapshot is in the checkpoint folder", "slot", s.slot.name, "took", time.Since(began).Round(time.Millisecond))
	if !s.slot.exists {
		s.slot.confirmed = at
		return nil
	}
	return s.first.about(stream.exec("DROP_REPLICATION_SLOT " + name))
}

// from returns the LSN at which replication starts: the lowest that any table needs.
func (s *startup) from() lsn {
	return slices.MinFunc(s.feeds, func(a, b *feed) int { return cmp.Compare(a.from, b.from) }).from
}

func (s *startup) replicate(stream session) error {
	publication := strings.ReplaceAll(quote(s.first.publicationOf(s.slot.name)), "'", "''")
	err := pglogrepl.StartReplication(stream.ctx, stream.PgConn, s.slot.name, s.from(), pglogrepl.StartReplicationOptions{
		Mode: pglogrepl.LogicalReplication, PluginArgs: []string{"proto_version '1'", "publication_names '" + publication + "'"},
	})
	answer, answered := errors.AsType[*pgconn.PgError](err)
	if answered && hasCode(answer, "55006") { // another driver has the slot
		return retry.Passing{Err: err}
	}
	return classify(err)
}
