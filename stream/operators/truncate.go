package operators

import (
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/connector"
)

// A truncate's event is in only one partition of its source, so edits from other partitions may arrive on the wrong side of it.
// Their positions in the log put them in order. Edits with no position are ordered by their arrival.

// truncation has the truncates that one group's edits must be compared with in a batch.
type truncation struct {
	floor     Position   // the position of the last truncate in an earlier batch
	truncates []truncate // this batch's truncates, except those that were sent again
}

type truncate struct {
	Position
	arrival int32 // counts the group's edits from 0
}

// sendTruncate gives every group a frame with just the truncate, so that it is found without reading other edits.
func sendTruncate(r *router, edit []byte) {
	for group := range state.Groups {
		r.flush(group)
		r.putIn(group, state.Forever, nil, edit)
		r.flush(group)
	}
}

func firstEdit(frame []byte) (edit Edit) {
	for e := range state.Entries(frame) {
		edit.take(e.Value)
		break
	}
	return edit
}

func isTruncate(frame []byte) bool { return firstEdit(frame).Change == connector.Truncate }

func countEntries(frame []byte) (n int32) {
	for range state.Entries(frame) {
		n++
	}
	return n
}

// find notes the truncates among a group's frames, and returns the position of the last one so far.
func (t *truncation) find(frames [][]byte) (last Position) {
	last = t.floor
	var arrival int32
	for _, frame := range frames {
		edit := firstEdit(frame)
		at := edit.Position
		repeated := at.isKnown() && (at.precedes(last) || at.Segment == last.Segment && at.LSN == last.LSN && at.Changed == last.Changed)
		if edit.Change == connector.Truncate && !repeated {
			t.truncates = append(t.truncates, truncate{at, arrival})
			if at.isKnown() {
				last = at
			}
		}
		arrival += countEntries(frame)
	}
	return last
}

// clockSlack is how far clocks may be set back, in milliseconds.
const clockSlack = 60_000

// precedes reports whether an edit was made before a truncate, whenever it arrives. It was if it is
// earlier in the same log, or is from the log of an earlier server.
func (p Position) precedes(truncate Position) bool {
	return p.before(truncate) || p.Read != 0 && truncate.Read != 0 && truncate.laterThan(p, clockSlack)
}

// undoes reports whether one of this batch's truncates comes after an edit.
func (t *truncation) undoes(edit Position, arrival int32) bool {
	for _, truncate := range t.truncates {
		logDecides := truncate.lowerThan(edit) && !truncate.laterThan(edit, 0) || edit.lowerThan(truncate.Position)
		if edit.precedes(truncate.Position) || !logDecides && arrival < truncate.arrival {
			return true
		}
	}
	return false
}

// drops reports whether an edit must be ignored, because it is itself a truncate or a truncate undoes it.
func (t *truncation) drops(edit *Edit, arrival int32) bool {
	return edit.Change == connector.Truncate || edit.Position.precedes(t.floor) || t.undoes(edit.Position, arrival)
}
