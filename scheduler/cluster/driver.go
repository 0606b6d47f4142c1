package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/serf/serf"
	"google.golang.org/grpc/credentials"

	"github.com/streamd/streamd/scheduler"
)

// Driver keeps a scheduler supplied with the cluster's workers.
type Driver struct {
	config    Config
	scheduler *scheduler.Scheduler
	job       []byte
	security  credentials.TransportCredentials
	node      *serf.Serf
	sessions  atomic.Int64
	stop      context.CancelFunc
	running   sync.WaitGroup

	mu      sync.Mutex
	workers int
	refused error         // by a worker that cannot take part
	changed chan struct{} // closed and replaced when those change
}

// Drive joins a cluster, or starts one, as the driver of a job. Each worker's job
// function is given the bytes of job.
func Drive(c Config, s *scheduler.Scheduler, job []byte) (*Driver, error) {
	d := &Driver{config: c, scheduler: s, job: job, changed: make(chan struct{})}
	events := make(chan serf.Event, 64)
	var err error
	if _, err = executable(); err != nil {
		return nil, err
	}
	if d.security, err = transport(c.Secret); err != nil {
		return nil, err
	}
	if d.node, err = c.gossip(map[string]string{roleTag: driverRole}, events); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	d.stop = stop
	d.running.Go(func() { d.watch(ctx, events) })
	d.running.Go(func() { c.keepJoined(d.node, workerRole) })
	return d, nil
}

// Address returns the address for workers to join.
func (d *Driver) Address() string {
	m := d.node.LocalMember()
	return net.JoinHostPort(m.Addr.String(), strconv.Itoa(int(m.Port)))
}

// Await returns once so many workers are in use, or one has turned out unusable.
func (d *Driver) Await(ctx context.Context, workers int) error {
	for {
		d.mu.Lock()
		enough, refused, changed := d.workers >= workers, d.refused, d.changed
		d.mu.Unlock()
		if enough {
			return nil
		} else if refused != nil {
			return refused
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Close ends the job on every worker. They stay in the cluster.
func (d *Driver) Close() error {
	d.stop()
	err := d.node.Shutdown()
	d.running.Wait()
	return err
}

func (d *Driver) update(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	close(d.changed)
	d.changed = make(chan struct{})
}

// watch employs each worker for as long as Serf takes it to be alive.
func (d *Driver) watch(ctx context.Context, events <-chan serf.Event) {
	dismiss := map[string]context.CancelCauseFunc{}
	for {
		select {
		case <-d.node.ShutdownCh():
			return
		case event := <-events:
			change, _ := event.(serf.MemberEvent)
			for _, m := range change.Members {
				alive, employed := m.Status == serf.StatusAlive && change.Type != serf.EventMemberReap, dismiss[m.Name] != nil
				if employed && !alive {
					dismiss[m.Name](errors.New("it does not answer gossip"))
					delete(dismiss, m.Name)
				} else if alive && !employed && m.Tags[roleTag] == workerRole {
					employment, cancel := context.WithCancelCause(ctx)
					dismiss[m.Name] = cancel
					d.running.Go(func() { d.employ(employment, m) })
				}
			}
		}
	}
}

var errOtherBinary = errors.New("it runs another binary than the driver; every node must run the same one")

func (d *Driver) employ(ctx context.Context, m serf.Member) {
	for ctx.Err() == nil {
		if err := d.session(ctx, m); errors.Is(err, errOtherBinary) {
			d.config.Log.Error("cannot use a worker", "worker", m.Name, "error", err)
			d.update(func() { d.refused = fmt.Errorf("worker %s at %s: %w", m.Name, m.Addr, err) })
			return
		}
		select {
		case <-time.After(rejoinEvery):
		case <-ctx.Done():
		}
	}
}

// session gives the scheduler a worker, until the stream to it breaks.
func (d *Driver) session(ctx context.Context, m serf.Member) error {
	address := net.JoinHostPort(m.Addr.String(), m.Tags[portTag])
	conn, err := dial(address, d.security)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := call(ctx, conn, sessionMethod)
	if err != nil {
		return err
	}
	name := fmt.Sprintf("%s/%s/%d", address, d.node.LocalMember().Name, d.sessions.Add(1))
	w, err := d.greet(stream, name)
	if err != nil {
		return err
	}

	messages := newOutbox[scheduler.Message]()
	executor := &scheduler.Executor{Name: name, Hosts: []string{w.Host, m.Addr.String()}, Slots: w.Slots, Allowance: w.Allowance, Send: messages.put}
	d.running.Go(func() { _ = messages.drain(ctx, stream) }) // receiving reports a broken stream
	d.scheduler.Add(executor)
	d.config.Log.Info("worker joined", "worker", name, "slots", w.Slots)
	d.update(func() { d.workers++ })
	for err == nil {
		var result scheduler.Result
		if result, err = receive[scheduler.Result](stream); err == nil {
			d.scheduler.Finish(result)
		}
	}
	if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) {
		d.config.Log.Warn("worker lost", "worker", name, "error", cmp.Or(cause, err))
	}
	d.scheduler.Remove(executor)
	d.update(func() { d.workers-- })
	return err
}

func (d *Driver) greet(stream duplex, name string) (welcome, error) {
	theirs, err := receive[uint64](stream)
	if err != nil {
		return welcome{}, err
	}
	if ours, _ := executable(); theirs != ours {
		return welcome{}, errOtherBinary
	}
	if err := send(stream, hello{name, d.job}); err != nil {
		return welcome{}, err
	}
	return receive[welcome](stream)
}
