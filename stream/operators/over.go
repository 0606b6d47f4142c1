package operators

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// Over computes window functions in the order of event time. It gives each row once, with the measures of its frames, as soon as
// no other row can still enter those frames. It rejects rows that are behind the watermark as late.
type Over[In, Out any] struct {
	Frames []Frame
	// Ranked says that the results need each row's [Place].
	Ranked bool
	// Untimed says that rows have no event times. They are taken as they come, and frames count rows.
	Untimed bool
	// Layout says what the rows hold, how ties are ordered, and what each frame measures.
	Layout []string
	// New returns the functions for one task.
	New func() OverFunctions[In, Out]
}

// OverFunctions computes the measures of an [Over] for many rows at once. Each row has a slot, numbered from 0.
type OverFunctions[In, Out any] interface {
	Encoder[In]
	// AppendTieBreaker appends the bytes that order a row of the loaded chunk among those with the same time.
	AppendTieBreaker(dst []byte, row int) []byte
	// Accumulators returns an accumulator for each of a frame's measures.
	Accumulators(frame int) []Accumulator
	// Add adds each row of the loaded chunk to its slot in every accumulator.
	Add(slots []int32) error
	// Results returns a chunk of the encoded rows, each with its key and with the measures in its slot. The chunk is valid until the next call.
	Results(rows, keys [][]byte, places []Place) (Out, error)
}

// Traits implements Operator.
func (o *Over[In, Out]) Traits() (Traits, error) {
	t := Traits{Kind: KindOver, Layout: o.Layout, Withholds: true}
	if !o.Untimed {
		t.Closed, t.Waits = exactly, true
	}
	for _, f := range o.Frames {
		if f.Unit == InMicroseconds {
			t.Lag = max(t.Lag, time.Duration(f.To)*time.Microsecond)
		}
	}
	return t, nil
}

// WaitsForRows reports whether a row may wait for later rows of its key, as with lead. Nothing then
// bounds how far its event time is behind the watermark.
func (o *Over[In, Out]) WaitsForRows() bool {
	return slices.ContainsFunc(o.Frames, func(f Frame) bool { return f.Unit != InMicroseconds && f.To > 0 })
}

// start returns the functions for one task, and each frame's measures.
func (o *Over[In, Out]) start() (OverFunctions[In, Out], []*measures) {
	functions, all := o.New(), make([]*measures, len(o.Frames))
	for i := range all {
		all[i] = newMeasures(functions.Accumulators(i))
		all[i].explainer, _ = functions.(Explainer)
	}
	return functions, all
}

// Step implements Operator.
func (o *Over[In, Out]) Step(before *rdd.RDD[State], input *rdd.RDD[In], marks Marks) *rdd.RDD[State] {
	newEncoder := func() Encoder[In] {
		functions, frames := o.start()
		return &overEncoder[In, Out]{functions: functions, frames: frames}
	}
	return step(before, route(input, before.Partitions(), marks.Before.Closed, newEncoder, skipNone), func(out *collector) reducer {
		_, frames := o.start()
		h := &overHandler{ranked: o.Ranked, sliders: make([]slider, len(frames))}
		for i := range h.sliders {
			frames[i].keyOf = func(int32) []byte { return h.key }
			h.sliders[i] = slider{Frame: o.Frames[i], measures: frames[i], ahead: queue{tag: uint16(2*i + 1)}, inside: queue{tag: uint16(2*i + 2)}}
		}
		return &waitingRoom{reducer: &keyReducer{results: out, handle: h.handle, marks: marks, alarm: Never}, marks: marks}
	})
}

// overEncoder encodes a row as its tie breaker, its partial results for each frame, and then the row
// itself. Each part but the last is preceded by its length.
type overEncoder[In, Out any] struct {
	functions  OverFunctions[In, Out]
	frames     []*measures
	slots      record.Sequence
	tieBreaker []byte
}

func (e *overEncoder[In, Out]) Load(chunk In) (Rows, error) {
	rows, err := e.functions.Load(chunk)
	if err != nil {
		return rows, err
	}
	n := rows.Keys.Len()
	for _, m := range e.frames {
		m.resize(0)
		m.resize(n)
	}
	err = e.functions.Add(e.slots.First(n))
	for _, m := range e.frames {
		m.encode(0, n)
	}
	return rows, err
}

func (e *overEncoder[In, Out]) Append(dst []byte, row int) []byte {
	e.tieBreaker = e.functions.AppendTieBreaker(e.tieBreaker[:0], row)
	dst = wire.AppendBytes(dst, e.tieBreaker)
	for _, m := range e.frames {
		dst = wire.AppendBytes(dst, m.value(row))
	}
	return e.functions.Append(dst, row)
}

func tieBreakerOf(e Event) []byte {
	tieBreaker, _, _ := wire.Bytes(e.Value) // shuffles have checksums
	return tieBreaker
}

// overHandler is the handler of an Over's keys.
type overHandler struct {
	ranked bool

	// These are the state of the current key.
	key     []byte
	place   Place // the place of the key's last row
	latest  int64 // the time of that row
	sliders []slider
	// unwritten has the rows whose frames are not complete. An item's position is its event time. Its value is its
	// position for each slider, its place if the results are ranked, and the row.
	unwritten queue

	encoded, state []byte
}

func (h *overHandler) handle(k *Key) error {
	h.key = k.Bytes
	h.open(k)
	for tied := range runsOfEqualTimes(k.Events) {
		h.pushTied(tied)
	}
	h.writeComplete(k)
	needed := !h.unwritten.isEmpty() || h.expire(k)
	k.State = nil
	if needed {
		k.State = h.save()
	}
	var err error
	for i := range h.sliders {
		err = cmp.Or(err, h.sliders[i].measures.err)
	}
	return err
}

func (h *overHandler) open(k *Key) {
	rest := k.State // with none, all the numbers are zero
	h.place.Number, rest, _ = wire.Int(rest)
	h.place.DenseRank, rest, _ = wire.Int(rest)
	h.latest, rest, _ = wire.Int(rest)
	rest = h.unwritten.open(k, rest)
	for i := range h.sliders {
		rest = h.sliders[i].open(k, rest)
	}
}

func (h *overHandler) save() []byte {
	h.state = wire.AppendInt(wire.AppendInt(wire.AppendInt(h.state[:0], h.place.Number), h.place.DenseRank), h.latest)
	h.state = h.unwritten.save(h.state)
	for i := range h.sliders {
		h.state = h.sliders[i].save(h.state)
	}
	return h.state
}

// pushTied takes all of a key's rows with one event time.
func (h *overHandler) pushTied(events []Event) {
	if len(events) > 1 {
		slices.SortStableFunc(events, func(a, b Event) int { return bytes.Compare(tieBreakerOf(a), tieBreakerOf(b)) })
	}
	for i, e := range events {
		tieBreaker, rest, _ := wire.Bytes(e.Value)
		h.place.Number++
		if i == 0 || !bytes.Equal(tieBreaker, tieBreakerOf(events[i-1])) {
			h.place.Rank, h.place.DenseRank = h.place.Number, h.place.DenseRank+1
		}
		h.encoded = h.encoded[:0]
		for s := range h.sliders {
			var partials []byte
			partials, rest, _ = wire.Bytes(rest)
			h.encoded = wire.AppendInt(h.encoded, h.sliders[s].push(e.Time, h.place, partials))
		}
		if h.ranked {
			h.encoded = h.place.append(h.encoded)
		}
		h.encoded = append(h.encoded, rest...)
		h.unwritten.push(e.Time, h.encoded)
	}
	h.latest = events[0].Time
}

// writeComplete gives the rows whose frames are complete, and sets the timer for the first row that has to wait. A result's key is the row's
// place and the row. Its value is the older and the newer part of each frame, each preceded by its length, and then the row's key.
func (h *overHandler) writeComplete(k *Key) {
	for !h.unwritten.isEmpty() {
		row := h.unwritten.peek()
		if watermark := h.completeAt(row.value); watermark > k.Marks.After.Closed {
			k.Timer = watermark
			return
		}
		rest := row.value
		h.encoded = h.encoded[:0]
		for i := range h.sliders {
			var position int64
			position, rest, _ = wire.Int(rest)
			older, newer := h.sliders[i].slide(position)
			h.encoded = wire.AppendBytes(wire.AppendBytes(h.encoded, older), newer)
		}
		h.encoded = append(h.encoded, k.Bytes...)
		k.Emit(state.Forever, rest, h.encoded)
		h.unwritten.pop()
	}
}

// completeAt returns the least watermark at which the frames of a row with these positions are complete, unless more rows come first.
func (h *overHandler) completeAt(positions []byte) int64 {
	watermark := windows.Beginning
	for i := range h.sliders {
		var position int64
		position, positions, _ = wire.Int(positions)
		watermark = max(watermark, h.sliders[i].completeAt(position))
	}
	return watermark
}

// expire empties the frames whose rows are too old for any row still to come, and sets the timer for the others.
// It reports whether the key's state is still needed.
func (h *overHandler) expire(k *Key) (needed bool) {
	for i := range h.sliders {
		s := &h.sliders[i]
		switch {
		case !s.expires():
			needed = true
		case h.latest-s.From < k.Marks.After.Closed:
			s.clear()
		default:
			needed, k.Timer = true, min(k.Timer, h.latest-s.From+1)
		}
	}
	return (needed || h.ranked) && h.place.Number > 0
}

// Results implements Operator.
func (o *Over[In, Out]) Results(after *rdd.RDD[State], _ Mark) *rdd.RDD[Out] {
	return results(after, o.decoder)
}

func (o *Over[In, Out]) decoder() decoder[Out] {
	functions, frames := o.start()
	var rows, keys [][]byte
	parts := make([][]byte, 2*len(frames))
	var places []Place
	for _, m := range frames {
		m.keyOf = func(slot int32) []byte { return keys[slot] }
	}
	return func(results []state.Entry) (none Out, err error) {
		rows, keys, places = rows[:0], keys[:0], places[:0]
		for _, m := range frames {
			m.resize(0)
		}
		for slot, e := range results {
			if o.Ranked {
				var p Place
				p, e.Key = takePlace(e.Key)
				places = append(places, p)
			}
			for part := range parts {
				parts[part], e.Value, _ = wire.Bytes(e.Value)
			}
			rows, keys = append(rows, e.Key), append(keys, e.Value)
			for part, partials := range parts {
				if len(partials) > 0 {
					frames[part/2].queue(int32(slot), partials, len(results))
				}
			}
		}
		for _, m := range frames {
			if err := m.merge(len(results)); err != nil {
				return none, err
			}
		}
		return functions.Results(rows, keys, places)
	}
}
