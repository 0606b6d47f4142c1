package rdd

import (
	"context"
	"runtime"
	"slices"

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
	return a
}

// Run computes the given partitions, or all if none is given. Every process
// calls it, and gets the same values.
func (a *Action[V]) Run(ctx context.Context, partitions ...int) ([]V, error) {
	defer runtime.KeepAlive(a) // a worker's tasks find the node only while it is reachable
	return Outside(a.ctx, func() ([]V, error) {
		values, _, err := a.Submit(ctx, scheduler.Job{Partitions: partitions})
		return values, err
	})
}

// Submit is Run for the driver alone, of an action that the workers have built
// and hold on to while they follow the journal. It fills in job.Action, and may be
// called from any goroutine.
func (a *Action[V]) Submit(ctx context.Context, job scheduler.Job) ([]V, scheduler.Outcome, error) {
	if a.err != nil {
		return nil, scheduler.Outcome{}, a.err
	}
	job.Action = a.node
	if len(job.Partitions) == 0 {
		for p := range a.node.Partitions {
			job.Partitions = append(job.Partitions, p)
		}
	}
	outcome, err := a.ctx.driver.Run(ctx, job)
	values := make([]V, len(outcome.Values))
	for i := 0; i < len(values) && err == nil; i++ {
		values[i], err = a.values.Decode(outcome.Values[i])
	}
	return values, outcome, err
}

// Collect returns all rows of r, in order.
func Collect[T any](ctx context.Context, r *RDD[T]) ([]T, error) {
	parts, err := NewAction(r, "collect", func(_ *Task, in Partition[T]) ([]T, error) { return in.Rows() }).Run(ctx)
	return slices.Concat(parts...), err
}
