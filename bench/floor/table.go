package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"log"
	"math/bits"
	"os"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/internal/prefetch"
	"github.com/streamd/streamd/record"
)

// table is cheaper than any real state could be. Its size is known in advance, it knows a key by its hash
// alone, and it adds all of a row's values into one number.
type table struct {
	slots   []slot
	used    int
	changed []uint32 // the slots that the next checkpoint writes
	hashes  []uint64
}

type slot struct {
	hash uint64 // its lowest bit is set until the slot is saved
	sum  int64
}

func newTable(slotBits int) *table { return &table{slots: make([]slot, 1<<slotBits)} }

func (t *table) update(keys, values []*record.Vector, rows int) {
	if t.used+rows >= len(t.slots) {
		log.Fatal("the input has more keys than one of the usual size")
	}
	t.hashes = append(t.hashes[:0], make([]uint64, rows)...)
	for _, v := range keys {
		for row, hash := range t.hashes {
			t.hashes[row] = (bits.RotateLeft64(hash, 32) + wordOf(v, row) + 1) * 0x9e3779b97f4a7c15
		}
	}
	mask := uint64(len(t.slots) - 1)
	for _, hash := range t.hashes {
		prefetch.Slice(t.slots[hash>>32&mask:][:1])
	}
	for row, hash := range t.hashes {
		at := hash >> 32 & mask
		for t.slots[at].hash != 0 && t.slots[at].hash|1 != hash|1 {
			at = (at + 1) & mask
		}
		s := &t.slots[at]
		if s.hash == 0 {
			t.used++
		}
		if s.hash&1 == 0 {
			s.hash, t.changed = hash|1, append(t.changed, uint32(at))
		}
		for _, v := range values {
			if v.Layout == record.InInts {
				s.sum += v.Ints[row]
			}
		}
	}
}

func wordOf(v *record.Vector, row int) uint64 {
	if v.Layout == record.InInts {
		return uint64(v.Ints[row])
	}
	return xxh3.Hash(v.Bytes(row))
}

func (t *table) save(file *os.File) error {
	w := bufio.NewWriterSize(file, 128<<10)
	for _, at := range t.changed {
		s := &t.slots[at]
		s.hash &^= 1
		_, _ = w.Write(binary.AppendVarint(binary.LittleEndian.AppendUint64(w.AvailableBuffer(), s.hash), s.sum)) // Flush reports a failure
	}
	t.changed = t.changed[:0]
	return errors.Join(w.Flush(), file.Sync())
}
