package operators

import (
	"encoding/binary"
	"time"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

type side struct {
	base        int64 // the first of the side's buckets
	first, last int64 // a row's matches have times from its own plus first to its own plus last
	outer       bool
	// These are the other side's watermark before and after the batch. It says when this side's rows can no longer be matched.
	before, after int64
}

// joinReducer is the symmetric hash join of a [Join]. The state has an entry, called a cell, for each side, key and
// span of time. So a row looks for its matches in a few cells, and old cells are dropped a bucket at a time. A row
// of an outer side also sets a timer for when it can no longer be matched.
type joinReducer struct {
	sides     [2]side
	width     int64 // how long a span of time each cell covers
	firstOnly bool
	condition func(left, right [][]byte) ([]int32, error)

	// These are for the current group.
	stored   *state.Group
	table    slotTable
	cells    []cell // for each slot
	rows     []joinRow
	pairs    [2][]int32
	examined int // how many rows have been compared since the pairs were last given

	candidates   [2][][]byte
	value, timer []byte
	results      *collector
}

type cell struct {
	first, last int32 // the ends of the linked list of the cell's rows, or -1 if it has none
	changed     bool
}

type joinRow struct {
	Event
	next, cell   int32
	matched, new bool
}

func (r *joinReducer) bucket(side int, t int64) int64 {
	return r.sides[side].base + windows.Floor(t, r.width)
}

// open returns the slot of a cell, which it loads from the state on first use.
func (r *joinReducer) open(bucket int64, key []byte) int32 {
	slot, added := r.table.intern(bucket, key)
	if !added {
		return slot
	}
	r.cells = append(r.cells, cell{first: -1, last: -1})
	for encoded, _ := r.stored.Get(bucket, r.table.hash(slot), key); len(encoded) > 0; {
		var row joinRow
		row.Time, encoded, _ = wire.Int(encoded) // stored values have a checksum
		row.Value, encoded, _ = wire.Bytes(encoded)
		row.Time, row.matched = row.Time>>1, row.Time&1 == 1
		r.link(slot, row)
	}
	return slot
}

func (r *joinReducer) link(slot int32, row joinRow) int32 {
	c, id := &r.cells[slot], int32(len(r.rows))
	row.next, row.cell = -1, slot
	r.rows = append(r.rows, row)
	if c.last < 0 {
		c.first = id
	} else {
		r.rows[c.last].next = id
	}
	c.last = id
	return id
}

func (r *joinReducer) group(stored *state.Group, frames [][]byte, w *state.Writer) error {
	r.stored, r.cells, r.rows = stored, r.cells[:0], r.rows[:0]
	r.table.reset()
	for _, frame := range frames {
		for in := range state.Entries(frame) {
			if err := r.arrive(in); err != nil {
				return err
			}
		}
	}
	if err := r.match(); err != nil {
		return err
	}
	r.openDue()
	r.store(w)
	return nil
}

func (r *joinReducer) arrive(e state.Entry) error {
	own, t := int(e.Value[0]&fromRight), e.Bucket
	if e.Value[0]&nullKey != 0 {
		r.emitAlone(own, Event{t, e.Value})
		return nil
	}
	slot := r.open(r.bucket(own, t), e.Key)
	id := r.link(slot, joinRow{Event: Event{t, e.Value}, new: true})
	r.cells[slot].changed = true

	other, from, to := 1-own, t+r.sides[own].first, t+r.sides[own].last
	for bucket := r.bucket(other, from); bucket <= r.bucket(other, to); bucket++ {
		slot := r.open(bucket, e.Key)
		for match := r.cells[slot].first; match >= 0; match = r.rows[match].next {
			r.examined++
			if t := r.rows[match].Time; from <= t && t <= to {
				r.pairs[own], r.pairs[other] = append(r.pairs[own], id), append(r.pairs[other], match)
			}
		}
	}
	if len(r.pairs[0]) < record.BatchRows && r.examined < mostExamined {
		return nil
	}
	return r.match()
}

// mostExamined is how many rows a join looks at before it notices that it has been cancelled.
const mostExamined = 1 << 20

// match gives the pairs found so far that meet the condition.
func (r *joinReducer) match() error {
	if r.condition != nil && len(r.pairs[0]) > 0 {
		for s := range r.sides {
			r.candidates[s] = r.candidates[s][:0]
			for _, id := range r.pairs[s] {
				r.candidates[s] = append(r.candidates[s], r.rows[id].Value[1:])
			}
		}
		passed, err := r.condition(r.candidates[0], r.candidates[1])
		if err != nil {
			return err
		}
		for s := range r.sides {
			r.pairs[s] = record.Gather(r.pairs[s][:0], r.pairs[s], passed)
		}
	}
	for i := range r.pairs[0] {
		pair := [2]*joinRow{&r.rows[r.pairs[0][i]], &r.rows[r.pairs[1][i]]}
		if r.firstOnly && pair[0].matched {
			continue
		}
		r.results.put(max(pair[0].Time, pair[1].Time), pair[0].Value, pair[1].Value)
		for s, row := range pair {
			if (r.sides[s].outer || r.firstOnly && s == 0) && !row.matched {
				row.matched, r.cells[row.cell].changed = true, true
			}
		}
	}
	r.pairs, r.examined = [2][]int32{r.pairs[0][:0], r.pairs[1][:0]}, 0
	return r.results.cancelled()
}

func (r *joinReducer) emitAlone(side int, e Event) {
	if r.sides[side].outer {
		var rows [2][]byte
		rows[side] = e.Value
		r.results.put(e.Time, rows[0], rows[1])
	}
}

// openDue loads the cells of the outer rows whose timers are due. A timer's key is the cell's key, followed by the cell's bucket.
func (r *joinReducer) openDue() {
	for _, s := range r.sides {
		if !s.outer || s.after == s.before {
			continue
		}
		for e := range r.stored.Between(byWatermark.bucket(s.before), byWatermark.bucket(s.after)) {
			end := len(e.Key) - 8
			r.open(int64(binary.LittleEndian.Uint64(e.Key[end:])), e.Key[:end])
		}
	}
}

// store gives the outer rows that have expired without a match, and writes the changed cells that later rows can still match.
func (r *joinReducer) store(w *state.Writer) {
	byWatermark.dropBefore(r.stored, min(r.sides[0].after, r.sides[1].after), w)
	var needed [2]int64
	for s, side := range r.sides {
		needed[s] = r.bucket(s, windows.Add(side.after, -time.Duration(side.last)*time.Microsecond))
		w.Drop(r.stored, r.bucket(s, windows.Beginning), needed[s]-1)
	}
	for slot, c := range r.cells {
		if c.first < 0 {
			continue
		}
		s := int(r.rows[c.first].Value[0] & fromRight)
		bucket, key := r.table.at(int32(slot))
		r.value = r.value[:0]
		for id := c.first; id >= 0; id = r.rows[id].next {
			row := &r.rows[id]
			stamp, until := row.Time<<1, row.Time+r.sides[s].last
			switch {
			case row.matched:
				stamp |= 1
			case until < r.sides[s].after && (row.new || until >= r.sides[s].before):
				r.emitAlone(s, row.Event)
			case row.new && r.sides[s].outer:
				r.timer = binary.LittleEndian.AppendUint64(append(r.timer[:0], key...), uint64(bucket))
				w.Put(byWatermark.bucket(until), r.timer, nil)
			}
			if c.changed {
				r.value = wire.AppendBytes(binary.AppendVarint(r.value, stamp), row.Value)
			}
		}
		if c.changed && bucket >= needed[s] {
			w.Put(bucket, key, r.value)
		}
	}
}

func (r *joinReducer) finish() outcome { return outcome{alarm: Never} }
