package state

import (
	"cmp"
	"iter"
	"slices"
	"sync"
)

// Groups is how many groups keys fall in. A partition is a run of groups, so this
// is also the most partitions that state can have. A task works through its groups
// one at a time, which keeps each in the processor's cache.
const Groups = 256

// GroupOf returns the group of the key with this shuffle.Hash.
func GroupOf(hash uint64) int { return int(hash >> 56) }

// PartitionOf returns which of so many partitions has a group.
func PartitionOf(group, partitions int) int { return group * partitions / Groups }

// Range is the groups of one partition: From up to, and not including, To.
type Range struct {
	From int `json:"from"`
	To   int `json:"to"`
}

// RangeOf returns the groups of one of so many partitions.
func RangeOf(partition, partitions int) Range {
	first := func(p int) int { return (p*Groups + partitions - 1) / partitions }
	return Range{first(partition), first(partition + 1)}
}

// Size measures state: its entries, and about how many bytes they take in a frame.
type Size struct {
	Keys  int64 `json:"keys"`
	Bytes int64 `json:"bytes"`
}

// Plus adds two sizes.
func (s Size) Plus(t Size) Size { return Size{s.Keys + t.Keys, s.Bytes + t.Bytes} }

func sizeOf(key, value []byte) Size { return Size{1, int64(3 + len(key) + len(value))} }

func (s Size) minus(t Size) Size { return Size{s.Keys - t.Keys, s.Bytes - t.Bytes} }

// Group is the entries of one key group: those in the last checkpoint's files, with the changes made since. The cache
// holds all of those changes, and as many of the other entries as there is memory for.
//
// The keys and values that a Group returns stay valid until the function that was passed the Group returns.
type Group struct {
	mu sync.Mutex // held by a task that updates or saves it, or evicts from it
	cache
	number  int
	version int64 // the last version whose changes have been applied
	size    Size

	files    []File     // of the last checkpoint that the head knows of
	sections []*section // this group's section of each file, or nil until the files are opened
	unsaved  []unsaved  // oldest first
	dropped  spans      // the buckets that the unsaved changes have dropped

	fetched *fetches // what the operator has read from the files in the current call of Update
	// awaitsChanges holds off eviction until the operator's changes are applied, since applying a change needs the entry that it
	// replaces. It is set only if the entries that the operator read are about as large as its changes.
	awaitsChanges bool
	failure       error // the first error in reading a file, after which the group cannot be used

	reserved    int64 // the bytes that the memory budget has counted for the group
	leastMemory int64 // the group's memory after its last eviction, or 0 if a checkpoint has come since
	evictedAt   int64 // the size of all the group's entries at its last eviction
}

// fetches is the entries that have been read from the files, and have yet to join the cache.
type fetches struct {
	Writer
	block []byte // the last block that was read from a file
}

// unsaved is the changes of one version that the group's files lack.
type unsaved struct {
	version int64
	frame   []byte
	dropped spans
	before  Size
}

// NewGroup returns an empty group that belongs to no head, and is all in memory.
func NewGroup(number int) *Group { return &Group{number: number} }

// Apply makes a frame's changes to a group that NewGroup returned.
func (g *Group) Apply(frame []byte) error { return g.change(frame, false) }

// Number returns the group's number, from 0 to Groups-1.
func (g *Group) Number() int { return g.number }

// Get returns the value of a key whose shuffle.Hash is hash.
func (g *Group) Get(bucket int64, hash uint64, key []byte) (value []byte, found bool) {
	if c, value := g.find(bucket, hash, key); c != nil {
		c[0] |= used
		if c[0]&deleted != 0 {
			return nil, false
		}
		return value, true
	}
	if !g.partial {
		return nil, false
	}
	value, found, read := g.fetch(bucket, hash, key, &g.fetched.block)
	if !found {
		if read {
			g.fetched.Delete(bucket, key) // remembers that the key is absent, so that a put of it need not read the file again
		}
		return nil, false
	}
	g.fetched.Put(bucket, key, value)
	frame := g.fetched.Frame()
	return slices.Clip(frame[len(frame)-len(value):]), true
}

// fetch looks for a key in the files, and says whether that took a read. The value is in buffer.
func (g *Group) fetch(bucket int64, hash uint64, key []byte, buffer *[]byte) (value []byte, found, read bool) {
	dropped, x := g.dropped, fingerprint(bucket, hash)
	bits := bitsOf(x)
	for i := len(g.sections) - 1; i >= 0 && !dropped.has(bucket); i-- {
		s := g.sections[i]
		dropped = s.dropped
		if !s.filter.mayHave(x, bits) || !s.buckets.has(bucket) {
			continue
		}
		read = true
		value, deletes, found, err := s.find(bucket, hash, key, buffer)
		if found || err != nil {
			g.failure = cmp.Or(g.failure, err)
			return value, found && !deletes, true
		}
	}
	return nil, false, read
}

// MayHave reports whether a bucket may have entries, without reading anything.
func (g *Group) MayHave(bucket int64) bool {
	_, cached := g.search(bucket)
	return cached || g.partial && slices.ContainsFunc(g.sections, func(s *section) bool { return s.buckets.has(bucket) })
}

// Next returns the first bucket from first to last that has entries, if there is any.
func (g *Group) Next(first, last int64) (int64, bool) {
	if !g.partial {
		if at, _ := g.search(first); at < len(g.buckets) && g.buckets[at] <= last {
			return g.buckets[at], true
		}
		return 0, false
	}
	for e := range g.skim(span{first, last}) {
		return e.Bucket, true
	}
	return 0, false
}

// InMemory reports whether all of the group's entries are in memory, so that a scan reads no file.
func (g *Group) InMemory() bool { return !g.partial }

// Between returns the entries of the buckets from first to last, by bucket. Their order
// within a bucket depends only on their keys.
func (g *Group) Between(first, last int64) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		if g.partial {
			g.scanFiles(span{first, last}, nil, yield)
			return
		}
		for at, _ := g.search(first); at < len(g.tables) && g.buckets[at] <= last; at++ {
			if !g.tables[at].scan(yield) {
				return
			}
		}
	}
}

// skim is Between for a partial group. It reuses its buffers, so each entry is valid only until the next.
func (g *Group) skim(bounds span) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		buffers, release := borrowBuffers(len(g.sections))
		defer release()
		g.scanFiles(bounds, buffers, yield)
	}
}

func (g *Group) scanFiles(bounds span, buffers [][]byte, yield func(Entry) bool) {
	m := g.merged(bounds, buffers)
	c := m.next()
	for c != nil && (c.deletes || yield(c.Entry)) {
		c = m.next()
	}
	g.failure = cmp.Or(g.failure, m.failure())
}

// merged returns the entries and deletions of the cache and of the files, in order. See cursors for the buffers.
func (g *Group) merged(bounds span, buffers [][]byte) *merger {
	sources, _ := cursors(g.sections, bounds, g.dropped, buffers)
	return merge(slices.Insert(sources, 0, source(g.cursor(bounds))))
}

// All is Between for all buckets.
func (g *Group) All() iter.Seq[Entry] { return g.Between(everyBucket.first, everyBucket.last) }

// change applies a version's changes. If saves is true, the group keeps their frame until a checkpoint has stored it.
func (g *Group) change(frame []byte, saves bool) error {
	u := unsaved{version: g.version, frame: frame, before: g.size}
	var buffer []byte
	err := g.apply(frame, func(s hashedStep) {
		if g.partial {
			g.measure(frame, s, &buffer)
		}
		if s.op == opDrop {
			u.dropped, g.dropped = u.dropped.with(s.dropped(frame)), g.dropped.with(s.dropped(frame))
		}
	})
	if !g.partial {
		g.size = g.total
	}
	if saves {
		g.unsaved = append(g.unsaved, u)
	}
	g.failure = cmp.Or(g.failure, err)
	return g.failure
}

// measure updates the size of a partial group for a change that is about to be applied. The entry that the
// change replaces is nearly always in the cache, since the operator has just read it.
func (g *Group) measure(frame []byte, s hashedStep, buffer *[]byte) {
	if s.op == opDrop {
		for e := range g.skim(s.dropped(frame)) {
			g.size = g.size.minus(sizeOf(e.Key, e.Value))
		}
		return
	}
	key := s.key.In(frame)
	c, old := g.find(s.bucket, s.hash, key)
	found := c != nil && c[0]&deleted == 0
	if c == nil {
		old, found, _ = g.fetch(s.bucket, s.hash, key, buffer)
	}
	if found {
		g.size = g.size.minus(sizeOf(key, old))
	}
	if s.op == opPut {
		g.size = g.size.Plus(sizeOf(key, s.value.In(frame)))
	}
}

// endTurn adds to the cache the entries that an operator has read from the files. The operator's changes take changed bytes.
func (g *Group) endTurn(changed int) {
	g.awaitsChanges = g.partial && changed > 0 && len(g.fetched.Frame()) <= 2*changed
	if g.partial {
		_ = g.apply(g.fetched.Frame(), nil) // it is well formed
		g.fetched.Reset()
	}
	g.fetched = nil
}

// sizeAt returns the group's size as of a version. The group must have reached that version, and no checkpoint may cover a later one.
func (g *Group) sizeAt(version int64) Size {
	for _, u := range g.unsaved {
		if u.version > version {
			return u.before
		}
	}
	return g.size
}

// rebase switches the group to a checkpoint's files, which hold all of its changes up to a version.
func (g *Group) rebase(files []File, version int64) {
	g.unsaved = slices.DeleteFunc(g.unsaved, func(u unsaved) bool { return u.version <= version })
	g.files, g.sections, g.dropped, g.leastMemory = files, nil, nil, 0
	for _, u := range g.unsaved {
		g.dropped = g.dropped.with(u.dropped...)
	}
}
