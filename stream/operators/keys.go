package operators

import (
	"time"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// Key is one key during its turn in a batch. A key gets a turn if it has events, or if one of its timers is due.
type Key struct {
	Bytes  []byte
	Events []Event // in the order of their times, and then of their arrival
	Marks  Marks

	// State is what the key's last turn stored. The handler replaces it with bytes that need to stay valid only
	// until the handler's next call. If it leaves State empty, the key is removed.
	State []byte
	// The handler sets Timer to give the key a turn when the watermark reaches that time, and Alarm for when the
	// clock does. They must be later than Marks.After. A key may also get a turn sooner.
	Timer, Alarm int64

	stored   *state.Group
	changes  *state.Writer
	results  *collector
	arrivals []int32 // each event's position among all the events of the key's group
}

// Event is a row on its way to its key.
type Event struct {
	Time  int64 // Never if rows have no event times
	Value []byte
}

// Emit adds a result.
func (k *Key) Emit(time int64, key, value []byte) { k.results.put(time, key, value) }

// forward makes one of the events a result without copying it. The reducer must have forwards set.
func (k *Key) forward(event int) { k.results.forward(int(k.arrivals[event])) }

// A key's entry is in the bucket Forever. Its value is the times of the key's two timers, and then the handler's state. Each timer
// is also an entry of its own, in the bucket of its second, with its time as the value. Moving a timer to a later time writes
// nothing at first: the key gets a turn at the old time, and the new timer is written then.
type timerKind int64

const (
	byWatermark timerKind = -1 << 61
	byClock     timerKind = 0
)

const timerStep = int64(time.Second / time.Microsecond)

func (kind timerKind) bucket(t int64) int64 { return int64(kind) + windows.Floor(t, timerStep) }

// due calls f with each timer whose time is later than after and no later than upTo.
func (kind timerKind) due(stored *state.Group, after, upTo int64, f func(key []byte, t int64)) {
	if upTo > after {
		for e := range stored.Between(kind.bucket(after), kind.bucket(upTo)) {
			if t, _, _ := wire.Int(e.Value); t > after && t <= upTo {
				f(e.Key, t)
			}
		}
	}
}

// dropBefore removes the timers of the whole seconds before t.
func (kind timerKind) dropBefore(stored *state.Group, t int64, w *state.Writer) {
	w.Drop(stored, kind.bucket(windows.Beginning), kind.bucket(t)-1)
}

// keyReducer gives each key its turn.
type keyReducer struct {
	handle   func(*Key) error
	marks    Marks
	unsorted bool // a key's events stay in the order of their arrival
	forwards bool // its only results are some of its events
	everyKey bool // every stored key gets a turn in every batch

	inbox
	key    Key
	value  []byte
	timers []timer

	results *collector
	alarm   int64
}

type timer struct {
	bucket, time int64
	key          int32
}

// warmedKeys is how many keys' entries are brought into the processor's cache at a time.
const warmedKeys = 64

func (r *keyReducer) group(stored *state.Group, frames [][]byte, w *state.Writer) error {
	stored.Sweep(frames...)
	r.collect(stored, frames)
	if r.forwards {
		r.results.offer(frames, len(r.arrivals))
	}
	byWatermark.dropBefore(stored, r.marks.After.Closed, w)
	byClock.dropBefore(stored, r.marks.After.Clock, w)
	r.alarm = min(r.alarm, nextAlarm(stored, r.marks.After.Clock))
	r.timers, r.key.stored, r.key.changes = r.timers[:0], stored, w
	for id, arrivals := range r.byKey() {
		if id%warmedKeys == 0 {
			stored.WarmKeys(state.Forever, r.keys.Hashes()[id:min(int(id)+warmedKeys, r.keys.Len())])
		}
		r.begin(id, arrivals)
		if err := r.turn(stored, id, w); err != nil {
			return err
		}
		if err := r.results.cancelled(); err != nil {
			return err
		}
	}
	for _, t := range r.timers { // after all the values, so that the frame changes bucket less often
		r.value = wire.AppendInt(r.value[:0], t.time)
		w.Put(t.bucket, r.keys.Key(t.key), r.value)
	}
	return nil
}

// collect finds the keys that have a turn, and sorts the events by key.
func (r *keyReducer) collect(stored *state.Group, frames [][]byte) {
	r.keys.Reset()
	intern := func(key []byte, _ int64) { r.keys.Intern(shuffle.Hash(key), key) }
	if r.everyKey {
		for e := range stored.Between(state.Forever, state.Forever) {
			intern(e.Key, 0)
		}
	}
	byWatermark.due(stored, r.marks.Before.Closed, r.marks.After.Closed, intern)
	byClock.due(stored, r.marks.Before.Clock, r.marks.After.Alarms(), intern)
	r.fill(frames)
}

// begin readies r.key for the turn of a key that has these arrivals.
func (r *keyReducer) begin(id int32, arrivals []int32) {
	if !r.unsorted {
		r.sortByTime(arrivals)
	}
	k := &r.key
	k.Events = k.Events[:0]
	for _, number := range arrivals {
		k.Events = append(k.Events, r.event(number))
	}
	k.Bytes, k.Marks, k.State, k.Timer, k.Alarm = r.keys.Key(id), r.marks, nil, Never, Never
	k.results, k.arrivals = r.results, arrivals
}

func (r *keyReducer) turn(stored *state.Group, id int32, w *state.Writer) error {
	k := &r.key
	old, found := stored.Get(state.Forever, r.keys.Hash(id), k.Bytes)
	timer, alarm := Never, Never
	if found {
		timer, alarm, k.State = splitTimers(old)
	}
	if err := r.handle(k); err != nil {
		return err
	}
	if len(k.State) == 0 {
		if found {
			w.Delete(state.Forever, k.Bytes)
		}
		return nil
	}
	timer = r.arm(byWatermark, id, timer, k.Timer, r.marks.After.Closed)
	alarm = r.arm(byClock, id, alarm, k.Alarm, r.marks.After.Clock)
	r.alarm = min(r.alarm, alarm)
	r.value = append(appendTimers(r.value[:0], timer, alarm), k.State...)
	if string(r.value) != string(old) {
		w.Put(state.Forever, k.Bytes, r.value)
	}
	return nil
}

// arm writes a new timer if the key wants one sooner than the timer that it has, or if that has fired. It returns the time of the key's timer.
func (r *keyReducer) arm(kind timerKind, id int32, has, wants, now int64) int64 {
	if has > now && has <= wants {
		return has
	}
	if wants != Never {
		r.timers = append(r.timers, timer{kind.bucket(wants), wants, id})
	}
	return wants
}

// appendTimers encodes a key's two timers. Most are Never, which takes one byte.
func appendTimers(dst []byte, timer, alarm int64) []byte {
	return wire.AppendUint(wire.AppendUint(dst, uint64(timer^Never)), uint64(alarm^Never))
}

func splitTimers(value []byte) (timer, alarm int64, rest []byte) {
	t, rest, _ := wire.Uint(value) // stored values have a checksum
	a, rest, _ := wire.Uint(rest)
	return int64(t) ^ Never, int64(a) ^ Never, rest
}

// nextAlarm returns the first stored alarm after now.
func nextAlarm(stored *state.Group, now int64) int64 {
	next, bucket := Never, int64(0)
	for e := range stored.Between(byClock.bucket(now), byClock.bucket(windows.End)) {
		if next != Never && e.Bucket != bucket {
			break
		}
		if t, _, _ := wire.Int(e.Value); t > now {
			next, bucket = min(next, t), e.Bucket
		}
	}
	return next
}

func (r *keyReducer) finish() outcome { return outcome{alarm: r.alarm} }
