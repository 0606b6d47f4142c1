package state

import (
	"unsafe"

	"github.com/streamd/streamd/shuffle"
)

// A lookup in a large table misses the processor's cache twice, the second miss waiting for the
// first. Warming makes the same reads for many keys a step at a time, so that they overlap.
const (
	warmedAtOnce = 64
	leastWarmed  = 256 // keys in a table
	// A group that fits in the cache is simply read through, if its changes are this share of it.
	cacheBytes, denseShare = 1 << 20, 16
)

// sweep reads a byte of each cache line.
func sweep[T any](s []T) (sum byte) {
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(s[0])))
	for i := 0; i < len(bytes); i += 64 {
		sum += bytes[i]
	}
	return sum
}

// Warm readies the group for looking up, or putting, the entries of some frames.
func (g *Group) Warm(frames ...[]byte) {
	var size int64
	for _, frame := range frames {
		size, g.warmed = size+int64(len(frame)), g.warmed+sweep(frame)
	}
	if g.total.Keys < leastWarmed || g.swept {
		return
	}
	g.swept = g.memory < min(cacheBytes, denseShare*size)
	if g.swept {
		for _, t := range g.tables {
			g.warmed += sweep(t.slots) + sweep(t.last)
			for _, page := range t.full {
				g.warmed += sweep(page)
			}
		}
		return
	}
	for _, frame := range frames {
		g.warmKeys(frame)
	}
}

func (g *Group) warmKeys(frame []byte) {
	var t *table
	var hashes [warmedAtOnce]uint64
	n := 0
	for r := Read(frame); r.Next(); {
		if t == nil || t.bucket != r.Bucket || n == len(hashes) {
			g.warmed += t.warm(hashes[:n])
			if at, ok := g.search(r.Bucket); ok {
				t, n = g.tables[at], 0
			} else {
				t, n = nil, 0
				continue
			}
		}
		if t.filled >= leastWarmed {
			hashes[n] = shuffle.Hash(r.Key)
			n++
		}
	}
	g.warmed += t.warm(hashes[:n])
}

// warm returns a sum of what it read, or the compiler would drop the reads.
func (t *table) warm(hashes []uint64) (sum byte) {
	if len(hashes) == 0 {
		return 0
	}
	mask := uint64(len(t.slots) - 1)
	for _, hash := range hashes {
		sum += byte(t.slots[hash&mask])
	}
	var found [warmedAtOnce]place
	n := 0
	for _, hash := range hashes {
		at, tag := hash&mask, t.tag(hash)
		for t.slots[at] != 0 && t.slots[at]^tag > t.places {
			at = (at + 1) & mask
		}
		if found[n] = t.slots[at] & t.places; t.slots[at] != 0 {
			n++
		}
	}
	for _, p := range found[:n] {
		c := t.at(p)
		sum += c[0] + c[min(len(c), 32)-1]
	}
	return sum
}
