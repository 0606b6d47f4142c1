package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	clientID       = "streamd"
	anyBroker      = -1
	dialTimeout    = 3 * time.Second
	requestTimeout = 30 * time.Second
	maxResponse    = 256 << 20
)

// client talks to one cluster. kafka-go's Transport dials, authenticates and
// pools the connections; the requests on them are kmsg's, since kafka-go's own
// lack topic ids and stable offsets, and copy every record.
//
// It is safe for concurrent use, and connects when first used.
type client struct {
	seeds     []string
	transport func() (*kafkago.Transport, error)
	warned    atomic.Bool // an outage has been logged and is not over

	mu           sync.Mutex
	addr         net.Addr // where to ask for metadata
	learnt       []string // the brokers that metadata last named
	versions     map[int32]*kmsg.ApiVersionsResponse
	coordinators map[coordinated]int32
	topics       map[string]*topic
}

func newClient(brokers []string, security Security) *client {
	return &client{
		seeds: brokers,
		addr:  kafkago.TCP(brokers...),
		transport: sync.OnceValues(func() (*kafkago.Transport, error) {
			t := &kafkago.Transport{ClientID: clientID, DialTimeout: dialTimeout, MetadataTopics: []string{}}
			return t, security.apply(t)
		}),
		versions:     map[int32]*kmsg.ApiVersionsResponse{},
		coordinators: map[coordinated]int32{},
		topics:       map[string]*topic{},
	}
}

// disconnect drops the idle connections, and with them the Transport's idea of
// where the brokers are. Any broker seen so far may answer the next request.
func (c *client) disconnect() {
	c.mu.Lock()
	c.addr = kafkago.TCP(slices.Concat(c.seeds, c.learnt)...)
	clear(c.versions)
	c.mu.Unlock()
	if t, err := c.transport(); err == nil {
		t.CloseIdleConnections()
	}
}

// call sends a request once. Its Version is the highest that the caller can use.
func call[Response kmsg.Response](ctx context.Context, c *client, broker int32, req kmsg.Request) (Response, error) {
	return callWith[Response](ctx, c, broker, req, new([]byte))
}

// callWith is call with a buffer to reuse, which the response's bytes point into.
func callWith[Response kmsg.Response](ctx context.Context, c *client, broker int32, req kmsg.Request, buffer *[]byte) (none Response, err error) {
	transport, err := c.transport()
	if err != nil {
		return none, err
	}
	c.mu.Lock()
	addr := c.addr
	c.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	x := &exchange{ctx: ctx, client: c, broker: broker, request: req, buffer: buffer}
	_, err = transport.RoundTrip(ctx, addr, x)
	cancel()
	// A cancelled round trip returns while its connection still uses the buffer.
	x.running.Lock()
	defer x.running.Unlock()
	if err != nil {
		return none, connectionError(err)
	}
	return x.response.(Response), nil
}

// exchange is a request in the form that makes the Transport hand over a connection.
type exchange struct {
	ctx      context.Context
	client   *client
	broker   int32
	request  kmsg.Request
	buffer   *[]byte
	running  sync.Mutex
	response kmsg.Response
}

var _ interface {
	protocol.RawExchanger
	protocol.BrokerMessage
} = (*exchange)(nil)

func (x *exchange) ApiKey() protocol.ApiKey { return protocol.ApiVersions } //nolint:revive // kafka-go's name

func (x *exchange) Required(map[protocol.ApiKey]int16) bool { return true }

func (x *exchange) Broker(protocol.Cluster) (protocol.Broker, error) {
	return protocol.Broker{ID: x.broker}, nil
}

func (x *exchange) RawExchange(conn io.ReadWriter) (protocol.Message, error) {
	x.running.Lock()
	defer x.running.Unlock()
	if err := x.ctx.Err(); err != nil {
		return nil, err
	}
	keep := context.AfterFunc(x.ctx, func() { conn.(io.Closer).Close() })
	err := x.negotiate(conn)
	if err == nil {
		x.response, err = converse(conn, x.request, x.buffer)
	}
	if !keep() {
		return nil, x.ctx.Err()
	}
	return x, err
}

// negotiate lowers the request's version to what the broker speaks. The
// Transport has asked too, but tells only the versions that kafka-go knows.
func (x *exchange) negotiate(conn io.ReadWriter) error {
	c := x.client
	c.mu.Lock()
	spoken := c.versions[x.broker]
	c.mu.Unlock()
	if spoken == nil {
		resp, err := converse(conn, kmsg.NewPtrApiVersionsRequest(), x.buffer)
		if err != nil {
			return err
		}
		spoken = resp.(*kmsg.ApiVersionsResponse)
		c.mu.Lock()
		c.versions[x.broker] = spoken
		c.mu.Unlock()
	}
	key := kmsg.Key(x.request.Key())
	for _, api := range spoken.ApiKeys {
		version := min(x.request.GetVersion(), api.MaxVersion)
		if api.ApiKey == key.Int16() && version >= max(api.MinVersion, leastVersion[key]) {
			x.request.SetVersion(version)
			return nil
		}
	}
	return fmt.Errorf("%w of %s; streamd needs brokers compatible with Kafka 3.0 or later", errUnsupported, key.Name())
}

// leastVersion holds the versions below which a request would silently lose a
// field that matters: not creating topics, isolation, or stable offsets.
var leastVersion = map[kmsg.Key]int16{kmsg.Metadata: 4, kmsg.Fetch: 5, kmsg.ListOffsets: 2, kmsg.OffsetFetch: 7}

var (
	errUnsupported = errors.New("the broker speaks no usable version")
	formatter      = kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))
	correlation    atomic.Int32
)

// converse writes a request and reads its response, both through buffer.
func converse(conn io.ReadWriter, req kmsg.Request, buffer *[]byte) (kmsg.Response, error) {
	id := correlation.Add(1)
	*buffer = formatter.AppendRequest((*buffer)[:0], req, id)
	if _, err := conn.Write(*buffer); err != nil {
		return nil, err
	}
	header := (*buffer)[:8]
	if _, err := io.ReadFull(conn, header); err != nil {
		return nil, err
	}
	size := int(int32(binary.BigEndian.Uint32(header))) - 4
	if size < 1 || size > maxResponse || int32(binary.BigEndian.Uint32(header[4:])) != id {
		return nil, errors.New("the answer is not a Kafka response")
	}
	*buffer = slices.Grow((*buffer)[:0], size)[:size]
	body := *buffer
	if _, err := io.ReadFull(conn, body); err != nil {
		return nil, err
	}
	resp := req.ResponseKind()
	if resp.IsFlexible() {
		body = body[1:] // the count of the header's tagged fields, of which Kafka defines none
	}
	return resp, resp.ReadFrom(body)
}
