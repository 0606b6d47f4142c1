package state

import (
	"iter"
	"math"

	"github.com/streamd/streamd/internal/prefetch"
	"github.com/streamd/streamd/internal/wire"
)

// A step is one change of a frame, as offsets. The next change starts where its value ends.
type step struct {
	op         byte
	bucket     int64
	key, value wire.Extent // the value of a drop is its last bucket
}

// opCutShort is the op of a step that does not fit in its frame.
const opCutShort = 0xff

// stepAt decodes the change at an offset, given the bucket of the one before.
func stepAt(frame []byte, at int, bucket int64) (s step) {
	s.op, s.bucket = frame[at]&^newBucket, bucket
	at++
	if frame[at-1]&newBucket != 0 {
		x, n := wire.Uvarint(frame[at:])
		if n <= 0 {
			return step{op: opCutShort}
		}
		s.bucket, at = wire.Signed(x), at+n
	}
	switch s.op {
	case opPut:
		s.key = extentAt(frame, at)
		s.value = extentAt(frame, int(s.key.To))
	case opDelete:
		s.key = extentAt(frame, at)
		s.value = wire.Extent{From: s.key.To, To: s.key.To}
	default:
		_, n := wire.Uvarint(frame[at:])
		s.op, s.value = opDrop, wire.Extent{From: uint32(at), To: uint32(at + n)}
		if n <= 0 {
			s.value.To = math.MaxUint32
		}
	}
	if int(s.value.To) > len(frame) {
		s.op = opCutShort
	}
	return s
}

// extentAt returns the extent of the byte string whose length is at an offset. If the frame is cut short, the extent ends beyond it.
func extentAt(frame []byte, at int) wire.Extent {
	if at < len(frame) && frame[at] < 0x80 {
		return wire.Extent{From: uint32(at) + 1, To: uint32(at) + 1 + uint32(frame[at])}
	}
	return longExtentAt(frame, at)
}

func longExtentAt(frame []byte, at int) wire.Extent {
	length, n := wire.Uvarint(frame[min(at, len(frame)):])
	if n <= 0 || length > uint64(len(frame)) {
		return wire.Extent{To: math.MaxUint32}
	}
	return wire.Extent{From: uint32(at + n), To: uint32(at + n + int(length))}
}

// leastAhead is how many bytes of a frame are prefetched. Each change says where the next starts, so their cache misses would not overlap.
const leastAhead = 1 << 10

// steps yields the changes of a frame. If the frame is cut short, the last step has the op opCutShort.
func steps(frame []byte) iter.Seq[step] {
	return func(yield func(step) bool) {
		fetched := 0
		for at, s := 0, (step{bucket: Forever}); at < len(frame) && s.op != opCutShort; at = int(s.value.To) {
			if at >= fetched-leastAhead && fetched < len(frame) {
				from := max(at, fetched)
				fetched = min(len(frame), from+2*leastAhead)
				prefetch.Slice(frame[from:fetched])
			}
			// Most are short puts in the bucket of the one before.
			keyEnd, end := len(frame), len(frame)+1
			if at+1 < len(frame) && frame[at] == opPut && frame[at+1] < 0x80 {
				keyEnd = at + 2 + int(frame[at+1])
			}
			if keyEnd < len(frame) && frame[keyEnd] < 0x80 {
				end = keyEnd + 1 + int(frame[keyEnd])
			}
			if end <= len(frame) {
				s.op, s.key, s.value = opPut, wire.Extent{From: uint32(at + 2), To: uint32(keyEnd)}, wire.Extent{From: uint32(keyEnd + 1), To: uint32(end)}
			} else {
				s = stepAt(frame, at, s.bucket)
			}
			if !yield(s) {
				return
			}
		}
	}
}

// Entries yields the entries that a frame puts, without copying them.
func Entries(frame []byte) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for s := range steps(frame) {
			if s.op == opPut && !yield(Entry{s.bucket, s.key.In(frame), s.value.In(frame)}) {
				return
			}
		}
	}
}

// dropped returns the buckets of a drop.
func (s step) dropped(frame []byte) span {
	last, _ := wire.Uvarint(s.value.In(frame))
	return span{s.bucket, wire.Signed(last)}
}

// Columns is a frame of puts, decoded for working on all of them at a time.
type Columns struct {
	Buckets      []int64
	Keys, Values wire.List
}

// Decode fills the columns from a frame. The keys and values point into the frame.
func (c *Columns) Decode(frame []byte) {
	buckets, keys, values := c.Buckets[:0], c.Keys.Extents[:0], c.Values.Extents[:0]
	for s := range steps(frame) {
		if s.op == opPut {
			buckets, keys, values = append(buckets, s.bucket), append(keys, s.key), append(values, s.value)
		}
	}
	c.Buckets, c.Keys, c.Values = buckets, wire.List{Data: frame, Extents: keys}, wire.List{Data: frame, Extents: values}
}
