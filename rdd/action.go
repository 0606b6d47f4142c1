package rdd

import (
	"context"
	"runtime"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/scheduler"
)

// Action is a stage that gives the driver one value of type V for each partition.
type Action[V any] struct {
	ctx    *Context
	node   *scheduler.Node
	values codec.Codec[V]
	err    error
}

// NewAction defines an action that calls f on partitions of r.
func NewAction[T, V any](r *RDD[T], name string, f func(t *Task, in Partition[T]) (V, error)) *Action[V] {
	a := &Action[V]{ctx: r.ctx, node: r.ctx.node(name, r.Partitions(), scheduler.OneToOne(r.node)), err: r.err}
	if a.err == nil {
		a.values, a.err = codec.For[V]()
	}
	a.node.Run = func(t *Task) ([]byte, error) {
		v, err := f(t, r.Partition(t, t.Partition()))
		if err != nil {
			return nil, err
		}
		return a.values.Encode(v), nil
	}
	r.ctx.graph.Add(a.node)
	return a.watch(f)
}

// Run computes the given partitions, or all if none is given. Every process
// calls it, and gets the same values.
func (a *Action[V]) Run(ctx context.Context, partitions ...int) ([]V, error) {
	return gather(ctx, a, scheduler.Job{Partitions: partitions}, func(values []V) ([]V, error) { return values, nil })
}

// gather runs an action. The driver passes the partitions' values to finish, and every process gets its result.
func gather[V, R any](ctx context.Context, a *Action[V], job scheduler.Job, finish func([]V) (R, error)) (R, error) {
	defer runtime.KeepAlive(a) // a worker's tasks find the node only while it is reachable
	type entry struct {
		Result R
		News   checkpointNews
	}
	err := a.ctx.mayAct()
	if err != nil {
		return *new(R), err
	}
	watches, computed := a.node.Watches()
	endWatch, changed := a.ctx.captures.Begin(watches)
	a.ctx.lane.acting.Store(true)
	e, err := fromDriver(a.ctx, func() (e entry, err error) {
		if changed != nil {
			return e, changed
		}
		values, _, err := a.Submit(ctx, job)
		if err == nil && a.ctx.lane.name == "" {
			e.News, err = a.ctx.checkpoints.advance(a.ctx.driver, a.node)
		}
		if err == nil {
			e.Result, err = finish(values)
		}
		return e, err
	})
	a.ctx.lane.acting.Store(false)
	endWatch()
	if err == nil {
		computed(len(job.Partitions) == 0)
	}
	e.News.apply(a.ctx)
	return e.Result, err
}

// Submit is like Run, but only the driver calls it, and it publishes no result. The workers must have built the action, and must keep it
// reachable while they follow the journal. Submit fills in job.Action, and may be called from any goroutine.
func (a *Action[V]) Submit(ctx context.Context, job scheduler.Job) ([]V, scheduler.Outcome, error) {
	if a.err != nil {
		return nil, scheduler.Outcome{}, a.err
	}
	job.Action, job.Lane = a.node, a.ctx.lane.name
	if len(job.Partitions) == 0 {
		job.Partitions = a.node.AllPartitions()
	}
	outcome, err := a.ctx.driver.Run(ctx, job)
	if a.ctx.observe != nil {
		a.ctx.observe(outcome)
	}
	values := make([]V, len(outcome.Values))
	for i := 0; i < len(values) && err == nil; i++ {
		values[i], err = a.values.Decode(outcome.Values[i])
	}
	return values, outcome, err
}

// Node returns the action as the scheduler sees it.
func (a *Action[V]) Node() *scheduler.Node { return a.node }
