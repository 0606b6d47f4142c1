// Package cluster runs a scheduler's tasks on worker processes.
//
// Serf says which workers there are, and which have probably died. The driver opens
// a gRPC session with each, over which go the job, the journal, tasks and their
// results. A session that breaks loses the worker at once, sooner than gossip
// would. Workers fetch shuffle blocks from each other.
//
// With a secret, gossip is encrypted and gRPC is mutually authenticated. Without
// one, a node listens on loopback only.
package cluster

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/hashicorp/serf/serf"
)

// Config is how a node takes part.
type Config struct {
	// Bind is the address for gossip and gRPC, HOST:PORT. Port 0 takes a free one.
	Bind string
	// Advertise is the address by which the others reach Bind, if that differs.
	Advertise string
	// Join lists gossip addresses of other nodes. They are tried until one answers.
	Join []string
	// Handover is how long a worker that is told to stop waits for its drivers to save its state and dismiss it.
	Handover time.Duration
	Secret   []byte
	// Memory is a worker's budget in bytes. With 0 it comes from the machine or the cgroup.
	Memory int64
	Log    *slog.Logger
}

// Tags of a member.
const (
	roleTag, driverRole, workerRole = "role", "driver", "worker"
	leadsTag, awaitsTag             = "leads", "awaits"
	portTag                         = "rpc" // the gRPC port; an older worker has a separate one, which lets the driver reach it and refuse its binary
)

func (c Config) bindAddress() (*net.TCPAddr, error) {
	bind, err := net.ResolveTCPAddr("tcp", c.Bind)
	if err != nil {
		return nil, fmt.Errorf("the address to bind: %w", err)
	}
	if bind.IP == nil || bind.IP.IsUnspecified() {
		bind.IP = net.IPv4zero // which takes IPv6 too, and for which memberlist finds an address to advertise
	}
	if !bind.IP.IsLoopback() && c.Secret == nil {
		return nil, fmt.Errorf("%s is not a loopback address, so the cluster needs a secret: give every node the same --secret-file", c.Bind)
	}
	return bind, nil
}

// gossip starts this node's Serf member. Events must be drained, if it is not nil. The listener
// accepts the connections to its port that are not gossip.
func (c Config) gossip(role string, events chan<- serf.Event) (*serf.Serf, net.Listener, error) {
	bind, err := c.bindAddress()
	if err != nil {
		return nil, nil, err
	}
	quiet := log.New(io.Discard, "", 0) // what matters is logged where it is acted on
	members := memberlist.DefaultLANConfig()
	members.ProbeInterval, members.ProbeTimeout, members.TCPTimeout = 400*time.Millisecond, 250*time.Millisecond, 3*time.Second
	members.Logger = quiet
	if c.Advertise != "" {
		advertise, err := net.ResolveTCPAddr("tcp", c.Advertise)
		if err != nil {
			return nil, nil, fmt.Errorf("the address to advertise: %w", err)
		}
		members.AdvertiseAddr, members.AdvertisePort = advertise.IP.String(), advertise.Port
	}
	if c.Secret != nil {
		members.SecretKey = derive(c.Secret, "gossip")
	}
	listener, err := openPort(bind, quiet)
	if err != nil {
		return nil, nil, fmt.Errorf("listening for gossip on %s: %w", c.Bind, err)
	}
	if c.Advertise == "" || bind.Port == 0 {
		members.AdvertisePort = listener.address.Port
	}
	members.Transport, members.BindAddr, members.BindPort = listener, bind.IP.String(), listener.address.Port
	tags := map[string]string{roleTag: role, portTag: strconv.Itoa(members.AdvertisePort)}

	config := serf.DefaultConfig()
	// A node that restarted quickly under its old name would never be seen to have died.
	config.NodeName = role + "-" + strings.ToLower(rand.Text()[:8])
	config.MemberlistConfig, config.Tags, config.EventCh, config.Logger = members, tags, events, quiet
	config.ReconnectInterval, config.ReconnectTimeout, config.TombstoneTimeout = time.Second, time.Hour, time.Minute
	config.DisableCoordinates = true
	node, err := serf.Create(config)
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("starting to gossip on %s: %w", c.Bind, err), listener.Shutdown())
	}
	return node, listener, nil
}

const rejoinEvery = 250 * time.Millisecond

// keepJoined tries the addresses to join until one answers, and again whenever no node of
// this role is alive, until this node shuts down. So a worker finds a driver that was restarted.
func (c Config) keepJoined(node *serf.Serf, role string) {
	var reported error
	joined := false
	for ticker := time.NewTicker(rejoinEvery); len(c.Join) > 0; {
		alive := slices.ContainsFunc(node.Members(), func(m serf.Member) bool {
			return m.Status == serf.StatusAlive && m.Tags[roleTag] == role
		})
		if !alive || !joined {
			_, err := node.Join(c.Join, true)
			if err != nil && reported == nil && !alive {
				c.Log.Warn("cannot join the cluster yet; check the address, and that all nodes have the same secret", "join", strings.Join(c.Join, ","))
			}
			reported, joined = err, joined || err == nil
		}
		select {
		case <-ticker.C:
		case <-node.ShutdownCh():
			return
		}
	}
}
