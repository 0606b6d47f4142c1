package state

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/streamd/streamd/internal/radix"
	"github.com/streamd/streamd/shuffle"
)

// A change is a put or a deletion. Changes and entries are ordered by bucket, then by
// the rank of the key's hash, and then by key, in memory and in files alike.
type change struct {
	Entry
	hash    uint64
	deletes bool
}

// rankOf leaves out the bits of a hash that choose the group.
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

// sortTies orders by key the neighbours that have the same digit. Equal keys stay as they came.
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
	changes      []change
	dropped      spans
	ranks, spare []radix.Rank
	given        int
}

// sort takes a group's frames, oldest first. The sorter then gives the last change of each key.
func (s *sorter) sort(frames [][]byte) error {
	s.changes, s.dropped, s.given = s.changes[:0], nil, 0
	for _, frame := range frames {
		r := Read(frame)
		for r.Next() {
			if r.op == opDrop {
				drop := span{r.Bucket, r.last}
				s.dropped = s.dropped.with(drop)
				s.changes = slices.DeleteFunc(s.changes, func(c change) bool { return drop.has(c.Bucket) })
			} else {
				s.changes = append(s.changes, change{r.Entry, shuffle.Hash(r.Key), r.op == opDelete})
			}
		}
		if r.Err() != nil {
			return r.Err()
		}
	}
	s.ranks, s.spare = s.ranks[:0], slices.Grow(s.spare[:0], len(s.changes))[:len(s.changes)]
	for i := range s.changes {
		s.ranks = append(s.ranks, radix.Rank{Digit: uint64(s.changes[i].Bucket) ^ 1<<63, Row: i})
	}
	radix.Sort(s.ranks, s.spare)
	for from, to := 0, 0; from < len(s.ranks); from = to {
		for bucket := s.ranks[from].Digit; to < len(s.ranks) && s.ranks[to].Digit == bucket; to++ {
			s.ranks[to].Digit = uint64(rankOf(s.changes[s.ranks[to].Row].hash))
		}
		radix.Sort(s.ranks[from:to], s.spare)
		sortTies(s.ranks[from:to], func(a, b radix.Rank) int { return bytes.Compare(s.changes[a.Row].Key, s.changes[b.Row].Key) })
	}
	return nil
}

func (s *sorter) next(c *change) bool {
	for s.given < len(s.ranks) {
		at := s.ranks[s.given]
		s.given++
		last := s.given == len(s.ranks) || s.ranks[s.given].Digit != at.Digit || s.changes[s.ranks[s.given].Row].compare(&s.changes[at.Row]) != 0
		if last {
			*c = s.changes[at.Row]
			return true
		}
	}
	return false
}

func (*sorter) failure() error { return nil }
