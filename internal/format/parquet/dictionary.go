package parquet

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/internal/prefetch"
	"github.com/streamd/streamd/record"
)

// A dictionary is full once its plain values take so many bytes. A larger dictionary of numbers would
// cost more time than compressing them does, and save little room.
const fullOfStrings, fullOfNumbers = 8 << 20, 1 << 20

// dictionary gives codes to the distinct values of a column chunk, from 0 in the order they come.
// Its values lie in a vector, from which they are written, so its table holds only their codes.
type dictionary struct {
	values *record.Vector
	slots  []uint32 // open addressing; ten bits of the hash, then the code plus one
	seed   uint64
	full   int

	// These count all the values that it has encoded, and the bytes that they would take as plain values.
	coded, codedBytes int
}

const (
	codeBits = 22 // enough for a full dictionary and one more page
	codeMask = 1<<codeBits - 1
	// runValues are looked up together, a step at a time, so that their misses of the processor's cache overlap.
	runValues = 256
)

func newDictionary(t record.Type) *dictionary {
	d := &dictionary{values: record.NewVector(t), seed: rand.Uint64(), full: fullOfNumbers}
	if t.Layout() == record.InBytes {
		d.full = fullOfStrings
	}
	return d
}

func (d *dictionary) reset() {
	d.values.Reset()
	clear(d.slots)
	d.coded, d.codedBytes = 0, 0
}

// memory returns about how many bytes it needs.
func (d *dictionary) memory() int {
	const perValue = 24 // a number or an offset, and its slots
	return len(d.values.Data) + perValue*d.values.Len()
}

// wordsOf returns the bits of a vector's integers or floats.
func wordsOf(v *record.Vector) []uint64 {
	if v.Layout == record.InFloats {
		return unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(v.Floats))), len(v.Floats))
	}
	return unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(v.Ints))), len(v.Ints))
}

// hash fills hashes with those of the values from some row on.
func (d *dictionary) hash(hashes []uint64, v *record.Vector, from int) {
	if v.Layout == record.InBytes {
		for i := range hashes {
			hashes[i] = xxh3.Hash(v.Bytes(from + i))
		}
	} else {
		copy(hashes, wordsOf(v)[from:])
	}
	for i, x := range hashes {
		high, low := bits.Mul64(x^d.seed, 0x9e3779b97f4a7c15)
		hashes[i] = high ^ low
	}
}

func tagOf(hash uint64) uint32 { return uint32(hash>>32) << codeBits }

// encode returns the codes of some values, in the memory of codes.
func (d *dictionary) encode(codes []int32, v *record.Vector, plainBytes int) []int32 {
	var hashes [runValues]uint64
	codes = slices.Grow(codes[:0], v.Len())[:v.Len()]
	for from := 0; from < len(codes); from += runValues {
		run := codes[from:min(from+runValues, len(codes))]
		d.makeRoom(len(run))
		d.hash(hashes[:len(run)], v, from)
		d.guess(run, hashes[:len(run)])
		if v.Layout == record.InBytes {
			d.confirmStrings(run, &hashes, v, from)
		} else {
			d.confirmWords(run, &hashes, v, from)
		}
	}
	d.coded, d.codedBytes = d.coded+len(codes), d.codedBytes+plainBytes
	return codes
}

// firstSlot returns where the search for a hash starts. It is even, so that the second slot is in the same cache line.
func (d *dictionary) firstSlot(hash uint64) uint64 { return hash & uint64(len(d.slots)-2) }

// guess sets each code to the one in the first or second slot of its hash, if either slot has the
// hash's tag. Otherwise it sets a code that no value has.
func (d *dictionary) guess(codes []int32, hashes []uint64) {
	for i, hash := range hashes {
		codes[i] = int32(d.firstSlot(hash))
	}
	slots := d.slots
	prefetch.Elements(slots, codes)
	for i, first := range codes {
		tag := tagOf(hashes[i])
		codes[i] = int32(min(slots[first]^tag-1, slots[first+1]^tag-1, codeMask))
	}
}

func (d *dictionary) confirmWords(codes []int32, hashes *[runValues]uint64, v *record.Vector, from int) {
	words, known := wordsOf(v)[from:], wordsOf(d.values)
	prefetch.Elements(known, codes)
	for i, code := range codes {
		if int(code) < len(known) && known[code] == words[i] {
			continue
		}
		var isNew bool
		codes[i], isNew = d.find(hashes[i], len(known), func(code int32) bool { return known[code] == words[i] })
		if !isNew {
			continue
		}
		if v.Layout == record.InFloats {
			d.values.Floats = append(d.values.Floats, v.Floats[from+i])
		} else {
			d.values.Ints = append(d.values.Ints, v.Ints[from+i])
		}
		known = wordsOf(d.values)
	}
}

func (d *dictionary) confirmStrings(codes []int32, hashes *[runValues]uint64, v *record.Vector, from int) {
	known := d.values
	prefetchStrings(known, codes)
	for i, code := range codes {
		text, count := v.Bytes(from+i), len(known.Offsets)-1
		if int(code) < count && string(known.Bytes(int(code))) == string(text) {
			continue
		}
		var isNew bool
		codes[i], isNew = d.find(hashes[i], count, func(code int32) bool { return string(known.Bytes(int(code))) == string(text) })
		if isNew {
			if len(text) > cap(known.Data)-len(known.Data) {
				known.Data = slices.Grow(known.Data, max(len(text), len(known.Data))) // append would grow it by only a quarter
			}
			known.AppendPadded(text)
		}
	}
}

// prefetchStrings prefetches the first and the last byte of the strings with some codes. A code that no string has does no harm.
func prefetchStrings(v *record.Vector, codes []int32) {
	prefetch.Elements(v.Offsets, codes)
	var edges [2 * runValues]int32
	last := len(v.Offsets) - 1
	for i, code := range codes {
		edges[2*i], edges[2*i+1] = v.Offsets[min(int(code), last)], v.Offsets[min(int(code)+1, last)]-1
	}
	prefetch.Elements(v.Data, edges[:2*len(codes)])
}

// find returns the code of the value with a hash. If none is the same, it takes a slot for the next code.
func (d *dictionary) find(hash uint64, next int, same func(code int32) bool) (code int32, isNew bool) {
	mask, tag := uint64(len(d.slots)-1), tagOf(hash)
	for at := d.firstSlot(hash); ; at = (at + 1) & mask {
		switch slot := d.slots[at]; {
		case slot == 0:
			d.slots[at] = tag | uint32(next+1)
			return int32(next), true
		case slot&^codeMask == tag && same(int32(slot&codeMask)-1):
			return int32(slot&codeMask) - 1, false
		}
	}
}

// makeRoom keeps more than half of the slots free, even after so many new values.
func (d *dictionary) makeRoom(more int) {
	count := d.values.Len()
	if 2*(count+more) < len(d.slots) {
		return
	}
	d.slots = make([]uint32, 1<<bits.Len(uint(4*(count+more))))
	var hashes [runValues]uint64
	for from := 0; from < count; from += runValues {
		run := hashes[:min(runValues, count-from)]
		d.hash(run, d.values, from)
		mask := uint64(len(d.slots) - 1)
		for i, hash := range run {
			at := d.firstSlot(hash)
			for d.slots[at] != 0 {
				at = (at + 1) & mask
			}
			d.slots[at] = tagOf(hash) | uint32(from+i+1)
		}
	}
}

// pays reports whether the dictionary saves room: whether the codes take less than half the bytes of the repeated
// values, which compression might have halved. It is given the plain size of the distinct values.
func (d *dictionary) pays(plainBytes int) bool {
	return d.coded*bits.Len(uint(d.values.Len()))/8 < (d.codedBytes-plainBytes)/2
}

// mayPay reports whether the values repeat as often as if they were drawn at random from a full dictionary.
// Of n such draws from N values, about n²/2N are repeats.
func (d *dictionary) mayPay() bool {
	repeats := int64(d.coded - d.values.Len())
	return repeats >= int64(d.coded)*int64(d.codedBytes)/int64(2*d.full)
}
