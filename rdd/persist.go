package rdd

import (
	"runtime"
	"strings"
	"sync"

	"github.com/streamd/streamd/scheduler"
)

// Level says how a persisted RDD is stored. Choose InMemory, Encoded or OnDisk. Add OnDisk to either of the first two to
// spill the partitions that do not fit, and add Replicated to any level for a second copy.
type Level uint8

// The parts of a level.
const (
	InMemory   Level = 1 << iota // as values, the fastest to read
	Encoded                      // as bytes in memory, which the collector need not scan
	OnDisk                       // compressed, in the scratch folder
	Replicated                   // on a second worker too

	MemoryThenDisk = InMemory | OnDisk
)

func (l Level) String() string {
	var parts []string
	for bit, name := range []string{"in memory", "encoded", "on disk", "replicated"} {
		if l&(1<<bit) != 0 {
			parts = append(parts, name)
		}
	}
	return strings.Join(parts, ", ")
}

// Persist makes r keep each partition on the worker that first computes it, for as long as r is reachable and there is room. A partition that
// is evicted or lost is computed again, and must come out the same. At every level the rows are encoded and decoded, as they are in a shuffle.
func (r *RDD[T]) Persist(level Level) *RDD[T] {
	switch old := r.cache.Load(); {
	case level&^Replicated == 0 || level&InMemory != 0 && level&Encoded != 0:
		r.fail("%q is not a storage level", level)
	case r.pins != nil || old != nil && old.level != level:
		r.fail("it is already persisted in another way")
	case old == nil:
		c := newCache(r, level, r.encoding())
		c.cleanup = runtime.AddCleanup(r.node, (*blocks[T]).clear, c.blocks)
		r.cache.Store(c)
		r.node.SetCache(c)
		r.ctx.graph.Add(r.node)
	}
	return r
}

// Prioritize sets the priority of a persisted RDD. Its partitions are evicted only to make room for an
// RDD of the same or a higher priority. The default is 0.
func (r *RDD[T]) Prioritize(priority int) *RDD[T] {
	if c := r.cache.Load(); c != nil {
		c.dataset.Priority.Store(int64(priority))
	} else {
		r.fail("it has a priority, but is not persisted")
	}
	return r
}

// Unpersist frees what Persist has kept. Every process calls it. If r is being
// checkpointed, it waits for that first.
func (r *RDD[T]) Unpersist() {
	c := r.cache.Load()
	if c == nil {
		return
	}
	if c.saving {
		r.ctx.finishCheckpoint(r.node)
	}
	r.cache.Store(nil)
	r.node.SetCache(nil)
	if r.ctx.driver != nil {
		r.ctx.driver.Forget(r.node)
	}
	c.cleanup.Stop()
	c.clear()
}

type pin[T any] struct {
	mu   sync.Mutex
	rows []T
	done bool
}

// Pin is for rows that are handles to mutable state. Each partition stays as it is in the
// memory of the worker that first computes it, for as long as r is reachable: it is never
// evicted, encoded or copied, and tasks that need it run there. Call it before any action on r.
func (r *RDD[T]) Pin() *RDD[T] {
	if r.cache.Load() != nil {
		r.fail("it is already persisted in another way")
	} else if r.pins == nil {
		r.pins, r.node.Pinned = make([]pin[T], r.Partitions()), true
	}
	return r
}

// readPinned computes a partition at most once at a time in this process.
func (r *RDD[T]) readPinned(t *Task, partition int) ([]T, error) {
	k := &r.pins[partition]
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.done {
		rows, err := r.computed(t, partition).Rows()
		if err != nil {
			return nil, err
		}
		k.rows, k.done = rows, true
	}
	t.Keep(scheduler.Kept{Part: scheduler.Part{Node: r.node.ID, Partition: partition}})
	return k.rows, nil
}
