package state

import (
	"encoding/binary"
	"math"

	"github.com/streamd/streamd/internal/wire"
)

// Forever is the bucket of entries that are not dropped together.
const Forever int64 = math.MaxInt64

// Entry is a value under a key, in a bucket. Operators number buckets by time, so
// that what expires can be found, and dropped, without a scan.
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
	bucket int64 // xor Forever
}

const (
	opPut = iota
	opDelete
	opDrop
	newBucket = 0x80
)

func (w *Writer) begin(op byte, bucket int64) []byte {
	if bucket^Forever == w.bucket {
		return append(w.frame, op)
	}
	w.bucket = bucket ^ Forever
	return binary.AppendVarint(append(w.frame, op|newBucket), bucket)
}

// Put sets a key's value.
func (w *Writer) Put(bucket int64, key, value []byte) {
	start := len(w.frame)
	end := start + 3 + len(key) + len(value)
	if bucket^Forever != w.bucket || len(key)|len(value) >= 0x80 || end > cap(w.frame) {
		w.frame = wire.AppendBytes(wire.AppendBytes(w.begin(opPut, bucket), key), value)
		return
	}
	w.frame = w.frame[:end]
	put := w.frame[start:]
	put[0], put[1], put[2+len(key)] = opPut, byte(len(key)), byte(len(value))
	copy(put[2:], key)
	copy(put[3+len(key):], value)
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

// Frame returns the changes so far. It is valid until Reset.
func (w *Writer) Frame() []byte { return w.frame }

// Reset empties the writer and keeps its memory.
func (w *Writer) Reset() { w.frame, w.bucket = w.frame[:0], 0 }

// A Reader decodes a frame in place. Outside this package it is for frames of puts.
type Reader struct {
	Entry
	op   byte
	last int64 // of a drop
	rest []byte
	err  error
}

// Read returns a reader that is before the first entry of frame.
func Read(frame []byte) Reader { return Reader{Entry: Entry{Bucket: Forever}, rest: frame} }

// Next moves to the next entry, and reports whether there is one.
func (r *Reader) Next() bool {
	// Most are short puts in the bucket of the one before.
	if rest := r.rest; len(rest) > 2 && rest[0] == opPut && rest[1] < 0x80 {
		if at := 2 + int(rest[1]); at < len(rest) && rest[at] < 0x80 {
			if end := at + 1 + int(rest[at]); end <= len(rest) {
				r.op, r.Key, r.Value, r.rest = opPut, rest[2:at:at], rest[at+1:end:end], rest[end:]
				return true
			}
		}
	}
	return len(r.rest) > 0 && r.anyChange()
}

func (r *Reader) anyChange() bool {
	op, rest := r.rest[0], r.rest[1:]
	// After a failure nothing is left, so the last read of each change reports it.
	if r.op = op &^ newBucket; op&newBucket != 0 {
		r.Bucket, rest, _ = wire.Int(rest)
	}
	switch r.op {
	case opPut:
		r.Key, rest, _ = wire.Bytes(rest)
		r.Value, r.rest, r.err = wire.Bytes(rest)
	case opDelete:
		r.Key, r.rest, r.err = wire.Bytes(rest)
	default:
		r.last, r.rest, r.err = wire.Int(rest)
	}
	return r.err == nil
}

// Err says whether the frame was cut short.
func (r *Reader) Err() error { return r.err }
