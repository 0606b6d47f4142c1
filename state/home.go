package state

import (
	"cmp"
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/streamd/streamd/internal/memory"
)

// Home is where a process keeps the heads of one pipeline's state: in memory as far
// as its budget goes, and beyond that on local disk. A nil Home has no limit.
type Home struct {
	budget   *memory.Budget
	reserved atomic.Int64
	disk     func() (*disk, error)
	opened   atomic.Pointer[disk]

	inUse  sync.RWMutex // read-locked by whatever touches a head
	closed bool
}

// NewHome returns a home within a budget.
func NewHome(budget *memory.Budget) *Home {
	h := &Home{budget: budget}
	h.disk = sync.OnceValues(func() (*disk, error) {
		d, err := openDisk(budget)
		h.opened.Store(d)
		return d, err
	})
	return h
}

// Close waits for the tasks that are using the heads, and frees them all.
func (h *Home) Close() error {
	h.inUse.Lock()
	defer h.inUse.Unlock()
	h.closed = true
	h.budget.Release(h.reserved.Swap(0))
	if d := h.opened.Load(); d != nil {
		return d.close()
	}
	return nil
}

func (h *Home) use(f func() error) error {
	if h == nil {
		return f()
	}
	h.inUse.RLock()
	defer h.inUse.RUnlock()
	if h.closed {
		return errors.New("the pipeline has ended")
	}
	return f()
}

// head is the mutable state that a chain of versions shares.
type head struct {
	home   *Home
	groups []Group
}

func (h *Home) newHead(r Range) *head {
	head := &head{h, make([]Group, r.To-r.From)}
	if h != nil {
		runtime.AddCleanup(head, h.free, head.groups)
	}
	return head
}

// free gives back what a head held, once no version refers to it.
func (h *Home) free(groups []Group) {
	_ = h.use(func() error { // Close has freed it, if this fails
		for i := range groups {
			groups[i].drop(math.MinInt64, Forever)
			_ = h.settle(&groups[i]) // only releases
		}
		return nil
	})
}

// A table smaller than this takes about as much memory when it is on disk.
const leastSpill = 1 << 10

// settle reserves the memory that a group has come to need. If there is none, the
// tables that have gone unchanged for longest move to disk.
func (h *Home) settle(g *Group) error {
	if h == nil || g.memory == g.reserved {
		return nil
	}
	if g.memory > g.reserved && !h.budget.Reserve(g.memory-g.reserved) {
		if err := h.spill(g); err != nil || g.memory > g.reserved {
			return err
		}
	}
	if g.memory < g.reserved {
		h.budget.Release(g.reserved - g.memory)
	}
	h.reserved.Add(g.memory - g.reserved)
	g.reserved = g.memory
	return nil
}

func (h *Home) spill(g *Group) error {
	tables := slices.DeleteFunc(slices.Clone(g.tables), func(t *table) bool { return t.memory() < leastSpill })
	slices.SortStableFunc(tables, func(a, b *table) int { return cmp.Compare(a.changed, b.changed) })
	for ; len(tables) > 0 && g.memory > g.reserved; tables = tables[1:] {
		d, err := h.disk()
		if err != nil {
			return err
		}
		t := tables[0]
		moved, err := d.add(t)
		if err != nil {
			return err
		}
		g.count(t, -1)
		t.inMemory, t.disk = inMemory{}, moved
		g.count(t, 1)
	}
	return nil
}
