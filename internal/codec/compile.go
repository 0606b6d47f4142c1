package codec

import (
	"bytes"
	"encoding"
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/streamd/streamd/internal/wire"
)

type compiler struct {
	key      bool
	instants bool // times lose their zones
	seen     map[reflect.Type]*coder

	depth  int // how many times a recursive type has contained itself
	mu     sync.Mutex
	deeper *compiler
}

func (c *compiler) compile(t reflect.Type) (*coder, error) {
	if known, ok := c.seen[t]; ok {
		return known, nil
	}
	c.seen[t] = c.nested(t)
	built, err := c.build(t)
	if c.key && normalizes(t) {
		built = normalized(t, built)
	}
	c.seen[t] = &built
	return &built, err
}

// maxDepth ends a cycle of pointers before it overflows the stack, which would end the process.
const maxDepth = 100_000

// nested returns the coder of a type within itself. Each level is compiled when a value first reaches it.
func (c *compiler) nested(t reflect.Type) *coder {
	tooDeep := func() error { return fmt.Errorf("a %s is nested over %d deep, or points back to itself", t, maxDepth) }
	level := sync.OnceValue(func() *coder {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.deeper == nil {
			c.deeper = &compiler{key: c.key, instants: c.instants, seen: map[reflect.Type]*coder{}, depth: c.depth + 1}
		}
		next, _ := c.deeper.compile(t) // cannot fail, since the same type compiled at this level
		return next
	})
	return &coder{"recursive",
		func(dst []byte, p unsafe.Pointer) []byte {
			if c.depth == maxDepth {
				panic(tooDeep()) // fails the task
			}
			return level().put(dst, p)
		},
		func(src []byte, p unsafe.Pointer) ([]byte, error) {
			if c.depth == maxDepth {
				return nil, tooDeep()
			}
			return level().get(src, p)
		}}
}

type normalizer interface{ NormalizeKey() }

func normalizes(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[normalizer]())
}

// normalized encodes a copy of each value, after its NormalizeKey.
func normalized(t reflect.Type, plain coder) coder {
	return coder{plain.shape, func(dst []byte, p unsafe.Pointer) []byte {
		key := reflect.New(t)
		key.Elem().Set(reflect.NewAt(t, p).Elem())
		key.Interface().(normalizer).NormalizeKey()
		return plain.put(dst, key.UnsafePointer())
	}, plain.get}
}

type marshaler interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

func (c *compiler) build(t reflect.Type) (coder, error) {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return timeCoder(c.key || c.instants), nil
	case marshalsItself(t):
		return marshaled(t), nil
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return c.keepingEmpty(byteSlice), nil
	}
	if scalar, ok := scalarOf(t.Kind(), c.key); ok {
		return scalar, nil
	}
	switch t.Kind() {
	case reflect.Struct:
		return c.structOf(t)
	case reflect.Array, reflect.Slice, reflect.Pointer, reflect.Map:
	default:
		return coder{}, fmt.Errorf("%s is a %s; use a concrete type, or give the type that holds it MarshalBinary and UnmarshalBinary", t, t.Kind())
	}
	elem, err := c.compile(t.Elem())
	if err != nil {
		return coder{}, err
	}
	switch t.Kind() {
	case reflect.Array:
		return arrayOf(t, elem), nil
	case reflect.Slice:
		return c.keepingEmpty(sliceOf(t, elem)), nil
	case reflect.Pointer:
		return pointerTo(t, elem), nil
	default:
		// Go compares a time's zone by its address, so one that is read back would be another key.
		keys := &compiler{key: c.key, instants: true, seen: map[reflect.Type]*coder{}, depth: c.depth}
		if c.instants {
			keys = c
		}
		key, err := keys.compile(t.Key())
		return mapOf(t, key, elem), err
	}
}

// marshalsItself reports whether a type has MarshalBinary and UnmarshalBinary. It is false for a struct that may only have
// inherited them from an embedded field, since those methods would drop the struct's other fields.
func marshalsItself(t reflect.Type) bool {
	marshals := func(t reflect.Type) bool {
		want := reflect.TypeFor[marshaler]()
		return t.Implements(want) || reflect.PointerTo(t).Implements(want)
	}
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			if f.Anonymous && marshals(f.Type) {
				return false
			}
		}
	}
	return t.Kind() != reflect.Pointer && t.Kind() != reflect.Interface && marshals(t)
}

func marshaled(t reflect.Type) coder {
	at := func(p unsafe.Pointer) marshaler { return reflect.NewAt(t, p).Interface().(marshaler) }
	return coder{"binary " + t.Name(),
		func(dst []byte, p unsafe.Pointer) []byte {
			b, err := at(p).MarshalBinary()
			if err != nil {
				panic(fmt.Errorf("encoding a %s: %w", t, err)) // fails the task
			}
			return wire.AppendBytes(dst, b)
		},
		func(src []byte, p unsafe.Pointer) ([]byte, error) {
			b, rest, err := wire.Bytes(src)
			if err != nil {
				return nil, err
			}
			reflect.NewAt(t, p).Elem().SetZero()
			return rest, at(p).UnmarshalBinary(b)
		}}
}

func (c *compiler) structOf(t reflect.Type) (coder, error) {
	type field struct {
		*coder
		offset uintptr
	}
	var fields []field
	var shapes []string
	for f := range t.Fields() {
		fc, err := c.compile(f.Type)
		if err != nil {
			return coder{}, fmt.Errorf("field %s: %w", f.Name, err)
		}
		fields = append(fields, field{fc, f.Offset})
		shapes = append(shapes, f.Name+" "+fc.shape)
	}
	return coder{"{" + strings.Join(shapes, ", ") + "}",
		func(dst []byte, p unsafe.Pointer) []byte {
			for _, f := range fields {
				dst = f.put(dst, unsafe.Add(p, f.offset))
			}
			return dst
		},
		func(src []byte, p unsafe.Pointer) (_ []byte, err error) {
			for _, f := range fields {
				src, err = f.get(src, unsafe.Add(p, f.offset))
				if err != nil {
					return nil, err
				}
			}
			return src, nil
		}}, nil
}

func (c *coder) putAll(dst []byte, p unsafe.Pointer, n int, size uintptr) []byte {
	for i := range uintptr(n) {
		dst = c.put(dst, unsafe.Add(p, i*size))
	}
	return dst
}

func (c *coder) getAll(src []byte, p unsafe.Pointer, n int, size uintptr) (_ []byte, err error) {
	for i := uintptr(0); i < uintptr(n) && size > 0 && err == nil; i++ {
		src, err = c.get(src, unsafe.Add(p, i*size))
	}
	return src, err
}

func arrayOf(t reflect.Type, elem *coder) coder {
	n, size := t.Len(), t.Elem().Size()
	return coder{fmt.Sprintf("[%d]%s", n, elem.shape),
		func(dst []byte, p unsafe.Pointer) []byte { return elem.putAll(dst, p, n, size) },
		func(src []byte, p unsafe.Pointer) ([]byte, error) { return elem.getAll(src, p, n, size) }}
}

// count reads how many values follow. Each value of nonzero size takes at least a byte, so count refuses more values
// than there are bytes left. That bounds what damaged input can make the caller allocate.
func count(src []byte, size uintptr) (int, []byte, error) {
	n, rest, err := wire.Uint(src)
	if err != nil || int(n) < 0 || size > 0 && int(n) > len(rest) {
		return 0, nil, wire.ErrTruncated
	}
	return int(n), rest, nil
}

func sliceOf(t reflect.Type, elem *coder) coder {
	size := t.Elem().Size()
	return coder{"[]" + elem.shape,
		func(dst []byte, p unsafe.Pointer) []byte {
			s := *(*[]struct{})(p) // all slices have the same header
			return elem.putAll(binary.AppendUvarint(dst, uint64(len(s))), unsafe.Pointer(unsafe.SliceData(s)), len(s), size)
		},
		func(src []byte, p unsafe.Pointer) ([]byte, error) {
			n, src, err := count(src, size)
			*(*[]struct{})(p) = nil
			if n == 0 {
				return src, err
			}
			s := reflect.NewAt(t, p).Elem()
			s.Grow(n)
			s.SetLen(n)
			return elem.getAll(src, s.UnsafePointer(), n, size)
		}}
}

func pointerTo(t reflect.Type, elem *coder) coder {
	return coder{"*" + elem.shape,
		func(dst []byte, p unsafe.Pointer) []byte {
			if target := *(*unsafe.Pointer)(p); target != nil {
				return elem.put(append(dst, 1), target)
			}
			return append(dst, 0)
		},
		func(src []byte, p unsafe.Pointer) ([]byte, error) {
			present, src, err := wire.Uint(src)
			*(*unsafe.Pointer)(p) = nil
			if present == 0 {
				return src, err
			}
			target := reflect.New(t.Elem()).UnsafePointer()
			*(*unsafe.Pointer)(p) = target
			return elem.get(src, target)
		}}
}

func mapOf(t reflect.Type, key, elem *coder) coder {
	return coder{"map[" + key.shape + "]" + elem.shape,
		func(dst []byte, p unsafe.Pointer) []byte {
			m, k, v := reflect.NewAt(t, p).Elem(), reflect.New(t.Key()), reflect.New(t.Elem())
			entries := make([][]byte, 0, m.Len())
			for it := m.MapRange(); it.Next(); {
				k.Elem().SetIterKey(it)
				v.Elem().SetIterValue(it)
				entries = append(entries, elem.put(key.put(nil, k.UnsafePointer()), v.UnsafePointer()))
			}
			slices.SortFunc(entries, bytes.Compare)
			dst = binary.AppendUvarint(dst, uint64(len(entries)))
			for _, e := range entries {
				dst = append(dst, e...)
			}
			return dst
		},
		func(src []byte, p unsafe.Pointer) ([]byte, error) {
			n, src, err := count(src, 1)
			m, k, v := reflect.MakeMapWithSize(t, n), reflect.New(t.Key()), reflect.New(t.Elem())
			for ; n > 0 && err == nil; n-- {
				src, err = key.get(src, k.UnsafePointer())
				if err == nil {
					src, err = elem.get(src, v.UnsafePointer())
					m.SetMapIndex(k.Elem(), v.Elem())
				}
			}
			reflect.NewAt(t, p).Elem().Set(m)
			return src, err
		}}
}
