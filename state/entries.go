package state

import (
	"encoding/binary"
	"math"

	"github.com/streamd/streamd/internal/wire"
)

// Forever is the bucket of entries that never expire.
const Forever int64 = math.MaxInt64

// Entry is a value under a key, in the bucket of the time at which it expires.
type Entry struct {
	Bucket     int64
	Key, Value []byte
}

// A Writer encodes entries as a frame, the form that they have in shuffles, in
// versions and in checkpoints. Each is
//
//	bucket less the one before, as a varint | length | key | length | value
//
// where the bucket before the first is Forever. The zero Writer is empty.
type Writer struct {
	frame []byte
	last  int64 // less Forever
}

// Put adds an entry.
func (w *Writer) Put(bucket int64, key, value []byte) {
	bucket -= Forever
	frame := binary.AppendVarint(w.frame, bucket-w.last)
	w.frame, w.last = wire.AppendBytes(wire.AppendBytes(frame, key), value), bucket
}

// Frame returns the entries so far. It is valid until Reset.
func (w *Writer) Frame() []byte { return w.frame }

// Reset empties the writer and keeps its memory.
func (w *Writer) Reset() { w.frame, w.last = w.frame[:0], 0 }

// A Reader decodes a frame in place.
type Reader struct {
	Entry
	rest []byte
	err  error
}

// Read returns a reader that is before the first entry of frame.
func Read(frame []byte) Reader { return Reader{Entry: Entry{Bucket: Forever}, rest: frame} }

// Next moves to the next entry, and reports whether there is one.
func (r *Reader) Next() bool {
	rest := r.rest
	if len(rest) == 0 {
		return false
	}
	if rest[0] == 0 {
		rest = rest[1:]
	} else {
		var step int64
		step, rest, _ = wire.Int(rest) // on failure nothing is left, and the value is missed
		r.Bucket += step
	}
	r.Key, rest, _ = wire.Bytes(rest)
	r.Value, r.rest, r.err = wire.Bytes(rest)
	return r.err == nil
}

// Err says whether the frame was cut short.
func (r *Reader) Err() error { return r.err }
