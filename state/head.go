package state

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/streamd/streamd/internal/storage"
)

// head is the mutable state that a chain of versions shares.
type head struct {
	Range
	home     *Home
	groups   []Group
	reserved atomic.Int64 // the bytes that the memory budget has counted for all the groups

	mu    sync.Mutex // must be locked after a group's mutex, never before
	store storage.Store
	open  map[string]*run // the files from which groups read single entries
}

// connect opens a group's files, unless they are open. The caller has locked the group.
func (h *head) connect(ctx context.Context, i int) error {
	g := &h.groups[i]
	if g.sections != nil {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	var open runs
	for _, f := range g.files {
		if h.open[f.Name] == nil {
			r, err := h.openLocally(ctx, f)
			if err != nil {
				return err
			}
			h.open[f.Name] = r
		}
		open = append(open, h.open[f.Name])
	}
	g.sections = open.sections(h.From + i)
	return nil
}

func (h *head) openLocally(ctx context.Context, f File) (*run, error) {
	contents, err := f.open(ctx, h.store)
	if err != nil {
		return nil, err
	}
	r := &run{Contents: contents}
	if remote := r.file; !storage.IsLocal(remote) {
		defer remote.Close()
		r.file, err = copyToScratch(remote, &h.home.budget.Scratch)
		if err != nil {
			return nil, err
		}
	}
	if err := r.readDirectory(); err != nil {
		return nil, errors.Join(err, r.file.Close())
	}
	return r, nil
}

// rebase switches all groups to a checkpoint's files, which hold their changes up to a version.
func (h *head) rebase(store storage.Store, files []File, version int64) {
	h.mu.Lock()
	h.store = store
	h.mu.Unlock()
	for i := range h.groups {
		g := &h.groups[i]
		g.mu.Lock()
		g.rebase(files, version)
		g.mu.Unlock()
	}
	h.closeFiles(files)
}

// closeFiles closes the open files, except those in but.
func (h *head) closeFiles(but []File) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.open, func(_ string, r *run) bool {
		if slices.Contains(but, r.File) {
			return false
		}
		r.Close()
		return true
	})
}

// footprint returns how many bytes a group takes.
func (g *Group) footprint() int64 {
	bytes := g.memory
	for _, s := range g.sections {
		bytes += s.memory()
	}
	return bytes
}

// evict shrinks a group to its unsaved changes and the entries that are read most. It returns false if it leaves the group alone, because
// the group has no files yet or has hardly grown since the last eviction. The caller has locked the group.
func (h *head) evict(ctx context.Context, i int) bool {
	g := &h.groups[i]
	before := g.footprint()
	// connect fails if the head was restored from a checkpoint whose files have since been removed. The next checkpoint gives it new files.
	if len(g.files) == 0 || before <= g.leastMemory+g.leastMemory/4 || h.connect(ctx, i) != nil {
		return false
	}
	indexes := before - g.memory
	g.cache = g.hottest(g.memory / 2)
	for _, u := range g.unsaved {
		_ = g.apply(u.frame, nil) // it has been applied before
	}
	// Indexes and filters save more reads than entries do, unless they take nearly all the room.
	if 8*indexes > 7*before {
		forgetAll(g.sections)
	}
	g.leastMemory, g.evictedAt = g.footprint(), max(1, g.size.Bytes)
	return true
}

// tableBytesPerKey is about what an entry takes in a table, beyond its size in a frame.
const tableBytesPerKey = 16

func (s Size) inMemory() int64 { return s.Bytes + s.Bytes/8 + tableBytesPerKey*s.Keys }

// fillable reports whether to read all of a partial group into memory. There must be room for all of the head's groups, if each were twice as
// large as this one. A group that has been evicted from must also have halved since, so that no group is filled and evicted in turn.
func (h *head) fillable(g *Group) bool {
	if !g.partial || g.evictedAt > 0 && g.size.Bytes > g.evictedAt/2 {
		return false
	}
	room := h.home.budget.Capacity() - h.home.budget.Reserved() + h.reserved.Load()
	return 2*g.size.inMemory()*int64(len(h.groups)) <= room
}

// fill reads all of a partial group into memory.
func (g *Group) fill() error {
	buffers, release := borrowBuffers(len(g.sections))
	defer release()
	whole, err := load(g.merged(everyBucket, buffers))
	if err != nil {
		return err
	}
	forgetAll(g.sections)
	g.cache, g.size, g.leastMemory = whole, whole.total, 0
	return nil
}
