package operators

import (
	"bytes"
	"maps"
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// reduce merges a partition's partial results into its state, a key group at a time.
func (a *Aggregation[In, Out]) reduce(before *state.Version, partials rdd.Partition[[]byte], mode Mode, closing int64) (State, error) {
	byGroup := make([][][]byte, before.To-before.From)
	err := partials.Each(func(frame []byte) error {
		at := int(frame[0]) - before.From
		byGroup[at] = append(byGroup[at], frame[1:])
		return nil
	})
	if err != nil {
		return State{}, err
	}

	r := reducer{windowed: a.Window != nil, closing: closing, due: windows.Beginning, byWindow: map[int64]*state.Writer{}}
	_, r.measures = a.start()
	switch {
	case mode == Complete:
		r.due = state.Forever
	case mode == Append && r.windowed:
		r.due = closing
	default:
		r.early = true
	}
	after, err := before.Update(closing, func(group int, stored *state.Group) ([]byte, error) {
		return r.group(stored, byGroup[group-before.From])
	})
	for _, end := range slices.Sorted(maps.Keys(r.byWindow)) {
		r.results = append(r.results, r.byWindow[end].Frame())
	}
	return State{after, r.results}, err
}

type reducer struct {
	*measures
	windowed bool
	closing  int64 // buckets up to this one are not stored again
	due      int64 // buckets up to this one are results, touched or not
	early    bool  // whatever is touched is a result

	table   slotTable
	touched []bool // for each slot that was due
	changes state.Writer

	results  [][]byte
	byWindow map[int64]*state.Writer // results that are still to be put in order
}

// group merges one key group, adds its results, and returns its changes.
func (r *reducer) group(stored *state.Group, frames [][]byte) ([]byte, error) {
	r.table.reset(r.windowed)
	r.touched = r.touched[:0]
	for e := range stored.Through(r.due) {
		slot, _ := r.table.intern(e.Bucket, e.Key)
		r.queue(slot, e.Value)
		r.touched = append(r.touched, false)
	}
	if len(frames) == 0 && r.table.len() == 0 {
		return nil, nil
	}
	r.resize(0)
	for _, frame := range frames {
		if err := r.absorb(stored, frame); err != nil {
			return nil, err
		}
	}
	if err := r.merge(r.table.len()); err != nil {
		return nil, err
	}
	return r.settle(), nil
}

func (r *reducer) absorb(stored *state.Group, frame []byte) error {
	in := state.Read(frame)
	for in.Next() {
		slot, added := r.table.intern(in.Bucket, in.Key)
		if added {
			if old, found := stored.Get(in.Bucket, shuffle.Hash(in.Key), in.Key); found {
				r.queue(slot, old)
			}
		} else if int(slot) < len(r.touched) {
			r.touched[slot] = true
		}
		r.queue(slot, in.Value)
		if len(r.slots) >= record.BatchRows {
			if err := r.merge(r.table.len()); err != nil {
				return err
			}
		}
	}
	return in.Err()
}

func (r *reducer) settle() []byte {
	// A running total's results are its changes, and need no second copy.
	shared := r.early && !r.windowed
	r.changes.Reset()
	for slot := range int32(r.table.len()) {
		bucket, key := r.table.at(slot)
		value := r.value(slot)
		if bucket > r.closing && (int(slot) >= len(r.touched) || r.touched[slot]) {
			r.changes.Put(bucket, key, value)
		}
		if !shared && (r.early || bucket <= r.due) {
			r.resultsOf(bucket).Put(bucket, key, value)
		}
	}
	changes := bytes.Clone(r.changes.Frame())
	if shared {
		r.results = append(r.results, changes)
	}
	return changes
}

func (r *reducer) resultsOf(bucket int64) *state.Writer {
	w := r.byWindow[bucket]
	if w == nil {
		w = new(state.Writer)
		r.byWindow[bucket] = w
	}
	return w
}
