package state

import (
	"bytes"
	"math/bits"
	"slices"
	"sync"
	"unsafe"

	"github.com/streamd/streamd/internal/radix"
	"github.com/streamd/streamd/shuffle"
)

// table holds a cache's entries of one bucket. It is a hash table in which a search misses the processor's
// cache twice: for a slot, and for the cell that has both the key and the value.
//
// An [Index] with a list of values beside it would do the same job. Over 4 million keys of 19 bytes that
// takes 76 bytes for each where this takes 45, and a search takes 1.4 times as long.
type table struct {
	bucket int64
	size   Size
	// A slot is 0 if it is free. Otherwise the bits of the mask places hold a cell's place, and the other bits hold
	// part of its key's hash. Addressing is open. A table of a few cells has no slots.
	slots  []uint32
	places uint32
	filled int32 // how many keys have a cell
	arena
	order []place // the cells in sorted order; a scan computes it, and adding a cell clears it
}

// memory returns the bytes that the table takes. It always counts order, since a scan may allocate that at any time.
func (t *table) memory() int64 {
	bytes := int64(int(unsafe.Sizeof(*t))+4*cap(t.slots)+24*cap(t.full)) + t.held
	if t.bucket != Forever {
		bytes += 4 * int64(t.filled)
	}
	return bytes
}

// tag uses bits that choose neither the group nor the slot.
func (t *table) tag(hash uint64) uint32 { return (uint32(hash>>24) | 1<<31) &^ t.places }

// find returns the cell that has a key's value, or nil, and the key's slot.
func (t *table) find(hash uint64, key []byte) (c cell, value []byte, at uint64) {
	if t.slots == nil {
		c, value = t.search(key)
		return c, value, 0
	}
	mask, tag := uint64(len(t.slots)-1), t.tag(hash)
	for at = hash & mask; t.slots[at] != 0; at = (at + 1) & mask {
		if p := t.slots[at] ^ tag; p <= t.places {
			c = t.at(p)
			if has, value := c.split(); string(has) == string(key) {
				return c, value, at
			}
		}
	}
	return nil, nil, at
}

// A table of up to fewKeys keys has no slots, and a search reads all of its cells.
const fewKeys = 4

func (t *table) search(key []byte) (cell, []byte) {
	for _, c := range t.cells() {
		if has, value := c.split(); c[0]&moved == 0 && string(has) == string(key) {
			return c, value
		}
	}
	return nil, nil
}

var rankBuffers = sync.Pool{New: func() any { return new([]radix.Rank) }}

// inOrder returns the place of each key's cell, sorted as changes are.
func (t *table) inOrder() []place {
	if t.order != nil {
		return t.order
	}
	buffer := rankBuffers.Get().(*[]radix.Rank)
	defer rankBuffers.Put(buffer)
	*buffer = slices.Grow((*buffer)[:0], 2*int(t.filled))
	ranks := *buffer
	for p, c := range t.cells() {
		if c[0]&moved == 0 {
			key, _ := c.split()
			ranks = append(ranks, radix.Rank{Digit: uint64(rankOf(shuffle.Hash(key))), Row: int(p)})
		}
	}
	radix.Sort(ranks, ranks[len(ranks):2*len(ranks)])
	sortTies(ranks, func(a, b radix.Rank) int {
		first, _ := t.at(place(a.Row)).split()
		second, _ := t.at(place(b.Row)).split()
		return bytes.Compare(first, second)
	})
	t.order = make([]place, len(ranks))
	for i, r := range ranks {
		t.order[i] = place(r.Row)
	}
	return t.order
}

func (t *table) changeAt(p place) change {
	c := t.at(p)
	key, value := c.split()
	return change{Entry{t.bucket, key, value}, shuffle.Hash(key), c[0]&deleted != 0}
}

func (t *table) scan(yield func(Entry) bool) bool {
	for _, p := range t.inOrder() {
		c := t.at(p)
		if key, value := c.split(); c[0]&deleted == 0 && !yield(Entry{t.bucket, key, value}) {
			return false
		}
	}
	return true
}

// expect readies an empty table for so many puts, which take so many bytes in a frame.
func (t *table) expect(puts, bytes int) {
	if puts > fewKeys {
		t.index(puts)
	}
	t.grow(min(pageBytes, bytes+puts*(cellAlign+1)+cellAlign))
}

// putCell copies the entry of another table's cell.
func (t *table) putCell(c cell) {
	key, value := c.split()
	t.put(shuffle.Hash(key), key, value)
}

func (t *table) put(hash uint64, key, value []byte) {
	if t.filled >= fewKeys && 2*int(t.filled) >= len(t.slots) {
		t.index(int(t.filled))
	}
	c, old, at := t.find(hash, key)
	if c == nil || c[0]&deleted != 0 {
		t.size = t.size.Plus(sizeOf(key, value))
	} else {
		t.size.Bytes += int64(len(value) - len(old))
	}
	switch {
	case c == nil:
		t.filled++
		t.point(at, hash, t.add(0, key, value, len(value)+1)) // so that a counter can grow in place
	case len(value) <= cap(old):
		c[0] &^= deleted
		c.setLength(copy(old[:cap(old)], value))
	default:
		flags := c[0] & used
		c[0] |= moved
		t.point(at, hash, t.add(flags, key, value, len(value)+len(value)/4))
	}
}

func (t *table) delete(hash uint64, key []byte) {
	c, value, _ := t.find(hash, key)
	if c != nil && c[0]&deleted == 0 {
		c[0] |= deleted
		t.size = t.size.minus(sizeOf(key, value))
	}
}

// point makes a slot refer to a new cell. When a place needs more bits than the slots have for it, every tag gives up some.
func (t *table) point(at, hash uint64, p place) {
	if t.order != nil {
		t.order = nil
	}
	if t.slots == nil {
		return
	} else if p > t.places {
		places := uint32(1)<<bits.Len32(p|(pageCells-1)) - 1
		for i := range t.slots {
			t.slots[i] &^= places ^ t.places
		}
		t.places = places
	}
	t.slots[at] = t.tag(hash) | p
}

// index rebuilds the slots, with room for more than so many keys.
func (t *table) index(keys int) {
	t.slots = make([]uint32, max(4*fewKeys, 1<<bits.Len(uint(2*keys))))
	mask := uint64(len(t.slots) - 1)
	for p, c := range t.cells() {
		if c[0]&moved == 0 {
			key, _ := c.split()
			hash := shuffle.Hash(key)
			at := hash & mask
			for t.slots[at] != 0 {
				at = (at + 1) & mask
			}
			t.point(at, hash, p)
		}
	}
}

// tidy builds the table anew, without its deletions, once more than half of it is waste.
func (t *table) tidy() {
	if t.used <= 2*(t.size.Bytes+8*t.size.Keys) {
		return
	}
	old := *t
	*t = table{bucket: t.bucket}
	if old.size.Keys > fewKeys {
		t.index(int(old.size.Keys))
	}
	for _, c := range old.cells() {
		if c[0]&(moved|deleted) == 0 {
			t.putCell(c)
		}
	}
}
