package operators

import (
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// cellReducer is for disjoint windows, or none: each entry of the state is one result,
// in the bucket of its window's end.
type cellReducer struct {
	totals
	first, last int64 // the buckets that are results, touched or not
	early       int64 // up to this bucket, whatever is touched is a result
	expired     int64
	// A running total's results are its changes, and need no second copy.
	running bool

	sets   []set
	member []byte

	touched []bool // for each slot that was loaded as a result
	results *collector
}

func newCellReducer(t totals, sets []set, windowed bool, mode Mode, marks Marks, out *collector) reducer {
	r := &cellReducer{totals: t, sets: sets, results: out, first: state.Forever, last: windows.Beginning, early: state.Forever, expired: marks.After.Expired}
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

func (r *cellReducer) isTouched(slot int) bool { return slot >= len(r.touched) || r.touched[slot] }

func (r *cellReducer) group(stored *state.Group, frames [][]byte, w *state.Writer) error {
	r.results.flushIfFull()
	if len(r.sets) > 0 && r.expired != windows.Beginning {
		w.Drop(stored, memberBucket(windows.Beginning), memberBucket(r.expired))
	}
	w.Drop(stored, windows.Beginning, r.expired)
	r.touched = r.touched[:0]
	for e := range stored.Between(r.first, r.last) {
		r.add(e.Bucket, e.Key, e.Value)
		r.touched = append(r.touched, false)
	}
	stored.Warm(frames...)
	for _, frame := range frames {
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
		}
		if slot++; !r.running && bucket <= r.early {
			r.results.put(bucket, key, value)
		}
	})
}

func (r *cellReducer) absorb(stored *state.Group, frame []byte) {
	for in := state.Read(frame); in.Next(); {
		slot, added := r.intern(in.Bucket, in.Key)
		if added {
			if old, found := stored.Get(in.Bucket, r.hash(slot), in.Key); found {
				r.queue(slot, old, r.len())
			}
		} else if int(slot) < len(r.touched) {
			r.touched[slot] = true
		}
		r.queue(slot, in.Value, r.len())
	}
}

func (r *cellReducer) finish() outcome { return outcome{alarm: Never, changesAreResults: r.running} }
