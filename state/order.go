package state

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/streamd/streamd/internal/radix"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/shuffle"
)

// A change is a put or a deletion. Changes and entries are ordered by bucket, then by
// the rank of the key's hash, and then by key, in memory and in files alike.
type change struct {
	Entry
	hash    uint64
	deletes bool
}

func (c *change) set(frame []byte, s step, hash uint64) {
	c.Bucket, c.Key, c.Value, c.hash, c.deletes = s.bucket, s.key.In(frame), s.value.In(frame), hash, s.op == opDelete
}

// rankOf returns the bits of a hash by which keys are sorted. They exclude the bits that choose the group.
func rankOf(hash uint64) uint32 { return uint32(hash >> 24) }

func (c *change) compare(other *change) int {
	if c.Bucket != other.Bucket {
		return cmp.Compare(c.Bucket, other.Bucket)
	}
	if a, b := rankOf(c.hash), rankOf(other.hash); a != b {
		return cmp.Compare(a, b)
	}
	return bytes.Compare(c.Key, other.Key)
}

// sortTies sorts each run of ranks that have the same digit by key. Equal keys keep their order.
func sortTies(ranks []radix.Rank, compare func(a, b radix.Rank) int) {
	for from, to := 0, 1; from < len(ranks); from, to = to, to+1 {
		for to < len(ranks) && ranks[to].Digit == ranks[from].Digit {
			to++
		}
		if to > from+1 {
			slices.SortStableFunc(ranks[from:to], compare)
		}
	}
}

// sorter puts the changes of some frames in order. It keeps its memory from one group to the next.
type sorter struct {
	frames       [][]byte
	changes      []framedStep
	dropped      spans
	ranks, spare []radix.Rank
	given        int
}

type framedStep struct {
	hashedStep
	frame int
}

// sort sorts a group's frames, which come oldest first. After that, next yields the last change of each key.
func (s *sorter) sort(frames [][]byte) error {
	s.frames, s.changes, s.dropped, s.given = frames, s.changes[:0], nil, 0
	for i, frame := range frames {
		for c := range steps(frame) {
			switch c.op {
			case opCutShort:
				return wire.ErrTruncated
			case opDrop:
				s.drop(c.dropped(frame))
			default:
				s.changes = append(s.changes, framedStep{})
				added := &s.changes[len(s.changes)-1] // the processor is slow to copy a struct whose fields it has just written
				added.step, added.hash, added.frame = c, shuffle.Hash(c.key.In(frame)), i
			}
		}
	}
	s.ranks, s.spare = slices.Grow(s.ranks[:0], len(s.changes))[:len(s.changes)], slices.Grow(s.spare[:0], len(s.changes))[:len(s.changes)]
	for i := range s.changes {
		s.ranks[i] = radix.Rank{Digit: uint64(s.changes[i].bucket) ^ 1<<63, Row: i}
	}
	radix.Sort(s.ranks, s.spare)
	for from, to := 0, 0; from < len(s.ranks); from = to {
		for bucket := s.ranks[from].Digit; to < len(s.ranks) && s.ranks[to].Digit == bucket; to++ {
			s.ranks[to].Digit = uint64(rankOf(s.changes[s.ranks[to].Row].hash))
		}
		radix.Sort(s.ranks[from:to], s.spare)
		sortTies(s.ranks[from:to], func(a, b radix.Rank) int { return bytes.Compare(s.key(a), s.key(b)) })
	}
	return nil
}

func (s *sorter) drop(buckets span) {
	s.dropped = s.dropped.with(buckets)
	s.changes = slices.DeleteFunc(s.changes, func(c framedStep) bool { return buckets.has(c.bucket) })
}

func (s *sorter) key(r radix.Rank) []byte {
	c := &s.changes[r.Row]
	return c.key.In(s.frames[c.frame])
}

func (s *sorter) next(out *change) bool {
	for s.given < len(s.ranks) {
		at := s.ranks[s.given]
		s.given++
		c := &s.changes[at.Row]
		if s.given < len(s.ranks) {
			later := s.ranks[s.given]
			if later.Digit == at.Digit && s.changes[later.Row].bucket == c.bucket && string(s.key(later)) == string(s.key(at)) {
				continue
			}
		}
		out.set(s.frames[c.frame], c.step, c.hash)
		return true
	}
	return false
}

func (*sorter) failure() error { return nil }
