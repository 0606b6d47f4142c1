package rdd

import (
	"bytes"
	"reflect"
	"unsafe"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/internal/spill"
)

// Pair is a row with a key. Keys are equal if their values are: all NaNs are one key, times
// are compared as instants, and pointers by what they point to.
type Pair[K comparable, V any] struct {
	Key   K
	Value V
}

// KV returns a pair, without its types being spelt out.
func KV[K comparable, V any](key K, value V) Pair[K, V] { return Pair[K, V]{key, value} }

// keyer hashes and compares keys, the same way in every process. It has scratch buffers, so each
// goroutine needs its own copy, taken before the keyer is first used.
type keyer[K comparable] struct {
	kind      keyKind
	rows      codec.Rows[K]
	canonical codec.Codec[K]
	a, b      []byte
}

type keyKind uint8

const (
	wordKey      keyKind = iota // an integer of eight bytes
	halfWordKey                 // an integer of four bytes
	stringKey                   // a string, or a named string type
	plainKey                    // any other type for which == is right
	canonicalKey                // compared by its encoding
)

func newKeyer[K comparable]() (k keyer[K], err error) {
	k.rows, err = codec.RowsOf[K]()
	if err == nil {
		k.canonical, err = codec.ForKey[K]()
	}
	switch t := reflect.TypeFor[K](); {
	case !codec.Plain(t):
		k.kind = canonicalKey
	case t.Kind() == reflect.String:
		k.kind = stringKey
	case t.Kind() <= reflect.Uint64 && t.Size() == 8:
		k.kind = wordKey
	case t.Kind() <= reflect.Uint64 && t.Size() == 4:
		k.kind = halfWordKey
	default:
		k.kind = plainKey
	}
	return k, err
}

func (k *keyer[K]) hash(key *K) uint64 {
	switch k.kind {
	case wordKey:
		return spill.Mix(*(*uint64)(unsafe.Pointer(key)))
	case halfWordKey:
		return spill.Mix(uint64(*(*uint32)(unsafe.Pointer(key))))
	case stringKey:
		return xxh3.HashString(*(*string)(unsafe.Pointer(key)))
	case plainKey:
		k.a = k.rows.Append(k.a[:0], key)
	default:
		k.a = k.canonical.Append(k.a[:0], key)
	}
	return xxh3.Hash(k.a)
}

// hashAll appends the hash of each row's key. It inlines hash for the two commonest kinds of key.
func hashAll[K comparable, V any](k *keyer[K], hashes []uint64, rows []Pair[K, V]) []uint64 {
	for i := range rows {
		switch key := &rows[i].Key; k.kind {
		case wordKey:
			hashes = append(hashes, spill.Mix(*(*uint64)(unsafe.Pointer(key))))
		case stringKey:
			hashes = append(hashes, xxh3.HashString(*(*string)(unsafe.Pointer(key))))
		default:
			hashes = append(hashes, k.hash(key))
		}
	}
	return hashes
}

func (k *keyer[K]) equal(a, b *K) bool {
	if k.kind != canonicalKey {
		return *a == *b
	}
	k.a, k.b = k.canonical.Append(k.a[:0], a), k.canonical.Append(k.b[:0], b)
	return bytes.Equal(k.a, k.b)
}

// keyerFor returns the keyer of r's keys. If they cannot be encoded, r's actions fail.
func keyerFor[K comparable, V any](r *RDD[Pair[K, V]]) keyer[K] {
	k, err := newKeyer[K]()
	if err != nil {
		r.fail("%w", err)
	}
	return k
}
