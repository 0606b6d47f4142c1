package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/serf/serf"

	"github.com/streamd/streamd/internal/executable"
)

// Node is a process that drives jobs, or stands by to. Its jobs share the cluster's workers.
type Node struct {
	config   Config
	security *tls.Config // nil without a secret
	listener net.Listener
	serf     *serf.Serf
	sessions atomic.Int64
	running  sync.WaitGroup

	mu      sync.Mutex
	workers map[string]member // that Serf takes to be alive
	drivers map[*Driver]bool
}

type member struct {
	serf.Member
	alive context.Context
	fail  context.CancelCauseFunc
}

// Join joins a cluster, or starts one.
func Join(c Config) (*Node, error) {
	n := &Node{config: c, workers: map[string]member{}, drivers: map[*Driver]bool{}}
	events := make(chan serf.Event, 64)
	var err error
	_, err = executable.Hash()
	if err != nil {
		return nil, err
	}
	n.security, err = mutualTLS(c.Secret)
	if err != nil {
		return nil, err
	}
	n.serf, n.listener, err = c.gossip(driverRole, events)
	if err != nil {
		return nil, err
	}
	n.running.Go(func() { n.watch(events) })
	n.running.Go(func() { c.keepJoined(n.serf, workerRole) })
	return n, nil
}

// Address returns the address for workers to join.
func (n *Node) Address() string { return addressOf(n.serf.LocalMember()) }

func addressOf(m serf.Member) string {
	return net.JoinHostPort(m.Addr.String(), strconv.Itoa(int(m.Port)))
}

// Close leaves the cluster, once the node's drivers are closed.
func (n *Node) Close() error {
	err := n.serf.Shutdown()
	n.running.Wait()
	return err
}

// watch has every driver employ each worker for as long as Serf takes it to be alive.
func (n *Node) watch(events <-chan serf.Event) {
	for {
		select {
		case <-n.serf.ShutdownCh():
			return
		case event := <-events:
			change, _ := event.(serf.MemberEvent)
			for _, m := range change.Members {
				n.see(m, m.Status == serf.StatusAlive && change.Type != serf.EventMemberReap && m.Tags[roleTag] == workerRole)
			}
		}
	}
}

func (n *Node) see(m serf.Member, usable bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	w, known := n.workers[m.Name]
	if known && !usable {
		w.fail(errors.New("it does not answer gossip"))
		delete(n.workers, m.Name)
	} else if usable && !known {
		w.alive, w.fail = context.WithCancelCause(context.Background())
		w.Member = m
		n.workers[m.Name] = w
		n.config.Log.Debug("found a worker", "name", m.Name, "address", m.Addr)
		for d := range n.drivers {
			d.hire(w)
		}
	}
}

// Lead tells the cluster that this node does a duty, such as driving one pipeline.
func (n *Node) Lead(duty string) error {
	return n.setTags(map[string]string{roleTag: driverRole, leadsTag: duty})
}

// setTags succeeds once this node has the tags. It ignores Serf's error if only the broadcast is
// unfinished, since gossip goes on spreading the tags.
func (n *Node) setTags(tags map[string]string) (err error) {
	const tries = 3 // a change can be lost while this node refutes a rumour of its death
	for range tries {
		err = n.serf.SetTags(tags)
		if err == nil || maps.Equal(n.serf.LocalMember().Tags, tags) {
			return nil
		}
	}
	return fmt.Errorf("telling the cluster of this driver: %w", err)
}

// StandBy returns once no living node leads the duty, and this node's name sorts first among the nodes that stand by for
// it. Gossip can be wrong, so the new leader must still fence off the old one. Own is how many workers this node started
// itself: seeing only those does not show that it has joined the cluster.
func (n *Node) StandBy(ctx context.Context, duty string, own int) error {
	if err := n.setTags(map[string]string{roleTag: driverRole, awaitsTag: duty}); err != nil {
		return err
	}
	self, ticker := n.serf.LocalMember().Name, time.NewTicker(rejoinEvery)
	defer ticker.Stop()
	for vacant := 0; vacant < 4; { // long enough for gossip to report a leader that has just started
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		members := n.serf.Members()
		vacant++
		if len(members) <= 1+own && len(n.config.Join) > 0 {
			vacant = 0 // it has not seen the cluster yet
		}
		for _, m := range members {
			if m.Status == serf.StatusAlive && (m.Tags[leadsTag] == duty || m.Tags[awaitsTag] == duty && m.Name < self) {
				vacant = 0
			}
		}
	}
	return nil
}

// Listener accepts the connections of [Node.DialLeader]. Both nodes need the cluster's secret, with which they authenticate each other.
func (n *Node) Listener() net.Listener { return tls.NewListener(n.listener, n.security) }

// DialLeader connects to the node that leads the duty which this one stands by for.
func (n *Node) DialLeader(ctx context.Context) (net.Conn, error) {
	duty := n.serf.LocalMember().Tags[awaitsTag]
	for _, m := range n.serf.Members() {
		if duty != "" && m.Status == serf.StatusAlive && m.Tags[leadsTag] == duty {
			dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: ping}, Config: n.security}
			return dialer.DialContext(ctx, "tcp", addressOf(m))
		}
	}
	return nil, errors.New("no other server leads")
}
