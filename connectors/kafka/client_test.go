package kafka

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streamd/streamd/internal/kafkatest"
)

// kafka-go documents RawExchanger for SASL alone. All that this package does rests on
// its also being handed, for any request, a pooled connection to the broker that it
// names, already logged in, and fit for the next request afterwards.
func TestTransportHandsOverPooledRoutedConnections(t *testing.T) {
	cluster := kafkatest.Embedded(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "me", "secret"))
	var logins int
	var asked []int32
	cluster.Control(func(req kmsg.Request) (kmsg.Response, error, bool) {
		switch req.(type) {
		case *kmsg.SASLAuthenticateRequest:
			logins++
		case *kmsg.ListGroupsRequest:
			asked = append(asked, cluster.CurrentNode())
		}
		return nil, nil, false
	})
	c := newClient(cluster.ListenAddrs()[:1], Security{SASL: Plain, User: "me", Password: "secret"})
	defer c.disconnect()
	const requests = 60
	for i := range int32(requests) {
		if _, err := call[*kmsg.ListGroupsResponse](t.Context(), c, i%3, &kmsg.ListGroupsRequest{Version: 3}); err != nil || asked[i] != i%3 {
			t.Fatalf("request %d went to the brokers %v: %v", i, asked, err)
		}
	}
	if logins > requests/2 { // not 4, since a connection is pooled a moment after its answer
		t.Errorf("%d logins for %d requests", logins, requests)
	}
}

func TestThrottleKeepsToItsRate(t *testing.T) {
	for _, interval := range []time.Duration{0, time.Second, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			const rate, length = 100, 10 * time.Minute
			var th throttle
			offer := func(backlog int64) int64 {
				allowed, _ := th.allow(t.Context(), rate, 1e9)
				th.spend(min(allowed, backlog), allowed, rate)
				return allowed
			}
			for range 3600 { // an idle hour saves nothing up
				time.Sleep(time.Second)
				offer(0)
			}
			var records, offers int64
			for start := time.Now(); time.Since(start) < length; offers++ {
				time.Sleep(interval)
				records += offer(1e9)
			}
			if want := rate * int64(length.Seconds()); records < want || records > want+2*rate || offers > 5*int64(length.Seconds()) {
				t.Errorf("every %v: %d records in %d offers", interval, records, offers)
			}
		})
	}
}
