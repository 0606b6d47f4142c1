package rowpattern

import (
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// A partition's state is made of varints and length-prefixed byte strings:
//
//	state    how many rows PREV may reach | the values of each | threads
//	thread   position+1, or 0 if complete | rows since its first | rows from its first to resume, +1, or 0 if there is none |
//	         deadline, if there is WITHIN | the summary for conditions | the summary for measures

// Load starts on a partition, with the state that [Matcher.Save] gave for it, or none.
func (m *Matcher) Load(state []byte) {
	m.rows, m.threads, m.trails, m.tested, m.measured = m.rows[:0], m.threads[:0], m.trails[:0], m.tested[:0], m.measured[:0]
	number := func() int64 {
		var x uint64
		x, state, _ = wire.Uint(state) // stored values have a checksum
		return int64(x)
	}
	item := func() (b []byte) {
		b, state = cut(state)
		return b
	}
	for range number() {
		m.rows = append(m.rows, item())
	}
	for len(state) > 0 {
		t := thread{position: int32(number()) + complete, trail: noStep, resume: noRow}
		t.start = int64(len(m.rows)) - number()
		resume := number()
		if resume > 0 {
			t.resume = t.start + resume - 1
		}
		if m.Within > 0 {
			t.deadline = number()
		}
		tested, measured := len(m.tested), len(m.measured)
		m.tested = append(m.tested, item()...)
		m.measured = append(m.measured, item()...)
		t.tested, t.measured = extent(tested, m.tested), extent(measured, m.measured)
		m.threads = append(m.threads, t)
	}
}

// Save appends the partition's state, which is nothing if no later match depends on its rows so far.
func (m *Matcher) Save(dst []byte) ([]byte, error) {
	if len(m.threads) == 0 && !m.looksBefore {
		return dst, nil
	}
	recent := m.rows[max(len(m.rows)-m.lookback, 0):]
	dst = wire.AppendUint(dst, uint64(len(recent)))
	for _, values := range recent {
		dst = wire.AppendBytes(dst, values)
	}
	for i := range m.threads {
		t, resume := &m.threads[i], int64(0)
		if t.resume != noRow {
			resume = t.resume - t.start + 1
		}
		for _, x := range []int64{int64(t.position) - complete, int64(len(m.rows)) - t.start, resume} {
			dst = wire.AppendUint(dst, uint64(x))
		}
		if m.Within > 0 {
			dst = wire.AppendUint(dst, uint64(t.deadline))
		}
		var tested []byte
		if t.position != complete {
			tested = t.tested.In(m.tested)
		}
		var start int
		dst, start = BeginItem(wire.AppendBytes(dst, tested))
		dst = EndItem(m.appendMeasured(dst, t), start)
	}
	return dst, m.err
}

// Due returns the event time at which [Matcher.Expire] would next give a match or free a partial one.
func (m *Matcher) Due() int64 {
	switch {
	case len(m.threads) > 0 && m.Within > 0:
		return m.threads[0].deadline
	case slices.ContainsFunc(m.threads, func(t thread) bool { return t.position == complete }):
		return windows.End
	}
	return operators.Never
}

// Size returns how many partial matches the partition has, and about how much memory they take.
func (m *Matcher) Size() (partialMatches, bytes int) {
	const threadBytes = 48
	return len(m.threads), 2 * (threadBytes*len(m.threads) + len(m.tested) + len(m.measured))
}
