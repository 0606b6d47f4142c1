package state

import (
	"iter"
	"math"
	"slices"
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
	buckets          []int64 // of the tables, apart so that a search touches few of them
	whole            bool    // all of it has been warmed, in this batch
	warmed           byte
	tables           []*table  // by rising bucket
	read             []*onDisk // those that keep what was read in this version
	version          int64     // the last whose changes it has
	size             Size
	memory, reserved int64 // bytes that its tables take, and that its home has counted
}

// Size measures state: its entries, and about how many bytes they take in a frame.
type Size struct {
	Keys  int64 `json:"keys"`
	Bytes int64 `json:"bytes"`
}

// Plus adds two sizes.
func (s Size) Plus(t Size) Size { return Size{s.Keys + t.Keys, s.Bytes + t.Bytes} }

func (g *Group) search(bucket int64) (int, bool) {
	if last := len(g.buckets) - 1; last >= 0 && g.buckets[last] == bucket {
		return last, true
	}
	return slices.BinarySearch(g.buckets, bucket)
}

// Get returns the value of a key whose shuffle.Hash is hash.
func (g *Group) Get(bucket int64, hash uint64, key []byte) (value []byte, found bool) {
	at, ok := g.search(bucket)
	if !ok {
		return nil, false
	} else if t := g.tables[at]; t.disk == nil {
		return t.get(hash, key)
	}
	return g.reading(g.tables[at].disk).get(key)
}

func (g *Group) reading(t *onDisk) *onDisk {
	if t.read.Len() == 0 {
		g.read = append(g.read, t)
	}
	return t
}

func (g *Group) forget() {
	for _, t := range g.read {
		t.forget()
	}
	g.read = nil
}

// Next returns the first bucket from this one on, if there is any.
func (g *Group) Next(bucket int64) (int64, bool) {
	if at, _ := g.search(bucket); at < len(g.tables) {
		return g.buckets[at], true
	}
	return 0, false
}

// Between returns the entries of the buckets from first to last: by bucket, then in
// the order in which their keys first came, also after a restore.
func (g *Group) Between(first, last int64) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for at, _ := g.search(first); at < len(g.tables) && g.buckets[at] <= last; at++ {
			if !g.tables[at].scan(yield) {
				return
			}
		}
	}
}

// All is Between for all buckets.
func (g *Group) All() iter.Seq[Entry] { return g.Between(math.MinInt64, Forever) }

// apply makes a frame's changes.
func (g *Group) apply(frame []byte) error {
	var t *table // the one being changed, which is left out of the sums meanwhile
	r := Read(frame)
	for r.Next() {
		if t != nil && (t.bucket != r.Bucket || r.op == opDrop) {
			t.flush()
			g.count(t, 1)
			t = nil
		}
		if r.op == opDrop {
			g.drop(r.Bucket, r.last)
			continue
		}
		if t == nil {
			t = g.table(r.Bucket)
			g.count(t, -1)
		}
		if r.op == opPut {
			t.put(r.Key, r.Value)
		} else {
			t.delete(r.Key)
		}
	}
	if t != nil {
		t.flush()
		g.count(t, 1)
	}
	return r.Err()
}

func (g *Group) table(bucket int64) *table {
	at, ok := g.search(bucket)
	if !ok {
		g.tables, g.buckets = slices.Insert(g.tables, at, &table{bucket: bucket}), slices.Insert(g.buckets, at, bucket)
		g.count(g.tables[at], 1)
	}
	g.tables[at].changed = g.version
	return g.tables[at]
}

func (g *Group) count(t *table, sign int64) {
	g.size = g.size.Plus(Size{sign * t.size.Keys, sign * t.size.Bytes})
	g.memory += sign * t.memory()
}

func (g *Group) drop(first, last int64) {
	from, _ := g.search(first)
	to := from
	for ; to < len(g.tables) && g.buckets[to] <= last; to++ {
		g.count(g.tables[to], -1)
		g.tables[to].discard()
	}
	g.tables, g.buckets = slices.Delete(g.tables, from, to), slices.Delete(g.buckets, from, to)
}
