// Package rddtest runs a job as a cluster would, inside one process: each worker
// calls the job function and builds a graph of its own, and can be lost at will.
package rddtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/streamd/streamd/internal/memory"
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
	// Memory is the budget of each process, in bytes. With 0 it is the machine's.
	Memory int64
	// Checkpoints is where the checkpoints of RDDs go.
	Checkpoints string
	// Network, if set, carries all that passes between the processes.
	Network Network

	mu        sync.Mutex
	ctx       context.Context
	job       Job
	scheduler *scheduler.Scheduler
	alive     []*worker
	started   int
	running   sync.WaitGroup
}

// A Network may delay, repeat or spoil what it carries, and may call the Cluster. A context
// ends when the worker does.
type Network interface {
	// Message is called before each of the driver's messages reaches a worker, in their order.
	Message(ctx context.Context, worker string, m scheduler.Message)
	// Result has deliver take a task's result to the driver.
	Result(ctx context.Context, worker string, r scheduler.Result, deliver func(scheduler.Result))
	// Piece returns what arrives of a piece of a shuffle block or a cached partition.
	Piece(holder string, piece []byte) ([]byte, error)
}

type worker struct {
	*scheduler.Worker
	executor *scheduler.Executor
	stop     context.CancelFunc
}

const slots = 2

// Run runs a job, and returns the driver's error once every worker has ended.
func (c *Cluster) Run(ctx context.Context, job Job) error {
	drive := func(ctx context.Context, s *scheduler.Scheduler) error {
		rc := rdd.OnDriver(s, c.Partitions, rdd.WithMemory(c.Memory), rdd.WithCheckpoints(c.Checkpoints))
		return cmp.Or(job(ctx, rc), rc.Close())
	}
	if c.Workers == 0 {
		return drive(ctx, scheduler.NewLocal(slots))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer c.running.Wait()
	defer cancel()
	c.ctx, c.job, c.scheduler, c.alive = ctx, job, scheduler.New(), nil
	for range c.Workers {
		c.Add()
	}
	return drive(ctx, c.scheduler)
}

// Add starts another worker, and returns its name, which is also its host's.
func (c *Cluster) Add() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started++
	name := fmt.Sprint("worker ", c.started)
	ctx, stop := context.WithCancel(c.ctx)
	budget := memory.New(c.Memory)
	links := scheduler.Links{Name: name, Report: c.scheduler.Finish, Fetch: c.fetch, Memory: budget}
	if finish := links.Report; c.Network != nil {
		links.Report = func(r scheduler.Result) { c.Network.Result(ctx, name, r, finish) }
	}
	w := scheduler.NewWorker(ctx, links)
	executor := &scheduler.Executor{Name: name, Hosts: []string{name}, Slots: slots, Allowance: budget.Allowance(slots), Send: w.Deliver}
	if c.Network != nil {
		executor.Send = inOrder(func(m scheduler.Message) {
			c.Network.Message(ctx, name, m)
			w.Deliver(m)
		})
	}
	c.alive = append(c.alive, &worker{w, executor, stop})
	c.running.Go(func() {
		w.End(c.job(ctx, rdd.OnWorker(w, c.Partitions)))
		<-ctx.Done()
		w.Wait()
		_ = budget.Close() // the next run sweeps up what is left
	})
	c.scheduler.Add(executor)
	return name
}

// inOrder returns a function that queues a message and returns at once. The messages reach deliver in order.
func inOrder(deliver func(scheduler.Message)) func(scheduler.Message) {
	last := make(chan struct{})
	close(last)
	return func(m scheduler.Message) {
		before, done := last, make(chan struct{})
		last = done
		go func() {
			<-before
			deliver(m)
			close(done)
		}()
	}
}

// Abandon makes the driver treat a worker as lost. The worker keeps running, and so finishes the tasks that it was sent.
func (c *Cluster) Abandon(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if at := slices.IndexFunc(c.alive, func(w *worker) bool { return w.executor.Name == name }); at >= 0 {
		c.scheduler.Remove(c.alive[at].executor)
		c.alive = slices.Delete(c.alive, at, at+1)
	}
}

// Lose stops the n-th living worker, modulo their number, and returns its name.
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

func (c *Cluster) find(name string) (*worker, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if at := slices.IndexFunc(c.alive, func(w *worker) bool { return w.executor.Name == name }); at >= 0 {
		return c.alive[at], nil
	}
	return nil, errors.New("the worker is gone")
}

// fetch passes one piece at a time, and breaks off if the holder is lost.
func (c *Cluster) fetch(ctx context.Context, holder string, f scheduler.Fetch) (*shuffle.Receiver, error) {
	w, err := c.find(holder)
	if err != nil {
		return nil, err
	}
	pieces, ended := make(chan []byte), make(chan error, 1)
	c.running.Go(func() {
		ended <- w.Serve(f, func(piece []byte) error {
			select {
			case pieces <- piece:
				_, err := c.find(holder)
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	return &shuffle.Receiver{Next: func() ([]byte, error) {
		select {
		case piece := <-pieces:
			if c.Network != nil {
				return c.Network.Piece(holder, piece)
			}
			return piece, nil
		case err := <-ended:
			return nil, cmp.Or(err, io.ErrUnexpectedEOF)
		}
	}}, nil
}
