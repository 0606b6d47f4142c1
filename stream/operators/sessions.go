package operators

import (
	"encoding/binary"
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// session is an open session, with its partial results. A key's state is its open sessions, in order.
type session struct {
	windows.Span
	value []byte
}

func (s *session) appendTo(dst []byte) []byte {
	dst = slices.Grow(dst, 3*binary.MaxVarintLen64+len(s.value)+wire.Padding)
	dst = wire.AppendUint(wire.AppendUint(wire.AppendInt(dst, s.Start), uint64(s.End-s.Start)), uint64(len(s.value)))
	wire.CopyPadded(dst[len(dst):len(dst)+len(s.value)], s.value)
	return dst[:len(dst)+len(s.value)]
}

// readSession splits the first session off some that are encoded.
func readSession(encoded []byte) (s session, rest []byte, err error) {
	start, n := wire.Uvarint(encoded)
	rest = encoded[max(n, 0):]
	length, m := wire.Uvarint(rest)
	rest = rest[max(m, 0):]
	size, k := wire.Uvarint(rest)
	if min(n, m, k) <= 0 || size > uint64(len(rest)-k) {
		return s, nil, wire.ErrTruncated
	}
	s.Start, s.value = wire.Signed(start), rest[k:k+int(size)]
	s.End = s.Start + int64(length)
	return s, rest[k+int(size):], nil
}

// sessions merges each key's events, which are partial results, into its sessions.
type sessions struct {
	*measures
	gap      int64
	rowGaps  bool // each event's value starts with its own gap, as a varint, and gap is not used
	complete bool // every session is a result, in every batch

	// These are for the current key.
	key          []byte
	merged       []mergedSession
	summed       int // how many of the merged sessions have a slot
	open, result []byte
}

// A mergedSession is made of parts, which are stored sessions and events. With one part, it has that
// part's value. With more, it has a slot in which the parts are added up.
type mergedSession struct {
	session
	slot int32
}

const noSlot = -1

func (s *sessions) handle(k *Key) error {
	s.key = k.Bytes
	if err := s.mergeParts(k.State, k.Events); err != nil {
		return err
	}
	open := s.open[:0]
	for i := range s.merged {
		m := &s.merged[i]
		if m.slot != noSlot {
			m.value = s.value(int(m.slot))
		}
		// A row at the watermark is not late, and would still join a session that ends there.
		closed := m.End < k.Marks.After.Closed
		if closed || s.complete {
			s.emit(k, &m.session)
		}
		if !closed {
			open = m.appendTo(open)
		}
		if !closed && !s.complete {
			k.Timer = min(k.Timer, m.End+1)
		}
	}
	s.open, k.State = open, open
	return nil
}

func (s *sessions) emit(k *Key, result *session) {
	size := binary.MaxVarintLen64 + len(result.value) + wire.Padding
	if cap(s.result) < size {
		s.result = make([]byte, 0, 2*size)
	}
	start := len(wire.AppendInt(s.result, result.Start))
	encoded := s.result[:start+len(result.value)]
	wire.CopyPadded(encoded[start:], result.value)
	k.Emit(result.End, k.Bytes, encoded)
}

// mergeParts merges the stored sessions and the events into s.merged, and encodes the value of each session that has a slot.
func (s *sessions) mergeParts(stored []byte, events []Event) error {
	s.merged, s.summed = s.merged[:0], 0
	for len(stored) > 0 {
		old, rest, err := readSession(stored)
		if err != nil {
			return err
		}
		for ; len(events) > 0 && events[0].Time < old.Start; events = events[1:] {
			s.addEvent(events[0])
		}
		s.addPart(old.Start, old.End, old.value)
		stored = rest
	}
	for _, e := range events {
		s.addEvent(e)
	}
	if s.summed == 0 {
		return nil
	}
	if err := s.merge(s.summed); err != nil {
		return err
	}
	s.encode(0, s.summed)
	s.resize(0)
	return nil
}

func (s *sessions) addEvent(e Event) {
	gap, value := s.gap, e.Value
	if s.rowGaps {
		gap, value, _ = wire.Int(value) // shuffled bytes have a checksum
	}
	s.addPart(e.Time, e.Time+gap, value)
}

// addPart adds a part to the last session, or starts a new session with it. Parts must come in the order of their starts.
func (s *sessions) addPart(start, end int64, value []byte) {
	if len(s.merged) == 0 || start > s.merged[len(s.merged)-1].End {
		s.merged = append(s.merged, mergedSession{session{windows.Span{Start: start, End: end}, value}, noSlot})
		return
	}
	last := &s.merged[len(s.merged)-1]
	if last.slot == noSlot {
		last.slot, s.summed = int32(s.summed), s.summed+1
		s.queue(last.slot, last.value, s.summed)
	}
	last.End = max(last.End, end)
	s.queue(last.slot, value, s.summed)
}

func convertSessions(to []string) func([]string, *state.Writer, state.Entry) error {
	return func(from []string, w *state.Writer, e state.Entry) error {
		if e.Bucket != state.Forever {
			w.Put(e.Bucket, e.Key, e.Value) // a timer
			return nil
		}
		timer, alarm, encoded := splitTimers(e.Value)
		value := appendTimers(nil, timer, alarm)
		for len(encoded) > 0 {
			open, rest, err := readSession(encoded)
			if err == nil {
				open.value, err = convertValue(nil, open.value, from, to)
			}
			if err != nil {
				return err
			}
			value, encoded = open.appendTo(value), rest
		}
		w.Put(e.Bucket, e.Key, value)
		return nil
	}
}
