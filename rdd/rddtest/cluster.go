// Package rddtest runs a job as a cluster would, inside one process: each worker
// calls the job function and builds a graph of its own, and can be lost at will.
package rddtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/shuffle"
)

// Job is called by the driver and by each worker.
type Job func(ctx context.Context, rc *rdd.Context) error

// Cluster is a driver and its workers. Its methods may be called from anywhere,
// tasks included.
type Cluster struct {
	// Workers is how many start with the job. With none, tasks run as in a local run.
	Workers    int
	Partitions int

	mu        sync.Mutex
	ctx       context.Context
	job       Job
	scheduler *scheduler.Scheduler
	alive     []*worker
	started   int
	running   sync.WaitGroup
}

type worker struct {
	*scheduler.Worker
	executor *scheduler.Executor
	stop     context.CancelFunc
}

const slots = 2

// Run runs a job, and returns the driver's error once every worker has ended.
func (c *Cluster) Run(ctx context.Context, job Job) error {
	if c.Workers == 0 {
		return job(ctx, rdd.OnDriver(scheduler.NewLocal(slots), c.Partitions))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer c.running.Wait()
	defer cancel()
	c.ctx, c.job, c.scheduler, c.alive = ctx, job, scheduler.New(), nil
	for range c.Workers {
		c.Add()
	}
	return job(ctx, rdd.OnDriver(c.scheduler, c.Partitions))
}

// Add starts another worker, and returns its name.
func (c *Cluster) Add() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started++
	name := fmt.Sprint("worker ", c.started)
	ctx, stop := context.WithCancel(c.ctx)
	w := scheduler.NewWorker(ctx, scheduler.Links{Name: name, Report: c.scheduler.Finish, Fetch: c.fetch})
	executor := &scheduler.Executor{Name: name, Slots: slots, Send: w.Deliver}
	c.alive = append(c.alive, &worker{w, executor, stop})
	c.running.Go(func() {
		w.End(c.job(ctx, rdd.OnWorker(w, c.Partitions)))
		<-ctx.Done()
		w.Wait()
	})
	c.scheduler.Add(executor)
	return name
}

// Lose takes away the n-th living worker, counting round, and returns its name.
func (c *Cluster) Lose(n int) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	n %= len(c.alive)
	w := c.alive[n]
	c.alive = slices.Delete(c.alive, n, n+1)
	c.scheduler.Remove(w.executor)
	w.stop()
	return w.executor.Name
}

func (c *Cluster) fetch(_ context.Context, holder string, f scheduler.Fetch) ([]shuffle.Block, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.IndexFunc(c.alive, func(w *worker) bool { return w.executor.Name == holder })
	if at < 0 {
		return nil, errors.New("the worker is gone")
	}
	blocks, err := c.alive[at].Blocks(f)
	for i := 0; i < len(blocks) && err == nil; i++ {
		blocks[i], err = shuffle.Unpack(blocks[i].Pack())
	}
	return blocks, err
}
