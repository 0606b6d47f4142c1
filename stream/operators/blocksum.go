package operators

import (
	"slices"

	"github.com/streamd/streamd/internal/wire"
)

// A block is a list of partial results, each with the number of its key.
type block struct {
	keys   []int32
	values wire.List
}

func (b *block) put(key int32, value []byte) {
	b.keys = append(b.keys, key)
	b.values.Append(value)
}

func (b *block) each(put func(key int32, value []byte)) {
	for i, key := range b.keys {
		put(key, b.values.At(i))
	}
}

func (b *block) reset() {
	b.keys = b.keys[:0]
	b.values.Reset()
}

// blockSet holds blocks in the order of their buckets. It reuses the memory of blocks that were dropped.
type blockSet struct {
	buckets []int64
	blocks  []*block
	spare   []*block
	last    int // where the last search ended, which the next one is usually beside
}

func (s *blockSet) search(bucket int64) (at int, found bool) {
	for at = max(0, s.last-1); at < min(s.last+2, len(s.buckets)); at++ {
		if s.buckets[at] == bucket {
			s.last = at
			return at, true
		}
	}
	s.last, found = slices.BinarySearch(s.buckets, bucket)
	return s.last, found
}

// find returns a bucket's block. If the bucket has none, it returns an empty block that the caller must not change.
func (s *blockSet) find(bucket int64) *block {
	at, found := s.search(bucket)
	if !found {
		return &noBlock
	}
	return s.blocks[at]
}

var noBlock block

// open returns a bucket's block, which it adds if the bucket has none.
func (s *blockSet) open(bucket int64) (b *block, isNew bool) {
	at, found := s.search(bucket)
	if found {
		return s.blocks[at], false
	}
	if len(s.spare) == 0 {
		s.spare = append(s.spare, new(block))
	}
	b = s.spare[len(s.spare)-1]
	s.spare = s.spare[:len(s.spare)-1]
	b.reset()
	s.buckets, s.blocks = slices.Insert(s.buckets, at, bucket), slices.Insert(s.blocks, at, b)
	return b, true
}

func (s *blockSet) dropBefore(bucket int64) {
	at, _ := slices.BinarySearch(s.buckets, bucket)
	s.spare = append(s.spare, s.blocks[:at]...)
	s.buckets, s.blocks = s.buckets[at:], s.blocks[at:]
}

// blockSum adds up blocks by key. The first error is left in its measures.
type blockSum struct {
	*measures
	keys   []int32 // by slot
	slotOf []int32 // by key: the slot plus one, or 0
	sized  int     // how many slots the measures have
	chosen []int32
}

// include gives a slot to each of a block's keys, and returns the slots.
func (s *blockSum) include(b *block) (slots []int32) {
	s.chosen = slices.Grow(s.chosen[:0], len(b.keys))[:len(b.keys)]
	for i, key := range b.keys {
		if int(key) >= len(s.slotOf) {
			s.slotOf = append(s.slotOf, make([]int32, key+1)...)
		}
		if s.slotOf[key] == 0 {
			s.keys = append(s.keys, key)
			s.slotOf[key] = int32(len(s.keys))
		}
		s.chosen[i] = s.slotOf[key] - 1
	}
	return s.chosen
}

func (s *blockSum) add(b *block) {
	if len(b.keys) == 0 {
		return
	}
	slots := s.include(b)
	if s.sized < len(s.keys) {
		s.sized = len(s.keys)
		s.resize(s.sized)
	}
	s.mergeAll(slots, b.values)
}

// repeats reports whether a block has any key twice. The sum must be empty.
func (s *blockSum) repeats(b *block) bool {
	s.include(b)
	distinct := len(s.keys)
	s.forgetKeys()
	return distinct < len(b.keys)
}

func (s *blockSum) forgetKeys() {
	for _, key := range s.keys {
		s.slotOf[key] = 0
	}
	s.keys = s.keys[:0]
}

// drain gives each total to put, and empties the sum.
func (s *blockSum) drain(put func(key int32, value []byte)) {
	for from := 0; from < len(s.keys) && s.err == nil; from += runValues {
		to := min(from+runValues, len(s.keys))
		s.encode(from, to)
		for i, key := range s.keys[from:to] {
			put(key, s.value(i))
		}
	}
	s.forgetKeys()
	s.sized = 0
	s.resize(0)
}

// drainTo replaces the contents of a block with the totals, and empties the sum.
func (s *blockSum) drainTo(b *block) {
	b.reset()
	s.drain(b.put)
}
