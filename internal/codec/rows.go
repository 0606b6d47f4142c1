package codec

import (
	"encoding/binary"
	"reflect"
	"slices"
	"sync"
	"unsafe"

	"github.com/streamd/streamd/internal/wire"
)

// Rows encodes many values of type T, back to back, for the same binary to read.
// It is several times as fast as a [Codec], and its bytes must not outlive the run:
// numbers are copied as they lie in memory. Equal values have equal encodings.
type Rows[T any] struct{ *layout }

// RowsOf returns the row encoding of T, or says which part of T cannot be encoded.
func RowsOf[T any]() (Rows[T], error) {
	t := reflect.TypeFor[T]()
	if l, ok := layouts.Load(t); ok {
		return Rows[T]{l.(*layout)}, nil
	}
	if _, err := For[T](); err != nil {
		return Rows[T]{}, err
	}
	l := (&planner{&compiler{seen: map[reflect.Type]*coder{}}, map[reflect.Type]*layout{}}).plan(t)
	layouts.Store(t, l)
	return Rows[T]{l}, nil
}

var layouts sync.Map // reflect.Type to *layout

// Fixed reports whether a T refers to no other memory.
func (r Rows[T]) Fixed() bool { return r.fixed }

// Borrows reports whether the rows that Read gives may refer to its src.
func (r Rows[T]) Borrows() bool {
	return slices.ContainsFunc(r.steps, func(s step) bool {
		return s.kind == stringStep || s.kind == otherStep || s.kind == sliceStep && !s.elem.fixed
	})
}

// Append appends the encoding of *v to dst.
func (r Rows[T]) Append(dst []byte, v *T) []byte {
	if r.flat {
		return append(dst, unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v))...)
	}
	return r.put(dst, unsafe.Pointer(v))
}

// Fill appends rows from the front of src until dst has size bytes, and returns the others.
func (r Rows[T]) Fill(dst []byte, size int, src []T) (filled []byte, rest []T) {
	if r.flat && len(dst) < size {
		n := min(len(src), (size-len(dst)-1)/int(r.size)+1)
		return r.putAll(dst, unsafe.Pointer(unsafe.SliceData(src)), n), src[n:]
	}
	for ; len(src) > 0 && len(dst) < size; src = src[1:] {
		dst = r.put(dst, unsafe.Pointer(&src[0]))
	}
	return dst, src
}

// Read appends to dst all the rows in src. Their strings are part of src, which must
// never change.
func (r Rows[T]) Read(dst []T, src []byte) (_ []T, err error) {
	if r.flat {
		n, had := len(src)/int(r.size), len(dst)
		if n*int(r.size) != len(src) {
			return dst, wire.ErrTruncated
		}
		dst = slices.Grow(dst, n)[:had+n]
		copy(bytesAt(unsafe.Pointer(unsafe.SliceData(dst[had:])), len(src)), src)
		return dst, nil
	}
	var s slab
	for len(src) > 0 && err == nil {
		var zero T
		dst = append(dst, zero)
		src, err = r.get(src, unsafe.Pointer(&dst[len(dst)-1]), &s)
	}
	return dst, err
}

// Weigh estimates the memory that *v refers to, beyond its own size. It depends on
// the value alone.
func (r Rows[T]) Weigh(v *T) int {
	if r.fixed {
		return 0
	}
	return r.weigh(unsafe.Pointer(v))
}

// layout is the steps that encode a type, with nested structs flattened.
type layout struct {
	steps []step
	size  uintptr
	fixed bool // it has no pointers
	flat  bool // it has no pointers and no padding, so its bytes are its encoding
}

type step struct {
	kind         stepKind
	offset, size uintptr
	t            reflect.Type
	elem         *layout // of a slice
	coder        *coder  // of an otherStep
}

type stepKind uint8

const (
	rawStep stepKind = iota
	stringStep
	sliceStep
	otherStep
	emptyStep // stands for a value of no size, so that rows can be counted
)

type planner struct {
	*compiler
	layouts map[reflect.Type]*layout
}

func (p *planner) plan(t reflect.Type) *layout {
	if l, ok := p.layouts[t]; ok {
		return l
	}
	l := &layout{size: t.Size(), fixed: true}
	p.layouts[t] = l
	p.add(l, t, 0)
	if len(l.steps) == 0 {
		l.steps = []step{{kind: emptyStep}}
	}
	l.flat = l.steps[0].kind == rawStep && l.steps[0].size == l.size
	return l
}

func (p *planner) add(l *layout, t reflect.Type, offset uintptr) {
	s := step{kind: otherStep, offset: offset, size: t.Size(), t: t}
	switch kind := t.Kind(); {
	case t.Size() == 0:
		return
	case marshalsItself(t):
	case kind == reflect.Struct:
		for f := range t.Fields() {
			p.add(l, f.Type, offset+f.Offset)
		}
		return
	case kind == reflect.Array:
		for i := range uintptr(t.Len()) {
			p.add(l, t.Elem(), offset+i*t.Elem().Size())
		}
		return
	case kind == reflect.String:
		s.kind = stringStep
	case kind == reflect.Slice:
		s.kind, s.elem = sliceStep, p.plan(t.Elem())
	case kind <= reflect.Float64:
		s.kind = rawStep
		if last := len(l.steps) - 1; last >= 0 && l.steps[last].kind == rawStep && l.steps[last].offset+l.steps[last].size == offset {
			l.steps[last].size += s.size
			return
		}
	}
	if s.kind == otherStep {
		s.coder, _ = p.compile(t) // RowsOf has compiled the whole type
	}
	l.steps, l.fixed = append(l.steps, s), l.fixed && s.kind == rawStep
}

// header is any slice.
type header struct {
	data     unsafe.Pointer
	len, cap int
}

func bytesAt(p unsafe.Pointer, n int) []byte { return unsafe.Slice((*byte)(p), n) }

func (l *layout) put(dst []byte, row unsafe.Pointer) []byte {
	for i := range l.steps {
		s := &l.steps[i]
		switch p := unsafe.Add(row, s.offset); s.kind {
		case rawStep:
			if s.size == 8 {
				dst = binary.NativeEndian.AppendUint64(dst, binary.NativeEndian.Uint64(bytesAt(p, 8)))
			} else {
				dst = append(dst, bytesAt(p, int(s.size))...)
			}
		case stringStep:
			dst = wire.AppendBytes(dst, *(*string)(p))
		case sliceStep:
			h := (*header)(p)
			dst = s.elem.putAll(appendLength(dst, h), h.data, h.len)
		case otherStep:
			dst = s.coder.put(dst, p)
		case emptyStep:
			dst = append(dst, 0)
		}
	}
	return dst
}

func (l *layout) putAll(dst []byte, p unsafe.Pointer, n int) []byte {
	if l.flat {
		return append(dst, bytesAt(p, n*int(l.size))...)
	}
	for i := range uintptr(n) {
		dst = l.put(dst, unsafe.Add(p, i*l.size))
	}
	return dst
}

// get fills in a row that is zero.
func (l *layout) get(src []byte, row unsafe.Pointer, from *slab) (_ []byte, err error) {
	for i := 0; i < len(l.steps) && err == nil; i++ {
		s := &l.steps[i]
		switch p := unsafe.Add(row, s.offset); s.kind {
		case rawStep:
			if len(src) < int(s.size) {
				return nil, wire.ErrTruncated
			}
			src = src[copy(bytesAt(p, int(s.size)), src):]
		case stringStep:
			var b []byte
			b, src, err = wire.Bytes(src)
			if len(b) > 0 {
				*(*string)(p) = unsafe.String(&b[0], len(b))
			}
		case sliceStep:
			src, err = s.getSlice(src, (*header)(p), from)
		case otherStep:
			src, err = s.coder.get(src, p)
		case emptyStep:
			_, src, err = wire.Uint(src)
		}
	}
	return src, err
}

func (s *step) getSlice(src []byte, h *header, from *slab) ([]byte, error) {
	encoded := src
	n, src, err := count(src, 1)
	if n == 0 {
		*h = withoutElements(encoded)
		return src, err
	}
	if size := n * int(s.elem.size); s.elem.flat {
		if size > len(src) {
			return nil, wire.ErrTruncated
		}
		*h = header{from.take(size, len(src)), n, n}
		return src[copy(bytesAt(h.data, size), src):], nil
	}
	reflect.NewAt(s.t, unsafe.Pointer(h)).Elem().Grow(n)
	h.len = n
	for i := 0; i < n && err == nil; i++ {
		src, err = s.elem.get(src, unsafe.Add(h.data, uintptr(i)*s.elem.size), from)
	}
	return src, err
}

// slab hands out memory without pointers, so that a frame's small slices take one allocation.
type slab struct{ free []uint64 }

const slabBytes = 16 << 10

func (s *slab) take(bytes, atMost int) unsafe.Pointer {
	words := (bytes + 7) / 8
	if len(s.free) < words {
		s.free = make([]uint64, max(words, min(atMost, slabBytes)/8))
	}
	p := unsafe.Pointer(&s.free[0])
	s.free = s.free[words:]
	return p
}

func (l *layout) weigh(row unsafe.Pointer) (bytes int) {
	for i := range l.steps {
		s := &l.steps[i]
		switch p := unsafe.Add(row, s.offset); s.kind {
		case stringStep:
			bytes += len(*(*string)(p))
		case sliceStep:
			h := (*header)(p)
			bytes += h.len * int(s.elem.size)
			for i := 0; i < h.len && !s.elem.fixed; i++ {
				bytes += s.elem.weigh(unsafe.Add(h.data, uintptr(i)*s.elem.size))
			}
		case otherStep:
			const expansion = 4 // from varints to words, with a map's empty slots
			bytes += expansion * len(s.coder.put(nil, p))
		}
	}
	return bytes
}
