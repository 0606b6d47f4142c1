package state

import (
	"math"
	"math/bits"
	"slices"

	"github.com/streamd/streamd/internal/prefetch"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
)

// Index numbers distinct keys from 0, in the order they were added. It holds no
// pointer for each key, so the collector does not scan it. The zero value is empty.
//
// The caller supplies each key's hash, such as shuffle.Hash of the key. Equal keys with different hashes count as different keys.
type Index struct {
	slots  []uint32 // open addressing; 8 bits of the hash, then 24 of the number plus one
	hashes []uint64
	keys   wire.List

	positions, wanted []int32 // working memory of FindAll and InternAll
}

const (
	idBits   = 24
	idMask   = 1<<idBits - 1
	minSlots = 8
	// slotsPerKey is the fewest slots for each key. With fewer, more searches go past their first slot, which costs a mispredicted branch.
	slotsPerKey = 3
)

// tagOf uses bits that choose neither the group nor the slot.
func tagOf(hash uint64) uint32 { return uint32(hash>>32) << idBits }

// Len returns the number of keys.
func (x *Index) Len() int { return len(x.hashes) }

// KeyBytes returns the length of all keys together.
func (x *Index) KeyBytes() int { return len(x.keys.Data) }

// Key returns the key with this number. It is valid until Reset.
func (x *Index) Key(id int32) []byte { return x.keys.At(int(id)) }

// Hash returns the hash that came with a key.
func (x *Index) Hash(id int32) uint64 { return x.hashes[id] }

// Hashes returns the hash of each key, by the key's number.
func (x *Index) Hashes() []uint64 { return x.hashes }

// Find returns the number of a key, or -1.
func (x *Index) Find(hash uint64, key []byte) int32 {
	if len(x.slots) == 0 {
		return -1
	}
	id, _ := x.probe(hash, key)
	return id
}

// Intern is Find, but adds a key that is missing.
func (x *Index) Intern(hash uint64, key []byte) (id int32, added bool) {
	if slotsPerKey*len(x.hashes) >= len(x.slots) {
		x.rebuild(max(minSlots, 2*len(x.slots)))
	}
	id, free := x.probe(hash, key)
	if id >= 0 {
		return id, false
	}
	if len(x.hashes) == idMask || len(x.keys.Data)+len(key) > math.MaxUint32 {
		panic("one of the 256 key groups has more than 16 million keys in a batch, or 4 GiB of them")
	}
	x.keys.Append(key)
	x.hashes = append(x.hashes, hash)
	x.slots[free] = tagOf(hash) | uint32(len(x.hashes))
	return int32(len(x.hashes) - 1), true
}

// FindAll sets ids to the numbers of many keys, or to -1.
func (x *Index) FindAll(hashes []uint64, keys wire.List, ids []int32) {
	for _, i := range x.findMost(hashes, keys, ids) {
		ids[i] = x.Find(hashes[i], keys.At(int(i)))
	}
}

// InternAll interns many keys, and sets ids to their numbers. It returns the positions of
// those that it added, which are valid until the next call.
func (x *Index) InternAll(hashes []uint64, keys wire.List, ids []int32) (added []int32) {
	others := x.findMost(hashes, keys, ids)
	added = others[:0]
	for _, i := range others {
		id, isNew := x.Intern(hashes[i], keys.At(int(i)))
		ids[i] = id
		if isNew {
			added = append(added, i)
		}
	}
	return added
}

// findMost sets the ids of the keys that are where guess expects them, and returns the positions of the others in order.
func (x *Index) findMost(hashes []uint64, keys wire.List, ids []int32) []int32 {
	likely, others := x.guess(hashes, ids)
	guessed := len(others)
	if x.Len() >= leastPrefetched {
		x.prefetchKeys(ids, likely)
	}
	for _, i := range likely {
		if x.hashes[ids[i]] != hashes[i] || string(x.Key(ids[i])) != string(keys.At(int(i))) {
			others = append(others, i)
		}
	}
	if len(others) > guessed {
		slices.Sort(others) // so that new keys are numbered in the order of the input
	}
	return others
}

// leastPrefetched is how many keys an index must have to be mostly outside the processor's caches.
const leastPrefetched = 4 << 10

// prefetchSlots prefetches the first slot of each hash. It overwrites scratch, which is as long as hashes.
func prefetchSlots(slots []uint32, hashes []uint64, scratch []int32) {
	mask := uint64(len(slots) - 1)
	for i, hash := range hashes {
		scratch[i] = int32(hash & mask)
	}
	prefetch.Elements(slots, scratch[:len(hashes)])
}

// prefetchKeys prefetches the hashes and the keys whose numbers are at some positions of ids.
func (x *Index) prefetchKeys(ids, positions []int32) {
	x.wanted = record.Gather(x.wanted[:0], ids, positions)
	prefetch.Elements(x.keys.Extents, x.wanted)
	prefetch.Elements(x.hashes, x.wanted)
	for i, id := range x.wanted {
		x.wanted[i] = int32(x.keys.Extents[id].From)
	}
	prefetch.Elements(x.keys.Data, x.wanted)
}

// guess looks for each hash's tag in its first two slots. For a hash whose tag is there, it puts that slot's key number in ids, and the
// hash's position in likely. The positions of the rest go in others. Its loop has no branch to mispredict.
func (x *Index) guess(hashes []uint64, ids []int32) (likely, others []int32) {
	if len(x.slots) == 0 {
		x.rebuild(minSlots)
	}
	n := len(hashes)
	x.positions = slices.Grow(x.positions[:0], 2*n)
	likely, others = x.positions[:n], x.positions[n:2*n]
	slots, mask, found := x.slots, uint64(len(x.slots)-1), 0
	if x.Len() >= leastPrefetched {
		prefetchSlots(slots, hashes, ids)
	}
	for i, hash := range hashes {
		// A slot that has the tag gives a number below idMask. A free one, or another tag, gives more.
		tag := tagOf(hash)
		id := min(slots[hash&mask]^tag-1, slots[(hash+1)&mask]^tag-1)
		ids[i], likely[found], others[i-found] = int32(id), int32(i), int32(i)
		found += int((uint64(id) - idMask) >> 63)
	}
	return likely[:found], others[:n-found]
}

func (x *Index) probe(hash uint64, key []byte) (id int32, at uint64) {
	mask, tag := uint64(len(x.slots)-1), tagOf(hash)
	for at = hash & mask; x.slots[at] != 0; at = (at + 1) & mask {
		if slot := x.slots[at]; slot&^idMask == tag {
			if id := int32(slot&idMask) - 1; x.hashes[id] == hash && string(x.Key(id)) == string(key) {
				return id, at
			}
		}
	}
	return -1, at
}

func (x *Index) rebuild(size int) {
	x.slots = slices.Grow(x.slots[:0], size)[:size]
	clear(x.slots)
	mask := uint64(size - 1)
	for id, hash := range x.hashes {
		at := hash & mask
		for x.slots[at] != 0 {
			at = (at + 1) & mask
		}
		x.slots[at] = tagOf(hash) | uint32(id+1)
	}
}

// Reset empties the index, and expects about as many keys again.
func (x *Index) Reset() {
	size := max(minSlots, 1<<bits.Len(uint(len(x.hashes)*slotsPerKey*9/8)))
	x.hashes = x.hashes[:0]
	x.keys.Reset()
	x.rebuild(size)
}
