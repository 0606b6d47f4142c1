package state

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/streamd/streamd/shuffle"
)

// Groups is how many groups keys fall in. A partition is a run of groups, so this
// is also the most partitions that state can have. A task works through its groups
// one at a time, which keeps each in the processor's cache.
const Groups = 256

// GroupOf returns the group of the key with this shuffle.Hash.
func GroupOf(hash uint64) int { return int(hash >> 56) }

// PartitionOf returns which of so many partitions has a group.
func PartitionOf(group, partitions int) int { return group * partitions / Groups }

// Range is the groups of one partition: From up to, and not including, To.
type Range struct {
	From int `json:"from"`
	To   int `json:"to"`
}

// RangeOf returns the groups of one of so many partitions.
func RangeOf(partition, partitions int) Range {
	first := func(p int) int { return (p*Groups + partitions - 1) / partitions }
	return Range{first(partition), first(partition + 1)}
}

// Group is the entries of one key group.
type Group struct {
	tables  []*table // by rising bucket
	version int64    // the last whose changes it has
}

func (g *Group) search(bucket int64) (int, bool) {
	if last := len(g.tables) - 1; last >= 0 && g.tables[last].bucket == bucket {
		return last, true
	}
	return slices.BinarySearchFunc(g.tables, bucket, func(t *table, b int64) int { return cmp.Compare(t.bucket, b) })
}

// Get returns the value of a key whose shuffle.Hash is hash.
func (g *Group) Get(bucket int64, hash uint64, key []byte) (value []byte, found bool) {
	if at, ok := g.search(bucket); ok {
		if id := g.tables[at].keys.Find(hash, key); id >= 0 {
			return g.tables[at].value(id), true
		}
	}
	return nil, false
}

// Through returns the entries of the buckets up to and including last: by bucket,
// then in the order in which their keys first came, also after a restore.
func (g *Group) Through(last int64) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for _, t := range g.tables {
			if t.bucket > last {
				return
			}
			for id := range int32(t.keys.Len()) {
				if !yield(Entry{t.bucket, t.keys.Key(id), t.value(id)}) {
					return
				}
			}
		}
	}
}

// apply stores a frame's entries, apart from those that have expired.
func (g *Group) apply(frame []byte, expired int64) error {
	r := Read(frame)
	for r.Next() {
		if r.Bucket <= expired {
			continue
		}
		at, ok := g.search(r.Bucket)
		if !ok {
			g.tables = slices.Insert(g.tables, at, &table{bucket: r.Bucket})
		}
		g.tables[at].put(r.Key, r.Value)
	}
	return r.Err()
}

func (g *Group) expire(through int64) {
	n := 0
	for n < len(g.tables) && g.tables[n].bucket <= through {
		n++
	}
	g.tables = slices.Delete(g.tables, 0, n)
}

// size returns the number of entries, and about how many bytes they take in a frame.
func (g *Group) size() (s Size) {
	for _, t := range g.tables {
		s.Keys += int64(t.keys.Len())
		s.Bytes += int64(len(t.keys.keys) + len(t.values) - t.garbage)
	}
	return s
}

// Size measures state.
type Size struct {
	Keys  int64 `json:"keys"`
	Bytes int64 `json:"bytes"`
}

// Plus adds two sizes.
func (s Size) Plus(t Size) Size { return Size{s.Keys + t.Keys, s.Bytes + t.Bytes} }

// table is one bucket of one group.
type table struct {
	bucket  int64
	keys    Index
	spans   []span // of each key's value in values
	values  []byte
	garbage int // bytes of values that are no longer used
}

type span struct{ start, size uint32 }

// room is how many bytes a value is given. The slack lets a counter grow in place.
func room(size int) int { return (size + 3) &^ 3 }

func (t *table) value(id int32) []byte {
	s := t.spans[id]
	return t.values[s.start : s.start+s.size]
}

func (t *table) put(key, value []byte) {
	id, added := t.keys.Intern(shuffle.Hash(key), key)
	if added {
		t.spans = append(t.spans, span{})
	}
	s := &t.spans[id]
	had, needs := room(int(s.size)), room(len(value))
	if needs <= had {
		s.size = uint32(copy(t.values[s.start:], value))
		t.garbage += had - needs
		return
	}
	t.garbage += had
	*s = t.place(value)
	if 2*t.garbage > len(t.values) {
		t.compact()
	}
}

func (t *table) place(value []byte) span {
	start := len(t.values)
	if start+room(len(value)) > math.MaxUint32 {
		panic("one of the 256 key groups has more than 4 GiB of values")
	}
	t.values = append(t.values, make([]byte, room(len(value)))...)
	return span{uint32(start), uint32(copy(t.values[start:], value))}
}

func (t *table) compact() {
	old := t.values
	t.values, t.garbage = make([]byte, 0, len(old)-t.garbage), 0
	for id, s := range t.spans {
		t.spans[id] = t.place(old[s.start : s.start+s.size])
	}
}
