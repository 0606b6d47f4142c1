package operators

import (
	"errors"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// Deduplication gives the first row of each key.
type Deduplication[C any] struct {
	// Layout says what the keys are made of.
	Layout []string
	// Timed rejects the rows that are behind the watermark. A later window could not reject them itself,
	// since a result no longer knows its source record.
	Timed bool
	// Expires, which needs Timed, makes a row a duplicate only if its event time is at most Within from
	// that of a row that was given. Without Expires, keys are kept for ever.
	Expires bool
	Within  time.Duration
	// ByTime takes the rows that a key has in one batch in the order of their event times, and not of their arrival. It is for
	// the results of another keyed operator, which come in the order of that operator's keys.
	ByTime bool

	NewEncoder func() Encoder[C]
	NewDecoder func() Decoder[C]
}

// Traits implements Operator.
func (d *Deduplication[C]) Traits() (Traits, error) {
	t := Traits{Kind: KindDistinct, Layout: d.Layout, SmallBatches: true}
	if d.Timed {
		t.Closed = exactly
	}
	if d.Expires {
		t.Retention = Retention{Expires: true, Upper: d.Within}
	}
	if d.Within < 0 || d.Expires && !d.Timed {
		return t, errors.New("to forget duplicates after a time, the stream needs a watermark, and that time must not be negative")
	}
	return t, nil
}

// Step implements Operator.
func (d *Deduplication[C]) Step(before *rdd.RDD[State], input *rdd.RDD[C], marks Marks) *rdd.RDD[State] {
	shuffled := route(input, before.Partitions(), marks.Before.Closed, d.NewEncoder, d.skipRepeats)
	return step(before, shuffled, func(out *collector) reducer { return d.reducer(marks, out) })
}

// Batch deduplicates all of input at once, into at most state.Groups partitions.
func (d *Deduplication[C]) Batch(input *rdd.RDD[C], partitions int) *rdd.RDD[C] {
	shuffled := route(input, min(partitions, state.Groups), windows.Beginning, d.NewEncoder, d.skipRepeats)
	return reduceOnce(shuffled, "deduplicate", d.reducer, func() decoder[C] { return d.NewDecoder().ofValues() })
}

func (d *Deduplication[C]) reducer(marks Marks, out *collector) reducer {
	r := &keyReducer{results: out, marks: marks, unsorted: !d.ByTime, forwards: true, alarm: Never, handle: func(k *Key) error {
		if len(k.State) == 0 {
			k.forward(0)
		}
		k.State = seen
		return nil
	}}
	if d.Expires {
		r.handle = (&firstWithin{within: d.Within}).handle
	}
	return r
}

// seen is the state of a key of which nothing else is remembered.
var seen = []byte{0}

// firstWithin gives a row if it is further than within from every row of its key that was given before. A key's state has an expiry for each
// row that was given, as varints in rising order. An expiry is the first event time that is too late to be a duplicate of that row.
type firstWithin struct {
	within   time.Duration
	expiries []int64
	encoded  []byte
}

func (f *firstWithin) handle(k *Key) error {
	f.expiries = f.expiries[:0]
	for rest := k.State; len(rest) > 0; {
		expiry, n := wire.Uvarint(rest) // stored values have a checksum
		f.expiries, rest = append(f.expiries, wire.Signed(expiry)), rest[n:]
	}
	if len(f.expiries) == 0 && len(k.Events) == 1 {
		f.give(k, 0)
	} else if len(k.Events) > 0 {
		f.giveNew(k)
	}
	f.encoded = f.encoded[:0]
	for _, expiry := range f.expiries {
		if expiry > k.Marks.After.Closed {
			f.encoded, k.Timer = wire.AppendInt(f.encoded, expiry), f.forgetAt(expiry, k.stored.Number())
		}
	}
	k.State = f.encoded
	return nil
}

func (f *firstWithin) expiry(e Event) int64 { return windows.Add(e.Time, f.within) + 1 }

// forgetAt returns the time for the timer that removes a key. The timers of each second take a hash table of their own, so if within is long,
// timers are rounded up to one of 16 moments in it. The moments differ by group, so that no batch has to remove many keys at once. Keeping an
// expiry too long does no harm, since every row that is on time is too late to be its duplicate.
func (f *firstWithin) forgetAt(expiry int64, group int) int64 {
	const moments = 16
	step := f.within.Microseconds() / moments
	if step <= timerStep || expiry > windows.End-step {
		return expiry
	}
	offset := step / state.Groups * int64(group)
	return (windows.Floor(expiry-offset-1, step)+1)*step + offset
}

func (f *firstWithin) give(k *Key, event int) {
	k.forward(event)
	f.expiries = append(f.expiries, f.expiry(k.Events[event]))
}

// giveNew gives those of a key's events that are not duplicates, in constant time for each. It cuts time into slots so short that each
// holds at most one given row. A duplicate is then in the same slot as that row, or in the slot on either side.
func (f *firstWithin) giveNew(k *Key) {
	width := f.within.Microseconds() + 1
	slots := map[int64]int64{}
	for _, expiry := range f.expiries {
		slots[windows.Floor(expiry, width)] = expiry
	}
	for i, e := range k.Events {
		expiry := f.expiry(e)
		slot := windows.Floor(expiry, width)
		near := func(slot int64) bool {
			other, taken := slots[slot]
			return taken && max(expiry-other, other-expiry) < width
		}
		if !near(slot) && !near(slot-1) && !near(slot+1) {
			slots[slot] = expiry
			f.give(k, i)
		}
	}
	slices.Sort(f.expiries)
}

// skipRepeats keeps most duplicates out of the shuffle.
func (d *Deduplication[C]) skipRepeats() rowFilter {
	if d.Within > 0 || d.ByTime && !d.Expires {
		return nil // a map task can be sure only of duplicates with equal times, and those are few
	}
	var recent slotTable
	var keys keyList
	var times []int64
	var firsts []int32
	return func(rows Rows, chosen []int32) []int32 {
		if recent.isFull() {
			recent.reset()
		}
		if d.Expires {
			times = record.Gather(times[:0], rows.Times, chosen)
		} else {
			times = append(times[:0], make([]int64, len(chosen))...)
		}
		list := keys.of(rows)
		list.Extents = record.Gather(list.Extents[:0], list.Extents, chosen)
		_, added := recent.internAll(times, list)
		firsts = record.Gather(firsts[:0], chosen, added)
		return firsts
	}
}

// Results implements Operator.
func (d *Deduplication[C]) Results(after *rdd.RDD[State], _ Mark) *rdd.RDD[C] {
	return results(after, func() decoder[C] { return d.NewDecoder().ofValues() })
}
