package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"syscall"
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

// unreachable is a failure to get an answer. The request may have taken effect.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

// connectionError sorts the Transport's errors into those that may pass and those that will not.
func connectionError(err error) error {
	if login, ok := errors.AsType[loginError](err); ok {
		return login
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w; name the brokers' certificate authority in the option tls_ca", err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return fmt.Errorf("the broker refused the TLS connection (%w); check the options tls_cert and tls_key", err)
	}
	switch {
	case errors.Is(err, errUnsupported):
		return err
	case is(err, kafkago.SASLAuthenticationFailed):
		return errors.New("the broker refused the login; check the options sasl, user and password")
	case is(err, kafkago.UnsupportedSASLMechanism, kafkago.IllegalSASLState):
		return errors.New("the broker does not offer this SASL mechanism; check the option sasl")
	case is(err, io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET):
		return unreachable{errors.New("the broker closed the connection")}
	case errors.Is(err, context.DeadlineExceeded):
		return errSilent
	}
	return unreachable{err}
}

// brokerError returns the error for a code in a response, or nil.
func brokerError(code int16) error {
	if code == 0 {
		return nil
	}
	err := kafkago.Error(code)
	if is(err, kafkago.GroupAuthorizationFailed, kafkago.TransactionalIDAuthorizationFailed) {
		return fmt.Errorf("%w; allow this user the groups and transactional ids that start with the option id_prefix (%q by default)", err, defaultPrefix)
	}
	if is(err, kafkago.TopicAuthorizationFailed) {
		return fmt.Errorf("%w; allow this user to read the topic and, for a sink, to write it", err)
	}
	return err
}

func is(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

func isUnreachable(err error) bool {
	_, ok := errors.AsType[unreachable](err)
	return ok
}

// passing reports whether the same request may succeed later.
func passing(err error) bool {
	if code, ok := errors.AsType[kafkago.Error](err); ok && code.Temporary() {
		return true
	}
	return isUnreachable(err) || is(err, errNoProgress, kafkago.ConcurrentTransactions, kafkago.ReplicaNotAvailable)
}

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
