package state

import (
	"errors"
	"slices"
	"sync"
)

// A source yields changes in order, at most one for each key.
type source interface {
	// next may overwrite the bytes of the change before.
	next(*change) bool
	failure() error
}

// merger merges several sources in order. If several have a change of one key, it yields that of the newest source.
type merger struct {
	sources []source
	heads   []*mergeHead // one for each source that has not ended, in the order of their changes; of equal keys the newest is first
	given   bool         // next has returned the first head's change
}

type mergeHead struct {
	change
	source source
	age    int
}

// merge takes the sources newest first.
func merge(sources []source) *merger {
	m := &merger{sources: sources}
	for age, s := range slices.Backward(sources) {
		m.heads = slices.Insert(m.heads, 0, &mergeHead{source: s, age: age})
		m.advance(0)
	}
	return m
}

// advance reads the next change of the source at a position of heads, and moves that head to keep heads in order.
func (m *merger) advance(at int) {
	h := m.heads[at]
	if !h.source.next(&h.change) {
		m.heads = slices.Delete(m.heads, at, at+1)
		return
	}
	for ; at+1 < len(m.heads); at++ {
		other := m.heads[at+1]
		if order := h.compare(&other.change); order < 0 || order == 0 && h.age < other.age {
			break
		}
		m.heads[at] = other
	}
	m.heads[at] = h
}

// next returns nil at the end. The change is valid until the next call.
func (m *merger) next() *change {
	if m.given {
		m.advance(0)
	}
	m.given = len(m.heads) > 0
	if !m.given {
		return nil
	}
	first := &m.heads[0].change
	for len(m.heads) > 1 && m.heads[1].hash == first.hash && m.heads[1].compare(first) == 0 {
		m.advance(1)
	}
	return first
}

func (m *merger) failure() (err error) {
	for _, s := range m.sources {
		err = errors.Join(err, s.failure())
	}
	return err
}

// readBuffers is the memory of cursors whose changes need not stay valid.
type readBuffers struct{ each [][]byte }

var recycledBuffers = sync.Pool{New: func() any { return new(readBuffers) }}

// borrowBuffers returns a buffer for each of so many sections, and a function that gives the buffers back.
func borrowBuffers(sections int) (buffers [][]byte, release func()) {
	b := recycledBuffers.Get().(*readBuffers)
	b.each = append(b.each, make([][]byte, max(0, sections-len(b.each)))...)
	return b.each, func() { recycledBuffers.Put(b) }
}

// cursors returns a source for each of a group's sections, newest first. Each leaves out the buckets that a newer section
// has dropped, and those in dropped. The second result is all of those buckets together. Unless buffers is nil, it has a
// buffer for each section, which that section's cursor reuses for every read.
func cursors(sections []*section, bounds span, dropped spans, buffers [][]byte) ([]source, spans) {
	var sources []source
	for i, s := range slices.Backward(sections) {
		wanted := s.buckets.within(bounds, dropped)
		if wanted != nil && buffers != nil {
			sources = append(sources, &cursor{section: s, wanted: wanted, reused: &buffers[i]})
		} else if wanted != nil {
			sources = append(sources, &cursor{section: s, wanted: wanted})
		}
		dropped = dropped.with(s.dropped...)
	}
	return sources, dropped
}
