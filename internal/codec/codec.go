// Package codec encodes Go values for shuffles, state and messages. A codec is
// compiled once per type into closures over field offsets, so that encoding a
// value needs no reflection, except inside maps and types that marshal themselves.
//
// Equal values have equal encodings: a map's entries are sorted, and a time is
// its instant and its zone. Unexported fields are included.
package codec

import (
	"fmt"
	"reflect"
	"sync"
	"unsafe"
)

// Codec encodes values of type T. It is safe for concurrent use.
type Codec[T any] struct{ *coder }

// For returns the codec of T, or says which part of T cannot be encoded.
func For[T any]() (Codec[T], error) { return cached[T](false) }

// ForKey is like For, but values that are equal as keys get the same encoding: all NaNs, 0 and -0, one instant in any zone,
// and values that a NormalizeKey method makes equal. Keys can then be compared and hashed as bytes.
func ForKey[T any]() (Codec[T], error) { return cached[T](true) }

// Plain reports whether == on a type agrees with comparing its [ForKey] encodings.
func Plain(t reflect.Type) bool {
	switch {
	case normalizes(t):
		return false
	case t.Kind() == reflect.Array:
		return Plain(t.Elem())
	case t.Kind() == reflect.Struct:
		for f := range t.Fields() {
			if !Plain(f.Type) {
				return false
			}
		}
		return true
	}
	return t.Kind() <= reflect.Uint64 || t.Kind() == reflect.String
}

// Must is For for the project's own types.
func Must[T any]() Codec[T] {
	c, err := For[T]()
	if err != nil {
		panic(err)
	}
	return c
}

// Append appends the encoding of *v to dst.
func (c Codec[T]) Append(dst []byte, v *T) []byte { return c.put(dst, unsafe.Pointer(v)) }

// Read replaces *v with the value at the front of src, and returns the rest.
// The value shares no memory with src or with the old *v.
func (c Codec[T]) Read(src []byte, v *T) ([]byte, error) { return c.get(src, unsafe.Pointer(v)) }

// Encode returns the encoding of v.
func (c Codec[T]) Encode(v T) []byte { return c.Append(nil, &v) }

// Decode returns the value that src encodes.
func (c Codec[T]) Decode(src []byte) (T, error) {
	var v T
	rest, err := c.Read(src, &v)
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("%d bytes follow the encoded %T", len(rest), v)
	}
	return v, err
}

// Shape describes the encoding of T. Stored values are safe to read with any
// type of the same shape: it has field names, but no type names.
func (c Codec[T]) Shape() string { return c.shape }

type coder struct {
	shape string
	put   func(dst []byte, p unsafe.Pointer) []byte
	get   func(src []byte, p unsafe.Pointer) ([]byte, error)
}

type cacheKey struct {
	t   reflect.Type
	key bool
}

var cache sync.Map // cacheKey to *coder

func cached[T any](key bool) (Codec[T], error) {
	c, err := coderOf(reflect.TypeFor[T](), key)
	return Codec[T]{c}, err
}

func coderOf(t reflect.Type, key bool) (*coder, error) {
	if c, ok := cache.Load(cacheKey{t, key}); ok {
		return c.(*coder), nil
	}
	c, err := (&compiler{key: key, seen: map[reflect.Type]*coder{}}).compile(t)
	if err != nil {
		return nil, fmt.Errorf("type %s cannot be encoded: %w", t, err)
	}
	cache.Store(cacheKey{t, key}, c)
	return c, nil
}
