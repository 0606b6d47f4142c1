package state

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// A filter is a Bloom filter in which each key sets five bits of one word, so a test misses the
// processor's cache once. About one absent key in 250 passes.
type filter []byte

const filterBitsPerKey = 16

// fingerprint combines a key's hash with its bucket, into the value that a filter holds.
func fingerprint(bucket int64, hash uint64) uint64 {
	high, low := bits.Mul64(hash^uint64(bucket)*0x9e3779b97f4a7c15, 0xd6e8feb86659fd93)
	return high ^ low
}

func newFilter(f filter, fingerprints []uint64) filter {
	size := 8 * (len(fingerprints)*filterBitsPerKey/64 + 1)
	f = slices.Grow(f[:0], size)[:size]
	clear(f)
	for _, x := range fingerprints {
		word := f.word(x)
		binary.LittleEndian.PutUint64(word, binary.LittleEndian.Uint64(word)|bitsOf(x))
	}
	return f
}

// offset returns where a fingerprint's word starts.
func (f filter) offset(x uint64) uint64 { return 8 * ((x >> 32) * uint64(len(f)/8) >> 32) }

func (f filter) word(x uint64) []byte { return f[f.offset(x):] }

// bitsOf returns the five bits that a fingerprint sets in its word.
func bitsOf(x uint64) uint64 {
	return 1<<(x&63) | 1<<(x>>6&63) | 1<<(x>>12&63) | 1<<(x>>18&63) | 1<<(x>>24&63)
}

// mayHave tests a fingerprint x, given set = bitsOf(x). A nil filter, which has not been read from its file, may have anything.
func (f filter) mayHave(x, set uint64) bool {
	return f == nil || binary.LittleEndian.Uint64(f.word(x))&set == set
}
