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

// Touch brings a frame into the processor's cache, where walking its entries would wait for each in turn.
// It returns a sum of what it read, and is not inlined, or the compiler would drop the reads.
//
//go:noinline
func Touch(frame []byte) byte { return sweep(frame) }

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
	at, cached := g.search(bucket)
	for some := range slices.Chunk(hashes, warmedAtOnce) {
		if cached && !g.swept && g.tables[at].filled >= leastWarmed {
			g.warmed += g.tables[at].warm(some)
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
			g.warmed += s.warm(bucket, missing[:n])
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

// warm reads the filter's word of each fingerprint.
func (s *section) warm(bucket int64, fingerprints []uint64) (sum byte) {
	if s.filter == nil || !s.buckets.has(bucket) {
		return 0
	}
	for _, x := range fingerprints {
		word, _ := s.filter.locate(x)
		sum += word[0]
	}
	return sum
}

// Warm is Sweep, and then WarmKeys for the entries of the frames.
func (g *Group) Warm(frames ...[]byte) {
	g.Sweep(frames...)
	if !g.partial && (g.swept || g.total.Keys < leastWarmed) {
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
		slot := t.slots[t.firstTagged(hash)]
		found[n] = slot & t.places
		if slot != 0 {
			n++
		}
	}
	for _, p := range found[:n] {
		c := t.at(p)
		sum += c[0] + c[min(len(c), 64)-1] + c[min(len(c), 96)-1]
	}
	return sum
}
