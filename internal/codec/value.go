package codec

import (
	"reflect"
	"time"
)

// EncodeValue returns the encoding of an addressable value, or nil if it has none.
func EncodeValue(v reflect.Value) (encoded []byte) {
	c, err := coderOf(v.Type(), false)
	if err != nil {
		return nil
	}
	defer func() { _ = recover() }() // from a cycle of pointers, or a MarshalBinary that fails
	return c.put(nil, v.Addr().UnsafePointer())
}

// DecodeValue replaces an addressable value with the one that [EncodeValue] encoded.
func DecodeValue(src []byte, v reflect.Value) error {
	c, err := coderOf(v.Type(), false)
	if err == nil {
		_, err = c.get(src, v.Addr().UnsafePointer())
	}
	return err
}

// SharesMemory reports whether a change to a copy of a value of a type may show in the original.
func SharesMemory(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Func:
		return true
	case reflect.Array:
		return SharesMemory(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if t != reflect.TypeFor[time.Time]() && SharesMemory(f.Type) {
				return true
			}
		}
	}
	return false
}

// Copier returns a function that gives a value which shares no mutable memory with its argument. It is
// only for a type that can be encoded, and returns the values of any other as they are.
func Copier[T any]() func(T) T {
	c, err := For[T]()
	if err != nil || !SharesMemory(reflect.TypeFor[T]()) {
		return func(v T) T { return v }
	}
	return func(v T) T {
		_, err := c.Read(c.Append(make([]byte, 0, 64), &v), &v)
		if err != nil {
			panic(err) // from an UnmarshalBinary; it fails the task
		}
		return v
	}
}
