package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"path"
	"runtime"

	"github.com/streamd/streamd/internal/capture"
	"github.com/streamd/streamd/internal/memory"
	"github.com/streamd/streamd/internal/service"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/scheduler/cluster"
	"github.com/streamd/streamd/state"
)

// pool is where this process's jobs run their tasks: here, or on a cluster's workers. Each job
// has as many slots as any other, so the cores are shared fairly among those that have work.
type pool struct {
	*clusterFlags
	memory   *memory.Budget
	node     *cluster.Node // nil if it is in no cluster
	children children
}

// openPool joins the cluster, if the flags ask for one. A standby returns only once the job with this checkpoint
// has no driver. Until then the server, which may be nil, forwards requests to the leader.
func (a *app) openPool(ctx context.Context, f *clusterFlags, checkpoint string, server *service.Server) (p *pool, err error) {
	p = &pool{clusterFlags: f, memory: memory.New(f.memory.apply(1 + f.workers))}
	if f.workers == 0 && !f.open() {
		return p, nil
	}
	config := f.Config
	config.Secret, err = readSecret(f.secretFile)
	if err != nil {
		return nil, err
	}
	config.Log, config.Bind = a.log, cmp.Or(f.Bind, driverAddress)
	if !f.open() {
		// A random secret lets only the child workers join, and no other user of this machine.
		config.Bind, config.Secret = anyLoopbackPort, []byte(rand.Text())
	} else if f.standby {
		config.Bind = cmp.Or(f.Bind, anyLoopbackPort)
	}
	p.node, err = cluster.Join(config)
	if err != nil {
		return nil, err
	}
	if server != nil && config.Secret != nil {
		server.Join(p.node)
	}
	slots := max(1, runtime.GOMAXPROCS(0)/max(1, f.workers))
	p.children = a.startChildren(ctx, f.workers, slots, p.memory.Limit(), p.node.Address(), config.Secret)
	if f.hasWorkers() {
		capture.RecordStart()
	}

	duty := fmt.Sprintf("%x", sha256.Sum256([]byte(path.Clean(checkpoint))))[:16]
	if f.standby {
		a.log.Info("standing by", "join", p.node.Address())
		err = p.node.StandBy(ctx, duty, f.workers)
	}
	if err == nil {
		err = p.node.Lead(duty)
	}
	if err != nil {
		return nil, cmp.Or(err, p.close())
	}
	if !f.hasWorkers() {
		a.log.Info("tasks run in this process; pass --min-workers to run them on workers that join", "address", p.node.Address())
	} else if f.open() {
		a.log.Info("waiting for workers", "join", p.node.Address())
	}
	return p, nil
}

func (p *pool) close() (err error) {
	if p.node != nil {
		err = p.node.Close()
		p.children.stop()
	}
	return cmp.Or(err, p.memory.Close()) // last, to sweep up after the children
}

// drive waits for the workers, unless ctx ends first, and then calls job as the driver.
func (p *pool) drive(ctx context.Context, s spec, job func(*rdd.Context) error, options ...rdd.Option) error {
	cores := runtime.GOMAXPROCS(0)
	s.Partitions = cmp.Or(s.Partitions, p.partitions, min(state.Groups, max(cores, p.workers, cores*(p.minWorkers-p.workers))))
	tasks := scheduler.New()
	if !p.hasWorkers() {
		tasks = scheduler.NewLocal(cores)
	}
	tasks.SetMemory(p.memory)
	rc := rdd.OnDriver(tasks, s.Partitions, append(options, rdd.WithCheckpoints(s.Checkpoint))...)
	if p.hasWorkers() {
		driver := p.node.Drive(tasks, specs.Encode(s))
		defer driver.Close()
		if err := driver.Await(ctx, max(1, p.workers, p.minWorkers)); err != nil {
			return err
		}
	}
	return job(rc)
}

// driveOne runs a process's only job.
func (a *app) driveOne(ctx context.Context, f *clusterFlags, s spec, job func(*rdd.Context) error, options ...rdd.Option) error {
	driven := s.Checkpoint
	if s.Queries { // a SQL session only reads the checkpoint, so a standby must not take it for the pipeline's driver
		driven = ""
	}
	p, err := a.openPool(ctx, f, driven, nil)
	if err != nil {
		return err
	}
	if p.node != nil {
		ctx = p.children.starting
	}
	err = p.drive(ctx, s, func(rc *rdd.Context) error { return cmp.Or(job(rc), rc.Close()) }, options...)
	return cmp.Or(err, p.close())
}
