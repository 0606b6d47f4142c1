package operators

import (
	"encoding/binary"
	"math"
	"sort"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
)

// pageBytes bounds how much of a key's old rows a batch has to write again when the key gets a new row.
const pageBytes = 2048

// lastingReducer is the joinReducer of a join with no bound in time, whose rows never expire.
//
// Each side of a key has numbered cells. New rows go to cell 0. When that is full, all but its
// last row move to the first cell that does not exist yet, and never change again.
type lastingReducer struct {
	*joinReducer
	key []byte
}

func (r *lastingReducer) cellKey(key []byte, side, n int) []byte {
	r.key = binary.LittleEndian.AppendUint32(append(r.key[:0], key...), uint32(n<<1|side))
	return r.key
}

func (r *lastingReducer) group(stored *state.Group, frames [][]byte, w *state.Writer) error {
	r.stored, r.cells, r.rows = stored, r.cells[:0], r.rows[:0]
	r.table.index.Reset()
	for _, frame := range frames {
		for in := range state.Entries(frame) {
			if err := r.arrive(in); err != nil {
				return err
			}
		}
	}
	for slot, c := range r.cells {
		if c.changed {
			r.store(int32(slot), w)
		}
	}
	return r.match()
}

func (r *lastingReducer) arrive(e state.Entry) error {
	if e.Value[0]&nullKey != 0 {
		return nil
	}
	own := int(e.Value[0] & fromRight)
	slot := r.open(state.Forever, r.cellKey(e.Key, own, 0))
	id := r.link(slot, joinRow{Event: Event{Value: e.Value}})
	r.cells[slot].changed = true

	for other, n := 1-own, 0; ; n++ {
		slot := r.open(state.Forever, r.cellKey(e.Key, other, n))
		if r.cells[slot].first < 0 {
			break
		}
		for match := r.cells[slot].first; match >= 0; match = r.rows[match].next {
			r.pairs[own], r.pairs[other] = append(r.pairs[own], id), append(r.pairs[other], match)
		}
	}
	if len(r.pairs[0]) < record.BatchRows {
		return nil
	}
	return r.match()
}

// store writes the cell 0 of one side of a key, and moves its older rows to a new cell if it is full.
func (r *lastingReducer) store(slot int32, w *state.Writer) {
	c := r.cells[slot]
	_, head := r.table.at(slot)
	lastAt := 0
	r.value = r.value[:0]
	for id := c.first; id >= 0; id = r.rows[id].next {
		lastAt = len(r.value)
		r.value = wire.AppendBytes(binary.AppendVarint(r.value, 0), r.rows[id].Value) // with no time
	}
	if lastAt < pageBytes {
		w.Put(state.Forever, head, r.value)
		return
	}
	key, side := head[:len(head)-4], int(r.rows[c.first].Value[0]&fromRight)
	free := 1 + sort.Search(math.MaxInt32>>1, func(i int) bool {
		cell := r.cellKey(key, side, 1+i)
		_, exists := r.stored.Get(state.Forever, shuffle.Hash(cell), cell)
		return !exists
	})
	w.Put(state.Forever, r.cellKey(key, side, free), r.value[:lastAt])
	w.Put(state.Forever, head, r.value[lastAt:])
}
