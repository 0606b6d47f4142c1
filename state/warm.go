package state

import (
	"slices"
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

// Sweep reads through some frames whose entries are about to be looked up or put, and through
// the group too if that is small beside them.
func (g *Group) Sweep(frames ...[]byte) {
	var size int64
	for _, frame := range frames {
		size, g.warmed = size+int64(len(frame)), g.warmed+sweep(frame)
	}
	if g.swept || g.total.Keys < leastWarmed || g.memory >= min(cacheBytes, denseShare*size) {
		return
	}
	g.swept = true
	for _, t := range g.tables {
		g.warmed += sweep(t.slots) + sweep(t.last)
		for _, page := range t.full {
			g.warmed += sweep(page)
		}
	}
}

// WarmKeys readies a bucket for looking up the keys that have these hashes.
func (g *Group) WarmKeys(bucket int64, hashes []uint64) {
	at, ok := g.search(bucket)
	if ok && !g.swept && g.tables[at].filled >= leastWarmed {
		for some := range slices.Chunk(hashes, warmedAtOnce) {
			g.warmed += g.tables[at].warm(some)
		}
	}
}

// Warm is Sweep, and then WarmKeys for the entries of the frames.
func (g *Group) Warm(frames ...[]byte) {
	g.Sweep(frames...)
	if g.swept || g.total.Keys < leastWarmed {
		return
	}
	var hashes [warmedAtOnce]uint64
	n, bucket := 0, Forever
	for _, frame := range frames {
		for e := range Entries(frame) {
			if e.Bucket != bucket || n == len(hashes) {
				g.WarmKeys(bucket, hashes[:n])
				n, bucket = 0, e.Bucket
			}
			hashes[n] = shuffle.Hash(e.Key)
			n++
		}
	}
	g.WarmKeys(bucket, hashes[:n])
}

// warm returns a sum of what it read, or the compiler would drop the reads.
func (t *table) warm(hashes []uint64) (sum byte) {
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
		sum += c[0] + c[min(len(c), 64)-1] + c[min(len(c), 96)-1]
	}
	return sum
}
