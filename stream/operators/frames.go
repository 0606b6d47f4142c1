package operators

import (
	"iter"
	"maps"
	"math/bits"
	"slices"

	"github.com/streamd/streamd/internal/memory"
	"github.com/streamd/streamd/internal/prefetch"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
)

// router is the map side of every operator. Each frame that it gives the shuffle is
// the number of a key group in one byte, then entries of that group.
type router struct {
	out    *shuffle.Output
	groups [state.Groups]state.Writer

	values wire.List // of the rows that putRows is about to write
}

var routers memory.Recycler[router]

func newRouter(out *shuffle.Output) *router {
	r := routers.Get()
	r.out = out
	return r
}

// frameBytes is the size at which a group's frame goes to the shuffle.
const frameBytes = 3 << 10 // so that those of all groups fit in the second-level cache

func (r *router) put(bucket int64, key, value []byte) {
	r.putIn(state.GroupOf(shuffle.Hash(key)), bucket, key, value)
}

// putRows routes some rows of a chunk, each in the bucket of its event time. It encodes many values before it copies any to its group. The
// processor is slow to read what it has just written, and this also lets the cache misses of the copies overlap.
func (r *router) putRows(rows Rows, chosen []int32, appendValue func(dst []byte, row int) []byte) {
	for len(chosen) > 0 {
		data, extents := r.values.Data[:0], r.values.Extents[:0]
		for len(extents) < min(len(chosen), runValues) && len(data) < runBytes/4 {
			from := len(data)
			data = appendValue(data, int(chosen[len(extents)]))
			extents = append(extents, wire.Extent{From: uint32(from), To: uint32(len(data))})
		}
		r.values = wire.List{Data: data, Extents: extents}
		var groups [runValues]uint8
		for i, row := range chosen[:len(extents)] {
			groups[i] = uint8(state.GroupOf(shuffle.Hash(rows.Keys.Bytes(int(row)))))
		}
		for i, row := range chosen[:len(extents)] {
			r.putIn(int(groups[i]), rows.timeOf(int(row)), rows.Keys.Bytes(int(row)), extents[i].In(data))
		}
		chosen = chosen[len(extents):]
	}
}

func (r *router) putIn(group int, bucket int64, key, value []byte) {
	w := &r.groups[group]
	w.Put(bucket, key, value)
	if len(w.Frame()) >= frameBytes {
		r.flush(group)
	}
	// The group's next entry comes about 256 entries later, which gives this prefetch time to finish.
	w.Prefetch(len(key) + len(value) + wire.Padding)
}

func (r *router) flush(group int) {
	if w := &r.groups[group]; len(w.Frame()) > 0 {
		r.out.Add(state.PartitionOf(group, r.out.Partitions()), []byte{byte(group)}, w.Frame())
		w.Reset()
	}
}

func (r *router) finish() {
	for group := range r.groups {
		r.flush(group)
	}
	r.out = nil
	routers.Put(r)
}

// ahead yields frames in order, and prefetches the next one each time.
func ahead(frames [][]byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for i, frame := range frames {
			if i+1 < len(frames) {
				prefetch.Slice(frames[i+1][:min(len(frames[i+1]), 2*frameBytes)])
			}
			if !yield(i, frame) {
				return
			}
		}
	}
}

// byBucket collects entries in a frame for each bucket.
type byBucket struct {
	numbers map[int64]int // of the buckets' writers
	writers []state.Writer
	last    int   // the number of the writer that was used last
	bucket  int64 // and its bucket
}

// reset keeps the writers' memory.
func (b *byBucket) reset() {
	clear(b.numbers)
	b.writers = b.writers[:0]
}

func (b *byBucket) put(bucket int64, key, value []byte) { b.writerFor(bucket).Put(bucket, key, value) }

// writerFor returns the writer of a bucket, which it adds if it is new.
func (b *byBucket) writerFor(bucket int64) *state.Writer {
	if len(b.writers) == 0 || bucket != b.bucket {
		b.last, b.bucket = b.number(bucket), bucket
	}
	return &b.writers[b.last]
}

func (b *byBucket) number(bucket int64) int {
	n, known := b.numbers[bucket]
	if !known {
		n = len(b.writers)
		if b.numbers == nil {
			b.numbers = map[int64]int{}
		}
		b.numbers[bucket], b.writers = n, slices.Grow(b.writers, 1)[:n+1]
		b.writers[n].Reset()
	}
	return n
}

func (b *byBucket) writer(bucket int64) *state.Writer { return &b.writers[b.numbers[bucket]] }

func (b *byBucket) buckets() []int64 { return slices.Sorted(maps.Keys(b.numbers)) }

// slotTable gives a slot to each pair of a bucket and a key.
type slotTable struct {
	index   state.Index
	buckets []int64

	hashes []uint64 // of the keys that internAll was last given
	ids    []int32
}

// salt returns what is xored into the hash of a key in a bucket, so that the index tells equal keys in different buckets apart.
func salt(bucket int64) uint64 { return bits.RotateLeft64(uint64(bucket)*0x9e3779b97f4a7c15, 32) }

func (s *slotTable) len() int { return s.index.Len() }

// isFull reports whether a map task should empty the table.
func (s *slotTable) isFull() bool { return s.len() >= maxSlots || s.index.KeyBytes() >= maxKeyBytes }

func (s *slotTable) reset() {
	s.index.Reset()
	s.buckets = s.buckets[:0]
}

func (s *slotTable) intern(bucket int64, key []byte) (slot int32, added bool) {
	slot, added = s.index.Intern(shuffle.Hash(key)^salt(bucket), key)
	if added {
		s.buckets = append(s.buckets, bucket)
	}
	return slot, added
}

// internAll returns the slot of each key, and the positions of those that it added. Both are valid until the next call.
func (s *slotTable) internAll(buckets []int64, keys wire.List) (slots, added []int32) {
	hashes := slices.Grow(s.hashes[:0], len(buckets))[:len(buckets)]
	for i, bucket := range buckets {
		hashes[i] = shuffle.Hash(keys.At(i)) ^ salt(bucket)
	}
	s.hashes, s.ids = hashes, slices.Grow(s.ids[:0], len(buckets))[:len(buckets)]
	added = s.index.InternAll(hashes, keys, s.ids)
	s.buckets = record.Gather(s.buckets, buckets, added)
	return s.ids, added
}

// hash returns the shuffle.Hash of a slot's key.
func (s *slotTable) hash(slot int32) uint64 { return s.index.Hash(slot) ^ salt(s.buckets[slot]) }

func (s *slotTable) at(slot int32) (bucket int64, key []byte) {
	return s.buckets[slot], s.index.Key(slot)
}

// keyList is the keys of a chunk.
type keyList struct{ wire.List }

func (l *keyList) of(rows Rows) wire.List {
	offsets := rows.Keys.Offsets
	extents := slices.Grow(l.Extents[:0], len(offsets)-1)[:len(offsets)-1]
	for i := range extents {
		extents[i] = wire.Extent{From: uint32(offsets[i]), To: uint32(offsets[i+1])}
	}
	l.List = wire.List{Data: rows.Keys.Data, Extents: extents}
	return l.List
}
