package operators

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"sync"

	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
)

// router is the map side of every operator. Each frame that it gives the shuffle is
// the number of a key group in one byte, then entries of that group.
type router struct {
	out    *shuffle.Output
	groups [state.Groups]state.Writer
	frame  []byte
}

var routers = sync.Pool{New: func() any { return new(router) }}

func newRouter(out *shuffle.Output) *router {
	r := routers.Get().(*router)
	r.out = out
	return r
}

// frameBytes is the size at which a frame is passed on.
const frameBytes = 16<<10 - 256 // so that with its last entry it still fits a size class

func (r *router) put(bucket int64, key, value []byte) {
	group := state.GroupOf(shuffle.Hash(key))
	w := &r.groups[group]
	if w.Put(bucket, key, value); len(w.Frame()) >= frameBytes {
		r.flush(group)
	}
}

func (r *router) flush(group int) {
	if w := &r.groups[group]; len(w.Frame()) > 0 {
		r.frame = append(append(r.frame[:0], byte(group)), w.Frame()...)
		r.out.Add(state.PartitionOf(group, r.out.Partitions()), r.frame)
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

// inOrder collects entries as they come.
type inOrder struct {
	frames [][]byte
	w      state.Writer
}

func (o *inOrder) put(bucket int64, key, value []byte) {
	if o.w.Put(bucket, key, value); len(o.w.Frame()) >= 4*frameBytes {
		o.frames = append(o.frames, bytes.Clone(o.w.Frame()))
		o.w.Reset()
	}
}

func (o *inOrder) all() [][]byte { return append(o.frames, o.w.Frame()) }

// byBucket collects entries in a frame for each bucket.
type byBucket struct {
	writers map[int64]*state.Writer
	last    *state.Writer
	bucket  int64 // of last
}

func (b *byBucket) put(bucket int64, key, value []byte) {
	if b.last == nil || bucket != b.bucket {
		if b.writers == nil {
			b.writers = map[int64]*state.Writer{}
		}
		if b.last, b.bucket = b.writers[bucket], bucket; b.last == nil {
			b.last = new(state.Writer)
			b.writers[bucket] = b.last
		}
	}
	b.last.Put(bucket, key, value)
}

func (b *byBucket) frame(bucket int64) []byte {
	if w := b.writers[bucket]; w != nil {
		return w.Frame()
	}
	return nil
}

func (b *byBucket) buckets() []int64 { return slices.Sorted(maps.Keys(b.writers)) }

func (b *byBucket) all() (frames [][]byte) {
	for _, bucket := range b.buckets() {
		frames = append(frames, b.frame(bucket))
	}
	return frames
}

// slotTable gives a slot to each pair of a bucket and a key.
type slotTable struct {
	index  state.Index
	joined []byte
	hash   uint64
	// If there are buckets other than Forever, each key in the index ends in its own.
	bucketed bool
}

func (s *slotTable) len() int { return s.index.Len() }

func (s *slotTable) intern(bucket int64, key []byte) (slot int32, added bool) {
	if s.bucketed {
		s.joined = binary.LittleEndian.AppendUint64(append(s.joined[:0], key...), uint64(bucket))
		key = s.joined
	}
	s.hash = shuffle.Hash(key)
	return s.index.Intern(s.hash, key)
}

// hashOf returns the shuffle.Hash of the key that was interned last.
func (s *slotTable) hashOf(key []byte) uint64 {
	if s.bucketed {
		return shuffle.Hash(key)
	}
	return s.hash
}

func (s *slotTable) at(slot int32) (bucket int64, key []byte) {
	key = s.index.Key(slot)
	if !s.bucketed {
		return state.Forever, key
	}
	end := len(key) - 8
	return int64(binary.LittleEndian.Uint64(key[end:])), key[:end]
}
