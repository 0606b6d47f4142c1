package aggregate

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
)

// Mode gives the most frequent value. If several tie, side says whether it gives the least or the greatest.
func Mode(side Side) Accumulator { return &mode{side: side} }

type mode struct {
	cells[map[string]*int64] // by key
	side                     Side
	key                      []byte
}

func (m *mode) add(slot int32, key []byte, times int64) {
	if count := m.at[slot][string(key)]; count != nil {
		*count += times
		return
	}
	if m.at[slot] == nil {
		m.at[slot] = map[string]*int64{}
	}
	m.at[slot][string(key)] = new(times)
}

func (m *mode) Add(slots []int32, args []*record.Vector) error {
	for i, slot := range slots {
		if !args[0].IsNull(i) {
			m.key = keys.Append(m.key[:0], args[0], i)
			m.add(slot, m.key, 1)
		}
	}
	return nil
}

func (m *mode) Append(dst []byte, slot int32) []byte {
	for _, key := range slices.Sorted(maps.Keys(m.at[slot])) {
		dst = binary.AppendVarint(wire.AppendBytes(dst, []byte(key)), *m.at[slot][key])
	}
	return dst
}

func (m *mode) Merge(slots []int32, partials wire.List) error {
	var r reader
	for i, slot := range slots {
		for r.open(partials.At(i)); r.more(); {
			m.add(slot, r.bytes(), r.int())
		}
	}
	return r.err
}

func (m *mode) Result(out *record.Vector, slot int32) error {
	best, most := "", int64(0)
	for key, count := range m.at[slot] {
		if *count > most || *count == most && strings.Compare(key, best) == int(m.side) {
			best, most = key, *count
		}
	}
	if most == 0 {
		out.AppendNull()
	} else {
		keys.Decode(out, []byte(best))
	}
	return nil
}
