package memory

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// Dataset is a set of cached partitions, which are evicted when another reservation needs room. The dataset with the
// lowest priority is evicted first, and among equal priorities the least recently used.
type Dataset struct {
	// Evict moves one partition out of memory and releases its bytes. It returns false
	// if there is none.
	Evict    func() bool
	Priority atomic.Int64
	used     int64 // under the cache's lock
}

type cache struct {
	mu       sync.Mutex
	datasets map[*Dataset]struct{}
	clock    int64
}

// Touch says that a dataset has just been used, and may have partitions to evict.
func (b *Budget) Touch(d *Dataset) {
	c := &b.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.datasets == nil {
		c.datasets = map[*Dataset]struct{}{}
	}
	c.clock++
	c.datasets[d], d.used = struct{}{}, c.clock
}

// Forget evicts nothing more from a dataset, until it is touched again.
func (b *Budget) Forget(d *Dataset) {
	b.cache.mu.Lock()
	defer b.cache.mu.Unlock()
	delete(b.cache.datasets, d)
}

// ReserveFor is Reserve for a partition of d. It evicts nothing of a higher priority,
// and nothing of d itself: a scan of d would then evict each partition just before
// it is needed.
func (b *Budget) ReserveFor(d *Dataset, bytes int64) bool {
	if fits := b.kept.Reserve(bytes); fits || bytes > b.kept.size {
		return fits
	}
	for _, victim := range b.cache.victims(d) {
		for victim.Evict() {
			if b.kept.Reserve(bytes) {
				return true
			}
		}
	}
	return b.kept.Reserve(bytes)
}

func (c *cache) victims(of *Dataset) []*Dataset {
	c.mu.Lock()
	defer c.mu.Unlock()
	victims := slices.DeleteFunc(slices.Collect(maps.Keys(c.datasets)), func(d *Dataset) bool {
		return of != nil && (d == of || d.Priority.Load() > of.Priority.Load())
	})
	slices.SortFunc(victims, func(a, b *Dataset) int {
		return cmp.Or(cmp.Compare(a.Priority.Load(), b.Priority.Load()), cmp.Compare(a.used, b.used))
	})
	return victims
}
