package protobuf

import (
	"bytes"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/record"
)

// mapEnder ends each map that is appended to a vector. If several entries have the same key it keeps the last, as Protobuf requires.
type mapEnder struct {
	v      *record.Vector
	hashes []uint64
	text   []byte
}

func (e *mapEnder) end() error {
	keys := e.v.Children[0]
	from, to := int(e.v.Offsets[len(e.v.Offsets)-1]), keys.Len()
	if to-from > 1 && e.mayRepeat(from, to) {
		e.keepLast(from, to)
	}
	e.v.EndList()
	return nil
}

// key returns bytes that are equal for equal keys. They are valid until the next call.
func (e *mapEnder) key(row int) []byte {
	keys := e.v.Children[0]
	if keys.Layout == record.InBytes {
		return keys.Bytes(row)
	}
	e.text = record.AppendText(e.text[:0], keys, row)
	return e.text
}

func (e *mapEnder) mayRepeat(from, to int) bool {
	const few = 6
	if keys := e.v.Children[0]; keys.Layout == record.InBytes && to-from <= few {
		for i := from + 1; i < to; i++ {
			for j := from; j < i; j++ {
				if bytes.Equal(keys.Bytes(i), keys.Bytes(j)) {
					return true
				}
			}
		}
		return false
	}
	e.hashes = e.hashes[:0]
	for row := from; row < to; row++ {
		e.hashes = append(e.hashes, xxh3.Hash(e.key(row)))
	}
	slices.Sort(e.hashes)
	return len(slices.Compact(e.hashes)) < to-from
}

func (e *mapEnder) keepLast(from, to int) {
	last := map[string]int{}
	for row := from; row < to; row++ {
		last[string(e.key(row))] = row
	}
	var kept []int32
	for row := from; row < to; row++ {
		if last[string(e.key(row))] == row {
			kept = append(kept, int32(row))
		}
	}
	for _, part := range e.v.Children {
		entries := record.NewVector(part.Type)
		entries.AppendRows(part, kept)
		part.Truncate(from)
		part.AppendRange(entries, 0, len(kept))
	}
}
