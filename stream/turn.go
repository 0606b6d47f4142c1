package stream

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// Turn gives a Processor's function access to one key's state and timers. It is valid only during the call.
type Turn[K, S, U any] struct {
	Key K
	// State starts as the zero S, and is kept from call to call.
	State S

	key            *operators.Key
	timers, alarms []int64 // sorted
	cleared        bool
	time           int64 // the event time of what is being handled
	firing         bool  // a timer is being handled
	alarmed        bool  // an alarm is being handled, or a timer that an alarm set
	timed          bool
	results        codec.Codec[U]
	result         U // the codec takes a pointer, and this is on the heap already
	encoded        []byte
}

// Time is the event time of the value or the timer. For an alarm it is the time of the key's latest value.
func (t *Turn[K, S, U]) Time() time.Time { return time.UnixMicro(t.time).UTC() }

// Now is the driver's clock when it planned the batch.
func (t *Turn[K, S, U]) Now() time.Time { return time.UnixMicro(t.key.Marks.After.Clock).UTC() }

// Emit gives a result. The result's event time is Time, or the watermark from before the batch if that is later.
func (t *Turn[K, S, U]) Emit(result U) {
	t.result = result
	t.encoded = t.results.Append(t.encoded[:0], &t.result)
	t.key.Emit(max(t.time, t.key.Marks.Before.Closed), nil, t.encoded)
}

// SetTimer schedules a call of OnTimer for when the watermark reaches a time. A key has at most one timer for each time. If
// OnTimer sets a timer, that timer must be later than the one that is firing, and it is dropped if the input has been drained.
func (t *Turn[K, S, U]) SetTimer(at time.Time) {
	switch {
	case !t.timed:
		panic("SetTimer needs event times; read the source with FromTimed, or use SetAlarm")
	case t.firing && at.UnixMicro() <= t.time:
		panic("a timer set another that is no later than itself")
	case !t.firing || t.key.Marks.After.Closed != windows.End:
		t.timers = withTime(t.timers, at.UnixMicro())
	}
}

// SetAlarm is like SetTimer, but goes by the clock. The call comes in a later batch, even without input, and at the latest when
// the pipeline is drained. During a drain, an alarm that is set by another alarm is dropped.
func (t *Turn[K, S, U]) SetAlarm(at time.Time) {
	if now := t.key.Marks.After; !now.Ended || !t.alarmed {
		t.alarms = withTime(t.alarms, max(at.UnixMicro(), now.Clock+1))
	}
}

// Cancel removes the key's timer and its alarm for a time, if it has them.
func (t *Turn[K, S, U]) Cancel(at time.Time) {
	is := func(micros int64) bool { return micros == at.UnixMicro() }
	t.timers, t.alarms = slices.DeleteFunc(t.timers, is), slices.DeleteFunc(t.alarms, is)
}

// Clear forgets the key: its state, its timers and its alarms.
func (t *Turn[K, S, U]) Clear() {
	var zero S
	t.State, t.timers, t.alarms, t.cleared = zero, nil, nil, true
}

func withTime(times []int64, t int64) []int64 {
	if at, found := slices.BinarySearch(times, t); !found {
		return slices.Insert(times, at, t)
	}
	return times
}

func earliestOf(times []int64) int64 {
	if len(times) == 0 {
		return operators.Never
	}
	return times[0]
}

// processState is what is stored for a key.
type processState[S any] struct {
	State          S
	Timers, Alarms []int64
	Latest         int64 // the latest event time of the key's values
	Touched        int64 // when the key last had a value, by the clock
	Waiting        []operators.Event
}

// processing runs a Processor in one task.
type processing[T, K, S, U any] struct {
	Processor[T, K, S, U]
	values keyedRows[T, K]
	seeds  codec.Codec[Seed[K, S]]
	states codec.Codec[processState[S]]
	order  func(a, b operators.Event) int // nil orders by event time

	turn    Turn[K, S, U]
	kept    processState[S]
	value   T
	encoded []byte
}

func (p *processing[T, K, S, U]) handle(k *operators.Key) error {
	if err := p.begin(k); err != nil {
		return err
	}
	t, now := &p.turn, k.Marks.After
	for ; len(p.kept.Waiting) > 0; p.kept.Waiting = p.kept.Waiting[1:] {
		e := p.kept.Waiting[0]
		if p.InOrder {
			if e.Time >= now.Closed { // another value with this time could still arrive
				break
			}
			p.fireTimers(e.Time)
		}
		if _, err := p.values.values.Read(e.Value, &p.value); err != nil {
			return err
		}
		t.time, t.cleared = e.Time, false
		if !t.timed {
			t.time = now.Clock
		}
		p.kept.Latest = max(p.kept.Latest, t.time)
		p.OnValue(t, p.value)
	}
	p.fireTimers(now.Closed)
	p.fireAlarms(min(now.Alarms(), p.expiry()), now.Closed)
	p.end(k)
	return nil
}

// begin loads the key, and adds the batch's values to those that wait.
func (p *processing[T, K, S, U]) begin(k *operators.Key) error {
	t, now := &p.turn, k.Marks.After.Clock
	_, err := p.values.keys.Read(k.Bytes, &t.Key)
	p.kept = (processState[S]{Latest: windows.Beginning, Touched: now})
	if len(k.State) > 0 && err == nil {
		_, err = p.states.Read(k.State, &p.kept)
	}
	t.key, t.State, t.timers, t.alarms, t.cleared = k, p.kept.State, p.kept.Timers, p.kept.Alarms, len(k.State) == 0
	if p.expiry() <= now && err == nil {
		p.fireAlarms(p.expiry(), k.Marks.Before.Closed) // the alarms from before the expiry, which a pause kept from firing
		t.Clear()
	}
	waited := len(p.kept.Waiting)
	for _, e := range k.Events {
		row, isSeed := operators.Side(e.Value)
		p.kept.Touched = now
		if isSeed {
			seed, failure := p.seeds.Decode(row)
			t.State, t.cleared, err = seed.State, false, errors.Join(err, failure)
		} else {
			p.kept.Waiting = append(p.kept.Waiting, operators.Event{Time: e.Time, Value: row})
		}
	}
	switch {
	case p.order != nil:
		slices.SortStableFunc(p.kept.Waiting, p.order)
	case waited > 0: // the batch's own values are already in order
		slices.SortStableFunc(p.kept.Waiting, byEventTime)
	}
	return err
}

func byEventTime(a, b operators.Event) int { return cmp.Compare(a.Time, b.Time) }

func (p *processing[T, K, S, U]) expiry() int64 {
	if p.TTL == 0 {
		return operators.Never
	}
	return windows.Add(p.kept.Touched, p.TTL)
}

func (p *processing[T, K, S, U]) fireTimers(through int64) {
	t := &p.turn
	for t.firing = true; earliestOf(t.timers) <= through; {
		t.time, t.timers = t.timers[0], t.timers[1:]
		p.fire(Timer{Time: t.Time()})
	}
	t.firing = false
}

// fireAlarms fires the alarms that are due, and the timers up to the watermark that those alarms set.
func (p *processing[T, K, S, U]) fireAlarms(through, watermark int64) {
	t := &p.turn
	for t.alarmed = true; earliestOf(t.alarms) <= through; {
		alarm := Timer{time.UnixMicro(t.alarms[0]).UTC(), true}
		t.time, t.alarms = p.kept.Latest, t.alarms[1:]
		p.fire(alarm)
		p.fireTimers(watermark)
	}
	t.alarmed = false
}

func (p *processing[T, K, S, U]) fire(timer Timer) {
	if p.OnTimer == nil {
		panic("a timer or an alarm is due, and the Processor has no OnTimer")
	}
	p.OnTimer(&p.turn, timer)
}

func (p *processing[T, K, S, U]) end(k *operators.Key) {
	t := &p.turn
	k.State = nil
	if t.cleared && len(t.timers)+len(t.alarms)+len(p.kept.Waiting) == 0 && p.isZero(t.State) {
		return
	}
	p.kept.State, p.kept.Timers, p.kept.Alarms = t.State, t.timers, t.alarms
	p.encoded = p.states.Append(p.encoded[:0], &p.kept)
	k.State, k.Timer, k.Alarm = p.encoded, earliestOf(t.timers), earliestOf(t.alarms)
	if expiry := p.expiry(); expiry > k.Marks.After.Clock {
		k.Alarm = min(k.Alarm, expiry)
	}
	if len(p.kept.Waiting) > 0 {
		k.Timer = min(k.Timer, p.kept.Waiting[0].Time+1)
	}
}

// isZero reports whether nothing was put in a state since it was cleared.
func (p *processing[T, K, S, U]) isZero(state S) bool {
	p.kept = processState[S]{Latest: p.kept.Latest, Touched: p.kept.Touched}
	p.encoded = p.states.Append(p.encoded[:0], &p.kept)
	zero := len(p.encoded)
	p.kept.State = state
	p.encoded = p.states.Append(p.encoded, &p.kept)
	return string(p.encoded[:zero]) == string(p.encoded[zero:])
}
