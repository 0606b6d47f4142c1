package state

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/streamd/streamd/internal/memory"
)

// Home holds the heads of one pipeline's state in one process. Their entries are in memory as far as the budget
// allows, and the rest are read from the checkpoint's files. A nil Home has no limit.
type Home struct {
	budget *memory.Budget

	inUse  sync.RWMutex // read-locked by whatever touches a head
	closed bool
}

// NewHome returns a home within a budget.
func NewHome(budget *memory.Budget) *Home { return &Home{budget: budget} }

// residents lists the heads of all homes, so that a group which grows can take memory from any that shares its budget.
var residents struct {
	sync.Mutex
	heads []*head
	hand  int // counts the groups that have been offered for eviction
}

// Close waits for the tasks that are using the heads, and frees them all.
func (h *Home) Close() {
	h.inUse.Lock()
	defer h.inUse.Unlock()
	h.closed = true
	for _, head := range headsWhere(func(other *head) bool { return other.home == h }) {
		head.free()
	}
}

func headsWhere(test func(*head) bool) []*head {
	residents.Lock()
	defer residents.Unlock()
	return slices.DeleteFunc(slices.Clone(residents.heads), func(h *head) bool { return !test(h) })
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

func (h *Home) newHead(r Range) *head {
	head := &head{Range: r, home: h, groups: make([]Group, r.To-r.From), open: map[string]*run{}}
	for i := range head.groups {
		head.groups[i].number = r.From + i
	}
	if h != nil {
		residents.Lock()
		defer residents.Unlock()
		residents.heads = append(residents.heads, head)
	}
	return head
}

// free gives back the memory and the files of a head that no task uses.
func (h *head) free() {
	residents.Lock()
	residents.heads = slices.DeleteFunc(residents.heads, func(other *head) bool { return other == h })
	residents.Unlock()
	for i := range h.groups {
		g := &h.groups[i]
		g.mu.Lock()
		g.cache, g.files, g.sections, g.unsaved = cache{}, nil, nil, nil
		h.reserve(g)
		g.mu.Unlock()
	}
	h.closeFiles(nil)
}

// reserve charges the budget for the memory that a group now takes, and reports whether there was room.
func (h *head) reserve(g *Group) bool {
	more := g.footprint() - g.reserved
	if more < 0 {
		h.home.budget.Release(-more)
	} else if more > 0 && !h.home.budget.Reserve(more) {
		return false
	}
	g.reserved += more
	h.reserved.Add(more)
	return true
}

// fitInBudget charges the budget for a group that may have grown, and evicts entries if there is no room. The caller has locked the
// group. Unsaved changes cannot be evicted, so they may exceed the budget until the next checkpoint.
func (h *head) fitInBudget(ctx context.Context, i int) {
	g := &h.groups[i]
	if h.home == nil || h.reserve(g) {
		return
	}
	if h.evictLarger(ctx, g.footprint()) && h.reserve(g) {
		return
	}
	h.evict(ctx, i)
	h.reserve(g)
}

// evictLarger picks a group of another head, in rotation, and evicts from it if it takes more than twice so many bytes.
// That moves memory from an operator or a pipeline that started first to one that has little.
func (h *head) evictLarger(ctx context.Context, bytes int64) bool {
	others := headsWhere(func(other *head) bool { return other != h && other.home.budget == h.home.budget })
	if len(others) == 0 {
		return false
	}
	residents.Lock()
	residents.hand++
	other := others[residents.hand%len(others)]
	i := residents.hand / len(others) % len(other.groups)
	residents.Unlock()

	g := &other.groups[i]
	if !g.mu.TryLock() {
		return false
	}
	defer g.mu.Unlock()
	return g.reserved > 2*bytes && other.evict(ctx, i) && other.reserve(g)
}
