package state

import (
	"math"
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

type inMemory struct {
	keys    Index
	spans   []span // of each key's value in values
	values  []byte
	garbage int // bytes of values that are no longer used
}

type span struct{ start, size uint32 }

// deleted is the span of a key that is still in the index, but not in the table.
var deleted = span{start: math.MaxUint32}

// room is how many bytes a value is given. The slack lets a counter grow in place.
func room(size int) int { return (size + 3) &^ 3 }

// entryBytes is about what an entry takes in a frame.
func entryBytes(key, value []byte) int64 { return int64(3 + len(key) + len(value)) }

func (t *table) memory() int64 {
	x := &t.keys
	return int64(int(unsafe.Sizeof(*t)) + 4*cap(x.slots) + 4*cap(x.ends) + cap(x.keys) + 8*cap(t.spans) + cap(t.values))
}

func (m *inMemory) value(s span) []byte { return m.values[s.start : s.start+s.size] }

func (t *table) get(hash uint64, key []byte) ([]byte, bool) {
	if t.disk != nil {
		return t.disk.get(key)
	}
	if id := t.keys.Find(hash, key); id >= 0 && t.spans[id] != deleted {
		return t.value(t.spans[id]), true
	}
	return nil, false
}

func (t *table) scan(yield func(Entry) bool) bool {
	if t.disk != nil {
		return t.disk.scan(t.bucket, yield)
	}
	for id, s := range t.spans {
		if s != deleted && !yield(Entry{t.bucket, t.keys.Key(int32(id)), t.value(s)}) {
			return false
		}
	}
	return true
}

func (t *table) put(key, value []byte) {
	if t.disk != nil {
		t.size = t.size.Plus(t.disk.put(key, value))
		return
	}
	id, added := t.keys.Intern(shuffle.Hash(key), key)
	if added {
		t.spans = append(t.spans, deleted)
	}
	s := &t.spans[id]
	if *s == deleted {
		*s, t.size = span{}, t.size.Plus(Size{1, entryBytes(key, nil)})
	}
	t.size.Bytes += int64(len(value)) - int64(s.size)
	had, needs := room(int(s.size)), room(len(value))
	if needs <= had {
		s.size = uint32(copy(t.values[s.start:], value))
		t.garbage += had - needs
		return
	}
	*s = t.place(value)
	if t.garbage += had; 2*t.garbage > len(t.values) {
		t.compact()
	}
}

func (t *table) delete(key []byte) {
	if t.disk != nil {
		t.size = t.size.Plus(t.disk.delete(key))
		return
	}
	id := t.keys.Find(shuffle.Hash(key), key)
	if id < 0 || t.spans[id] == deleted {
		return
	}
	value := t.value(t.spans[id])
	t.spans[id], t.garbage, t.size = deleted, t.garbage+room(len(value)), t.size.Plus(Size{-1, -entryBytes(key, value)})
	if 2*t.size.Keys < int64(len(t.spans)) {
		old := *t
		t.inMemory, t.size = inMemory{}, Size{}
		old.scan(func(e Entry) bool { t.put(e.Key, e.Value); return true })
	}
}

func (t *table) discard() {
	if t.disk != nil {
		t.disk.discard()
	}
}

func (m *inMemory) place(value []byte) span {
	start := len(m.values)
	if start+room(len(value)) >= math.MaxUint32 {
		panic("one of the 256 key groups has more than 4 GiB of values")
	}
	m.values = append(m.values, make([]byte, room(len(value)))...)
	return span{uint32(start), uint32(copy(m.values[start:], value))}
}

func (m *inMemory) compact() {
	old := *m
	m.values, m.garbage = make([]byte, 0, len(old.values)-old.garbage), 0
	for id, s := range m.spans {
		if s != deleted {
			m.spans[id] = m.place(old.value(s))
		}
	}
}
