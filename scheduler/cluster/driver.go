package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/serf/serf"

	"github.com/streamd/streamd/internal/executable"
	"github.com/streamd/streamd/scheduler"
)

// Driver keeps one job's scheduler supplied with the cluster's workers.
type Driver struct {
	node      *Node
	scheduler *scheduler.Scheduler
	job       []byte
	open      context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup

	mu      sync.Mutex
	workers int
	refused error         // why some worker cannot be used
	changed chan struct{} // closed and replaced when workers or refused changes
}

// Drive starts a job on every worker, and on those that join later. Each worker's job
// function is given the bytes of job.
func (n *Node) Drive(s *scheduler.Scheduler, job []byte) *Driver {
	d := &Driver{node: n, scheduler: s, job: job, changed: make(chan struct{})}
	d.open, d.stop = context.WithCancel(context.Background())
	n.mu.Lock()
	defer n.mu.Unlock()
	n.drivers[d] = true
	for _, w := range n.workers {
		d.hire(w)
	}
	return d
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
func (d *Driver) Close() {
	d.node.mu.Lock()
	delete(d.node.drivers, d)
	d.node.mu.Unlock()
	d.stop()
	d.running.Wait()
}

func (d *Driver) update(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	close(d.changed)
	d.changed = make(chan struct{})
}

func (d *Driver) hire(w member) {
	d.running.Go(func() {
		ctx, cancel := context.WithCancel(w.alive)
		defer cancel()
		defer context.AfterFunc(d.open, cancel)()
		d.employ(ctx, w.Member)
	})
}

var errOtherBinary = errors.New("it runs another binary than the driver; every node must run the same one")

func (d *Driver) employ(ctx context.Context, m serf.Member) {
	for ctx.Err() == nil {
		if err := d.session(ctx, m); errors.Is(err, errOtherBinary) {
			d.node.config.Log.Error("cannot use a worker", "worker", m.Name, "error", err)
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
	conn, err := dial(address, transport(d.node.security))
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
	name := fmt.Sprintf("%s/%s/%d", address, d.node.serf.LocalMember().Name, d.node.sessions.Add(1))
	w, err := d.greet(stream, name)
	if err != nil {
		return err
	}

	messages := newOutbox[scheduler.Message]()
	executor := &scheduler.Executor{Name: name, Hosts: []string{w.Host, m.Addr.String()}, Slots: w.Slots, Allowance: w.Allowance, Send: messages.put}
	d.running.Go(func() { _ = messages.drain(ctx, stream) }) // receiving reports a broken stream
	d.scheduler.Add(executor)
	d.node.config.Log.Info("worker joined", "worker", name, "slots", w.Slots)
	d.update(func() { d.workers++ })
	for err == nil {
		var result scheduler.Result
		result, err = receive[scheduler.Result](stream)
		if err == nil && result.Task == leaving {
			d.scheduler.Leave(executor, func() {
				d.node.config.Log.Info("worker left", "worker", name)
				cancel()
			})
		} else if err == nil {
			d.scheduler.Finish(result)
		}
	}
	if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) {
		d.node.config.Log.Warn("worker lost", "worker", name, "error", cmp.Or(cause, err))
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
	if ours, _ := executable.Hash(); theirs != ours {
		return welcome{}, errOtherBinary
	}
	if err := send(stream, hello{name, d.job}); err != nil {
		return welcome{}, err
	}
	return receive[welcome](stream)
}
