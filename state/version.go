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
	"math"

	"github.com/zeebo/xxh3"
)

// Version is one partition of state as a batch left it.
type Version struct {
	Range
	head    []Group
	number  int64
	changes [][]byte // a frame for each group, or nil if there are none
	expired int64    // buckets up to this one are gone
	size    Size     // of the version before
}

// Empty returns state with no entries.
func Empty(r Range) *Version {
	return &Version{Range: r, head: make([]Group, r.To-r.From), expired: math.MinInt64}
}

// Changes computes one group's changes from its entries, and returns them as a
// frame that it does not touch again.
type Changes func(group int, entries *Group) (frame []byte, err error)

// Update returns the next version, in which each group has the changes that f
// gives, and the buckets up to expired are gone.
func (v *Version) Update(expired int64, f Changes) (*Version, error) {
	next := &Version{Range: v.Range, head: v.head, number: v.number + 1, expired: max(expired, v.expired)}
	for i := range v.head {
		g := &v.head[i]
		if err := v.advance(i); err != nil {
			return nil, err
		}
		frame, err := f(v.From+i, g)
		if err != nil {
			return nil, err
		}
		if len(frame) > 0 {
			if next.changes == nil {
				next.changes = make([][]byte, len(v.head))
			}
			next.changes[i] = frame
		}
		next.size = next.size.Plus(g.size())
	}
	return next, nil
}

// advance brings one group of the head to v, just before it is read.
func (v *Version) advance(i int) error {
	g := &v.head[i]
	if g.version == v.number {
		return nil
	}
	if g.version != v.number-1 {
		return fmt.Errorf("version %d of the state is needed, but this worker is at version %d", v.number, g.version)
	}
	g.version = v.number
	g.expire(v.expired)
	if v.changes == nil {
		return nil
	}
	return g.apply(v.changes[i], v.expired)
}

// Checksum identifies the version's changes. The sum over all partitions does not
// depend on how many there are.
func (v *Version) Checksum() (sum uint64) {
	for _, frame := range v.changes {
		if frame != nil {
			sum += xxh3.Hash(frame)
		}
	}
	return sum
}
