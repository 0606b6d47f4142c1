package state

import (
	"unsafe"

	"github.com/streamd/streamd/shuffle"
)

// A lookup in a large table misses the processor's cache four times, each miss waiting for the
// one before. Warming makes the same reads for many keys a step at a time, so that they overlap.
const (
	warmedAtOnce = 64
	leastWarmed  = 256 // keys in a table
	// A group that fits in the cache is simply read through, if its changes are this share of it.
	cacheBytes, denseShare = 1 << 20, 32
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
	if g.size.Keys < leastWarmed || g.whole {
		return
	}
	var size int64
	for _, frame := range frames {
		size += int64(len(frame))
	}
	if g.whole = g.memory < min(cacheBytes, denseShare*size); g.whole {
		for _, t := range g.tables {
			g.warmed += sweep(t.keys.slots) + sweep(t.keys.ends) + sweep(t.keys.keys) + sweep(t.spans) + sweep(t.values)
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
		hashes[n] = shuffle.Hash(r.Key)
		n++
	}
	g.warmed += t.warm(hashes[:n])
}

// warm returns a sum of what it read, or the compiler would drop the reads.
func (t *table) warm(hashes []uint64) (sum byte) {
	if t == nil || t.keys.Len() < leastWarmed {
		return 0
	}
	x := &t.keys
	var slots [warmedAtOnce]uint32
	var spans [warmedAtOnce]span
	mask := uint64(len(x.slots) - 1)
	for i, hash := range hashes {
		slots[i] = x.slots[hash&mask]
	}
	n := 0
	for _, hash := range hashes {
		at, tag := hash&mask, tagOf(hash)
		for x.slots[at] != 0 && x.slots[at]&^idMask != tag {
			at = (at + 1) & mask
		}
		if slots[n] = x.slots[at] & idMask; slots[n] != 0 {
			n++
		}
	}
	for i, id := range slots[:n] {
		slots[i], spans[i] = x.ends[id-1], t.spans[id-1]
	}
	for i, end := range slots[:n] {
		if end > 0 && int(spans[i].start) < len(t.values) {
			sum += x.keys[end-1] + t.values[spans[i].start]
		}
	}
	return sum
}
