// Package state is versioned keyed state, and its checkpoint files.
//
// A partition of state has one mutable head, in memory without pointers. A
// [Version] is an immutable handle: the changes that one batch made to the version
// before. A task reads the head through the version that it starts from, and
// collects its own changes apart. They join the head only when the next batch
// starts from them, so an attempt that fails leaves nothing behind, and a batch
// costs what it touches. The same changes are the incremental checkpoint.
//
// One task at a time may update from a version. Saving reads only the changes,
// never the head, so it runs beside later batches.
package state

import (
	"fmt"

	"github.com/zeebo/xxh3"
)

// Version is one partition of state as a batch left it.
type Version struct {
	Range
	head    *head
	number  int64
	changes [][]byte // a frame for each group, or nil if there are none
	size    Size     // of the version before
}

// Empty returns state with no entries.
func (h *Home) Empty(r Range) *Version { return &Version{Range: r, head: h.newHead(r)} }

// Changes computes one group's changes from its entries, and returns them as a
// frame that it does not touch again.
type Changes func(group int, entries *Group) (frame []byte, err error)

// Update returns the next version, in which each group has the changes that f gives.
func (v *Version) Update(f Changes) (*Version, error) {
	next := &Version{Range: v.Range, head: v.head, number: v.number + 1}
	return next, v.head.home.use(func() error {
		for i := range v.head.groups {
			g := &v.head.groups[i]
			if err := v.advance(i); err != nil {
				return err
			}
			frame, err := f(v.From+i, g)
			if err != nil {
				return err
			}
			if len(frame) > 0 {
				if next.changes == nil {
					next.changes = make([][]byte, len(v.head.groups))
				}
				next.changes[i] = frame
			}
			next.size = next.size.Plus(g.size)
		}
		return nil
	})
}

// advance brings one group of the head to v, just before it is read.
func (v *Version) advance(i int) error {
	g := &v.head.groups[i]
	if g.version == v.number {
		return nil
	}
	if g.version != v.number-1 {
		return fmt.Errorf("version %d of the state is needed, but this worker is at version %d", v.number, g.version)
	}
	defer g.forget()
	if g.version, g.whole = v.number, false; v.changes == nil {
		return nil
	}
	g.Warm(v.changes[i])
	if err := g.apply(v.changes[i]); err != nil {
		return err
	}
	return v.head.home.settle(g)
}

// Changed returns the size of the version's changes in bytes, and their checksum. The
// sums over all partitions do not depend on how many there are.
func (v *Version) Changed() (bytes int64, checksum uint64) {
	for _, frame := range v.changes {
		if frame != nil {
			bytes, checksum = bytes+int64(len(frame)), checksum+xxh3.Hash(frame)
		}
	}
	return bytes, checksum
}

// Size returns that of the state before the version's changes.
func (v *Version) Size() Size { return v.size }
