package operators

import (
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// session is an open one. A key's state is its sessions, in order.
type session struct {
	windows.Span
	value []byte
}

func (s session) appendTo(dst []byte) []byte {
	return wire.AppendBytes(wire.AppendUint(wire.AppendInt(dst, s.Start), uint64(s.End-s.Start)), s.value)
}

func readSessions(dst []session, encoded []byte) (_ []session, err error) {
	for len(encoded) > 0 && err == nil {
		var s session
		var length uint64
		s.Start, encoded, _ = wire.Int(encoded) // after a failure nothing is left, so the last read reports it
		length, encoded, _ = wire.Uint(encoded)
		s.value, encoded, err = wire.Bytes(encoded)
		s.End = s.Start + int64(length)
		dst = append(dst, s)
	}
	return dst, err
}

// sessions merges each key's events, which are partial results, into its sessions.
type sessions struct {
	*measures
	gap      int64
	complete bool // every session is a result, in every batch

	stored, parts []session
	open, result  []byte
}

func (s *sessions) handle(k *Key) (err error) {
	if s.stored, err = readSessions(s.stored[:0], k.State); err != nil {
		return err
	}
	stored := s.stored
	s.parts = slices.Grow(s.parts[:0], len(stored)+len(k.Events))
	for _, e := range k.Events {
		for ; len(stored) > 0 && stored[0].Start <= e.Time; stored = stored[1:] {
			s.parts = append(s.parts, stored[0])
		}
		s.parts = append(s.parts, session{windows.Span{Start: e.Time, End: e.Time + s.gap}, e.Value})
	}
	s.parts = append(s.parts, stored...)
	s.open = s.open[:0]
	for parts := s.parts; len(parts) > 0; {
		var merged session
		if merged, parts, err = s.first(parts); err != nil {
			return err
		}
		// A row at the watermark is not late, and would still join a session that ends there.
		closed := merged.End < k.Marks.After.Closed
		if closed || s.complete {
			s.result = append(wire.AppendInt(s.result[:0], merged.Start), merged.value...)
			k.Emit(merged.End, k.Bytes, s.result)
		}
		if !closed {
			if s.open = merged.appendTo(s.open); !s.complete {
				k.Timer = min(k.Timer, merged.End+1)
			}
		}
	}
	k.State = s.open
	return nil
}

// first merges the parts that make up the first session, and returns the rest.
func (s *sessions) first(parts []session) (merged session, rest []session, err error) {
	merged, n := parts[0], 1
	for ; n < len(parts) && parts[n].Start <= merged.End; n++ {
		merged.End = max(merged.End, parts[n].End)
	}
	if n > 1 {
		s.resize(0)
		for _, part := range parts[:n] {
			s.queue(0, part.value, 1)
		}
		err = s.merge(1)
		s.encode(0, 1)
		merged.value = s.value(0)
	}
	return merged, parts[n:], err
}

func convertSessions(to []string) func([]string, *state.Writer, state.Entry) error {
	return func(from []string, w *state.Writer, e state.Entry) error {
		if e.Bucket != state.Forever {
			w.Put(e.Bucket, e.Key, e.Value) // a timer
			return nil
		}
		timer, alarm, encoded := splitTimers(e.Value)
		open, err := readSessions(nil, encoded)
		value := appendTimers(nil, timer, alarm)
		for i := 0; i < len(open) && err == nil; i++ {
			open[i].value, err = relayOut(nil, open[i].value, from, to)
			value = open[i].appendTo(value)
		}
		w.Put(e.Bucket, e.Key, value)
		return err
	}
}
