package state

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
)

// arena holds a table's cells end to end, in pages, so that growing copies little.
type arena struct {
	full       [][]byte
	last       []byte // the page being filled; most tables have no other
	used, held int64  // the sum of the pages' lengths, and the sum of their capacities
}

const (
	pageBytes = 16 << 10
	cellAlign = 4
	pageCells = pageBytes / cellAlign
)

// A place says where a cell starts: its page, then its offset in units of cellAlign.
type place = uint32

// cell is the bytes of a page from the start of one key on:
//
//	flags | key's length | value's length | room for the value | key | value
//
// The first four take a byte each, or four bytes each if the cell is wide.
type cell []byte

// These are the flags of a cell.
const (
	wide    = 1 << iota
	deleted // the key has no value
	moved   // the value outgrew its room, and a later cell has it
	used    // the cell has been read since it was added, or since the last eviction
)

// split returns the key, and the value with its room as its capacity.
func (c cell) split() (key, value []byte) {
	if c[0]&wide != 0 {
		return c.splitWide()
	}
	end := 4 + int(c[1])
	return c[4:end], c[end : end+int(c[2]) : end+int(c[3])]
}

func (c cell) splitWide() (key, value []byte) {
	field := func(i int) int { return int(binary.LittleEndian.Uint32(c[4*i:])) }
	end := 16 + field(1)
	return c[16:end], c[end : end+field(2) : end+field(3)]
}

func (c cell) setLength(n int) {
	if c[0]&wide != 0 {
		binary.LittleEndian.PutUint32(c[8:], uint32(n))
	} else {
		c[2] = byte(n)
	}
}

func (a *arena) page(i int) []byte {
	if i < len(a.full) {
		return a.full[i]
	}
	return a.last
}

func (a *arena) at(p place) cell { return a.page(int(p / pageCells))[p%pageCells*cellAlign:] }

// add appends a cell with room for a value of at least so many bytes.
func (a *arena) add(flags byte, key, value []byte, room int) place {
	header := 4
	room += -(len(key) + room) & (cellAlign - 1)
	if len(key)|room > math.MaxUint8 {
		header = 16
	}
	p, c := a.reserve(header + len(key) + room)
	if header == 4 {
		c[0], c[1], c[2], c[3] = flags, byte(len(key)), byte(len(value)), byte(room)
	} else {
		for i, field := range [...]int{int(flags | wide), len(key), len(value), room} {
			binary.LittleEndian.PutUint32(c[4*i:], uint32(field))
		}
	}
	copy(c[header+copy(c[header:], key):], value)
	return p
}

func (a *arena) reserve(size int) (place, cell) {
	if len(a.last)+size > cap(a.last) {
		a.grow(size)
	}
	start := len(a.last)
	a.last, a.used = a.last[:start+size], a.used+int64(size)
	return place(len(a.full)*pageCells + start/cellAlign), a.last[start:]
}

// grow makes room for a cell. The first page starts small, and a cell larger than a page has its own.
func (a *arena) grow(size int) {
	old := a.last
	switch {
	case len(old) == 0 || len(old)+size <= pageBytes:
		a.last = append(make([]byte, 0, max(len(old)+size, min(2*len(old), pageBytes))), old...)
		a.held += int64(cap(a.last) - cap(old))
		return
	case len(a.full)+1 == math.MaxInt32/pageCells || size > math.MaxInt32:
		panic("one of the 256 key groups has more than 8 GiB of state in memory, or a value of more than 2 GiB")
	case 4*len(old) < 3*cap(old):
		old = bytes.Clone(old)
	}
	a.held += int64(cap(old) - cap(a.last) + max(size, pageBytes))
	a.full, a.last = append(a.full, old), make([]byte, 0, max(size, pageBytes))
}

// cells yields every cell, in the order they were added.
func (a *arena) cells() iter.Seq2[place, cell] {
	return func(yield func(place, cell) bool) {
		for i := range len(a.full) + 1 {
			for page, start := a.page(i), 0; start < len(page); {
				c := cell(page[start:])
				if !yield(place(i*pageCells+start/cellAlign), c) {
					return
				}
				key, value := c.split()
				start += cap(c) - cap(key) + len(key) + cap(value)
			}
		}
	}
}
