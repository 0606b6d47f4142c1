package state

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"sort"
	"unsafe"

	"github.com/streamd/streamd/internal/prefetch"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/shuffle"
)

// section is one group's part of a run. Its index and filter are read when they are needed, and may be forgotten.
type section struct {
	*run
	start                               int64
	blockBytes, indexBytes, filterBytes int64
	live                                Size
	buckets, dropped                    spans

	index  []block
	filter filter
	wasted int64 // how many reads found nothing; once they are many, the filter is read
}

// block is an entry of the index. All the keys of one bucket and rank are in one block.
type block struct {
	bucket int64  // the bucket of the block's first key
	rank   uint32 // the rank of that key
	end    uint32 // the offset in the section at which the block ends
}

func (b block) startsBy(bucket int64, rank uint32) bool {
	return b.bucket < bucket || b.bucket == bucket && b.rank <= rank
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// memory returns how many bytes its index and filter take.
func (s *section) memory() int64 {
	return int64(cap(s.index)*int(unsafe.Sizeof(block{})) + cap(s.filter))
}

func forgetAll(sections []*section) {
	for _, s := range sections {
		s.index, s.filter, s.wasted = nil, nil, 0
	}
}

func (s *section) readIndex() error {
	if s.index != nil {
		return nil
	}
	encoded, err := s.Unseal(s.start+s.blockBytes, s.indexBytes)
	if err != nil {
		return err
	}
	const usualEntry = 7
	index, bucket, end := make([]block, 0, len(encoded)/usualEntry), int64(0), uint64(0)
	for len(encoded) > 0 {
		length, rest, _ := wire.Uint(encoded)
		step, rest, _ := wire.Int(rest)
		if len(rest) < 4 || length <= crc32.Size || length > uint64(s.blockBytes)-end {
			return s.Damaged(ErrOtherContents)
		}
		bucket, end = bucket+step, end+length
		index, encoded = append(index, block{bucket, binary.LittleEndian.Uint32(rest), uint32(end)}), rest[4:]
	}
	s.index = index
	return nil
}

// seek returns the last block that starts at or before a position, or -1.
func (s *section) seek(bucket int64, rank uint32) int {
	low, high := 0, len(s.index)
	// Ranks are spread evenly, so if the section has one bucket, the block is near the position that the rank predicts.
	const near = 16
	guess := int(uint64(rank) * uint64(high) >> 32)
	prefetch.Slice(s.index[max(0, guess-near):min(high, guess+near+1)])
	if guess >= near && s.index[guess-near].startsBy(bucket, rank) {
		low = guess - near
	}
	if guess+near < high && !s.index[guess+near].startsBy(bucket, rank) {
		high = guess + near
	}
	for low < high {
		middle := int(uint(low+high) >> 1)
		if s.index[middle].startsBy(bucket, rank) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low - 1
}

func (s *section) startOf(block int) int64 {
	if block == 0 {
		return 0
	}
	return int64(s.index[block-1].end)
}

// frameOf checks the block that data starts with, and returns its frame and the bytes after it.
func (s *section) frameOf(block int, data []byte) (frame, rest []byte, err error) {
	start := s.startOf(block)
	end := int64(s.index[block].end) - start
	frame, rest = data[crc32.Size:end], data[end:]
	if binary.LittleEndian.Uint32(data) != crc32.Update(uint32(start), castagnoli, frame) {
		return nil, nil, s.Damaged(errors.New("its checksum does not match"))
	}
	return frame, rest, nil
}

// readCost is about how many bytes could be read in the time that one more read takes.
const readCost = 16 << 10

// find returns the section's change of a key, if it has one. It reads into buffer, where the value then is.
func (s *section) find(bucket int64, hash uint64, key []byte, buffer *[]byte) (value []byte, deletes, found bool, err error) {
	if err := s.readIndex(); err != nil {
		return nil, false, false, err
	}
	block := s.seek(bucket, rankOf(hash))
	if block < 0 {
		return nil, false, false, nil
	}
	start := s.startOf(block)
	*buffer, err = s.read(*buffer, s.start+start, int64(s.index[block].end)-start)
	if err != nil {
		return nil, false, false, err
	}
	frame, _, err := s.frameOf(block, *buffer)
	for c := range steps(frame) {
		if c.op <= opDelete && c.bucket == bucket && string(c.key.In(frame)) == string(key) {
			return c.value.In(frame), c.op == opDelete, true, nil
		}
	}
	// Read the filter once the lookups that it would have saved have cost as much as reading it does.
	s.wasted++
	if err == nil && s.filter == nil && s.wasted*readCost >= s.filterBytes {
		err = s.readFilter()
	}
	return nil, false, false, err
}

func (s *section) readFilter() error {
	words, err := s.Unseal(s.start+s.blockBytes+s.indexBytes, s.filterBytes)
	if err == nil && len(words) < 8 {
		err = s.Damaged(ErrOtherContents)
	}
	if err == nil {
		s.filter = words
	}
	return err
}

// cursor yields the changes that a section has in some buckets.
type cursor struct {
	*section
	wanted spans // the buckets that are still to be read
	// reused, unless it is nil, is the buffer for every read. A change is then valid only until the next.
	reused *[]byte

	block, end int // the next block to read, and the end of the blocks that can hold wanted[0]
	sought     bool
	frame      []byte // of the block at hand
	step       step   // the last change that was read from it
	ahead      []byte // the blocks after the current one that have already been read
	lastRead   int64  // bytes
	err        error
}

// mostAhead is the most that a cursor reads at once. Its reads start small and grow to this.
const mostAhead = 32 << 10

func (c *cursor) next(out *change) bool {
	for len(c.wanted) > 0 && c.err == nil {
		at := int(c.step.value.To)
		if at == len(c.frame) {
			c.err = c.nextBlock()
			continue
		}
		s := stepAt(c.frame, at, c.step.bucket)
		c.step = s
		if s.op > opDelete {
			c.err = c.Damaged(wire.ErrTruncated)
		} else if c.wanted[0].has(s.bucket) {
			out.set(c.frame, s, shuffle.Hash(s.key.In(c.frame)))
			return true
		}
	}
	return false
}

func (c *cursor) nextBlock() (err error) {
	if !c.sought {
		if err := c.readIndex(); err != nil {
			return err
		}
		c.block, c.sought, c.ahead = max(0, c.seek(c.wanted[0].first, 0)), true, nil
		c.end = sort.Search(len(c.index), func(i int) bool { return c.index[i].bucket > c.wanted[0].last })
	}
	if c.block >= c.end {
		c.wanted, c.sought = c.wanted[1:], false
		return nil
	}
	if len(c.ahead) == 0 {
		if err := c.readAhead(); err != nil {
			return err
		}
	}
	c.frame, c.ahead, err = c.frameOf(c.block, c.ahead)
	c.step, c.block = step{bucket: Forever}, c.block+1
	return err
}

func (c *cursor) readAhead() (err error) {
	limit, buffer := min(mostAhead, 4*c.lastRead), new([]byte)
	if c.reused != nil {
		limit, buffer = mostAhead, c.reused
	}
	start, last := c.startOf(c.block), c.block
	for last+1 < c.end && int64(c.index[last+1].end)-start <= limit {
		last++
	}
	c.lastRead = int64(c.index[last].end) - start
	*buffer, err = c.read(*buffer, c.start+start, c.lastRead)
	c.ahead = *buffer
	return err
}

func (c *cursor) failure() error { return c.err }
