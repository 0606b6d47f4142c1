package state

import (
	"math"
	"math/bits"
	"slices"
)

// Index numbers distinct keys from 0, in the order they were added. It holds no
// pointer for each key, so the collector does not scan it. The zero value is empty.
//
// A key comes with a hash, such as shuffle.Hash of it. Two are the same only if their hashes are too.
type Index struct {
	slots  []uint32 // open addressing; 8 bits of the hash, then 24 of the number plus one
	hashes []uint64
	ends   []uint32 // where each key ends in keys
	keys   []byte
}

const (
	idBits   = 24
	idMask   = 1<<idBits - 1
	minSlots = 8
)

// tagOf uses bits that choose neither the group nor the slot.
func tagOf(hash uint64) uint32 { return uint32(hash>>32) << idBits }

// Len returns the number of keys.
func (x *Index) Len() int { return len(x.ends) }

// Key returns the key with this number. It is valid until Reset.
func (x *Index) Key(id int32) []byte {
	var start uint32
	if id > 0 {
		start = x.ends[id-1]
	}
	return x.keys[start:x.ends[id]]
}

// Hash returns the hash that came with a key.
func (x *Index) Hash(id int32) uint64 { return x.hashes[id] }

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
	if 2*len(x.ends) >= len(x.slots) {
		x.rebuild(max(minSlots, 4*len(x.ends)))
	}
	id, free := x.probe(hash, key)
	if id >= 0 {
		return id, false
	}
	if len(x.ends) == idMask || len(x.keys)+len(key) > math.MaxUint32 {
		panic("one of the 256 key groups has more than 16 million keys in a batch, or 4 GiB of them")
	}
	x.keys = append(x.keys, key...)
	x.ends = append(x.ends, uint32(len(x.keys)))
	x.hashes = append(x.hashes, hash)
	x.slots[free] = tagOf(hash) | uint32(len(x.ends))
	return int32(len(x.ends) - 1), true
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
	size := max(minSlots, 1<<bits.Len(uint(len(x.ends)*9/4)))
	x.hashes, x.ends, x.keys = x.hashes[:0], x.ends[:0], x.keys[:0]
	x.rebuild(size)
}
