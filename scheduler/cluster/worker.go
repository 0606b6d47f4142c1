package cluster

import (
	"context"
	"errors"
	"maps"
	"os"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"

	"github.com/streamd/streamd/internal/executable"
	"github.com/streamd/streamd/internal/memory"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/shuffle"
)

// JobFunc builds on a worker the graph of the job that these bytes describe, and
// follows the driver's journal until the job ends.
type JobFunc func(ctx context.Context, w *scheduler.Worker, job []byte) error

// Work joins a cluster and runs tasks for its drivers, up to slots at once for each, until ctx ends. It then waits for at most
// the duration c.Handover, while the drivers move its state to other workers.
func Work(ctx context.Context, c Config, slots int, run JobFunc) error {
	h := &host{stopping: ctx, config: c, slots: slots, run: run, memory: memory.New(c.Memory)}
	defer h.memory.Close()
	var err error
	h.executable, err = executable.Hash()
	if err != nil {
		return err
	}
	security, err := mutualTLS(c.Secret)
	if err != nil {
		return err
	}
	h.security = transport(security)
	node, listener, err := c.gossip(workerRole, nil)
	if err != nil {
		return err
	}
	var joining sync.WaitGroup
	defer joining.Wait()
	joining.Go(func() { c.keepJoined(node, driverRole) })

	server := newServer(h.security, map[string]func(grpc.ServerStream) error{sessionMethod: h.session, fetchMethod: h.fetch})
	defer context.AfterFunc(ctx, func() {
		defer time.AfterFunc(c.Handover, server.Stop).Stop()
		h.employed.Lock() // waits for the sessions, and bars new ones
		server.Stop()
	})()
	err = server.Serve(listener)
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, node.Shutdown())
}

// host is a worker process.
type host struct {
	stopping   context.Context
	employed   sync.RWMutex // read-locked by each session
	config     Config
	slots      int
	run        JobFunc
	memory     *memory.Budget
	executable uint64
	security   credentials.TransportCredentials
	workers    sync.Map // name to *scheduler.Worker, for each session
}

func (h *host) session(stream grpc.ServerStream) error {
	if !h.employed.TryRLock() {
		return errors.New("the worker is stopping")
	}
	defer h.employed.RUnlock()
	if err := send(stream, h.executable); err != nil {
		return err
	}
	greeting, err := receive[hello](stream)
	if err != nil {
		return err
	}
	machine, _ := os.Hostname() // only a preference depends on it
	if err := send(stream, welcome{machine, h.slots, h.memory.Allowance(h.slots)}); err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(stream.Context())
	results, peers := newOutbox[scheduler.Result](), &peers{security: h.security, conns: map[string]*grpc.ClientConn{}}
	w := scheduler.NewWorker(ctx, scheduler.Links{Name: greeting.Name, Report: results.put, Fetch: peers.fetch, Memory: h.memory})
	h.workers.Store(greeting.Name, w)
	defer h.workers.Delete(greeting.Name)
	defer context.AfterFunc(h.stopping, func() { results.put(scheduler.Result{Task: leaving}) })()
	var running sync.WaitGroup
	running.Go(func() { _ = results.drain(ctx, stream) }) // receiving reports a broken stream
	running.Go(func() { w.End(h.runJob(ctx, w, greeting.Job)) })
	for err == nil {
		var m scheduler.Message
		m, err = receive[scheduler.Message](stream)
		if err == nil {
			w.Deliver(m)
		}
	}
	cancel()
	running.Wait()
	w.Wait()
	peers.close()
	return err
}

// runJob keeps a panic in one job from ending the process.
func (h *host) runJob(ctx context.Context, w *scheduler.Worker, job []byte) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = scheduler.Panicked(cause)
		}
	}()
	return h.run(ctx, w, job)
}

func (h *host) fetch(stream grpc.ServerStream) error {
	request, err := receive[fetch](stream)
	if err != nil {
		return err
	}
	w, ok := h.workers.Load(request.Holder)
	if !ok {
		return errors.New("its session has ended")
	}
	return w.(*scheduler.Worker).Serve(request.Fetch, func(piece []byte) error { return stream.SendMsg(piece) })
}

// peers is one session's connections to other workers.
type peers struct {
	security credentials.TransportCredentials
	mu       sync.Mutex
	conns    map[string]*grpc.ClientConn
}

func (p *peers) fetch(ctx context.Context, holder string, f scheduler.Fetch) (*shuffle.Receiver, error) {
	address, _, _ := strings.Cut(holder, "/")
	conn, err := p.connect(address)
	if err != nil {
		return nil, err
	}
	stream, err := call(ctx, conn, fetchMethod)
	if err == nil {
		err = send(stream, fetch{holder, f})
	}
	return &shuffle.Receiver{Next: func() (piece []byte, err error) {
		err = stream.RecvMsg(&piece)
		return piece, err
	}}, err
}

// connect returns a connection to a worker. When it has to dial, it also closes the failed
// connections, such as those to workers that are gone.
func (p *peers) connect(address string) (conn *grpc.ClientConn, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	conn = p.conns[address]
	if conn != nil && conn.GetState() != connectivity.TransientFailure {
		return conn, nil
	}
	maps.DeleteFunc(p.conns, func(_ string, c *grpc.ClientConn) bool {
		return c.GetState() == connectivity.TransientFailure && c.Close() == nil
	})
	conn, err = dial(address, p.security)
	if err == nil {
		p.conns[address] = conn
	}
	return conn, err
}

func (p *peers) close() {
	for _, conn := range p.conns {
		_ = conn.Close() // nothing is in flight
	}
}
