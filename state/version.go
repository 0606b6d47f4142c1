// Package state is versioned keyed state, and its checkpoint files.
//
// A partition of state has one mutable head. A [Version] is an immutable handle: the changes
// that one batch made to the version before. A task reads the head through the version that it
// starts from, and collects its own changes apart. They join the head only once that batch is
// done, so an attempt that fails leaves nothing behind, and a batch costs what it touches.
//
// A checkpoint sorts the changes since the last one into a [File], and now and then merges files. Those
// files are also the head's second tier: memory is a cache above them, which holds everything while there is room.
// So state that outgrows memory is written once, and a restart need not read all of it.
//
// One task at a time may update from a version. Saving runs beside later batches.
package state

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"unsafe"

	"github.com/zeebo/xxh3"
)

// Version is one partition of state as a batch left it.
type Version struct {
	Range
	*lease
	number   int64
	changes  [][]byte // a frame for each group, or nil if there are none
	size     Size     // the size of the state before the changes
	overhead int64    // the memory of the tables that the previous version's changes created
}

// A lease keeps a head from being freed.
type lease struct{ head *head }

// Empty returns state with no entries.
func (h *Home) Empty(r Range) *Version {
	l := &lease{h.newHead(r)}
	if h != nil {
		runtime.AddCleanup(l, (*head).free, l.head)
	}
	return &Version{Range: r, lease: l}
}

// Changes computes one group's changes from its entries. It returns them as a frame, which it must not change afterwards.
type Changes func(group int, entries *Group) (frame []byte, err error)

// fillBytes is how much of its files a partition reads into memory in one batch, or as it is restored.
const fillBytes = 64 << 20

// Update returns the next version, in which each group has the changes that f gives.
func (v *Version) Update(ctx context.Context, f Changes) (*Version, error) {
	next := &Version{Range: v.Range, lease: v.lease, number: v.number + 1}
	var filled int64
	var fetched fetches
	return next, v.head.home.use(func() error {
		for i := range v.head.groups {
			err := v.visit(ctx, i, func(g *Group) error {
				if filled < fillBytes && v.head.fillable(g) {
					filled += g.size.Bytes
					if err := g.fill(); err != nil {
						return err
					}
				}
				next.size, next.overhead = next.size.Plus(g.size), next.overhead+g.begun*int64(2*unsafe.Sizeof(table{}))
				g.fetched = &fetched
				frame, err := f(v.From+i, g)
				g.endTurn(len(frame))
				if g.failure != nil {
					return g.failure
				}
				next.set(i, frame)
				return err
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (v *Version) set(i int, frame []byte) {
	if len(frame) > 0 {
		if v.changes == nil {
			v.changes = make([][]byte, len(v.head.groups))
		}
		v.changes[i] = frame
	}
}

// visit calls f with one group of the head, as of v.
func (v *Version) visit(ctx context.Context, i int, f func(*Group) error) error {
	g := &v.head.groups[i]
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.version > v.number {
		return v.missed(g)
	}
	if err := v.advance(ctx, i); err != nil {
		return err
	}
	err := f(g)
	if !g.awaitsChanges {
		v.head.fitInBudget(ctx, i)
	}
	return err
}

func (v *Version) missed(g *Group) error {
	return fmt.Errorf("version %d of the state is needed, but this worker is at version %d", v.number, g.version)
}

// advance applies v's changes to a group of the head, unless the group is at v or beyond. The caller has locked the group.
func (v *Version) advance(ctx context.Context, i int) error {
	g := &v.head.groups[i]
	if err := cmp.Or(g.failure, ctx.Err()); err != nil {
		return err
	}
	if g.partial {
		if err := v.head.connect(ctx, i); err != nil {
			return err
		}
	}
	switch {
	case g.version >= v.number:
		return nil
	case g.version < v.number-1:
		return v.missed(g)
	}
	g.version, g.swept, g.begun, g.awaitsChanges = v.number, false, 0, false
	if v.changes == nil || v.changes[i] == nil {
		return nil
	}
	if g.partial {
		g.Warm(v.changes[i]) // which prefetches the Bloom filters too
	} else {
		g.Sweep(v.changes[i])
	}
	if err := g.change(v.changes[i], v.head.home != nil); err != nil {
		return err
	}
	v.head.fitInBudget(ctx, i)
	return nil
}

// Changed returns about how much memory the version's changes take until a checkpoint, and their
// checksum. The sum of the checksums of all partitions does not depend on how many there are.
func (v *Version) Changed() (bytes int64, checksum uint64) {
	for _, frame := range v.changes {
		if frame != nil {
			bytes, checksum = bytes+int64(len(frame)), checksum+xxh3.Hash(frame)
		}
	}
	return bytes + v.overhead, checksum
}

// Size returns the size of the state before the version's changes.
func (v *Version) Size() Size { return v.size }
