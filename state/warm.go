package state

import "github.com/streamd/streamd/shuffle"

// A lookup in a large table misses the processor's cache four times, each miss waiting for the
// one before. Warming makes the same reads for many keys a step at a time, so that they overlap.
const (
	warmedAtOnce = 64
	leastWarmed  = 256 // keys in a table
)

// Warm readies the group for looking up, or putting, the entries of a frame.
func (g *Group) Warm(frame []byte) {
	if g.size.Keys < leastWarmed {
		return
	}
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
