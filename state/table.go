package state

import (
	"math/bits"
	"unsafe"

	"github.com/streamd/streamd/shuffle"
)

// table is one bucket of one group.
type table struct {
	bucket  int64
	size    Size
	changed int64 // the version that last changed it
	inMemory
	disk *onDisk // if it has been moved there
}

// inMemory is a hash table in which a search misses the processor's cache twice: for a
// slot, and for the cell that has both the key and the value.
type inMemory struct {
	// A slot is 0, or has a cell's place in the bits of places and part of its key's
	// hash in the others. Addressing is open. A table of a few cells has no slots.
	slots  []uint32
	places uint32
	filled int32 // how many keys have a cell
	arena
}

// entryBytes is about what an entry takes in a frame.
func entryBytes(key, value []byte) int64 { return int64(3 + len(key) + len(value)) }

func (t *table) memory() int64 {
	return int64(int(unsafe.Sizeof(*t))+4*cap(t.slots)+24*cap(t.full)) + t.held
}

// tag uses bits that choose neither the group nor the slot.
func (m *inMemory) tag(hash uint64) uint32 { return (uint32(hash>>24) | 1<<31) &^ m.places }

// find returns the cell that has a key's value, or nil, and the key's slot.
func (m *inMemory) find(hash uint64, key []byte) (c cell, value []byte, at uint64) {
	if m.slots == nil {
		c, value = m.search(key)
		return c, value, 0
	}
	mask, tag := uint64(len(m.slots)-1), m.tag(hash)
	for at = hash & mask; m.slots[at] != 0; at = (at + 1) & mask {
		if p := m.slots[at] ^ tag; p <= m.places {
			c = m.at(p)
			if has, value := c.split(); string(has) == string(key) {
				return c, value, at
			}
		}
	}
	return nil, nil, at
}

// fewKeys are found by reading them all.
const fewKeys = 4

func (m *inMemory) search(key []byte) (cell, []byte) {
	for _, c := range m.cells() {
		if has, value := c.split(); c[0]&moved == 0 && string(has) == string(key) {
			return c, value
		}
	}
	return nil, nil
}

func (m *inMemory) get(hash uint64, key []byte) ([]byte, bool) {
	c, value, _ := m.find(hash, key)
	return value, c != nil && c[0]&deleted == 0
}

func (t *table) scan(yield func(Entry) bool) bool {
	if t.disk != nil {
		return t.disk.scan(t.bucket, yield)
	}
	for _, c := range t.cells() {
		if c[0]&later != 0 {
			continue
		}
		key, value := c.split()
		if c[0]&moved != 0 {
			c, value, _ = t.find(shuffle.Hash(key), key)
		}
		if c[0]&deleted == 0 && !yield(Entry{t.bucket, key, value}) {
			return false
		}
	}
	return true
}

func (t *table) put(key, value []byte) {
	if t.disk != nil {
		t.disk.change(key, value, false)
		return
	}
	if t.filled >= fewKeys && 3*int(t.filled) >= 2*len(t.slots) {
		t.index(int(t.filled))
	}
	hash := shuffle.Hash(key)
	c, old, at := t.find(hash, key)
	if c == nil || c[0]&deleted != 0 {
		t.size = t.size.Plus(Size{1, entryBytes(key, value)})
	} else {
		t.size.Bytes += int64(len(value) - len(old))
	}
	switch {
	case c == nil:
		t.filled++
		t.point(at, hash, t.add(0, key, value, len(value)+1)) // so that a counter can grow in place
		return
	case len(value) <= cap(old):
		c[0] &^= deleted
		c.setLength(copy(old[:cap(old)], value))
	default:
		c[0] |= moved
		t.point(at, hash, t.add(later, key, value, len(value)+len(value)/4))
	}
	t.tidy()
}

func (t *table) delete(key []byte) {
	if t.disk != nil {
		t.disk.change(key, nil, true)
	} else if c, value, _ := t.find(shuffle.Hash(key), key); c != nil && c[0]&deleted == 0 {
		c[0] |= deleted
		t.size = t.size.Plus(Size{-1, -entryBytes(key, value)})
		t.tidy()
	}
}

// flush ends a run of changes.
func (t *table) flush() {
	if t.disk != nil {
		t.size = t.size.Plus(t.disk.flush())
	}
}

func (t *table) discard() {
	if t.disk != nil {
		t.disk.discard()
	}
}

// point fills a slot. The tags give up bits as the places come to need them.
func (m *inMemory) point(at, hash uint64, p place) {
	if m.slots == nil {
		return
	} else if p > m.places {
		places := uint32(1)<<bits.Len32(p|(pageCells-1)) - 1
		for i := range m.slots {
			m.slots[i] &^= places ^ m.places
		}
		m.places = places
	}
	m.slots[at] = m.tag(hash) | p
}

// index makes slots for more than so many keys.
func (m *inMemory) index(keys int) {
	m.slots = make([]uint32, max(4*fewKeys, 1<<bits.Len(uint(keys*3/2+1))))
	mask := uint64(len(m.slots) - 1)
	for p, c := range m.cells() {
		if c[0]&moved == 0 {
			key, _ := c.split()
			hash := shuffle.Hash(key)
			at := hash & mask
			for m.slots[at] != 0 {
				at = (at + 1) & mask
			}
			m.point(at, hash, p)
		}
	}
}

// tidy builds the table anew once more than half of it is waste.
func (t *table) tidy() {
	if t.used > 2*(t.size.Bytes+8*t.size.Keys) {
		t.rebuild()
	}
}

func (t *table) rebuild() {
	old := *t
	t.inMemory, t.size = inMemory{}, Size{}
	if old.size.Keys > fewKeys {
		t.index(int(old.size.Keys))
	}
	old.scan(func(e Entry) bool { t.put(e.Key, e.Value); return true })
}
