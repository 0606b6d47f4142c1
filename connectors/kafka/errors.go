package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	kafkago "github.com/segmentio/kafka-go"
)

// unreachable is a failure to get an answer. The request may have taken effect.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

// errCorrupt is CORRUPT_MESSAGE. The protocol calls it retriable, but a corrupt log does not repair itself.
const errCorrupt = kafkago.InvalidMessage

// connectionError wraps the Transport's transient errors as unreachable, and adds advice to the permanent ones.
func (c *client) connectionError(err error) error {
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
	case is(err, kafkago.SASLAuthenticationFailed):
		return errors.New("the broker refused the login; " + c.mechanism.advice())
	case is(err, kafkago.UnsupportedSASLMechanism, kafkago.IllegalSASLState):
		return errors.New("the broker does not offer this SASL mechanism; check the option sasl")
	case is(err, io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET):
		return unreachable{errors.New("the broker closed the connection")}
	case is(err, context.DeadlineExceeded, os.ErrDeadlineExceeded):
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

// passing reports whether the same request may succeed later. A broker answers UNKNOWN_SERVER_ERROR
// for any exception that it did not expect, such as one while it shuts down.
func passing(err error) bool {
	code, _ := errors.AsType[kafkago.Error](err)
	return code.Temporary() && code != errCorrupt || isUnreachable(err) ||
		is(err, errNoProgress, kafkago.Unknown, kafkago.ConcurrentTransactions, kafkago.ReplicaNotAvailable, kafkago.BrokerNotAvailable)
}
