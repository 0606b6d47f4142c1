package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

// A stream gives a table's rows as they were at one point of the server's log, and then the changes
// of each transaction that committed from there on. Three rules make that exactly once:
//
//   - Only the driver talks to the server, and a split holds its records or names a file in the spool that does.
//     So a logged split reads the same in any process, after the snapshot and the slot have moved on.
//   - A snapshot is offered only once all of it is in the spool. After a crash before that, nothing of it was read.
//   - The slot is told of a transaction only once its batch is done. It may then be ahead of a table's
//     position, but only over log that a stored quietNote vouches for. Otherwise changes were lost.
//
// The tables of one database share a subscription, whose follower cuts them all at the same commit.

// changeSource is a table that is read with STREAM.
type changeSource struct {
	*database
	name        string
	declared    record.Schema
	key         []string
	publication string // the option publication, or empty if streamd creates its own

	spool        spool
	read         record.Schema  // the columns that the pipeline reads
	run          *connector.Run // nil in a check
	subscription *subscription
	position     position
	rewound      bool  // the user has rewound the pipeline, so the slot may be ahead of the position
	lost         error // why the table needs a new snapshot, if a running follower found that out
}

func newChangeSource(c Config, spec table.Spec) *changeSource {
	return &changeSource{
		database: newDatabase(c), name: strings.ToLower(spec.Name), declared: spec.Columns, key: spec.Key,
		publication: spec.Options["publication"],
	}
}

// Properties implements connector.Source.
func (s *changeSource) Properties() connector.SourceProperties {
	return connector.SourceProperties{Check: s.check, Lag: s.lag, Reread: s.reread, Subscriber: s}
}

// Prepare implements connector.Subscriber.
func (s *changeSource) Prepare(store storage.Store, columns record.Schema) {
	s.spool, s.read = newSpool(store, s.name), columns
}

// Join implements connector.Subscriber.
func (s *changeSource) Join(run connector.Run) { s.run = &run }

// fields returns the declared columns that the pipeline reads or that are in the key.
func (s *changeSource) fields() record.Schema {
	return slices.DeleteFunc(slices.Clone(s.declared), func(f record.Field) bool {
		return !slices.Contains(s.key, f.Name) && s.read.Index(f.Name) < 0
	})
}

// Open implements connector.Source. It changes nothing on the server, since the checkpoint does not hold the slot's name yet.
func (s *changeSource) Open(ctx context.Context, stored json.RawMessage) error {
	s.position = position{}
	if stored != nil {
		err := json.Unmarshal(stored, &s.position)
		if err != nil || s.position.Slot == "" {
			return s.about(errors.New("its position in the checkpoint is another connector's; give the table another name, or use a new checkpoint"))
		}
	}
	defer s.pool.Close() // so that a pipeline does not hold one connection for each of its tables
	if s.run == nil {
		return s.about(s.once(ctx, s.checkPosition))
	}
	var srv server
	err := s.once(ctx, func(c session) (err error) {
		srv, err = c.describeServer()
		return err
	})
	if err == nil {
		err = s.subscribe(ctx, srv)
	}
	return s.about(err)
}

// subscribe adds the source to the subscription of its database, which the first source creates.
func (s *changeSource) subscribe(ctx context.Context, srv server) (err error) {
	key := "postgres " + srv.id
	shared, found := s.run.Shared[key].(*subscription)
	if !found {
		shared, err = newSubscription(ctx, s, srv)
		if err != nil {
			return err
		}
		s.run.Shared[key] = shared
	}
	first := shared.first
	if first.publication != s.publication {
		return fmt.Errorf("it shares a replication slot with %s, so both need the same option publication", first.name)
	}
	if first.URL == s.URL && first.User == s.User && first.Password == s.Password {
		s.pool = first.pool
	}
	s.subscription, shared.sources = shared, append(shared.sources, s)
	if s.position.Slot == "" {
		s.position.Slot = shared.slot
	}
	return nil
}

// Position implements connector.Source.
func (s *changeSource) Position() (json.RawMessage, error) { return json.Marshal(s.position) }

// Offer implements connector.Source. It ignores want.Hold, since a table cannot fall behind the others of its database.
func (s *changeSource) Offer(ctx context.Context, want connector.Want) (connector.Offer, error) {
	if s.subscription == nil || s.subscription.postponed {
		return connector.Offer{}, nil
	}
	return s.subscription.offer(ctx, s, want)
}

// Advance implements connector.Source.
func (s *changeSource) Advance(splits []connector.Split) error {
	if len(splits) > 0 {
		var last splitRange
		err := json.Unmarshal(splits[len(splits)-1].Range, &last)
		if err != nil || last.After == nil {
			return s.about(errors.New("the checkpoint's log has input from another connector for this table; give the table another name, or use a new checkpoint"))
		}
		if last.After.Snapshot != s.position.Snapshot {
			s.lost = nil
		}
		s.position = *last.After
	}
	s.subscription.advance(s, splits)
	return nil
}

func (s *changeSource) lag(context.Context) (map[string]int64, error) {
	return map[string]int64{s.subscription.slot: s.subscription.lag(s)}, nil
}

// reread is called after a rewind. The slot cannot go back, so the table will need a new snapshot.
func (s *changeSource) reread(json.RawMessage, []connector.Split) error {
	s.rewound = true
	return nil
}

// Checkpointed implements connector.Subscriber.
func (s *changeSource) Checkpointed(ctx context.Context, stored json.RawMessage) error {
	var p position
	err := json.Unmarshal(stored, &p)
	if err != nil {
		return err
	}
	return s.spool.clean(ctx, p)
}

// Subscription implements connector.Subscriber.
func (s *changeSource) Subscription() string { return s.subscription.describe() }

// Unsubscribe implements connector.Subscriber.
func (s *changeSource) Unsubscribe(ctx context.Context, stored json.RawMessage) error {
	var p position
	err := json.Unmarshal(stored, &p)
	if err != nil {
		return err
	}
	return s.about(s.once(ctx, func(c session) error { return c.dropSlotAndPublication(p.Slot) }))
}

// Close implements connector.Source.
func (s *changeSource) Close() (err error) {
	if s.subscription != nil {
		err = s.subscription.close()
	}
	return errors.Join(err, s.database.Close())
}
