package operators

import (
	"encoding/binary"
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/connector"
)

// tableRow is the state of one key of a table. It is stored as position, owed, the length of copies, the expiry and the count
// of each, and then the row. A table with no primary key stores no row, since the key is the row.
type tableRow struct {
	position Position // of the latest edit
	// In a table with no primary key, owed is how many copies were removed before they were put, which happens when edits come from different
	// partitions. In a table with a key, owed is 1 after a resent delete, so that the tombstone which follows that delete is ignored too.
	owed   int64
	copies []copies // oldest first
	row    []byte
}

// copies is a run of equal rows that expire together.
type copies struct{ expiry, count int64 }

func (h *tableRow) decode(value []byte) {
	if len(value) == 0 {
		h.position, h.owed, h.copies, h.row = Position{}, 0, h.copies[:0], nil
		return
	}
	var runs int64
	h.position, value = takePosition(value)
	h.owed, value, _ = wire.Int(value)
	runs, value, _ = wire.Int(value)
	h.copies = h.copies[:0]
	for range runs {
		var c copies
		c.expiry, value, _ = wire.Int(value)
		c.count, value, _ = wire.Int(value)
		h.copies = append(h.copies, copies{c.expiry ^ Never, c.count})
	}
	h.row = value
}

func (h *tableRow) append(dst []byte) []byte {
	dst = binary.AppendVarint(binary.AppendVarint(h.position.append(dst), h.owed), int64(len(h.copies)))
	for _, c := range h.copies {
		dst = binary.AppendVarint(binary.AppendVarint(dst, c.expiry^Never), c.count)
	}
	return append(dst, h.row...)
}

func (h *tableRow) count() (n int64) {
	for _, c := range h.copies {
		n += c.count
	}
	return n
}

func (h *tableRow) add(expiry int64) {
	if last := len(h.copies) - 1; last >= 0 && h.copies[last].expiry >= expiry {
		h.copies[last].count++
	} else {
		h.copies = append(h.copies, copies{expiry, 1})
	}
}

// remove takes away the n oldest copies, or all if there are fewer.
func (h *tableRow) remove(n int64) {
	for i := range h.copies {
		taken := min(n, h.copies[i].count)
		h.copies[i].count, n = h.copies[i].count-taken, n-taken
	}
	h.copies = slices.DeleteFunc(h.copies, func(c copies) bool { return c.count == 0 })
}

// tableReducer applies a batch's edits to a table's rows.
type tableReducer struct {
	*keyReducer
	keyless bool
	expiry  int64 // of the rows that this batch puts
	patch   func(partial, old []byte) []byte
	out     changeWriter

	truncation
	recent   recentEdits
	replayed int32 // how many edits of earlier batches are applied again, ahead of this batch's
	kept     bool  // this batch has stored something in recent

	held           tableRow
	patched, value []byte
}

func (r *tableReducer) group(stored *state.Group, frames [][]byte, w *state.Writer) error {
	r.truncates, r.replayed, r.everyKey = r.truncates[:0], 0, false
	if len(frames) == 0 {
		return r.keyReducer.group(stored, nil, w)
	}
	r.recent.open(stored, r.marks.After.Clock, w)
	r.floor = r.recent.lastTruncate
	r.kept = r.keyless && r.recent.noteEdits(r.marks.After.Batches, frames)
	if slices.ContainsFunc(frames, isTruncate) {
		frames = r.truncate(frames)
	}
	err := r.keyReducer.group(stored, frames, w)
	r.recent.save(r.kept)
	return err
}

// truncate prepares a group whose frames include a truncate, and returns the edits to apply. A row with no key does not
// record which of its copies came after the truncate, so its recent edits are applied again.
func (r *tableReducer) truncate(frames [][]byte) [][]byte {
	r.recent.lastTruncate = r.find(frames)
	r.everyKey = len(r.truncates) > 0
	if !r.everyKey {
		return frames
	}
	earlier := r.recent.edits()
	for _, frame := range earlier {
		r.replayed += countEntries(frame)
	}
	for i := range r.truncates {
		r.truncates[i].arrival += r.replayed
	}
	return append(earlier, frames...)
}

func (r *tableReducer) edit(k *Key) {
	h := &r.held
	h.decode(k.State)
	if len(k.State) == 0 && len(k.Events) > 0 {
		r.recallDeletion(k)
	}
	oldRow, oldCount, oldPosition, oldOwed := h.row, h.count(), h.position, h.owed
	if r.undoes(h.position, -1) || len(k.arrivals) > 0 && k.arrivals[0] < r.replayed {
		h.position, h.owed, h.copies = Position{}, 0, h.copies[:0]
	}
	if r.keyless {
		r.editCopies(k)
	} else {
		r.editRow(k)
	}
	if len(h.copies) == 0 && h.position.Changed != 0 && (oldCount > 0 || h.position != oldPosition || h.owed != oldOwed) {
		h.row, r.kept = nil, true
		r.recent.noteDeletion(k.Bytes, h)
	}
	for len(h.copies) > 0 && h.copies[0].expiry != Never && h.copies[0].expiry <= k.Marks.After.Clock {
		h.remove(h.copies[0].count)
	}
	r.emitDifference(k.Bytes, oldRow, oldCount)
	k.State = nil
	if len(h.copies) > 0 {
		r.value = h.append(r.value[:0])
		k.State, k.Alarm = r.value, h.copies[0].expiry
	}
}

// recallDeletion loads the state with which a key was deleted, so that resent edits from before the deletion can be
// recognised. A table with a key skips the lookup if the edit is later than every deletion, as most are.
func (r *tableReducer) recallDeletion(k *Key) {
	var first Edit
	first.take(k.Events[0].Value)
	last := r.recent.before.lastDeletion
	if last == 0 || !r.keyless && first.Position.Changed > last {
		return
	}
	r.held.decode(r.recent.deletion(k.Bytes))
	if r.held.position.precedes(r.floor) {
		r.held.decode(nil)
	}
}

func (r *tableReducer) emitDifference(key, oldRow []byte, oldCount int64) {
	switch count := r.held.count(); {
	case r.keyless && count != oldCount:
		r.out.emit(key, count-oldCount)
	case !r.keyless && (count != oldCount || count > 0 && string(r.held.row) != string(oldRow)):
		if oldCount > 0 {
			r.out.emit(oldRow, -1)
		}
		if count > 0 {
			r.out.emit(r.held.row, 1)
		}
	}
}

func (r *tableReducer) editRow(k *Key) {
	h := &r.held
	for i, e := range k.Events {
		var edit Edit
		row := edit.take(e.Value)
		isTombstone := edit.Change == connector.Remove && !edit.Position.isKnown()
		switch {
		case edit.Change == connector.Truncate || isTombstone && (h.owed > 0 || len(h.copies) == 0):
			continue
		case r.drops(&edit, k.arrivals[i]) || edit.Position.repeats(h.position):
			h.owed = 0
			if edit.Change == connector.Remove && !isTombstone {
				h.owed = 1
			}
			continue
		case edit.Partial && edit.Change == connector.Put:
			if len(h.copies) == 0 {
				h.row = nil
			}
			r.patched = append(r.patched[:0], r.patch(row, h.row)...)
			row = r.patched
		}
		h.position, h.owed, h.copies, h.row = edit.Position, 0, h.copies[:0], row
		if edit.Change == connector.Put {
			h.add(r.expiry)
		}
	}
}

// editCopies takes edits in any order, since records without keys may go to any partition of a topic.
func (r *tableReducer) editCopies(k *Key) {
	h := &r.held
	owedBefore := h.owed
	for i, e := range k.Events {
		var edit Edit
		edit.take(e.Value)
		if r.drops(&edit, k.arrivals[i]) {
			continue
		}
		isLate := edit.Position.before(h.position) || h.position.laterThan(edit.Position, 0)
		switch {
		case edit.Change == connector.Remove && len(h.copies) > 0:
			h.remove(1)
		case edit.Change == connector.Remove:
			h.owed++
		case h.owed > 0 && (isLate || !edit.Position.isKnown()):
			h.owed--
		default:
			h.add(r.expiry)
		}
		if !isLate {
			h.position = edit.Position
		}
	}
	if h.owed > owedBefore && r.expiry == Never {
		r.out.emit(k.Bytes, 0)
	}
	if !h.position.isKnown() {
		h.owed = 0
	}
}
