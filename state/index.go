package state

import (
	"math"
	"math/bits"
	"slices"

	"github.com/streamd/streamd/shuffle"
)

// Index numbers distinct keys from 0, in the order they were added. It holds no
// pointer for each key, so the collector does not scan it. The zero value is empty.
type Index struct {
	slots []uint32 // open addressing; 8 bits of the hash, then 24 of the number plus one
	ends  []uint32 // where each key ends in keys
	keys  []byte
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

// Find returns the number of a key, or -1. The hash is shuffle.Hash of the key.
func (x *Index) Find(hash uint64, key []byte) int32 {
	if len(x.slots) == 0 {
		return -1
	}
	id, _ := x.probe(hash, key)
	return id
}

// Intern is Find, but adds a key that is missing.
func (x *Index) Intern(hash uint64, key []byte) (id int32, added bool) {
	if 3*len(x.ends) >= 2*len(x.slots) {
		x.rebuild(max(minSlots, 2*len(x.slots)))
	}
	id, free := x.probe(hash, key)
	if id >= 0 {
		return id, false
	}
	if len(x.ends) == idMask || len(x.keys)+len(key) > math.MaxUint32 {
		panic("one of the 256 key groups has more than 16 million keys, or 4 GiB of them")
	}
	x.keys = append(x.keys, key...)
	x.ends = append(x.ends, uint32(len(x.keys)))
	x.slots[free] = tagOf(hash) | uint32(len(x.ends))
	return int32(len(x.ends) - 1), true
}

func (x *Index) probe(hash uint64, key []byte) (id int32, at uint64) {
	mask, tag := uint64(len(x.slots)-1), tagOf(hash)
	for at = hash & mask; x.slots[at] != 0; at = (at + 1) & mask {
		if slot := x.slots[at]; slot&^idMask == tag {
			if id := int32(slot&idMask) - 1; string(x.Key(id)) == string(key) {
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
	for id := range int32(len(x.ends)) {
		hash := shuffle.Hash(x.Key(id))
		at := hash & mask
		for x.slots[at] != 0 {
			at = (at + 1) & mask
		}
		x.slots[at] = tagOf(hash) | uint32(id+1)
	}
}

// Reset empties the index, and expects about as many keys again.
func (x *Index) Reset() {
	size := max(minSlots, 1<<bits.Len(uint(len(x.ends)*3/2)))
	x.ends, x.keys = x.ends[:0], x.keys[:0]
	x.rebuild(size)
}
