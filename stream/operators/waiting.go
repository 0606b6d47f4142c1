package operators

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// waitingRoom holds rows until the watermark has passed them, and then passes them to another reducer. A row with no event time does not wait.
//
// The rows of all keys wait together, so a row costs the same however many others its key has. They are stored
// as a radix heap: a row is in a bucket of time that is wider the further it is ahead of the watermark. Once the
// watermark enters a bucket, its rows either leave or move to narrower ones. A bucket has an entry for each
// batch that added to it. The entry's key is the batch's number, and its value is a frame of rows.
type waitingRoom struct {
	reducer
	marks Marks

	woken   []state.Entry
	passed  []state.Writer // frames of about passedFrameBytes; the last is being filled
	frames  [][]byte
	staying byBucket
	key     []byte
}

const (
	// waitingBuckets is the bucket of the time 0. It is far from the buckets of the timers and of the keys' values.
	waitingBuckets = 1 << 61
	// The narrowest bucket spans 1<<narrowestBits microseconds, and each wider one 1<<radixBits times as many.
	narrowestBits, radixBits = 16, 4

	passedFrameBytes = 32 << 10
)

// waitingBucket returns the bucket of a time that the watermark has not passed. It does not change until the
// watermark enters that bucket, so rows with equal times stay together.
func waitingBucket(t, watermark int64) int64 {
	differing := bits.Len64(uint64(t^watermark) >> narrowestBits >> 1)
	width := narrowestBits + differing/radixBits*radixBits
	return waitingBuckets + t>>width<<(width-narrowestBits)
}

func (r *waitingRoom) group(stored *state.Group, frames [][]byte, w *state.Writer) error {
	r.passed = r.passed[:0]
	r.staying.reset()
	for _, e := range r.wake(stored, w) {
		r.divide(e.Value)
	}
	for _, frame := range ahead(frames) {
		r.divide(frame)
	}
	r.key = binary.BigEndian.AppendUint64(r.key[:0], uint64(r.marks.After.Batches))
	for _, bucket := range r.staying.buckets() {
		w.Put(bucket, r.key, r.staying.writer(bucket).Frame())
	}
	r.frames = r.frames[:0]
	for i := range r.passed {
		r.frames = append(r.frames, r.passed[i].Frame())
	}
	return r.reducer.group(stored, r.frames, w)
}

// wake removes the buckets that the watermark has entered. It returns their entries, those of earlier batches first.
func (r *waitingRoom) wake(stored *state.Group, w *state.Writer) []state.Entry {
	watermark := r.marks.After.Closed
	if watermark == r.marks.Before.Closed {
		return nil
	}
	first, last := waitingBuckets+windows.Beginning>>narrowestBits, waitingBuckets+watermark>>narrowestBits
	w.Drop(stored, first, last)
	r.woken = slices.AppendSeq(r.woken[:0], stored.Between(first, last))
	slices.SortFunc(r.woken, func(a, b state.Entry) int {
		return cmp.Or(cmp.Compare(a.Bucket, b.Bucket), bytes.Compare(a.Key, b.Key))
	})
	return r.woken
}

// divide separates a frame's rows into those that the watermark has passed and those that stay.
func (r *waitingRoom) divide(frame []byte) {
	watermark := r.marks.After.Closed
	for row := range state.Entries(frame) {
		if t := row.Bucket; t < watermark || t >= windows.End {
			r.lastPassed().Put(t, row.Key, row.Value)
		} else {
			r.staying.writerFor(waitingBucket(t, watermark)).Put(t, row.Key, row.Value)
		}
	}
}

// lastPassed returns a frame that has room for another row. It keeps the memory of the frames of earlier groups.
func (r *waitingRoom) lastPassed() *state.Writer {
	n := len(r.passed)
	if n == 0 || len(r.passed[n-1].Frame()) >= passedFrameBytes {
		r.passed = slices.Grow(r.passed, 1)[:n+1]
		r.passed[n].Reset()
	}
	return &r.passed[len(r.passed)-1]
}
