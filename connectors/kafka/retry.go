package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/streamd/streamd/internal/retry"
)

const (
	contactTimeout = 4 * time.Second  // for the first answer, at Open
	openTimeout    = 20 * time.Second // for the rest of Open: a new cluster first creates its internal topics
	longestPause   = time.Second
	// missingGrace is how long a topic may seem not to exist, as it does to a broker
	// that has yet to hear of its creation.
	missingGrace = 2 * time.Second
)

// persist calls try until it succeeds, fails with an error that is not transient, or ctx ends.
func (c *client) persist(ctx context.Context, try func() error) error {
	var (
		missingSince time.Time
		last         error
	)
	err := c.server.Persist(ctx, func() error {
		err := try()
		missing := errors.Is(err, errMissingTopic)
		if missing && missingSince.IsZero() {
			missingSince = time.Now()
		}
		switch {
		case err == nil || ctx.Err() != nil:
			return err
		case missing && time.Since(missingSince) > missingGrace, !missing && !passing(err):
			return err
		}
		last = err
		c.forget(err)
		return retry.Passing{Err: err, Quiet: missing || ctx.Value(impatience{}) != nil}
	})
	if err != nil && ctx.Err() != nil {
		return gaveUp(ctx, cmp.Or(last, err))
	}
	return err
}

// forget drops the cached metadata, coordinators and connections that an error shows may be stale.
func (c *client) forget(err error) {
	if is(err, kafkago.ConcurrentTransactions, kafkago.UnstableOffsetCommit) {
		return
	}
	c.mu.Lock()
	clear(c.topics)
	clear(c.coordinators)
	c.mu.Unlock()
	if isUnreachable(err) {
		c.disconnect()
	}
}

type impatience struct{}

// impatient returns a context under which persist gives up after a time, with the last error and no warning.
func impatient(ctx context.Context, after time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(context.WithValue(ctx, impatience{}, true), after, errImpatient)
}

var errImpatient = errors.New("out of time")

// gaveUp returns the error of a wait that ctx ended.
func gaveUp(ctx context.Context, last error) error {
	if errors.Is(context.Cause(ctx), errImpatient) {
		return last
	}
	return ctx.Err()
}

// contact makes the first request of an Open, which fails soon if no broker answers.
func (c *client) contact(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := impatient(ctx, contactTimeout)
	defer cancel()
	err := c.persist(ctx, func() error { return try(ctx) })
	if isUnreachable(err) {
		return fmt.Errorf("cannot reach Kafka at %s: %w; check the option brokers, and any TLS or login that they need", c, err)
	}
	return err
}

// open looks up a topic within contactTimeout, and then runs rest within openTimeout.
func (c *client) open(ctx context.Context, name string, create bool, rest func(context.Context, *topic) error) error {
	var t *topic
	err := c.contact(ctx, func(ctx context.Context) (err error) {
		t, err = c.describe(ctx, name, create)
		return err
	})
	if err != nil {
		return err
	}

	ctx, cancel := impatient(ctx, openTimeout)
	defer cancel()
	switch err := rest(ctx, t); {
	case isUnreachable(err):
		return fmt.Errorf("%s answered, but a broker that it names did not: %w; check the brokers' advertised.listeners", c, err)
	case is(err, kafkago.GroupCoordinatorNotAvailable):
		return fmt.Errorf("%w; with fewer than three brokers, lower their offsets.topic.replication.factor, "+
			"transaction.state.log.replication.factor and transaction.state.log.min.isr", err)
	default:
		return err
	}
}

func (c *client) String() string { return strings.Join(c.seeds, ",") }
