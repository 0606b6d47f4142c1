package rdd

import (
	"fmt"
	"iter"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/internal/memory"
	"github.com/streamd/streamd/scheduler"
)

// cache is one process's partitions of a persisted RDD.
type cache[T any] struct {
	*blocks[T]
	rdd     *RDD[T]
	cleanup runtime.Cleanup
	saving  bool // its checkpoint has been started, and has not ended
}

// blocks is the part of a cache that the memory budget refers to. It does not keep the
// RDD reachable.
type blocks[T any] struct {
	level   Level
	rows    codec.Rows[T]
	memory  *memory.Budget
	dataset memory.Dataset
	slots   []slot[T]
}

type slot[T any] struct {
	filling sync.Mutex // so that a partition is computed once at a time
	block   atomic.Pointer[block[T]]
}

func newCache[T any](r *RDD[T], level Level, rows codec.Rows[T]) *cache[T] {
	b := &blocks[T]{level: level, rows: rows, memory: r.ctx.Memory(), slots: make([]slot[T], r.Partitions())}
	b.dataset.Evict = b.evict
	return &cache[T]{blocks: b, rdd: r}
}

func (c *cache[T]) part(partition int) scheduler.Part {
	return scheduler.Part{Node: c.rdd.node.ID, Partition: partition}
}

// read takes a partition from this process, or else from another, or else computes it.
func (c *cache[T]) read(t *Task, partition int, emit Emit[T]) error {
	if c.slots[partition].block.Load() == nil {
		if frames := t.FetchCached(c.rdd.node, partition); frames != nil {
			return decodeAll(t, c.rows, frames, emit)
		}
	}
	b, dropped, err := c.fill(t, partition, func(add func([]byte) error) error {
		return encodeAll(c.rows, c.rdd.computed(t, partition), add)
	})
	if err != nil {
		return err
	}
	if dropped {
		defer b.disk.Free()
	}
	for _, chunk := range b.chunks {
		if err := emitAll(t, chunk, emit); err != nil {
			return err
		}
	}
	if b.chunks != nil {
		return nil
	}
	return decodeAll(t, c.rows, c.framesOf(t, partition, b), emit)
}

// fill returns a partition's block. If there is none, it builds one from the frames that write gives. The whole block is built
// before any of it is read, so that its checksum is always known. If it does not fit in memory and the level does not allow the
// disk, dropped is true: the block is then on disk, is not cached, and the caller must free it.
func (c *cache[T]) fill(t *Task, partition int, write func(add func([]byte) error) error) (b *block[T], dropped bool, err error) {
	s := &c.slots[partition]
	s.filling.Lock()
	defer s.filling.Unlock()
	c.memory.Touch(&c.dataset)
	b = s.block.Load()
	if b == nil {
		t.Miss(c.part(partition))
		took := t.Time()
		b, err = c.build(write)
		if err != nil {
			return nil, false, err
		}
		b.Took, dropped = took(), b.disk != nil && c.level&OnDisk == 0
		if !dropped {
			s.block.Store(b)
		}
		if c.rdd.cache.Load() != c {
			c.drop(partition, b, nil) // it was unpersisted meanwhile
		}
	}
	t.Keep(scheduler.Kept{Part: c.part(partition), Summary: b.Summary, Dropped: dropped})
	return b, dropped, nil
}

// framesOf returns a block's frames. If they cannot be read, it drops the block, so that the partition is computed again.
func (c *cache[T]) framesOf(t *Task, partition int, b *block[T]) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for frame, err := range b.encoded(c.rows) {
			if err != nil {
				c.drop(partition, b, nil)
				t.Miss(c.part(partition))
				err = scheduler.Stale(fmt.Errorf("reading partition %d of %s: %w", partition, c.rdd.node, err))
			}
			if !yield(frame, err) {
				return
			}
		}
	}
}

// Replicated implements scheduler.Cache.
func (c *cache[T]) Replicated() bool { return c.level&Replicated != 0 }

// Export implements scheduler.Cache.
func (c *cache[T]) Export(partition int) iter.Seq2[[]byte, error] {
	if b := c.slots[partition].block.Load(); b != nil {
		return b.encoded(c.rows)
	}
	return func(yield func([]byte, error) bool) { yield(nil, scheduler.ErrNotHeld) }
}

// Import implements scheduler.Cache.
func (c *cache[T]) Import(t *Task, frames iter.Seq2[[]byte, error]) error {
	b, dropped, err := c.fill(t, t.Partition(), func(add func([]byte) error) error { return each(frames, add) })
	if dropped {
		b.disk.Free()
	}
	return err
}

// drop replaces block b and releases its memory, unless another goroutine has already replaced it.
func (c *blocks[T]) drop(partition int, b, replacement *block[T]) {
	if c.slots[partition].block.CompareAndSwap(b, replacement) {
		c.memory.Release(b.reserved)
	}
}

func (c *blocks[T]) evict() bool {
	for p := range c.slots {
		b := c.slots[p].block.Load()
		if b == nil || b.reserved == 0 {
			continue
		}
		var moved *block[T]
		if c.level&OnDisk != 0 {
			moved = &block[T]{Summary: b.Summary, disk: c.toDisk(b)}
			if moved.disk.Seal() != nil {
				moved = nil // it can be computed again
			}
		}
		c.drop(p, b, moved)
		return true
	}
	return false
}

func (c *blocks[T]) clear() {
	c.memory.Forget(&c.dataset)
	for p := range c.slots {
		if b := c.slots[p].block.Load(); b != nil {
			c.drop(p, b, nil)
			if b.disk != nil {
				b.disk.Free()
			}
		}
	}
}
