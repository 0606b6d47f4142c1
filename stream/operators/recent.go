package operators

import (
	"math"
	"time"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
)

// recentEdits is what one group of a [Table] keeps beside its rows, to recognise edits that are sent again or out of order. It has the
// position of the last truncate and of each recent deletion. If the table has no key, it also has the recent edits themselves.
//
// These are kept in two generations. The first edit that comes an hour after the newer generation began drops the older one. So an entry
// lasts for at least an hour, and outlasts any pause in the input, after which resent edits are most likely.
type recentEdits struct {
	recentHeader
	before recentHeader
	stored *state.Group
	w      *state.Writer
	value  []byte
}

// recentHeader is stored under the empty key in headerBucket.
type recentHeader struct {
	lastTruncate Position
	lastDeletion int64 // the latest Position.Changed of any
	generation   int64 // counts from 1; 0 if nothing has been kept
	began        int64 // by the driver's clock
}

const (
	headerBucket     = math.MinInt64
	generationMicros = int64(time.Hour / time.Microsecond)
)

func deletionsBucket(generation int64) int64 { return headerBucket + 1 + 2*generation }
func editsBucket(generation int64) int64     { return deletionsBucket(generation) + 1 }

// open reads a group's header for a batch that has edits for it.
func (r *recentEdits) open(stored *state.Group, now int64, w *state.Writer) {
	r.stored, r.w = stored, w
	encoded, _ := stored.Get(headerBucket, shuffle.Hash(nil), nil)
	r.lastTruncate, encoded = takePosition(encoded)
	r.lastDeletion, encoded, _ = wire.Int(encoded)
	r.generation, encoded, _ = wire.Int(encoded)
	r.began, _, _ = wire.Int(encoded)
	r.before = r.recentHeader
	if r.generation == 0 || now-r.began >= generationMicros {
		r.generation, r.began = r.generation+1, now
		w.Drop(stored, deletionsBucket(0), deletionsBucket(r.generation-1)-1)
	}
}

// save writes the header if it has changed. A table whose edits have no positions needs none.
func (r *recentEdits) save(kept bool) {
	if r.recentHeader == r.before || r.before.generation == 0 && !kept && !r.lastTruncate.isKnown() {
		return
	}
	r.value = wire.AppendInt(r.lastTruncate.append(r.value[:0]), r.lastDeletion)
	r.value = wire.AppendInt(wire.AppendInt(r.value, r.generation), r.began)
	r.w.Put(headerBucket, nil, r.value)
}

// noteDeletion keeps the state of a key that has no row any more.
func (r *recentEdits) noteDeletion(key []byte, gone *tableRow) {
	r.lastDeletion = max(r.lastDeletion, gone.position.Changed)
	r.value = gone.append(r.value[:0])
	r.w.Put(deletionsBucket(r.generation), key, r.value)
}

// deletion returns what noteDeletion was last given for a key, or nil.
func (r *recentEdits) deletion(key []byte) []byte {
	hash := shuffle.Hash(key)
	gone, found := r.stored.Get(deletionsBucket(r.generation), hash, key)
	if !found {
		gone, _ = r.stored.Get(deletionsBucket(r.generation-1), hash, key)
	}
	return gone
}

// noteEdits stores the frames of a batch whose edits have positions, and reports whether there were any.
func (r *recentEdits) noteEdits(batch int64, frames [][]byte) (kept bool) {
	for i, frame := range frames {
		if firstEdit(frame).Position.isKnown() && !isTruncate(frame) {
			r.value = wire.AppendInt(wire.AppendInt(r.value[:0], batch), int64(i))
			r.w.Put(editsBucket(r.generation), r.value, frame)
			kept = true
		}
	}
	return kept
}

// edits returns the frames that noteEdits kept in earlier batches, in no order.
func (r *recentEdits) edits() (frames [][]byte) {
	for generation := r.generation - 1; generation <= r.generation; generation++ {
		for e := range r.stored.Between(editsBucket(generation), editsBucket(generation)) {
			frames = append(frames, e.Value)
		}
	}
	return frames
}
