package aggregate

import (
	"iter"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/operators"
)

// multiset implements operators.Multiset, for aggregates such as min that cannot subtract a retracted row. The operator stores all of a group's
// values in a collection, apart from the partial result. Add only records changes. Resolve later applies them to the collection, and brings inner's
// result up to date. A partial result is inner's partial result, prefixed by its length, and then the changes that have not been applied yet.
type multiset struct {
	inner   Accumulator // uses one slot
	weights *Weights
	// encode appends a row as a member of the collection: a sort key, and then the arguments. It returns the
	// length of the sort key. It appends nothing for a row that the aggregate leaves out.
	encode func(dst []byte, args []*record.Vector, row int) (member []byte, sortKey int)
	// update applies changes to a collection. When it is called, inner holds the old aggregate, and afterwards it must hold the new one.
	update func(changes []operators.Member, all *operators.Collection) error

	cells[resolving]
	data    []byte // the bytes of all slots; only Resize(0) frees any
	links   []link
	loaded  wire.List
	member  []byte
	changes []operators.Member
	rows    *record.Batch // the arguments that wait to be added to inner
}

// resolving is one slot: inner's partial result, and a linked list of the ranges of data that hold
// its unapplied changes. Links are numbered from 1, and 0 ends the list.
type resolving struct {
	resolved    []byte
	first, last int32
}

type link struct {
	from, to int
	next     int32
}

func newMultiset(inner Accumulator, args record.Schema, weights *Weights) *multiset {
	return &multiset{inner: inner, weights: weights, rows: record.NewBatch(args)}
}

// newExtremes gives inner only the row whose last argument is greatest, or least.
func newExtremes(inner Accumulator, args record.Schema, greatest bool, weights *Weights) Accumulator {
	m := newMultiset(inner, args, weights)
	m.encode = func(dst []byte, args []*record.Vector, row int) ([]byte, int) {
		rank := args[len(args)-1]
		if rank.IsNull(row) {
			return dst, 0
		}
		dst = keys.Direction{Descending: greatest}.Append(dst, rank, row)
		return keys.AppendRow(dst, args, row), len(dst)
	}
	m.update = func(changes []operators.Member, all *operators.Collection) error {
		m.empty()
		if err := all.Apply(changes, nil); err != nil {
			return err
		}
		for first := range all.All() {
			return m.feed(first)
		}
		return nil
	}
	return m
}

// newDistinctValues gives inner each different row of arguments once.
func newDistinctValues(inner Accumulator, args record.Schema, weights *Weights) Accumulator {
	signs := new(Weights)
	sum := weighted(inner, signs)
	if sum == nil {
		return newAllValues(Distinct(inner, args), args, weights)
	}
	m := newMultiset(sum, args, weights)
	m.encode = withoutNulls
	m.update = func(changes []operators.Member, all *operators.Collection) (failure error) {
		err := all.Apply(changes, func(change, old operators.Member) {
			if old.Count != 0 && old.Count+change.Count != 0 || failure != nil {
				return
			}
			signs.Of = append(signs.Of[:m.rows.Len], min(max(change.Count, -1), 1))
			failure = m.feed(change)
		})
		if err != nil {
			return err
		}
		return failure
	}
	return m
}

// newAllValues gives inner all the rows of a group again whenever one changes.
func newAllValues(inner Accumulator, args record.Schema, weights *Weights) Accumulator {
	m := newMultiset(inner, args, weights)
	m.encode = withoutNulls
	m.update = func(changes []operators.Member, all *operators.Collection) error {
		m.empty()
		err := all.Apply(changes, nil)
		for member := range all.All() {
			for i := int64(0); i < member.Count && err == nil; i++ {
				err = m.feed(member)
			}
		}
		return err
	}
	return m
}

func withoutNulls(dst []byte, args []*record.Vector, row int) ([]byte, int) {
	if anyNull(args, row) {
		return dst, 0
	}
	return keys.AppendRow(dst, args, row), 0
}

func (m *multiset) Resize(n int) {
	if n == 0 {
		m.data, m.links = m.data[:0], m.links[:0]
	}
	m.cells.Resize(n)
}

// chain links the changes in data[from:] to a slot.
func (m *multiset) chain(slot int32, from int) {
	s := &m.at[slot]
	m.links = append(m.links, link{from: from, to: len(m.data)})
	if s.last == 0 {
		s.first = int32(len(m.links))
	} else {
		m.links[s.last-1].next = int32(len(m.links))
	}
	s.last = int32(len(m.links))
}

// changesOf gives a slot's runs of encoded changes.
func (m *multiset) changesOf(slot int32) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for n := m.at[slot].first; n != 0 && yield(m.data[m.links[n-1].from:m.links[n-1].to]); {
			n = m.links[n-1].next
		}
	}
}

func (m *multiset) Add(slots []int32, args []*record.Vector) error {
	for i, slot := range slots {
		var sortKey int
		m.member, sortKey = m.encode(m.member[:0], args, i)
		if from := len(m.data); len(m.member) > 0 {
			m.data = operators.AppendMember(m.data, operators.Member{Value: m.member, Count: m.weights.At(i), Note: int64(sortKey)})
			m.chain(slot, from)
		}
	}
	return nil
}

func (m *multiset) Append(dst []byte, slot int32) []byte {
	dst = wire.AppendBytes(dst, m.at[slot].resolved)
	for changes := range m.changesOf(slot) {
		dst = append(dst, changes...)
	}
	return dst
}

func (m *multiset) Merge(slots []int32, partials wire.List) error {
	var r reader
	for i, slot := range slots {
		if !r.open(partials.At(i)) {
			continue
		}
		// A partial result from the state has only a resolved part, and one from the shuffle has only changes.
		from, resolved := len(m.data), r.bytes()
		m.data = append(append(m.data, resolved...), r.rest...)
		if len(resolved) > 0 {
			m.at[slot].resolved = m.data[from:]
		} else if len(r.rest) > 0 {
			m.chain(slot, from)
		}
	}
	return r.err
}

// Resolve implements operators.Multiset.
func (m *multiset) Resolve(slot int32, open func() *operators.Collection) error {
	m.changes = m.changes[:0]
	for changes := range m.changesOf(slot) {
		m.changes = operators.DecodeMembers(m.changes, changes)
	}
	s := &m.at[slot]
	m.changes, s.first, s.last = operators.Consolidate(m.changes), 0, 0
	if len(m.changes) == 0 {
		return nil
	}
	if err := m.load(slot); err != nil {
		return err
	}
	if err := m.update(m.changes, open()); err != nil {
		return err
	}
	err := m.flush()
	from := len(m.data)
	m.data = m.inner.Append(m.data, 0)
	s.resolved = m.data[from:]
	return err
}

func (m *multiset) Result(out *record.Vector, slot int32) error {
	if err := m.load(slot); err != nil {
		return err
	}
	return m.inner.Result(out, 0)
}

func (m *multiset) empty() {
	m.inner.Resize(0)
	m.inner.Resize(1)
}

// load replaces inner's contents with a slot's resolved aggregate.
func (m *multiset) load(slot int32) error {
	m.empty()
	m.loaded.Reset()
	m.loaded.Append(m.at[slot].resolved)
	return m.inner.Merge(firstSlot[:1], m.loaded)
}

// feed queues a member for inner. The member is added at the next flush.
func (m *multiset) feed(member operators.Member) error {
	keys.DecodeRow(m.rows.Columns, member.Value[member.Note:])
	m.rows.Len++
	if m.rows.Len < len(firstSlot) {
		return nil
	}
	return m.flush()
}

func (m *multiset) flush() error {
	defer m.rows.Reset()
	return m.inner.Add(firstSlot[:m.rows.Len], m.rows.Columns)
}
