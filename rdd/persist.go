package rdd

import "sync"

type kept[T any] struct {
	mu   sync.Mutex
	rows []T
	done bool
}

// Persist makes r keep each partition in the memory of the worker that first
// computes it, for as long as r is reachable. Call it before any action on r.
func (r *RDD[T]) Persist() *RDD[T] {
	if r.kept == nil {
		r.kept, r.node.Persistent = make([]kept[T], r.Partitions()), true
	}
	return r
}

// keep computes a partition at most once at a time in this process.
func (r *RDD[T]) keep(t *Task, partition int) ([]T, error) {
	k := &r.kept[partition]
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.done {
		rows, err := Partition[T](func(emit Emit[T]) error { return (*r.compute.Load())(t, partition, emit) }).Rows()
		if err != nil {
			return nil, err
		}
		k.rows, k.done = rows, true
	}
	t.Keep(r.node, partition)
	return k.rows, nil
}
