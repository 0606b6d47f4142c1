package rdd

import (
	"math"
	"slices"
	"unsafe"
)

// table numbers distinct keys from 0 in the order in which they came, and has a value for
// each. It works on many rows at a time, so that their cache misses overlap.
//
// It compares keys as Go values. Encoding them for a state.Index makes ReduceByKey of integers take 2.6 times the CPU.
type table[K comparable, C any] struct {
	keyer[K]
	entries  []Pair[K, C]
	slots    []uint64 // open addressing: the low half of the hash, then the number plus one
	keyBytes int      // the memory that the keys point to
	text     []byte   // room for copies of string keys
	hashes   []uint64
	ids      []int32
}

const (
	minSlots  = 16
	textBytes = 16 << 10
	absent    = -1
)

// weight estimates the memory that the table takes, apart from what its values refer to.
func (x *table[K, C]) weight() int {
	const slotBytes = 24 // with the empty ones
	if len(x.entries) > math.MaxInt32/2 {
		return math.MaxInt / 4
	}
	return len(x.entries)*(int(unsafe.Sizeof(x.entries[0]))+slotBytes) + x.keyBytes
}

func (x *table[K, C]) reset() {
	clear(x.entries)
	clear(x.slots)
	x.entries, x.keyBytes = x.entries[:0], 0
}

// number returns the number of each row's key, in a slice that is valid until the next call. If add is
// true, a missing key is added with a zero value. Otherwise its number is absent.
func number[K comparable, V, C any](x *table[K, C], rows []Pair[K, V], add bool) []int32 {
	if add || x.slots == nil {
		x.grow(len(rows))
	}
	x.hashes, x.ids = hashAll(&x.keyer, x.hashes[:0], rows), slices.Grow(x.ids[:0], len(rows))[:len(rows)]
	slots, ids, mask, simple := x.slots, x.ids, uint64(len(x.slots)-1), x.kind != canonicalKey
	// Most keys are in their first slot. Loading those has no branch to mispredict.
	for i, hash := range x.hashes {
		slot := slots[hash&mask]
		if uint32(slot>>32) != uint32(hash) {
			slot = 0
		}
		ids[i] = int32(slot) - 1
	}
	for i, id := range ids {
		if id >= 0 && simple && x.entries[id].Key == rows[i].Key {
			continue
		}
		id, free := x.find(&x.keyer, &rows[i].Key, x.hashes[i])
		if id == absent && add {
			id = int32(len(x.entries))
			slots[free] = x.hashes[i]<<32 | uint64(id+1)
			x.entries = append(x.entries, Pair[K, C]{Key: rows[i].Key})
			if !x.rows.Fixed() {
				x.own(&x.entries[id].Key)
			}
		}
		ids[i] = id
	}
	return ids
}

// find returns the number of a key, or else absent and the free slot where the key would go. Several
// goroutines may call it at once if each passes its own keyer.
func (x *table[K, C]) find(k *keyer[K], key *K, hash uint64) (id int32, free uint64) {
	mask := uint64(len(x.slots) - 1)
	for free = hash & mask; x.slots[free] != 0; free = (free + 1) & mask {
		if slot := x.slots[free]; uint32(slot>>32) == uint32(hash) && k.equal(&x.entries[int32(slot)-1].Key, key) {
			return int32(slot) - 1, 0
		}
	}
	return absent, free
}

// grow makes room for so many more keys.
func (x *table[K, C]) grow(keys int) {
	size := max(minSlots, len(x.slots))
	for size < 2*(len(x.entries)+keys) {
		size *= 2
	}
	if size == len(x.slots) {
		return
	}
	old, mask := x.slots, uint64(size-1)
	x.slots, x.entries = make([]uint64, size), slices.Grow(x.entries, size/2-len(x.entries))
	for _, slot := range old {
		if slot == 0 {
			continue
		}
		at := slot >> 32 & mask
		for x.slots[at] != 0 {
			at = (at + 1) & mask
		}
		x.slots[at] = slot
	}
}

// own replaces a key with a deep copy. The original may point into a large block of text, which the table would keep alive.
func (x *table[K, C]) own(key *K) {
	x.keyBytes += x.rows.Weigh(key)
	if x.kind != stringKey {
		if copied, err := x.rows.Read(nil, x.rows.Append(nil, key)); err == nil {
			*key = copied[0]
		}
		return
	}
	s := (*string)(unsafe.Pointer(key))
	if cap(x.text) < len(*s) {
		x.text = make([]byte, 0, max(len(*s), min(textBytes, x.keyBytes)))
	}
	x.text = append(x.text, *s...)
	*s, x.text = unsafe.String(unsafe.SliceData(x.text), len(x.text)), x.text[len(x.text):]
}
