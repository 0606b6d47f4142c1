// Package memory divides a process's memory among its uses, and has the scratch
// folder for what does not fit. Of the limit, less the program itself,
//
//	3/8 may be reserved, for state and cached partitions,
//	1/8 holds map output,
//	1/4 is the working memory of the running tasks,
//
// and the rest is left for garbage and the runtime.
package memory

import (
	"sync"
	"sync/atomic"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Available returns three quarters of the memory of the cgroup or the machine.
var Available = sync.OnceValue(func() int64 {
	total, err := memlimit.FromSystem()
	if err != nil {
		total = 4 << 30
	}
	if allowed, err := memlimit.FromCgroup(); err == nil {
		total = min(total, allowed)
	}
	return int64(total / 4 * 3)
})

// Budget is one process's memory. It is safe for concurrent use.
type Budget struct {
	Scratch
	limit, working int64
	kept, output   Pool
	cache          cache
}

// New returns a budget of so many bytes, or of what is [Available] if that is 0.
func New(limit int64) *Budget {
	if limit == 0 {
		limit = Available()
	}
	heap := limit
	if limit >= Least {
		heap = HeapLimit(limit)
	}
	return &Budget{limit: limit, working: heap / 4, kept: Pool{size: heap / 8 * 3}, output: Pool{size: heap / 8}}
}

// Limit returns the bytes that the whole process may use.
func (b *Budget) Limit() int64 { return b.limit }

// Capacity returns how many bytes can be reserved.
func (b *Budget) Capacity() int64 { return b.kept.size }

// Reserved returns how many bytes are reserved, by cached partitions too.
func (b *Budget) Reserved() int64 { return b.kept.Used() }

// Reserve claims bytes until they are released, evicting cached partitions if it
// must. If it returns false it has claimed nothing, and the caller should spill.
func (b *Budget) Reserve(bytes int64) bool { return b.ReserveFor(nil, bytes) }

// Release gives back reserved bytes.
func (b *Budget) Release(bytes int64) { b.kept.Release(bytes) }

// Output returns the share of map output.
func (b *Budget) Output() *Pool { return &b.output }

// Allowance returns what one operator may hold before it spills, when so many tasks
// run at once. A task may be reading one shuffle, combining, and writing the next.
func (b *Budget) Allowance(slots int) int64 { return b.working / 3 / int64(slots) }

// Pool counts bytes against a limit. The zero value has room for none.
type Pool struct {
	size int64
	used atomic.Int64
}

// Reserve claims bytes, if there is room.
func (p *Pool) Reserve(bytes int64) bool {
	for used := p.used.Load(); used+bytes <= p.size; used = p.used.Load() {
		if p.used.CompareAndSwap(used, used+bytes) {
			return true
		}
	}
	return false
}

// Release gives back reserved bytes.
func (p *Pool) Release(bytes int64) { p.used.Add(-bytes) }

// Used returns how many bytes are reserved.
func (p *Pool) Used() int64 { return p.used.Load() }
