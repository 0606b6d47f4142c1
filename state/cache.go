package state

import (
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/shuffle"
)

// cache is the entries of one group that are in memory, in a table for each bucket.
type cache struct {
	buckets []int64  // of the tables, apart so that a search touches few of them
	tables  []*table // by rising bucket
	// partial says that other entries are only in the files. A deletion then stays, to hide theirs.
	partial bool
	total   Size  // of the tables
	memory  int64 // bytes that they take
	begun   int64 // how many tables the last version's changes began

	swept bool // all of it has been warmed, in this batch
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

// apply makes a frame's changes. It calls before ahead of each, unless that is nil.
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

// beginChange returns a bucket's table, which is left out of the sums until endChange.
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

// load returns a whole cache of the entries that a merger gives.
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

// hottest returns a partial cache of the entries that were read since they came in or last stayed,
// as far as they fit in so many bytes. Those that have been there longest come first.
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

// cacheCursor is a source of what a cache has in some buckets, deletions included.
type cacheCursor struct {
	tables []*table // the first is the one at hand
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
