package kafka

import (
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

// seedHeadStart is how long one broker has to answer before the next is asked as well.
const seedHeadStart = 100 * time.Millisecond

// seed returns the address to bootstrap from: a broker that has answered since the last disconnect. Given several addresses, the
// Transport would pick one at random, and wait for it even if it hangs.
func (c *client) seed(ctx context.Context, transport *kafkago.Transport) (net.Addr, error) {
	c.mu.Lock()
	addr, seeds, learnt := c.addr, c.seeds, c.learnt
	c.mu.Unlock()
	if addr != nil {
		return addr, nil
	}
	addr, err := c.firstToAnswer(ctx, transport, slices.Compact(slices.Sorted(slices.Values(slices.Concat(seeds, learnt)))))
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.addr == nil { // or else another request has found one meanwhile
		c.addr = addr
	}
	return c.addr, nil
}

// firstToAnswer tries the brokers in random order, with the TLS and SASL settings of like, and returns the first that answers.
func (c *client) firstToAnswer(ctx context.Context, like *kafkago.Transport, brokers []string) (net.Addr, error) {
	if len(brokers) == 1 {
		return kafkago.TCP(brokers[0]), nil
	}
	rand.Shuffle(len(brokers), func(i, j int) { brokers[i], brokers[j] = brokers[j], brokers[i] })
	trial := &kafkago.Transport{ClientID: clientID, DialTimeout: dialTimeout, MetadataTopics: []string{}, TLS: like.TLS, SASL: like.SASL}
	defer trial.CloseIdleConnections()
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	type outcome struct {
		addr net.Addr
		err  error
	}
	outcomes := make(chan outcome, len(brokers))
	var failure error
	for asked, failed := 0, 0; failed < len(brokers); {
		var askNext <-chan time.Time
		if asked < len(brokers) {
			addr := kafkago.TCP(brokers[asked])
			asking.Go(func() {
				_, err := trial.RoundTrip(ctx, addr, &metadata.Request{})
				outcomes <- outcome{addr, err}
			})
			asked, askNext = asked+1, time.After(seedHeadStart)
		}
		select {
		case <-askNext:
		case o := <-outcomes:
			if o.err == nil {
				return o.addr, nil
			}
			failed++
			if failure == nil || isUnreachable(failure) { // a refused login says more than silence
				failure = c.connectionError(o.err)
			}
		}
	}
	return nil, failure
}
