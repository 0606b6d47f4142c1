package operators

import (
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// disjointReducer aggregates in disjoint windows, or with no windows. Each entry of the state is one
// result, and is in the bucket of its window's end.
type disjointReducer struct {
	totals
	first, last int64 // every entry in these buckets is a result, whether or not the batch changes it
	early       int64 // in the buckets up to this one, each entry that the batch changes is a result
	expired     int64
	closed, due int64 // due is the first bucket after closed that has entries, in the groups so far
	// running says that these are running totals, whose results are the changes to their state.
	running bool

	arrived state.Columns
	wanted  []uint64 // the hashes of the keys that are about to be looked up

	sets   []set
	member []byte

	touched []bool // for each slot that was loaded from the buckets first to last: whether the batch adds to it
	results *collector
}

func newDisjointReducer(t totals, sets []set, windowed bool, mode Mode, marks Marks, out *collector) reducer {
	r := &disjointReducer{totals: t, sets: sets, results: out, first: state.Forever, last: windows.Beginning, early: state.Forever, expired: marks.After.Expired}
	r.closed, r.due = marks.After.Closed, Never
	r.keyOf = func(slot int32) []byte {
		_, key := r.at(slot)
		return key
	}
	switch {
	case !windowed && mode == Complete:
		r.last = state.Forever
	case !windowed:
		r.running = len(sets) == 0
	case mode == Complete:
		r.first, r.last = windows.Beginning, lastWindowBucket
	case mode == Append:
		r.first, r.last, r.early = marks.Before.Closed+1, min(marks.After.Closed, lastWindowBucket), marks.After.Closed
	case marks.Before.Withheld: // the mode has changed, and the open windows have yet to be written
		r.first, r.last = marks.Before.Closed+1, lastWindowBucket
	}
	return r
}

func (r *disjointReducer) isTouched(slot int) bool { return slot >= len(r.touched) || r.touched[slot] }

func (r *disjointReducer) group(stored *state.Group, frames [][]byte, w *state.Writer) error {
	r.results.flushIfFull()
	if len(r.sets) > 0 && r.expired != windows.Beginning {
		w.Drop(stored, memberBucket(windows.Beginning), memberBucket(r.expired))
	}
	w.Drop(stored, windows.Beginning, r.expired)
	if !stored.InMemory() {
		r.due = windows.Beginning
	} else if bucket, found := stored.Next(r.closed+1, lastWindowBucket); found {
		r.due = min(r.due, bucket)
	}
	r.touched = r.touched[:0]
	for e := range stored.Between(r.first, r.last) {
		slot, _ := r.intern(e.Bucket, e.Key)
		r.queue(slot, e.Value, r.len())
		r.touched = append(r.touched, false)
	}
	stored.Sweep(frames...)
	for _, frame := range ahead(frames) {
		r.absorb(stored, frame)
	}
	if r.len() == 0 {
		return nil
	}
	if len(r.sets) > 0 {
		if err := r.foldSets(stored, w); err != nil {
			return err
		}
	}
	slot := 0
	return r.drain(func(bucket int64, key, value []byte) {
		if bucket > r.expired && r.isTouched(slot) {
			w.Put(bucket, key, value)
			if r.closed < bucket && bucket < r.due {
				r.due = bucket
			}
		}
		slot++
		if !r.running && bucket <= r.early {
			r.results.put(bucket, key, value)
		}
	})
}

// absorb adds a frame from the shuffle to the totals. The first time that a key appears, its total starts from its stored value.
func (r *disjointReducer) absorb(stored *state.Group, frame []byte) {
	in := &r.arrived
	in.Decode(frame)
	first := int32(r.len())
	slots, added := r.internAll(in.Buckets, in.Keys)
	for len(added) > 0 {
		bucket := in.Buckets[added[0]]
		r.wanted = r.wanted[:0]
		for ; len(added) > 0 && in.Buckets[added[0]] == bucket; added = added[1:] {
			r.wanted = append(r.wanted, r.hashes[added[0]]^salt(bucket))
		}
		stored.WarmKeys(bucket, r.wanted)
	}
	for slot := first; int(slot) < r.len(); slot++ {
		bucket, key := r.at(slot)
		old, found := stored.Get(bucket, r.hash(slot), key)
		if found {
			r.queue(slot, old, r.len())
		}
	}
	for i := 0; len(r.touched) > 0 && i < len(slots); i++ {
		if int(slots[i]) < len(r.touched) {
			r.touched[slots[i]] = true
		}
	}
	_ = r.merge(r.len()) // drain reports a failure
	r.mergeAll(slots, in.Values)
}

func (r *disjointReducer) firstDue() int64 { return r.due }

func (r *disjointReducer) finish() outcome {
	return outcome{alarm: Never, changesAreResults: r.running}
}
