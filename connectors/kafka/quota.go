package kafka

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streamd/streamd/internal/retry"
)

// When a client is over its quota, a broker responds at once and gives a throttle time (KIP-219). The broker mutes only that one
// connection, so the client must itself send nothing on its other connections for that time.

var errThrottled = errors.New("the broker is throttling this client, which has reached its quota")

// noteThrottle records the throttle time in a broker's response.
func (c *client) noteThrottle(broker int32, resp kmsg.Response) {
	throttled, ok := resp.(kmsg.ThrottleResponse)
	if !ok {
		return
	}
	millis, clientWaits := throttled.Throttle()
	if millis <= 0 || !clientWaits {
		return
	}
	until := time.Now().Add(time.Duration(millis) * time.Millisecond)
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.throttled) == 0 {
		slog.Warn("Kafka is throttling this client, which has reached its quota", "brokers", c.String())
	}
	if until.After(c.throttled[broker]) {
		c.throttled[broker] = until
	}
}

// awaitQuota returns once a broker's throttle time has passed.
func (c *client) awaitQuota(ctx context.Context, broker int32) error {
	return c.server.Persist(ctx, func() error {
		c.mu.Lock()
		wait := time.Until(c.throttled[broker])
		c.mu.Unlock()
		if wait <= 0 {
			return nil
		}
		return retry.Passing{Err: errThrottled, After: wait, Quiet: wait < requestTimeout}
	})
}
