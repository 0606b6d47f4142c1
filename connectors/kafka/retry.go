package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	kafkago "github.com/segmentio/kafka-go"
)

const (
	contactTimeout = 4 * time.Second  // for the first answer, at Open
	openTimeout    = 20 * time.Second // for the rest of Open: a new cluster first creates its internal topics
	quietWait      = time.Second      // a shorter wait is routine and not logged
	longestPause   = time.Second
	// missingGrace is how long a topic may seem not to exist, as it does to a broker
	// that has yet to hear of its creation.
	missingGrace = 2 * time.Second
)

// persist calls try until it succeeds, fails for good, or ctx ends.
func (c *client) persist(ctx context.Context, try func() error) error {
	var (
		start        = time.Now()
		missingSince time.Time
		last         error
		logged       bool
	)
	for pause := time.Millisecond; ; pause = min(pause+pause/2, longestPause) {
		err := try()
		switch {
		case err == nil:
			if logged && c.warned.CompareAndSwap(true, false) {
				slog.Info("Kafka is back", "brokers", c.String())
			}
			return nil
		case ctx.Err() != nil:
			if last == nil {
				last = err
			}
			return gaveUp(ctx, last)
		case errors.Is(err, errMissingTopic):
			if missingSince.IsZero() {
				missingSince = time.Now()
			} else if time.Since(missingSince) > missingGrace {
				return err
			}
		case !passing(err):
			return err
		case time.Since(start) > quietWait && ctx.Value(opening{}) == nil:
			logged = true
			if c.warned.CompareAndSwap(false, true) {
				slog.Warn("waiting for Kafka", "brokers", c.String(), "cause", err)
			}
		}
		last = err
		c.forget(err)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return gaveUp(ctx, err)
		}
	}
}

// forget drops what a failure shows may be out of date.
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

// opening marks the context of an Open, which fails where later calls would wait.
type opening struct{}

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
	ctx, cancel := context.WithTimeoutCause(context.WithValue(ctx, opening{}, true), contactTimeout, errImpatient)
	defer cancel()
	err := c.persist(ctx, func() error { return try(ctx) })
	if isUnreachable(err) {
		return fmt.Errorf("cannot reach Kafka at %s: %w; check the option brokers, and any TLS or login that they need", c, err)
	}
	return err
}

// open finds a topic and then runs the rest of an Open, each within its time.
func (c *client) open(ctx context.Context, name string, create bool, rest func(context.Context, *topic) error) error {
	var t *topic
	err := c.contact(ctx, func(ctx context.Context) (err error) {
		t, err = c.describe(ctx, name, create)
		return err
	})
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeoutCause(context.WithValue(ctx, opening{}, true), openTimeout, errImpatient)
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
