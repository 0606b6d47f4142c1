package state

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/streamd/streamd/internal/prefetch"
	"github.com/streamd/streamd/internal/wire"
)

// Forever is the bucket of entries that are not dropped together.
const Forever int64 = math.MaxInt64

// Entry is a value under a key, in a bucket. Operators number buckets by time, so that expired entries can be found and dropped without a
// scan. The keys and values that this package returns are not copies, and must not be changed or appended to.
type Entry struct {
	Bucket     int64
	Key, Value []byte
}

// A Writer encodes changes as a frame, the form that they have in shuffles, in
// versions and in checkpoints. Each change is one of
//
//	0 | length | key | length | value    put
//	1 | length | key                     delete
//	2 | last bucket                      drop the buckets from this one to the last
//
// in the bucket of the change before, which at first is Forever. If the top bit of
// the first byte is set, another bucket follows it. All numbers are varints.
//
// The zero Writer is empty.
type Writer struct {
	frame  []byte
	bucket int64 // the bucket of the last change, xor Forever so that the zero value means Forever
}

const (
	opPut = iota
	opDelete
	opDrop
	newBucket = 0x80
)

// mostHeader is the most bytes that a put takes beside its key and value.
const mostHeader = 1 + 3*binary.MaxVarintLen64

func (w *Writer) begin(op byte, bucket int64) []byte {
	if bucket^Forever == w.bucket {
		return append(w.frame, op)
	}
	w.bucket = bucket ^ Forever
	return wire.AppendInt(append(w.frame, op|newBucket), bucket)
}

// Put sets a key's value.
func (w *Writer) Put(bucket int64, key, value []byte) {
	at := len(w.frame)
	if room := mostHeader + len(key) + len(value) + wire.Padding; cap(w.frame)-at < room {
		w.frame = slices.Grow(w.frame, max(room, at))
	}
	if len(key)|len(value) >= 0x80 {
		w.frame = w.frame[:len(wire.AppendBytes(wire.AppendBytes(w.begin(opPut, bucket), key), value))]
		return
	}
	// The code below changes only the slice's length. Storing its pointer would be slow while the garbage collector runs.
	frame := w.frame[:cap(w.frame)]
	if bucket^Forever == w.bucket {
		frame[at] = opPut
		at++
	} else {
		at = len(w.begin(opPut, bucket))
	}
	frame[at] = byte(len(key))
	wire.CopyPadded(frame[at+1:], key)
	at += 1 + len(key)
	frame[at] = byte(len(value))
	wire.CopyPadded(frame[at+1:], value)
	w.frame = w.frame[:at+1+len(value)]
}

// Append adds the changes of another writer, which are all in one bucket.
func (w *Writer) Append(other *Writer) {
	bucket, changes := other.bucket^Forever, other.frame
	if len(changes) > 0 && bucket == Forever {
		w.frame, changes = w.begin(changes[0], bucket), changes[1:]
	}
	if len(changes) > 0 {
		w.frame, w.bucket = append(w.frame, changes...), other.bucket
	}
}

// Delete removes a key.
func (w *Writer) Delete(bucket int64, key []byte) {
	w.frame = wire.AppendBytes(w.begin(opDelete, bucket), key)
}

// Drop removes the buckets from first to last, if g has any.
func (w *Writer) Drop(g *Group, first, last int64) {
	if _, has := g.Next(first, last); has {
		w.frame = binary.AppendVarint(w.begin(opDrop, first), last)
	}
}

// Prefetch brings the memory for about so many more bytes into the processor's cache.
func (w *Writer) Prefetch(bytes int) {
	prefetch.Slice(w.frame[len(w.frame):min(cap(w.frame), len(w.frame)+bytes)])
}

// Frame returns the changes so far. It is valid until Reset.
func (w *Writer) Frame() []byte { return w.frame }

// Reset empties the writer and keeps its memory.
func (w *Writer) Reset() {
	w.frame = w.frame[:0]
	w.bucket = 0
}
