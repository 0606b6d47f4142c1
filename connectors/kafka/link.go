package kafka

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	requestTimeout = 30 * time.Second
	maxResponse    = 256 << 20
)

// link is a connection borrowed from the Transport. It carries one request at a time. The borrower's own goroutine writes and reads
// it, so a response lands in the cache of the core that will decode it. After an error, the only valid call is giveBack.
type link struct {
	loan
	client  *client
	ctx     context.Context
	conn    net.Conn
	spoken  *kmsg.ApiVersionsResponse
	watched func() bool // stops watching the borrower's context, and says if the connection is still open

	asked kmsg.Request // nil unless an answer is due
	id    int32
}

// loan is a pseudo-request. As a RawExchanger, it makes the Transport hand over a connection until the loan ends.
type loan struct {
	broker int32
	lent   chan net.Conn
	back   chan error // a non-nil error makes the Transport close the connection
	ended  chan error
}

var _ interface {
	protocol.RawExchanger
	protocol.BrokerMessage
} = (*loan)(nil)

func (l *loan) ApiKey() protocol.ApiKey { return protocol.ApiVersions } //nolint:revive // kafka-go's name

func (l *loan) Required(map[protocol.ApiKey]int16) bool { return true }

func (l *loan) Broker(protocol.Cluster) (protocol.Broker, error) {
	return protocol.Broker{ID: l.broker}, nil
}

func (l *loan) RawExchange(conn io.ReadWriter) (protocol.Message, error) {
	l.lent <- conn.(net.Conn)
	return l, <-l.back
}

// borrow returns a link to a broker, which works until ctx ends.
func (c *client) borrow(ctx context.Context, broker int32) (*link, error) {
	transport, err := c.transport()
	if err != nil {
		return nil, err
	}
	addr, err := c.seed(ctx, transport)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	spoken := c.versions[broker]
	c.mu.Unlock()

	l := &link{loan: loan{broker, make(chan net.Conn, 1), make(chan error, 1), make(chan error, 1)}, client: c, ctx: ctx, spoken: spoken}
	lending, cancel := context.WithCancelCause(ctx)
	defer time.AfterFunc(requestTimeout, func() { cancel(context.DeadlineExceeded) }).Stop()
	go func() {
		defer cancel(nil)
		_, err := transport.RoundTrip(lending, addr, &l.loan)
		if lending.Err() != nil && ctx.Err() == nil {
			err = context.Cause(lending)
		}
		l.ended <- err
	}()
	select {
	case l.conn = <-l.lent:
	case err := <-l.ended:
		l.back <- nil // in case a connection comes after all
		return nil, c.connectionError(err)
	}
	l.watched = context.AfterFunc(ctx, func() { l.conn.Close() })
	if l.spoken == nil {
		if err := c.learnVersions(l); err != nil {
			l.giveBack()
			return nil, err
		}
	}
	return l, nil
}

// learnVersions sends its own ApiVersions request, since the Transport reports only the versions that kafka-go knows.
func (c *client) learnVersions(l *link) (err error) {
	var buffer []byte
	if err := l.write(kmsg.NewPtrApiVersionsRequest(), &buffer); err != nil {
		return err
	}
	l.spoken, err = receive[*kmsg.ApiVersionsResponse](l, &buffer)
	if err == nil {
		c.mu.Lock()
		c.versions[l.broker] = l.spoken
		c.mu.Unlock()
	}
	return err
}

// giveBack ends the loan. A connection that has failed, or has an answer unread, is closed.
func (l *link) giveBack() {
	if open := l.watched(); open && l.asked == nil {
		l.back <- l.conn.SetDeadline(time.Time{})
	} else {
		l.back <- net.ErrClosed
	}
	<-l.ended // otherwise the next request could find no idle connection, and would dial
}

// leastVersion has the lowest usable version of some requests. Older versions silently drop a field that matters:
// AllowAutoTopicCreation, IsolationLevel or RequireStable.
var leastVersion = map[kmsg.Key]int16{kmsg.Metadata: 4, kmsg.Fetch: 5, kmsg.ListOffsets: 2, kmsg.OffsetFetch: 7}

var (
	formatter   = kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))
	correlation atomic.Int32
)

// send lowers a request's version to what the broker speaks, and writes it through buffer
// as soon as the client's quota allows.
func (l *link) send(req kmsg.Request, buffer *[]byte) error {
	err := l.client.awaitQuota(l.ctx, l.broker)
	if err != nil {
		return l.explain(err)
	}
	key := kmsg.Key(req.Key())
	for _, api := range l.spoken.ApiKeys {
		version := min(req.GetVersion(), api.MaxVersion)
		if api.ApiKey == key.Int16() && version >= max(api.MinVersion, leastVersion[key]) {
			req.SetVersion(version)
			return l.write(req, buffer)
		}
	}
	return fmt.Errorf("the broker speaks no usable version of %s; streamd needs brokers compatible with Kafka 3.0 or later", key.Name())
}

func (l *link) write(req kmsg.Request, buffer *[]byte) error {
	l.asked, l.id = req, correlation.Add(1)
	*buffer = formatter.AppendRequest((*buffer)[:0], req, l.id)
	_ = l.conn.SetWriteDeadline(time.Now().Add(requestTimeout)) // if this fails, so does the write
	if _, err := l.conn.Write(*buffer); err != nil {
		return l.explain(err)
	}
	return nil
}

// explain returns the context's error if it has ended, since that is what closed the connection.
func (l *link) explain(err error) error { return l.client.connectionError(cmp.Or(l.ctx.Err(), err)) }

// receive reads the response to the last request into buffer. The response's byte slices point into buffer.
func receive[Response kmsg.Response](l *link, buffer *[]byte) (none Response, err error) {
	resp := l.asked.ResponseKind()
	if err := l.read(resp, buffer); err != nil {
		return none, l.explain(err)
	}
	l.asked = nil
	l.client.noteThrottle(l.broker, resp)
	return resp.(Response), nil
}

func (l *link) read(resp kmsg.Response, buffer *[]byte) error {
	_ = l.conn.SetReadDeadline(time.Now().Add(requestTimeout)) // if this fails, so does the read
	var header [8]byte
	if _, err := io.ReadFull(l.conn, header[:]); err != nil {
		return err
	}
	size := int(int32(binary.BigEndian.Uint32(header[:]))) - 4
	if size < 1 || size > maxResponse || int32(binary.BigEndian.Uint32(header[4:])) != l.id {
		return errors.New("the answer is not a Kafka response")
	}
	*buffer = slices.Grow((*buffer)[:0], size)[:size]
	body := *buffer
	if _, err := io.ReadFull(l.conn, body); err != nil {
		return err
	}
	if resp.IsFlexible() {
		body = body[1:] // the count of the header's tagged fields, of which Kafka defines none
	}
	return resp.ReadFrom(body)
}
