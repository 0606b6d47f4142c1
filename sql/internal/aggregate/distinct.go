package aggregate

import (
	"encoding/binary"
	"errors"
	"iter"
	"slices"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
)

// Distinct gives inner each different row of arguments once, leaving out those with a null.
func Distinct(inner Accumulator, args record.Schema) Accumulator {
	return &distinct{inner: inner, rows: record.NewBatch(args)}
}

// distinct has a set of values for each slot. One index holds the members of all the sets, each prefixed by the
// number of its set, and next chains a set's members in the order in which they came.
//
// A partial result is the members, each prefixed by its length. A large set is folded (see Fold): its members move to state entries of
// their own. Its partial result then starts with an empty member and inner's length-prefixed partial result.
type distinct struct {
	inner Accumulator
	sets  []set
	made  uint32 // the number of sets made since the index was emptied; a dropped set's number is not used again
	index state.Index
	next  []int32

	queued      wire.List // members that are yet to be added
	queuedSlots []int32
	hashes      []uint64
	ids         []int32

	rows *record.Batch
}

type set struct {
	number            uint32
	first, last, size int32
	folded            []byte // inner's partial result for the members that have moved to state entries, or nil if the set is not folded
}

const setNumberSize = 4

func (d *distinct) Resize(n int) {
	if n == 0 {
		d.index.Reset()
		d.made, d.next = 0, d.next[:0]
	}
	for d.sets = d.sets[:min(n, len(d.sets))]; len(d.sets) < n; d.made++ {
		d.sets = append(d.sets, set{number: d.made})
	}
}

// queue begins a member of a slot's set. The caller appends its bytes to the queue's data, and ends it.
func (d *distinct) queue(slot int32) {
	if len(d.queuedSlots) == record.BatchRows || len(d.queued.Data) > mostQueuedBytes {
		d.addQueued()
	}
	d.queuedSlots = append(d.queuedSlots, slot)
	d.queued.Data = binary.LittleEndian.AppendUint32(d.queued.Data, d.sets[slot].number)
}

const mostQueuedBytes = 1 << 20

// addQueued looks the members up together, so that their misses of the processor's cache overlap.
func (d *distinct) addQueued() {
	d.hashes, d.ids = d.hashes[:0], slices.Grow(d.ids[:0], len(d.queuedSlots))[:len(d.queuedSlots)]
	for i := range d.queuedSlots {
		d.hashes = append(d.hashes, shuffle.Hash(d.queued.At(i)))
	}
	for _, i := range d.index.InternAll(d.hashes, d.queued, d.ids) {
		s, id := &d.sets[d.queuedSlots[i]], d.ids[i]
		d.next = append(d.next, 0)
		if s.size == 0 {
			s.first = id
		} else {
			d.next[s.last] = id
		}
		s.last, s.size = id, s.size+1
	}
	d.queued.Reset()
	d.queuedSlots = d.queuedSlots[:0]
}

func (d *distinct) members(slot int32) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		s := d.sets[slot]
		for id := s.first; s.size > 0 && yield(d.index.Key(id)[setNumberSize:]); s.size-- {
			id = d.next[id]
		}
	}
}

// maxMembers is within what a state.Index holds.
const maxMembers = 16_000_000

var errManyMembers = errors.New("DISTINCT in an aggregate has passed the limit of 16 million values; use approx_count_distinct, or SELECT DISTINCT in a subquery")

func (d *distinct) Add(slots []int32, args []*record.Vector) error {
	if d.index.Len()+len(slots) > maxMembers {
		return errManyMembers
	}
	for i, slot := range slots {
		if !anyNull(args, i) {
			d.queue(slot)
			d.queued.Data = keys.AppendRow(d.queued.Data, args, i)
			d.queued.End()
		}
	}
	d.addQueued()
	return nil
}

func (d *distinct) Append(dst []byte, slot int32) []byte {
	if folded := d.sets[slot].folded; folded != nil {
		dst = wire.AppendBytes(append(dst, 0), folded)
	}
	for key := range d.members(slot) {
		dst = wire.AppendBytes(dst, key)
	}
	return dst
}

func (d *distinct) Merge(slots []int32, partials wire.List) error {
	defer d.addQueued()
	var r reader
	for i, slot := range slots {
		for r.open(partials.At(i)); r.more(); {
			if d.index.Len()+len(d.queuedSlots) >= maxMembers {
				return errManyMembers
			}
			if member := r.bytes(); len(member) > 0 {
				d.queue(slot)
				d.queued.Data = append(d.queued.Data, member...)
				d.queued.End()
			} else {
				d.sets[slot].folded = append([]byte{}, r.bytes()...)
			}
		}
	}
	return r.err
}

// firstSlot sends a batch of rows to slot 0.
var firstSlot [record.BatchRows]int32

func (d *distinct) Result(out *record.Vector, slot int32) error {
	if err := d.aggregate(slot, func([]byte) bool { return true }); err != nil {
		return err
	}
	return d.inner.Result(out, 0)
}

// aggregate computes a set's aggregate in inner's first slot, from the folded result and the members for which counts is true.
func (d *distinct) aggregate(slot int32, counts func(member []byte) bool) error {
	d.inner.Resize(0)
	d.inner.Resize(1)
	if folded := d.sets[slot].folded; folded != nil {
		if err := d.inner.Merge(firstSlot[:1], wire.ListOf(folded)); err != nil {
			return err
		}
	}
	flush := func() error {
		defer d.rows.Reset()
		return d.inner.Add(firstSlot[:d.rows.Len], d.rows.Columns)
	}
	for key := range d.members(slot) {
		if d.rows.Len == len(firstSlot) {
			if err := flush(); err != nil {
				return err
			}
		}
		if counts(key) {
			keys.DecodeRow(d.rows.Columns, key)
			d.rows.Len++
		}
	}
	return flush()
}

// A set of up to fewMembers is read and written faster as one value than as a state entry for each member.
const fewMembers = 32

// Fold implements operators.Set. collect_set is never folded, since its result is as large as the set.
func (d *distinct) Fold(slot int32, mayBegin bool, isNew func(member []byte) bool) error {
	s := &d.sets[slot]
	_, isList := d.inner.(*list)
	if s.folded == nil && (!mayBegin || isList || s.size <= fewMembers) {
		return nil
	}
	if err := d.aggregate(slot, isNew); err != nil {
		return err
	}
	s.folded, s.size = d.inner.Append([]byte{}, 0), 0
	return nil
}
