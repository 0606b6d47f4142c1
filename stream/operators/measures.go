package operators

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
)

// measures moves a group's accumulators to and from one value of state, which is
// each partial result behind its length.
type measures struct {
	accumulators []Accumulator
	encoded      []byte

	// Values wait here, to be merged an accumulator at a time.
	slots            []int32
	values, partials [][]byte
	err              error // the first that merging gave
}

func (m *measures) resize(n int) {
	for _, a := range m.accumulators {
		a.Resize(n)
	}
}

// value encodes a slot. The result is valid until the next call.
func (m *measures) value(slot int32) []byte {
	value := m.encoded[:0]
	for _, a := range m.accumulators {
		at := len(value)
		value = a.Append(append(value, 0), slot)
		if size := len(value) - at - 1; size < 0x80 {
			value[at] = byte(size)
		} else {
			value = slices.Replace(value, at, at+1, binary.AppendUvarint(nil, uint64(size))...)
		}
	}
	m.encoded = value
	return value
}

// queue adds a value, which must stay valid until the next merge, to one of n slots.
func (m *measures) queue(slot int32, value []byte, n int) {
	if m.slots, m.values = append(m.slots, slot), append(m.values, value); len(m.slots) == record.BatchRows {
		_ = m.merge(n) // the next merge reports a failure
	}
}

// merge adds the queued values to their slots, of which there are n in all.
func (m *measures) merge(n int) error {
	m.resize(n)
	m.partials = slices.Grow(m.partials[:0], len(m.values))[:len(m.values)]
	for _, a := range m.accumulators {
		var err error
		for i := 0; i < len(m.values) && err == nil; i++ {
			partial, rest, short := wire.Short(m.values[i])
			if !short {
				partial, rest, err = wire.Bytes(rest)
			}
			m.partials[i], m.values[i] = partial, rest
		}
		if err == nil && m.err == nil {
			err = a.Merge(m.slots, m.partials)
		}
		m.err = cmp.Or(m.err, err)
	}
	m.slots, m.values = m.slots[:0], m.values[:0]
	return m.err
}

// relayOut appends a value that has the measures from, as one that has the measures to.
func relayOut(dst, value []byte, from, to []string) (_ []byte, err error) {
	partials := make([][]byte, len(from)+1) // the first, for a new measure, is empty
	for i := 0; i < len(from) && err == nil; i++ {
		partials[i+1], value, err = wire.Bytes(value)
	}
	for _, measure := range to {
		dst = wire.AppendBytes(dst, partials[slices.Index(from, measure)+1])
	}
	return dst, err
}

// totals adds up values by bucket and key.
type totals struct {
	*measures
	slotTable
}

func (t *totals) reset() {
	t.index.Reset()
	t.resize(0)
}

func (t *totals) add(bucket int64, key, value []byte) {
	slot, _ := t.intern(bucket, key)
	t.queue(slot, value, t.len())
}

// drain gives each total to put, and empties the table.
func (t *totals) drain(put func(bucket int64, key, value []byte)) error {
	err := t.merge(t.len())
	for slot := int32(0); int(slot) < t.len() && err == nil; slot++ {
		bucket, key := t.at(slot)
		put(bucket, key, t.value(slot))
	}
	t.reset()
	return err
}
