package state

import (
	"slices"

	"github.com/streamd/streamd/internal/prefetch"
	"github.com/streamd/streamd/shuffle"
)

// A lookup in a large table misses the processor's cache twice, and the second miss has to wait for the first. Warming
// prefetches the slots of many keys and then their cells, so that the misses of different keys overlap.
const (
	warmedAtOnce = 64
	leastWarmed  = 256 // a table with fewer keys is not worth warming
	// Sweep prefetches a whole group if it takes less than cacheBytes, and less than denseShare times the size of the changes.
	cacheBytes, denseShare = 256 << 10, 16
)

// Sweep brings the whole group into the processor's cache, if it is small beside some frames whose
// entries are about to be looked up or put.
func (g *Group) Sweep(frames ...[]byte) {
	var size int64
	for _, frame := range frames {
		size += int64(len(frame))
	}
	if g.swept || g.total.Keys < leastWarmed || g.memory >= min(cacheBytes, denseShare*size) {
		return
	}
	g.swept = true
	for _, t := range g.tables {
		prefetch.Slice(t.slots)
		for i := range len(t.full) + 1 {
			prefetch.Slice(t.page(i))
		}
	}
}

// IsWarm reports whether WarmKeys would have nothing to prefetch.
func (g *Group) IsWarm() bool { return !g.partial && (g.swept || g.total.Keys < leastWarmed) }

// WarmKeys prefetches what lookups of the keys with these hashes will read in a bucket.
func (g *Group) WarmKeys(bucket int64, hashes []uint64) {
	at, cached := g.search(bucket)
	for some := range slices.Chunk(hashes, warmedAtOnce) {
		if cached && !g.swept && g.tables[at].filled >= leastWarmed {
			g.tables[at].warm(some)
		}
		if !g.partial {
			continue
		}
		var missing [warmedAtOnce]uint64 // the fingerprints of the keys that the cache surely lacks
		n := 0
		for _, hash := range some {
			if !cached || !g.tables[at].mayHave(hash) {
				missing[n] = fingerprint(bucket, hash)
				n++
			}
		}
		for _, s := range g.sections {
			s.warm(bucket, missing[:n])
		}
	}
}

// mayHave reports whether a key's slot could be among the table's.
func (t *table) mayHave(hash uint64) bool { return t.slots == nil || t.slots[t.firstTagged(hash)] != 0 }

// firstTagged returns the first slot of a search that has the hash's tag, or is free.
func (t *table) firstTagged(hash uint64) uint64 {
	mask, tag := uint64(len(t.slots)-1), t.tag(hash)
	at := hash & mask
	for t.slots[at] != 0 && t.slots[at]^tag > t.places {
		at = (at + 1) & mask
	}
	return at
}

// warm prefetches the filter's word of each fingerprint.
func (s *section) warm(bucket int64, fingerprints []uint64) {
	if s.filter == nil || !s.buckets.has(bucket) {
		return
	}
	var words [warmedAtOnce]int32
	for i, x := range fingerprints {
		words[i] = int32(s.filter.offset(x))
	}
	prefetch.Elements(s.filter, words[:len(fingerprints)])
}

// Warm is Sweep, and then WarmKeys for the entries of the frames.
func (g *Group) Warm(frames ...[]byte) {
	g.Sweep(frames...)
	if g.IsWarm() {
		return
	}
	var hashes [warmedAtOnce]uint64
	n, bucket := 0, Forever
	for _, frame := range frames {
		prefetch.Slice(frame)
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

// warm prefetches the slots of some hashes, and then the cells that those slots point to.
func (t *table) warm(hashes []uint64) {
	var scratch [warmedAtOnce]int32
	prefetchSlots(t.slots, hashes, scratch[:])
	var found [warmedAtOnce]place
	n := 0
	for _, hash := range hashes {
		slot := t.slots[t.firstTagged(hash)]
		found[n] = slot & t.places
		if slot != 0 {
			n++
		}
	}
	for _, p := range found[:n] {
		c := t.at(p)
		prefetch.Slice(c[:min(len(c), usualCellBytes)])
	}
}

// usualCellBytes is how much of a cell is prefetched, since its size is not known until it is read.
const usualCellBytes = 80
