package operators

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/streamd/streamd/internal/wire"
)

// measures moves a group's accumulators to and from one value of state, which is
// each partial result behind its length.
type measures struct {
	accumulators []Accumulator
	encoded      []byte
	ends         []int // of each value in encoded, after a 0

	// Values wait here, to be merged an accumulator at a time.
	slots    []int32
	partials [][runValues][]byte // by accumulator
	err      error               // the first that merging gave
}

// runValues is how many values are merged or encoded at a time. They stay in the first-level cache.
const runValues = 128

func newMeasures(accumulators []Accumulator) *measures {
	return &measures{accumulators: accumulators, partials: make([][runValues][]byte, len(accumulators))}
}

func (m *measures) resize(n int) {
	for _, a := range m.accumulators {
		a.Resize(n)
	}
}

// encode makes the values of a run of slots, in place of the last run's.
func (m *measures) encode(from, to int) {
	encoded, ends := m.encoded[:0], m.ends[:0]
	ends = append(ends, 0)
	for slot := from; slot < to; slot++ {
		for _, a := range m.accumulators {
			at := len(encoded)
			encoded = a.Append(append(encoded, 0), int32(slot))
			if size := len(encoded) - at - 1; size < 0x80 {
				encoded[at] = byte(size)
			} else {
				encoded = slices.Replace(encoded, at, at+1, binary.AppendUvarint(nil, uint64(size))...)
			}
		}
		ends = append(ends, len(encoded))
	}
	m.encoded, m.ends = encoded, ends
}

// value returns one of the run that was encoded.
func (m *measures) value(i int) []byte { return m.encoded[m.ends[i]:m.ends[i+1]] }

// queue adds a value, which must stay valid until the next merge, to one of n slots.
func (m *measures) queue(slot int32, value []byte, n int) {
	if !m.splitShort(value) {
		m.split(value)
	}
	if m.slots = append(m.slots, slot); len(m.slots) == runValues {
		_ = m.merge(n) // the next merge reports a failure
	}
}

func (m *measures) split(value []byte) {
	for i := range m.partials {
		var err error
		m.partials[i][len(m.slots)], value, err = wire.Bytes(value)
		m.err = cmp.Or(m.err, err)
	}
}

// splitShort is split for partial results of under 128 bytes, in a loop that calls nothing.
func (m *measures) splitShort(value []byte) bool {
	partials, queued, at := m.partials, uint(len(m.slots))%runValues, 0
	for i := range partials {
		if at >= len(value) || value[at] >= 0x80 {
			return false
		}
		from := at + 1
		if at = from + int(value[at]); at > len(value) {
			return false
		}
		partials[i][queued] = value[from:at]
	}
	return true
}

// merge adds the queued values to their slots, of which there are n in all.
func (m *measures) merge(n int) error {
	for i, a := range m.accumulators {
		if a.Resize(n); m.err == nil {
			m.err = a.Merge(m.slots, m.partials[i][:len(m.slots)])
		}
	}
	m.slots = m.slots[:0]
	return m.err
}

// relayOut appends a value that has the measures from, as one that has the measures to.
func relayOut(dst, value []byte, from, to []string) (_ []byte, err error) {
	partials := make([][]byte, len(from)+1) // the first, for a new measure, is empty
	for i := 0; i < len(from) && err == nil; i++ {
		partials[i+1], value, err = wire.Bytes(value)
	}
	for i := range to {
		dst = wire.AppendBytes(dst, partials[predecessor(from, to, i)+1])
	}
	return dst, err
}

// predecessor returns the measure of the sorted layout from that to[i] goes on from, or -1. Those that
// are spelt alike keep their order, and one more of them starts as the first.
func predecessor(from, to []string, i int) int {
	first := slices.Index(from, to[i])
	same := first + i - slices.Index(to, to[i])
	if first >= 0 && same < len(from) && from[same] == to[i] {
		return same
	}
	return first
}

// totals adds up values by bucket and key.
type totals struct {
	*measures
	slotTable
}

func (t *totals) add(bucket int64, key, value []byte) {
	slot, _ := t.intern(bucket, key)
	t.queue(slot, value, t.len())
}

// drain gives each total to put, and empties the table.
func (t *totals) drain(put func(bucket int64, key, value []byte)) error {
	err := t.merge(t.len())
	for from := 0; from < t.len() && err == nil; from += runValues {
		to := min(from+runValues, t.len())
		t.encode(from, to)
		for slot := from; slot < to; slot++ {
			bucket, key := t.at(int32(slot))
			put(bucket, key, t.value(slot-from))
		}
	}
	t.reset()
	t.resize(0)
	return err
}
