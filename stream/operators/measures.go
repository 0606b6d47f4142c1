package operators

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/streamd/streamd/internal/wire"
)

// measures converts between a group's accumulators and one value of the state. That value is each
// accumulator's partial result, preceded by its length.
type measures struct {
	accumulators []Accumulator
	encoded      wire.List

	// Values wait here, to be merged an accumulator at a time.
	slots  []int32
	queued wire.List

	rests, partials []wire.Extent // of the values that are being merged
	err             error         // the first that merging gave

	// If both are set, a failure names its key.
	explainer Explainer
	keyOf     func(slot int32) []byte
}

// Values are merged or encoded runValues at a time, or once they take runBytes. They stay in the first-level cache.
const runValues, runBytes = 128, 32 << 10

func newMeasures(accumulators []Accumulator) *measures { return &measures{accumulators: accumulators} }

func (m *measures) resize(n int) {
	for _, a := range m.accumulators {
		a.Resize(n)
	}
}

// encode encodes the values of the slots from one up to another. They replace the values of the previous call.
func (m *measures) encode(from, to int) {
	encoded, extents := m.encoded.Data[:0], slices.Grow(m.encoded.Extents[:0], to-from)[:to-from]
	for i := range extents {
		start := len(encoded)
		for _, a := range m.accumulators {
			at := len(encoded)
			encoded = a.Append(append(encoded, 0), int32(from+i))
			size := len(encoded) - at - 1
			if size < 0x80 {
				encoded[at] = byte(size)
			} else {
				encoded = slices.Replace(encoded, at, at+1, binary.AppendUvarint(nil, uint64(size))...)
			}
		}
		extents[i] = wire.Extent{From: uint32(start), To: uint32(len(encoded))}
	}
	m.encoded = wire.List{Data: slices.Grow(encoded, wire.Padding), Extents: extents}
}

// value returns the ith value of the last call of encode.
func (m *measures) value(i int) []byte { return m.encoded.At(i) }

// queue queues a value to be added to a slot by the next merge. There are n slots in all.
func (m *measures) queue(slot int32, value []byte, n int) {
	m.queued.Append(value)
	m.slots = append(m.slots, slot)
	if len(m.slots) == runValues || len(m.queued.Data) >= runBytes {
		_ = m.merge(n) // the next merge reports a failure
	}
}

// merge adds the queued values to their slots, of which there are n in all.
func (m *measures) merge(n int) error {
	m.resize(n)
	m.mergeAll(m.slots, m.queued)
	m.slots = m.slots[:0]
	m.queued.Reset()
	return m.err
}

// mergeAll adds each value to its slot at once, before any queued values. The slots must exist. The next merge returns any error.
func (m *measures) mergeAll(slots []int32, values wire.List) {
	if len(slots) == 0 || m.err != nil {
		return
	}
	m.rests = append(m.rests[:0], values.Extents...)
	m.partials = append(m.partials[:0], values.Extents...)
	for _, a := range m.accumulators {
		m.err = splitFirst(values.Data, m.rests, m.partials)
		if m.err == nil {
			m.err = a.Merge(slots, wire.List{Data: values.Data, Extents: m.partials})
		}
		if m.err == nil {
			continue
		}
		// A Set's error names a working slot of its own, from which the key cannot be found.
		if failed, ok := errors.AsType[SlotError](m.err); ok && !isSet(a) {
			m.err = m.explain(a, failed.Slot, failed.Err)
		}
		return
	}
}

func isSet(a Accumulator) bool {
	_, is := a.(Set)
	return is
}

func (m *measures) explain(failed Accumulator, slot int32, err error) error {
	if m.explainer == nil || m.keyOf == nil {
		return err
	}
	return m.explainer.Explain(failed, m.keyOf(slot), err)
}

// splitFirst takes the first partial result off each extent in rests, and puts its extent in partials.
func splitFirst(data []byte, rests, partials []wire.Extent) error {
	for i, rest := range rests {
		if rest.From >= rest.To {
			return wire.ErrTruncated
		}
		length, n := uint64(data[rest.From]), 1
		if length >= 0x80 {
			length, n = binary.Uvarint(rest.In(data))
		}
		from := rest.From + uint32(n)
		if n <= 0 || length > uint64(rest.To-from) {
			return wire.ErrTruncated
		}
		partials[i], rests[i].From = wire.Extent{From: from, To: from + uint32(length)}, from+uint32(length)
	}
	return nil
}

// convertValue appends a value that was stored for the measures from, converted for the measures to.
func convertValue(dst, value []byte, from, to []string) (_ []byte, err error) {
	partials := make([][]byte, len(from)+1) // the first, for a new measure, is empty
	for i := 0; i < len(from) && err == nil; i++ {
		partials[i+1], value, err = wire.Bytes(value)
	}
	for i := range to {
		dst = wire.AppendBytes(dst, partials[predecessor(from, to, i)+1])
	}
	return dst, err
}

// predecessor returns the position in from of the measure whose stored values to[i] takes over, or -1. Both layouts are sorted.
// Measures with the same text are paired in order, and any extra one in to starts from the first of them.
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
