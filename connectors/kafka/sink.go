package kafka

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/streamd/streamd/connectors/internal/deliver"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// Sink returns a sink that writes a topic in transactions. A wrong setting is
// reported by its Open.
func Sink(config SinkConfig) connector.Sink {
	config.IDPrefix = cmp.Or(config.IDPrefix, defaultPrefix)
	config.TransactionTimeout = cmp.Or(config.TransactionTimeout, defaultTransactionTimeout)
	return &sink{
		config:    config,
		client:    newClient(config.Brokers, config.Security),
		producers: map[string]*producer{},
		spaces:    sync.Pool{New: func() any { return new(workspace) }},
	}
}

type sink struct {
	config SinkConfig
	client *client

	// Of the driver.
	ledger       ledger
	stopRenewing func()

	// Of the tasks.
	spaces    sync.Pool
	mu        sync.Mutex
	producers map[string]*producer // those not in use, by transactional id
	rules     rules
	encoded   atomic.Pointer[encoding]
}

func (s *sink) Open(ctx context.Context, out connector.Output, from connector.Resume) error {
	if err := s.config.check(); err != nil {
		return about(s.config.Topic, err)
	}
	e, err := s.encoding(ctx, out)
	if err != nil {
		return about(s.config.Topic, err)
	}
	if s.stopRenewing != nil {
		s.stopRenewing()
	}
	s.ledger = ledger{s.client, &s.config, out}
	err = s.client.open(ctx, s.config.Topic, true, func(ctx context.Context, _ *topic) error {
		rules, err := s.topicRules(ctx)
		if err != nil {
			return err
		}
		if rules.needsKey && len(e.key) == 0 {
			return errNeedsKey
		}
		return s.ledger.takeOver(ctx, from)
	})
	if err != nil {
		return about(s.config.Topic, err)
	}

	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var renewing sync.WaitGroup
	renewing.Go(func() { s.keepRenewing(ctx) })
	s.stopRenewing = func() { cancel(); renewing.Wait() }
	return nil
}

var errNeedsKey = optionError("key", "is required, because the topic is compacted")

// Properties implements connector.Sink. Records with the same key replace each other. KeepsReplaced holds even for a compacted
// topic, since consumers may already have read the replaced records.
func (s *sink) Properties(columns record.Schema) connector.SinkProperties {
	p := connector.SinkProperties{KeepsReplaced: true, Check: s.Check, CheckResume: s.CheckResume}
	if !s.config.envelope {
		l, _ := s.config.layoutOf(columns) // Open reports a failure
		p.Upserts, p.Key = len(s.config.Key)+len(l.key) > 0, l.key
	}
	return p
}

func (s *sink) encoding(ctx context.Context, out connector.Output) (*encoding, error) {
	if e := s.encoded.Load(); e != nil && e.epoch == out.Epoch && e.schema.Equal(out.Schema) {
		return e, nil
	}
	l, err := s.config.layoutOf(out.Schema)
	if err != nil {
		return nil, err
	}
	e, err := s.config.encodingOf(ctx, l, false)
	if err == nil {
		e.epoch = out.Epoch
		s.encoded.Store(e)
	}
	return e, err
}

// keepRenewing keeps the ledger from expiring, however long the pipeline is idle.
func (s *sink) keepRenewing(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(renewEvery):
		}
		err := s.ledger.renew(ctx, nil)
		if errors.Is(err, deliver.ErrSuperseded) {
			return
		}
		if err != nil && ctx.Err() == nil {
			slog.Warn("could not renew the Kafka sink's markers", "topic", s.config.Topic, "cause", err)
		}
	}
}

// Commit has nothing left to do: each partition's transaction has published it.
func (s *sink) Commit(context.Context, int64, [][]byte) error { return nil }

// Flush waits for the brokers to complete the commits that they have accepted. They complete them anyway, so Flush gives up soon if
// they are unreachable.
func (s *sink) Flush(ctx context.Context) error {
	if s.stopRenewing == nil {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, contactTimeout, errImpatient)
	defer cancel()
	err := s.client.persist(ctx, func() error {
		committing, err := s.client.transactions(ctx, s.config.Topic, "PrepareCommit")
		if len(s.ledger.slotsAmong(committing)) > 0 {
			return kafkago.ConcurrentTransactions
		}
		return err
	})
	if passing(err) {
		return nil
	}
	return about(s.config.Topic, err)
}

func (s *sink) Close() error {
	if s.stopRenewing != nil {
		s.stopRenewing()
	}
	s.client.disconnect()
	return nil
}

// borrow returns the producer that last wrote a slot from this process, or nil. Two attempts never share a producer: the second
// makes its own, which fences the first.
func (s *sink) borrow(id string) *producer {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.producers[id]
	delete(s.producers, id)
	return p
}

func (s *sink) keep(p *producer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.producers[p.id] = p
}
