package kafka

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streamd/streamd/internal/prefetch"
	"github.com/streamd/streamd/record"
)

// runBytes ends a run of large records before it has record.BatchRows of them. It is well below
// fetchBytes, since the run that a response leaves unfinished is copied.
const runBytes = 384 << 10

type abortedTransaction = kmsg.FetchResponseTopicPartitionAbortedTransaction

// walker picks the committed records of a range of offsets out of fetch
// responses, and passes on their values in runs. Where a run ends depends on the
// records alone, and not on how they were batched or fetched.
type walker struct {
	next, end int64
	emit      func(values [][]byte) error
	// wrapped makes the walker fill wraps. skipTombstones leaves out the records that have no value.
	wrapped, skipTombstones bool
	// framed moves a frame that came in a header to the front of its value, so that a rejected record still names its schema.
	framed bool

	values  [][]byte // of the run so far; nil for a tombstone
	offsets []int64  // of each of values
	wraps   []wrap   // likewise, if wrapped
	bytes   int

	detached int    // the values and wraps before this one point into carried
	carried  []byte // the part of the run that has outlived its buffer
	// Compressed batches are decompressed one after another into inflated, so that a run which spans several needs no copy. room is the
	// unused end of inflated, or nil once a run has ended.
	inflated, room []byte
	aborting       map[int64]bool // the producers whose current transaction was aborted
}

// wrap is a record's metadata: its key, headers and timestamp. Most tables never need them, so they are parsed on demand.
type wrap struct {
	rest   []byte // the record from its key's length on
	millis int64
}

func (w *wrap) key() []byte {
	key, _ := sized(w.rest, 0)
	return key
}

// value returns nil for a tombstone.
func (w *wrap) value() []byte {
	_, at := sized(w.rest, 0)
	value, _ := sized(w.rest, at)
	return value
}

// headers returns the record from the count of its headers on.
func (w *wrap) headers() []byte {
	_, at := sized(w.rest, 0)
	_, at = sized(w.rest, at)
	return w.rest[min(at, len(w.rest)):]
}

func (w *walker) start(from, to int64, emit func([][]byte) error) {
	w.next, w.end, w.emit = from, to, emit
	w.clearRun()
	if w.aborting == nil {
		w.aborting = map[int64]bool{}
	}
}

func (w *walker) clearRun() {
	w.values, w.offsets, w.carried = w.values[:0], w.offsets[:0], w.carried[:0]
	w.wraps, w.bytes, w.detached, w.room = w.wraps[:0], 0, 0, nil
}

// flush emits the run so far.
func (w *walker) flush() error {
	if len(w.values) == 0 {
		return nil
	}
	defer w.clearRun()
	return w.emit(w.values)
}

// detach copies the run so far out of the buffers that it points into.
func (w *walker) detach() {
	for ; w.detached < len(w.values); w.detached++ {
		w.carry(&w.values[w.detached])
		if w.wrapped {
			w.carry(&w.wraps[w.detached].rest)
		}
	}
}

func (w *walker) carry(data *[]byte) {
	if len(*data) > 0 {
		w.carried = append(w.carried, *data...)
		*data = w.carried[len(w.carried)-len(*data):]
	}
}

func (w *walker) withFrame(value, headers []byte) []byte {
	frame := header(headers, valueSchemaHeader)
	if frame == nil {
		return value
	}
	start := len(w.carried)
	w.carried = append(append(w.carried, frame...), value...)
	return w.carried[start:]
}

// walk reads the whole batches of one response, given the aborted transactions
// that came with it.
func (w *walker) walk(data []byte, aborted []abortedTransaction) error {
	slices.SortFunc(aborted, func(a, b abortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	clear(w.aborting)
	for w.next < w.end {
		b, err := firstBatch(data)
		if b == nil {
			return err
		}
		data = data[len(b):]
		if b.first() >= w.end {
			return nil
		}
		if b.checksum() != uint32(b.int32(atCRC)) {
			return damage{b.first(), "fails its checksum"}
		}
		for ; len(aborted) > 0 && aborted[0].FirstOffset < b.next(); aborted = aborted[1:] {
			w.aborting[aborted[0].ProducerID] = true
		}
		switch producer := b.int64(atProducerID); {
		case b.attributes()&controlBit != 0:
			if isAbortMarker(b) {
				delete(w.aborting, producer)
			}
		case b.attributes()&transactionalBit != 0 && w.aborting[producer]:
		default:
			if err := w.take(b); err != nil {
				return err
			}
		}
		w.next = max(w.next, b.next())
	}
	return nil
}

func isAbortMarker(control batch) bool {
	var marker kmsg.Record // a control batch is never compressed, and compaction may have emptied it
	return marker.ReadFrom(control[headerBytes:]) == nil && len(marker.Key) >= 4 &&
		binary.BigEndian.Uint16(marker.Key[2:]) == uint16(kmsg.ControlRecordKeyTypeAbort)
}

// take adds a batch's records to the run.
func (w *walker) take(b batch) (err error) {
	data, count, first := []byte(b[headerBytes:]), b.int32(atCount), b.first()
	if codec := b.attributes() & codecMask; codec != 0 && count > 0 {
		data, err = w.decompress(data, codec)
		if err != nil {
			return damage{first, "cannot be decompressed: " + err.Error()}
		}
	}
	var r recordLayout
	at, ahead := 0, 0
	for range count {
		// Each record says where the next is, so their cache misses would come one after another.
		// Prefetching overlaps them.
		if at+readAhead > ahead {
			from := min(max(at, ahead), len(data))
			ahead = from + 2*readAhead
			prefetch.Slice(data[from:min(ahead, len(data))])
		}
		r.parse(data, at)
		if r.end > len(data) {
			return damage{first, "has a record that overruns it"}
		} else if r.headers > r.end {
			return damage{first, "has a record whose fields overrun it"}
		}
		at = r.end
		var value []byte
		if r.valueLength >= 0 {
			value = data[r.headers-r.valueLength : r.headers]
		}

		offset := first + r.offsetDelta
		if offset < w.next {
			continue
		}
		if offset >= w.end {
			return nil
		}
		if value == nil && w.skipTombstones {
			continue
		}
		if w.framed && r.end-r.headers > 1 && value != nil {
			value = w.withFrame(value, data[r.headers:r.end])
		}
		if w.wrapped {
			w.wraps = append(w.wraps, wrap{data[r.key:r.end], b.millis(r.timeDelta)})
		}
		w.values = append(w.values, value)
		w.offsets = append(w.offsets, offset)
		w.bytes += r.end - r.key
		if w.bytes >= runBytes || len(w.values) == record.BatchRows {
			if err := w.flush(); err != nil {
				return err
			}
		}
	}
	if count > 0 && at != len(data) {
		return damage{first, "has more records than it declares"}
	}
	return nil
}

// decompress returns the records of a compressed batch. If a new run has begun or little room is left, it first detaches the run and
// starts again at the front of the buffer.
func (w *walker) decompress(compressed []byte, codec uint16) ([]byte, error) {
	const likelyRatio = 8
	if w.inflated == nil {
		w.inflated = make([]byte, 0, 2*runBytes)
	}
	if cap(w.room) < likelyRatio*len(compressed) {
		w.detach()
		w.room = w.inflated
	}
	data, err := inflate(w.room, compressed, codec)
	if cap(data) > cap(w.inflated) {
		w.inflated = data[:0]
	}
	w.room = data[len(data):]
	return data, err
}

// recordLayout says where the parts of one record are. A record is, with signed varints for numbers:
//
//	length | attributes (1 byte) | time delta | offset delta | key length | key | value length | value | headers
type recordLayout struct {
	timeDelta, offsetDelta int64
	key                    int // where the key's length starts
	valueLength            int // negative for a tombstone
	headers, end           int // of a damaged record, the headers start past its end, or that is past the end of the data
}

// parse reads the record at data[at].
func (r *recordLayout) parse(data []byte, at int) {
	beyond := int64(len(data) + 1)
	length, at := varint(data, at)
	r.end = at + int(min(uint64(length), uint64(beyond)))
	r.timeDelta, at = varint(data, at+1)
	r.offsetDelta, at = varint(data, at)
	r.key = at
	length, at = varint(data, at)
	length, at = varint(data, at+int(min(max(length, 0), beyond)))
	r.valueLength = int(min(max(length, -1), beyond))
	r.headers = at + max(r.valueLength, 0)
}

// varint returns the number at data[at] and where it ends, which is past the end
// of data if there is none.
func varint(data []byte, at int) (int64, int) {
	var u uint64
	for scale := uint64(1); uint(at) < uint(len(data)); scale <<= 7 {
		c := data[at]
		at++
		u |= uint64(c&0x7f) * scale
		if c < 0x80 {
			return int64(u>>1) ^ -int64(u&1), at
		}
	}
	return 0, len(data) + 1
}

const readAhead = 1 << 10

// sized reads a length and that many bytes at data[at], and returns the bytes and the index after them. The bytes are nil for a
// null. If they overrun data, the index is past its end.
func sized(data []byte, at int) ([]byte, int) {
	length, at := varint(data, at)
	switch {
	case length < 0:
		return nil, at
	case length > int64(len(data)-at):
		return nil, len(data) + 1
	}
	return data[at : at+int(length)], at + int(length)
}
