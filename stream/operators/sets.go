package operators

import (
	"encoding/binary"
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// A Set is an Accumulator that takes each value once, as count(DISTINCT x) does. A small set's members are
// in its partial result. Those of a large one are entries of the state, so that a row costs the same however large it is.
type Set interface {
	Accumulator
	// Fold takes the members out of a slot's partial result, if it has been folded before, or has grown large
	// and mayBegin. It keeps only the aggregate of those for which isNew is true.
	Fold(slot int32, mayBegin bool, isNew func(member []byte) bool) error
}

// set is one of an aggregation's measures. The key of a member's entry is the set's tag, the group's key and the member.
// Two measures that are spelt alike have the same members, and share those entries.
type set struct {
	Set
	tag []byte
}

const tagBytes = 4

func tagOf(measure string) []byte {
	return binary.LittleEndian.AppendUint32(nil, uint32(shuffle.Hash([]byte(measure))))
}

func (a *Aggregation[In, Out]) setsOf(m *measures) (sets []set) {
	layout := slices.Sorted(slices.Values(a.Measures))
	for i, accumulator := range m.accumulators {
		if s, ok := accumulator.(Set); ok {
			sets = append(sets, set{s, tagOf(layout[i])})
		}
	}
	return sets
}

// Members are in buckets of their own, above every window's and in the same order. Windows end within memberReach of 1970.
const memberBase, memberReach = 1 << 62, 1 << 61

func memberBucket(bucket int64) int64 {
	return memberBase + min(max(bucket, -memberReach), memberReach)
}

// lastWindowBucket is the greatest that a window's results can have.
const lastWindowBucket = memberBase - memberReach - 1

func isMemberBucket(bucket int64) bool { return bucket > lastWindowBucket && bucket != state.Forever }

// keepMember puts a member's entry, unless an edit has removed its set.
func keepMember(w *state.Writer, e state.Entry, layout []string) {
	if slices.ContainsFunc(layout, func(measure string) bool { return string(tagOf(measure)) == string(e.Key[:tagBytes]) }) {
		w.Put(e.Bucket, e.Key, e.Value)
	}
}

// foldSets moves the members of the large sets that the batch has added to into entries of their own.
func (r *cellReducer) foldSets(stored *state.Group, w *state.Writer) error {
	err := r.merge(r.len())
	for slot := range int32(r.len()) {
		bucket, key := r.at(slot)
		lasts := bucket > r.expired && r.expired != windows.End
		for i := 0; i < len(r.sets) && err == nil && r.isTouched(int(slot)); i++ {
			r.member = wire.AppendBytes(append(r.member[:0], r.sets[i].tag...), key)
			prefix := len(r.member)
			err = r.sets[i].Fold(slot, lasts, func(member []byte) bool {
				r.member = append(r.member[:prefix], member...)
				_, known := stored.Get(memberBucket(bucket), shuffle.Hash(r.member), r.member)
				if !known && bucket > r.expired {
					w.Put(memberBucket(bucket), r.member, nil)
				}
				return !known
			})
		}
	}
	return err
}
