package operators

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// A Set is an Accumulator that takes each value once, as count(DISTINCT x) does. A small set keeps its members in its partial result. A
// large set has an entry of the state for each member, so that a row costs the same however large the set is.
type Set interface {
	Accumulator
	// Fold moves the members out of a slot's partial result. It does so if the slot has been folded before, or if the set has grown large and
	// mayBegin is true. It calls isNew with each member, and adds to the slot's aggregate only the members for which that returns true.
	Fold(slot int32, mayBegin bool, isNew func(member []byte) bool) error
}

// set is the Set measures of an aggregation that have the same text, which is nearly always a single measure. Two such measures
// can take different values, as from two explosions of one list. The key of a member's entry is the tag, the group's key and the
// member. Its value lists the numbers of the measures that have not yet seen the member.
type set struct {
	tag      []byte
	measures []Set
	numbers  []byte // of all the measures
}

const tagBytes = 4

func tagOf(measure string) []byte {
	return binary.LittleEndian.AppendUint32(nil, uint32(shuffle.Hash([]byte(measure))))
}

func (a *Aggregation[In, Out]) setsOf(m *measures) (sets []set) {
	layout := slices.Sorted(slices.Values(a.Measures))
	for i, accumulator := range m.accumulators {
		measure, ok := accumulator.(Set)
		if !ok {
			continue
		}
		if len(sets) == 0 || layout[i] != layout[i-1] {
			sets = append(sets, set{tag: tagOf(layout[i])})
		}
		s := &sets[len(sets)-1]
		s.measures, s.numbers = append(s.measures, measure), append(s.numbers, byte(len(s.measures)))
	}
	return sets
}

// A window's members are in a bucket of their own. Those buckets come after all windows' buckets, in the same
// order as their windows. Every window ends within memberReach microseconds of 1970.
const memberBase, memberReach = 1 << 62, 1 << 61

func memberBucket(bucket int64) int64 {
	return memberBase + min(max(bucket, -memberReach), memberReach)
}

// lastWindowBucket is the greatest bucket that a window can have.
const lastWindowBucket = memberBase - memberReach - 1

func isMemberBucket(bucket int64) bool { return bucket > lastWindowBucket && bucket != state.Forever }

// keepMember converts a member's entry to a new layout. It leaves the entry out if the edit has removed its set.
func keepMember(w *state.Writer, e state.Entry, from, to []string) {
	first := slices.IndexFunc(to, func(measure string) bool { return bytes.Equal(tagOf(measure), e.Key[:tagBytes]) })
	if first < 0 {
		return
	}
	var lacking []byte
	for i := first; i < len(to) && to[i] == to[first]; i++ {
		if slices.Contains(e.Value, byte(predecessor(from, to, i)-predecessor(from, to, first))) {
			lacking = append(lacking, byte(i-first))
		}
	}
	w.Put(e.Bucket, e.Key, lacking)
}

// foldSets moves the members of the large sets that the batch has added to into entries of their own.
func (r *disjointReducer) foldSets(stored *state.Group, w *state.Writer) error {
	err := r.merge(r.len())
	for slot := range int32(r.len()) {
		for i := 0; i < len(r.sets) && err == nil && r.isTouched(int(slot)); i++ {
			err = r.foldSet(&r.sets[i], slot, stored, w)
		}
	}
	return err
}

func (r *disjointReducer) foldSet(s *set, slot int32, stored *state.Group, w *state.Writer) error {
	bucket, key := r.at(slot)
	lasts := bucket > r.expired && r.expired != windows.End
	r.member = wire.AppendBytes(append(r.member[:0], s.tag...), key)
	prefix := len(r.member)
	var changed map[string][]byte // the entries that earlier measures have put, which the state does not have yet
	if len(s.measures) > 1 {
		changed = map[string][]byte{}
	}
	for number, measure := range s.measures {
		err := measure.Fold(slot, lasts, func(member []byte) bool {
			r.member = append(r.member[:prefix], member...)
			lacking, known := changed[string(r.member)]
			if !known {
				lacking, known = stored.Get(memberBucket(bucket), shuffle.Hash(r.member), r.member)
			}
			if !known {
				lacking = s.numbers
			}
			at := bytes.IndexByte(lacking, byte(number))
			if at >= 0 && bucket > r.expired {
				lacking = slices.Concat(lacking[:at], lacking[at+1:])
				w.Put(memberBucket(bucket), r.member, lacking)
				if changed != nil {
					changed[string(r.member)] = lacking
				}
			}
			return at >= 0
		})
		if err != nil {
			return r.explain(measure, slot, err)
		}
	}
	return nil
}
