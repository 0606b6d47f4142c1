package codec

import (
	"encoding/binary"
	"math"
	"reflect"
	"unsafe"

	"github.com/streamd/streamd/internal/wire"
)

func scalarOf(kind reflect.Kind, key bool) (coder, bool) {
	var c coder
	switch kind {
	case reflect.Bool, reflect.Uint8:
		c = unsigned[uint8]()
	case reflect.Uint16:
		c = unsigned[uint16]()
	case reflect.Uint32:
		c = unsigned[uint32]()
	case reflect.Uint64:
		c = unsigned[uint64]()
	case reflect.Uint:
		c = unsigned[uint]()
	case reflect.Int8:
		c = signed[int8]()
	case reflect.Int16:
		c = signed[int16]()
	case reflect.Int32:
		c = signed[int32]()
	case reflect.Int64:
		c = signed[int64]()
	case reflect.Int:
		c = signed[int]()
	case reflect.Float32:
		c = float[float32](key)
	case reflect.Float64:
		c = float[float64](key)
	case reflect.String:
		c = text
	default:
		return c, false
	}
	c.shape = kind.String()
	return c, true
}

func unsigned[T uint8 | uint16 | uint32 | uint64 | uint]() coder {
	return coder{
		put: func(dst []byte, p unsafe.Pointer) []byte { return binary.AppendUvarint(dst, uint64(*(*T)(p))) },
		get: func(src []byte, p unsafe.Pointer) ([]byte, error) {
			v, rest, err := wire.Uint(src)
			*(*T)(p) = T(v)
			return rest, err
		}}
}

func signed[T int8 | int16 | int32 | int64 | int]() coder {
	return coder{
		put: func(dst []byte, p unsafe.Pointer) []byte { return binary.AppendVarint(dst, int64(*(*T)(p))) },
		get: func(src []byte, p unsafe.Pointer) ([]byte, error) {
			v, rest, err := wire.Int(src)
			*(*T)(p) = T(v)
			return rest, err
		}}
}

func float[T float32 | float64](key bool) coder {
	return coder{
		put: func(dst []byte, p unsafe.Pointer) []byte {
			v := float64(*(*T)(p))
			if key && v == 0 {
				v = 0
			} else if key && math.IsNaN(v) {
				v = math.NaN()
			}
			return binary.LittleEndian.AppendUint64(dst, math.Float64bits(v))
		},
		get: func(src []byte, p unsafe.Pointer) ([]byte, error) {
			if len(src) < 8 {
				return nil, wire.ErrTruncated
			}
			*(*T)(p) = T(math.Float64frombits(binary.LittleEndian.Uint64(src)))
			return src[8:], nil
		}}
}

var text = coder{
	put: func(dst []byte, p unsafe.Pointer) []byte { return wire.AppendBytes(dst, *(*string)(p)) },
	get: func(src []byte, p unsafe.Pointer) ([]byte, error) {
		b, rest, err := wire.Bytes(src)
		*(*string)(p) = string(b)
		return rest, err
	}}

var byteSlice = coder{"bytes",
	func(dst []byte, p unsafe.Pointer) []byte { return wire.AppendBytes(dst, *(*[]byte)(p)) },
	func(src []byte, p unsafe.Pointer) ([]byte, error) {
		b, rest, err := wire.Bytes(src)
		*(*[]byte)(p) = append([]byte(nil), b...)
		return rest, err
	}}
