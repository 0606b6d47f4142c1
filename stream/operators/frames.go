package operators

import (
	"maps"
	"math/bits"
	"slices"

	"github.com/streamd/streamd/internal/memory"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
)

// router is the map side of every operator. Each frame that it gives the shuffle is
// the number of a key group in one byte, then entries of that group.
type router struct {
	out    *shuffle.Output
	groups [state.Groups]state.Writer
}

var routers memory.Recycler[router]

func newRouter(out *shuffle.Output) *router {
	r := routers.Get()
	r.out = out
	return r
}

// frameBytes is the size at which a frame is passed on.
const frameBytes = 16<<10 - 256 // so that with its last entry it still fits a size class

func (r *router) put(bucket int64, key, value []byte) {
	r.putIn(state.GroupOf(shuffle.Hash(key)), bucket, key, value)
}

func (r *router) putIn(group int, bucket int64, key, value []byte) {
	w := &r.groups[group]
	if w.Put(bucket, key, value); len(w.Frame()) >= frameBytes {
		r.flush(group)
	}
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

func (b *byBucket) put(bucket int64, key, value []byte) {
	if len(b.writers) == 0 || bucket != b.bucket {
		b.last, b.bucket = b.number(bucket), bucket
	}
	b.writers[b.last].Put(bucket, key, value)
}

func (b *byBucket) number(bucket int64) int {
	n, known := b.numbers[bucket]
	if !known {
		if n = len(b.writers); b.numbers == nil {
			b.numbers = map[int64]int{}
		}
		b.numbers[bucket], b.writers = n, slices.Grow(b.writers, 1)[:n+1]
		b.writers[n].Reset()
	}
	return n
}

func (b *byBucket) frame(bucket int64) []byte {
	if n, known := b.numbers[bucket]; known {
		return b.writers[n].Frame()
	}
	return nil
}

func (b *byBucket) buckets() []int64 { return slices.Sorted(maps.Keys(b.numbers)) }

// slotTable gives a slot to each pair of a bucket and a key.
type slotTable struct {
	index   state.Index
	buckets []int64
}

// salt is what a bucket adds to a key's hash. Each has its own, so the index tells them apart.
func salt(bucket int64) uint64 { return bits.RotateLeft64(uint64(bucket)*0x9e3779b97f4a7c15, 32) }

func (s *slotTable) len() int { return s.index.Len() }

func (s *slotTable) reset() {
	s.index.Reset()
	s.buckets = s.buckets[:0]
}

func (s *slotTable) intern(bucket int64, key []byte) (slot int32, added bool) {
	if slot, added = s.index.Intern(shuffle.Hash(key)^salt(bucket), key); added {
		s.buckets = append(s.buckets, bucket)
	}
	return slot, added
}

// hash returns the shuffle.Hash of a slot's key.
func (s *slotTable) hash(slot int32) uint64 { return s.index.Hash(slot) ^ salt(s.buckets[slot]) }

func (s *slotTable) at(slot int32) (bucket int64, key []byte) {
	return s.buckets[slot], s.index.Key(slot)
}
