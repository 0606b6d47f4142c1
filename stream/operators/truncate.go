package operators

import (
	"cmp"
	"math"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/connector"
)

// Position is where and when a database made a change. Either is 0 if it is not known.
type Position struct{ LSN, Second int64 }

// clockSlack is how far the clocks behind two positions may disagree, in seconds.
const clockSlack = 60

// longBefore reports whether p is earlier than q by more than their clocks may disagree.
func (p Position) longBefore(q Position) bool { return p.Second != 0 && q.Second-p.Second > clockSlack }

// before reports whether p is known to be earlier than q. The log's numbers decide, but they start again when a
// database is moved to another server, so a change that is much later by the clock is not earlier.
func (p Position) before(q Position) bool { return p.LSN != 0 && p.LSN < q.LSN && !q.longBefore(p) }

func (p Position) append(dst []byte) []byte {
	return wire.AppendInt(wire.AppendInt(dst, p.LSN), p.Second)
}

func takePosition(encoded []byte) (p Position, rest []byte) {
	p.LSN, rest, _ = wire.Int(encoded)
	p.Second, rest, _ = wire.Int(rest)
	return p, rest
}

// Each group keeps the position of its last truncate under the empty key in floorBucket. An edit from before
// that, which was in another partition of the source or is repeated, changes nothing.
const floorBucket = math.MinInt64

// truncation finds the truncates among one group's edits, and what they undo.
type truncation struct {
	truncates []truncate // but for those that are repeated
	survivors state.Writer
}

type truncate struct {
	Position
	arrival int // counts the group's edits from 0
}

// undoes reports whether a truncate comes after an edit: by their positions if those tell, and otherwise by their arrivals.
func (t *truncation) undoes(edit Position, arrival int) bool {
	for _, truncate := range t.truncates {
		unordered := edit.LSN == 0 || truncate.LSN == 0 || edit.longBefore(truncate.Position)
		if edit.before(truncate.Position) || unordered && arrival < truncate.arrival {
			return true
		}
	}
	return false
}

// truncate returns the edits that no truncate undoes.
func (t *truncation) truncate(stored *state.Group, frames [][]byte, w *state.Writer) [][]byte {
	t.truncates = t.truncates[:0]
	if len(frames) == 0 {
		return nil
	}
	encoded, _ := stored.Get(floorBucket, shuffle.Hash(nil), nil)
	oldFloor, _ := takePosition(encoded)
	floor, arrival, allSurvive := oldFloor, 0, true
	for _, frame := range frames {
		for in := range state.Entries(frame) {
			edit, _ := takeEdit(in.Value)
			at := edit.Position
			allSurvive = allSurvive && edit.Change != connector.Truncate && !at.before(floor)
			if edit.Change == connector.Truncate && (at.LSN == 0 || at != floor && !at.before(floor)) {
				t.truncates = append(t.truncates, truncate{at, arrival})
				floor = cmp.Or(at, floor)
			}
			arrival++
		}
	}
	if allSurvive {
		return frames
	}
	if floor != oldFloor {
		w.Put(floorBucket, nil, floor.append(nil))
	}
	t.survivors.Reset()
	arrival = 0
	for _, frame := range frames {
		for in := range state.Entries(frame) {
			edit, _ := takeEdit(in.Value)
			if edit.Change != connector.Truncate && !edit.Position.before(oldFloor) && !t.undoes(edit.Position, arrival) {
				t.survivors.Put(in.Bucket, in.Key, in.Value)
			}
			arrival++
		}
	}
	return [][]byte{t.survivors.Frame()}
}
