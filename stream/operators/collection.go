package operators

import (
	"encoding/binary"
	"errors"
	"iter"
	"slices"
	"sort"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
)

// A Collection is a sorted multiset that belongs to one key of the state. Changing a member, or
// reading from the start, costs about the same however many members there are.
//
// It is a B+ tree whose pages are entries of the state, so they are cached, evicted and saved one
// by one. Most collections are a single page. A page is
//
//	0 | members                      a leaf
//	1 | next page number | members   a branch; only the root's number counts
//
// A branch has a member for each child: the count is the child's number, and the value is a
// lower bound of its values. The first child's bound is ignored.
type Collection struct {
	stored *state.Group
	name   []byte // the key, then the tag
	root   page
	next   int64 // the number of the next new page

	spare   []Member
	key     []byte
	encoded []byte
}

type page struct {
	members  []Member
	children []*page // of a branch, with nil for those that have not been read; nil in a leaf
	changed  bool
}

// Roots and other pages have buckets of their own, so their keys cannot collide with each other or with the operator's.
const rootBucket, pageBucket = 0, 1

// A page is split once it is larger than mostPageBytes, unless its parts would have fewer than leastMembers.
const mostPageBytes, leastMembers = 1024, 2

func appendName(dst, key []byte, tag uint16) []byte {
	return binary.BigEndian.AppendUint16(append(dst, key...), tag)
}

// rootWarmer prefetches the roots of many keys' collections at a time, so that their misses of the processor's cache overlap.
type rootWarmer struct {
	name   []byte
	hashes []uint64
}

// before must be called ahead of each key of an index, in order. At every warmedKeys-th key, it prefetches the roots of the next keys.
func (w *rootWarmer) before(id int32, keys *state.Index, stored *state.Group, tags ...uint16) {
	if id%warmedKeys != 0 || stored.IsWarm() {
		return
	}
	w.hashes = w.hashes[:0]
	for _, tag := range tags {
		for next := id; next < min(id+warmedKeys, int32(keys.Len())); next++ {
			w.name = appendName(w.name[:0], keys.Key(next), tag)
			w.hashes = append(w.hashes, shuffle.Hash(w.name))
		}
	}
	stored.WarmKeys(rootBucket, w.hashes)
}

// open makes c the collection that a key has under a tag. It discards any changes to the previous one that were not saved.
func (c *Collection) open(stored *state.Group, key []byte, tag uint16) {
	c.stored, c.name = stored, appendName(c.name[:0], key, tag)
	encoded, _ := stored.Get(rootBucket, shuffle.Hash(c.name), c.name)
	c.root = page{members: c.root.members[:0]}
	c.next = c.root.decode(encoded)
}

func (p *page) decode(encoded []byte) (next int64) {
	if len(encoded) == 0 {
		return 0
	}
	isBranch, encoded := encoded[0] == 1, encoded[1:]
	if isBranch {
		next, encoded, _ = wire.Int(encoded)
	}
	p.members = DecodeMembers(p.members, encoded)
	if isBranch {
		p.children = make([]*page, len(p.members))
	}
	return next
}

func (c *Collection) pageKey(number int64) []byte {
	c.key = binary.BigEndian.AppendUint64(append(c.key[:0], c.name...), uint64(number))
	return c.key
}

func (c *Collection) child(p *page, i int) *page {
	if p.children[i] == nil {
		key := c.pageKey(p.members[i].Count)
		encoded, _ := c.stored.Get(pageBucket, shuffle.Hash(key), key)
		p.children[i] = new(page)
		p.children[i].decode(encoded)
	}
	return p.children[i]
}

// leaves yields the leaves in order. A caller that changes a member's note must set the leaf's changed.
func (c *Collection) leaves(yield func(*page) bool) { c.leavesOf(&c.root, yield) }

func (c *Collection) leavesOf(p *page, yield func(*page) bool) bool {
	if p.children == nil {
		return len(p.members) == 0 || yield(p)
	}
	for i, wasRead := range p.children {
		child := c.child(p, i)
		if !c.leavesOf(child, yield) {
			return false
		}
		if wasRead == nil && child.children == nil && !child.changed {
			p.children[i] = nil // so that a scan of a large key does not hold all of it
		}
	}
	return true
}

// All gives the members in order.
func (c *Collection) All() iter.Seq[Member] {
	return func(yield func(Member) bool) {
		for leaf := range c.leaves {
			for _, m := range leaf.members {
				if !yield(m) {
					return
				}
			}
		}
	}
}

func (c *Collection) isEmpty() bool {
	for range c.leaves {
		return false
	}
	return true
}

var errNeverAdded = errors.New("a row was retracted that had never been added; a function of the query may not give the same value each time")

// Apply applies changes, which [Consolidate] must have returned. A new member takes its note from its change, and an existing
// member keeps its own. Unless seen is nil, Apply calls it with each change and with the member as it was, whose count is 0
// if it is new. The changes' values must stay valid until the collection is saved.
func (c *Collection) Apply(changes []Member, seen func(change, old Member)) error {
	if len(changes) == 0 {
		return nil
	}
	return c.apply(&c.root, changes, seen)
}

func (c *Collection) apply(p *page, changes []Member, seen func(change, old Member)) error {
	if p.children == nil {
		return c.applyToLeaf(p, changes, seen)
	}
	for len(changes) > 0 {
		i := sort.Search(len(p.members)-1, func(i int) bool { return byValue(p.members[i+1], changes[0]) > 0 })
		n := len(changes)
		if i+1 < len(p.members) {
			n, _ = slices.BinarySearchFunc(changes, p.members[i+1], byValue)
		}
		if err := c.apply(c.child(p, i), changes[:n], seen); err != nil {
			return err
		}
		changes = changes[n:]
	}
	return nil
}

func (c *Collection) applyToLeaf(p *page, changes []Member, seen func(change, old Member)) error {
	merged, rest := c.spare[:0], p.members
	for _, change := range changes {
		at, found := search(rest, change)
		merged, rest = append(merged, rest[:at]...), rest[at:]
		m := Member{Value: change.Value, Note: change.Note}
		if found {
			m, rest = rest[0], rest[1:]
		}
		if seen != nil {
			seen(change, m)
		}
		m.Count += change.Count
		if m.Count < 0 {
			return errNeverAdded
		}
		if m.Count > 0 {
			merged = append(merged, m)
		}
	}
	merged = append(merged, rest...)
	p.members, c.spare, p.changed = merged, p.members, true
	return nil
}

// save writes the pages that have changed. The collection must then be opened again.
func (c *Collection) save(w *state.Writer) {
	root := &c.root
	c.saveChildren(root, w)
	switch {
	case !root.changed:
	case len(root.members) == 0:
		w.Delete(rootBucket, c.name)
	default:
		for fitting(root.members) < len(root.members) {
			links := c.write(root, Member{Count: c.number()}, nil, w)
			root = &page{members: links, children: []*page{}}
		}
		w.Put(rootBucket, c.name, c.encode(root, root.members))
	}
}

func (c *Collection) number() int64 {
	c.next, c.root.changed = c.next+1, true
	return c.next - 1
}

// saveChildren writes the pages beneath p, and changes p if any was split or removed.
func (c *Collection) saveChildren(p *page, w *state.Writer) {
	if p.children == nil {
		return
	}
	links := make([]Member, 0, len(p.members))
	for i, child := range p.children {
		if child != nil {
			c.saveChildren(child, w)
		}
		if child == nil || !child.changed {
			links = append(links, p.members[i])
			continue
		}
		before := len(links)
		links = c.write(child, p.members[i], links, w)
		p.changed = p.changed || len(links) != before+1
	}
	p.members = links
}

// write stores a page, which it splits if it is too large and deletes if it is empty. It appends a
// link to each resulting page to links. The first keeps the page's own link.
func (c *Collection) write(p *page, link Member, links []Member, w *state.Writer) []Member {
	if len(p.members) == 0 {
		w.Delete(pageBucket, c.pageKey(link.Count))
	}
	for rest := p.members; len(rest) > 0; {
		part := rest[:fitting(rest)]
		w.Put(pageBucket, c.pageKey(link.Count), c.encode(p, part))
		links, rest = append(links, link), rest[len(part):]
		if len(rest) == 0 {
			break
		}
		link = Member{Value: rest[0].Value, Count: c.number()}
		if p.children == nil {
			link.Value = shortestAbove(part[len(part)-1].Value, link.Value)
		}
	}
	return links
}

// fitting returns how many of some members go in the first page. If they need more than one page, the first
// is filled to two thirds, so that the next insertion does not split it again.
func fitting(members []Member) int {
	size, twoThirds := 0, 0
	for i, m := range members {
		size += 3 + len(m.Value)
		if 3*size <= 2*mostPageBytes || i < leastMembers {
			twoThirds = i + 1
		}
		if size > mostPageBytes && len(members) >= twoThirds+leastMembers {
			return twoThirds
		}
	}
	return len(members)
}

// shortestAbove returns the shortest prefix of value that is greater than before.
func shortestAbove(before, value []byte) []byte {
	same := 0
	for same < len(before) && before[same] == value[same] {
		same++
	}
	return value[:same+1]
}

func (c *Collection) encode(p *page, members []Member) []byte {
	c.encoded = append(c.encoded[:0], 0)
	if p.children != nil {
		c.encoded = binary.AppendVarint(append(c.encoded[:0], 1), c.next)
	}
	for _, m := range members {
		c.encoded = AppendMember(c.encoded, m)
	}
	return c.encoded
}
