package state

import (
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/shuffle"
)

// cache is the entries of one group that are in memory, in a table for each bucket.
type cache struct {
	buckets []int64  // the bucket of each table, in a slice of its own so that a search touches little memory
	tables  []*table // by rising bucket
	// partial says that some entries are only in the files. A deleted key then keeps its cell, to hide its entry in the files.
	partial bool
	total   Size  // the size of all the tables' entries
	memory  int64 // the bytes that the tables take
	begun   int64 // how many tables the last version's changes created

	swept bool // the whole cache has been prefetched in this batch
}

func (c *cache) search(bucket int64) (int, bool) {
	if last := len(c.buckets) - 1; last >= 0 && c.buckets[last] == bucket {
		return last, true
	}
	return slices.BinarySearch(c.buckets, bucket)
}

// find returns the cell of a key, which may say that it is deleted, or nil.
func (c *cache) find(bucket int64, hash uint64, key []byte) (cell, []byte) {
	at, ok := c.search(bucket)
	if !ok {
		return nil, nil
	}
	found, value, _ := c.tables[at].find(hash, key)
	return found, value
}

// A hashedStep is a change with the hash of its key.
type hashedStep struct {
	step
	hash uint64
}

// apply makes a frame's changes. Unless before is nil, it is called ahead of each change.
func (c *cache) apply(frame []byte, before func(hashedStep)) error {
	var run [warmedAtOnce]hashedStep // changes in one bucket
	n := 0
	for s := range steps(frame) {
		if n > 0 && (n == len(run) || s.bucket != run[0].bucket || s.op > opDelete) {
			c.applyRun(frame, run[:n], before)
			n = 0
		}
		switch s.op {
		case opCutShort:
			return wire.ErrTruncated
		case opDrop:
			if before != nil {
				before(hashedStep{step: s})
			}
			c.drop(s.dropped(frame))
		default:
			run[n].step, run[n].hash = s, shuffle.Hash(s.key.In(frame))
			n++
		}
	}
	if n > 0 {
		c.applyRun(frame, run[:n], before)
	}
	return nil
}

// applyRun makes some puts and deletions in one bucket.
func (c *cache) applyRun(frame []byte, run []hashedStep, before func(hashedStep)) {
	t := c.beginChange(run[0].bucket)
	if t.filled == 0 {
		t.expect(len(run), int(run[len(run)-1].value.To-run[0].key.From))
	} else if !c.swept && t.filled >= leastWarmed {
		var hashes [warmedAtOnce]uint64
		for i := range run {
			hashes[i] = run[i].hash
		}
		t.warm(hashes[:len(run)])
	}
	for i := range run {
		s := &run[i]
		if before != nil {
			before(*s)
		}
		key := s.key.In(frame)
		if s.op == opPut {
			t.put(s.hash, key, s.value.In(frame))
			continue
		}
		if c.partial {
			t.put(s.hash, key, nil) // a cell must hide the entry in the files
		}
		t.delete(s.hash, key)
	}
	c.endChange(t)
}

// beginChange returns a bucket's table, and creates it if need be. The table is left out of total and memory until endChange.
func (c *cache) beginChange(bucket int64) *table {
	at, ok := c.search(bucket)
	if ok {
		c.count(c.tables[at], -1)
	} else {
		c.begun++
		c.tables, c.buckets = slices.Insert(c.tables, at, &table{bucket: bucket}), slices.Insert(c.buckets, at, bucket)
	}
	return c.tables[at]
}

func (c *cache) endChange(t *table) {
	if !c.partial {
		t.tidy()
	}
	c.count(t, 1)
	if !c.partial && t.size.Keys == 0 {
		c.drop(span{t.bucket, t.bucket})
	}
}

func (c *cache) count(t *table, sign int64) {
	c.total = c.total.Plus(Size{sign * t.size.Keys, sign * t.size.Bytes})
	c.memory += sign * t.memory()
}

func (c *cache) drop(s span) {
	from, _ := c.search(s.first)
	to := from
	for ; to < len(c.tables) && c.buckets[to] <= s.last; to++ {
		c.count(c.tables[to], -1)
	}
	c.tables, c.buckets = slices.Delete(c.tables, from, to), slices.Delete(c.buckets, from, to)
}

// load returns a complete cache of the entries that a merger yields.
func load(m *merger) (c cache, err error) {
	var t *table
	for e := m.next(); e != nil; e = m.next() {
		if e.deletes {
			continue
		}
		if t != nil && t.bucket != e.Bucket {
			c.endChange(t)
			t = nil
		}
		if t == nil {
			t = c.beginChange(e.Bucket)
		}
		t.put(e.hash, e.Key, e.Value)
	}
	if t != nil {
		c.endChange(t)
	}
	c.begun = 0
	return c, m.failure()
}

// hottest returns a partial cache of the entries that have been read since they were added, or since the last eviction, as far as
// they fit in room bytes. It prefers later buckets, and within a bucket the entries that were added first.
func (c *cache) hottest(room int64) cache {
	kept := cache{partial: true}
	for _, old := range slices.Backward(c.tables) {
		var t *table
		for _, cell := range old.cells() {
			if cell[0]&(used|moved|deleted) != used {
				continue
			}
			if t == nil {
				t = &table{bucket: old.bucket}
				kept.tables, kept.buckets = append(kept.tables, t), append(kept.buckets, t.bucket)
			}
			t.putCell(cell)
			if kept.memory+t.memory() >= room {
				break
			}
		}
		if t != nil {
			kept.count(t, 1)
		}
		if kept.memory >= room {
			break
		}
	}
	slices.Reverse(kept.tables)
	slices.Reverse(kept.buckets)
	return kept
}

// cacheCursor yields the entries and the deletions that a cache has in some buckets.
type cacheCursor struct {
	tables []*table // the first is being read
	last   int64
	given  int
}

func (c *cache) cursor(s span) *cacheCursor {
	at, _ := c.search(s.first)
	return &cacheCursor{tables: c.tables[at:], last: s.last}
}

func (c *cacheCursor) next(out *change) bool {
	for ; len(c.tables) > 0 && c.tables[0].bucket <= c.last; c.tables, c.given = c.tables[1:], 0 {
		t := c.tables[0]
		if order := t.inOrder(); c.given < len(order) {
			*out = t.changeAt(order[c.given])
			c.given++
			return true
		}
	}
	return false
}

func (*cacheCursor) failure() error { return nil }
