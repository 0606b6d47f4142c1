// Package rdd has resilient distributed datasets: immutable, partitioned and
// lazily computed collections that are recomputed from their parents when lost.
//
// Transformations build a graph and run nothing; actions run it. Rows are pushed
// through a task in chunks, which are reused: a function may keep the rows that it
// is given, but not the slice, and changes neither. Functions run on any process, concurrently and
// perhaps more than once, and must give the same rows in the same order each time.
package rdd

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/streamd/streamd/scheduler"
)

// Task is the attempt in which a partition is computed.
type Task = scheduler.Task

// Emit takes the next chunk of a partition. An error from it must be returned.
type Emit[T any] func(chunk []T) error

// One emits a chunk of one row, as suits rows that are themselves batches.
func (emit Emit[T]) One(row T) error { return emit([]T{row}) }

// Partition computes a partition each time it is called.
type Partition[T any] func(emit Emit[T]) error

// Each computes the partition and calls f with each row.
func (p Partition[T]) Each(f func(T) error) error {
	return p(func(chunk []T) error {
		for _, row := range chunk {
			if err := f(row); err != nil {
				return err
			}
		}
		return nil
	})
}

// Rows computes the partition and returns all of it.
func (p Partition[T]) Rows() ([]T, error) {
	var rows []T
	err := p(func(chunk []T) error {
		rows = append(rows, chunk...)
		return nil
	})
	return rows, err
}

// Compute produces one partition of an RDD.
type Compute[T any] func(t *Task, partition int, emit Emit[T]) error

// RDD is a dataset of rows of type T.
type RDD[T any] struct {
	ctx         *Context
	node        *scheduler.Node
	compute     atomic.Pointer[Compute[T]]
	cache       atomic.Pointer[cache[T]] // if it is persisted
	pins        []pin[T]                 // if it is pinned
	partitioner any                      // a Partitioner of its keys, or nil
	err         error                    // why it could not be built; its actions report this
}

// Parent is an RDD of any type, with how another depends on it.
type Parent struct {
	dependency scheduler.Dependency
	err        error
}

// Narrow makes r a parent with a narrow dependency. The function needs lists the partitions of r that a child's partition reads.
func (r *RDD[T]) Narrow(needs func(partition int) []int) Parent {
	return Parent{scheduler.Dependency{Parent: r.node, Narrow: needs}, r.err}
}

// OneToOne makes r a parent with the same partitions as the child.
func (r *RDD[T]) OneToOne() Parent { return Parent{scheduler.OneToOne(r.node), r.err} }

// New defines an RDD. Compute reads the parents' partitions that it declared
// with [RDD.Partition].
func New[T any](c *Context, name string, partitions int, compute Compute[T], parents ...Parent) *RDD[T] {
	r := &RDD[T]{ctx: c, err: c.lane.usable()}
	dependencies := make([]scheduler.Dependency, len(parents))
	for i, p := range parents {
		dependencies[i], r.err = p.dependency, cmp.Or(r.err, p.err)
	}
	r.node = c.node(name, partitions, dependencies...)
	r.compute.Store(&compute)
	if c.deck != nil && c.deck.playing {
		remember(c.deck, r)
	}
	if partitions < 0 {
		r.fail("it cannot have %d partitions", partitions)
	}
	return r.watch(compute)
}

// Prefer names, for each partition of r, the machines where it is best computed, by host name or by address. A task
// waits briefly for a slot on one of them. The driver calls hosts often, so it must be cheap.
func (r *RDD[T]) Prefer(hosts func(partition int) []string) *RDD[T] {
	r.node.Hosts = hosts
	return r
}

// Context returns the context that r was built in, as its descendants will be.
func (r *RDD[T]) Context() *Context { return r.ctx }

// Node returns r as the scheduler sees it.
func (r *RDD[T]) Node() *scheduler.Node { return r.node }

// Partitions returns how many partitions r has.
func (r *RDD[T]) Partitions() int { return r.node.Partitions }

// Partition returns one of r's partitions, for a task of a child to compute.
func (r *RDD[T]) Partition(t *Task, partition int) Partition[T] {
	return func(emit Emit[T]) error {
		if c := r.cache.Load(); c != nil {
			return c.read(t, partition, emit)
		} else if r.pins == nil {
			return r.computed(t, partition)(emit)
		}
		rows, err := r.readPinned(t, partition)
		if err != nil {
			return err
		}
		return emitAll(t, rows, emit)
	}
}

func (r *RDD[T]) computed(t *Task, partition int) Partition[T] {
	return func(emit Emit[T]) error {
		return t.Compute(r.node, partition, func(t *Task) error { return (*r.compute.Load())(t, partition, emit) })
	}
}

// Truncate cuts r's lineage: from now on its partitions come from restore, which
// must give the same rows. Its ancestors are freed unless something else needs them.
func (r *RDD[T]) Truncate(restore Compute[T]) {
	r.compute.Store(&restore)
	r.node.DependOn()
}

// chunkRows is how many rows are passed at once.
const chunkRows = 1024

// emitAll emits rows in chunks. It is also where a task notices that it has been cancelled.
func emitAll[T any](t *Task, rows []T, emit Emit[T]) error {
	for chunk := range slices.Chunk(rows, chunkRows) {
		if err := t.Context().Err(); err != nil {
			return err
		}
		if err := emit(chunk); err != nil {
			return err
		}
	}
	return nil
}

// fail records why r cannot be computed.
func (r *RDD[T]) fail(format string, args ...any) {
	r.err = cmp.Or(r.err, fmt.Errorf("%s: %w", r.node, fmt.Errorf(format, args...)))
}
