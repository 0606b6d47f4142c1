package kafka

import (
	"context"
	"net"
	"strings"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streamd/streamd/internal/retry"
)

const (
	clientID    = "streamd"
	anyBroker   = -1
	dialTimeout = 3 * time.Second
)

// client talks to one cluster. kafka-go's Transport dials, authenticates and
// pools the connections; the requests on them are kmsg's, since kafka-go's own
// lack topic ids and stable offsets, and copy every record.
//
// It is safe for concurrent use, and connects when first used.
type client struct {
	seeds     []string
	mechanism Mechanism
	transport func() (*kafkago.Transport, error)
	server    retry.Server

	mu           sync.Mutex
	addr         net.Addr // where to ask for metadata; nil until seed has chosen
	learnt       []string // the brokers' addresses in the last metadata response
	versions     map[int32]*kmsg.ApiVersionsResponse
	coordinators map[coordinated]int32
	topics       map[string]*topic
	throttled    map[int32]time.Time // until when each broker wants no requests
}

func newClient(brokers []string, security Security) *client {
	return &client{
		seeds:     brokers,
		mechanism: security.SASL,
		server:    retry.Server{Name: "Kafka at " + strings.Join(brokers, ","), First: time.Millisecond, Longest: longestPause},
		transport: sync.OnceValues(func() (*kafkago.Transport, error) {
			t := &kafkago.Transport{ClientID: clientID, Dial: dial, DialTimeout: dialTimeout, MetadataTopics: []string{}}
			return t, security.apply(t, brokers)
		}),
		versions:     map[int32]*kmsg.ApiVersionsResponse{},
		coordinators: map[coordinated]int32{},
		topics:       map[string]*topic{},
		throttled:    map[int32]time.Time{},
	}
}

// disconnect closes the idle connections, which makes the Transport forget where the brokers are. The next request may bootstrap
// from any broker seen so far.
func (c *client) disconnect() {
	c.mu.Lock()
	c.addr = nil
	clear(c.versions)
	c.mu.Unlock()
	if t, err := c.transport(); err == nil {
		t.CloseIdleConnections()
	}
}

// call sends a request once. Its Version is the highest that the caller can use.
func call[Response kmsg.Response](ctx context.Context, c *client, broker int32, req kmsg.Request) (none Response, err error) {
	buffer := new([]byte)
	l, err := c.borrow(ctx, broker)
	if err != nil {
		return none, err
	}
	defer l.giveBack()
	if err := l.send(req, buffer); err != nil {
		return none, err
	}
	return receive[Response](l, buffer)
}
