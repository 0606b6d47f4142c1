package operators

import (
	"encoding/binary"
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
)

// measures moves a group's accumulators to and from one value of state, which is
// each partial result behind its length.
type measures struct {
	accumulators []Accumulator
	encoded      []byte

	// Values wait here, to be merged an accumulator at a time.
	slots            []int32
	values, partials [][]byte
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

func (m *measures) queue(slot int32, value []byte) {
	m.slots, m.values = append(m.slots, slot), append(m.values, value)
}

// merge adds the queued values to their slots, of which there are n in all.
func (m *measures) merge(n int) (err error) {
	m.resize(n)
	m.partials = slices.Grow(m.partials[:0], len(m.values))[:len(m.values)]
	for _, a := range m.accumulators {
		for i, value := range m.values {
			if m.partials[i], m.values[i], err = wire.Bytes(value); err != nil {
				return err
			}
		}
		if err := a.Merge(m.slots, m.partials); err != nil {
			return err
		}
	}
	m.slots, m.values = m.slots[:0], m.values[:0]
	return nil
}

// slotTable gives a slot to each pair of a bucket and a key.
type slotTable struct {
	index  state.Index
	joined []byte
	// In a windowed table, each key in the index ends in its bucket.
	windowed bool
}

func (s *slotTable) reset(windowed bool) {
	s.index.Reset()
	s.windowed = windowed
}

func (s *slotTable) len() int { return s.index.Len() }

func (s *slotTable) intern(bucket int64, key []byte) (slot int32, added bool) {
	if s.windowed {
		s.joined = binary.LittleEndian.AppendUint64(append(s.joined[:0], key...), uint64(bucket))
		key = s.joined
	}
	return s.index.Intern(shuffle.Hash(key), key)
}

func (s *slotTable) at(slot int32) (bucket int64, key []byte) {
	key = s.index.Key(slot)
	if !s.windowed {
		return state.Forever, key
	}
	end := len(key) - 8
	return int64(binary.LittleEndian.Uint64(key[end:])), key[:end]
}
