package codec

import (
	"encoding/binary"
	"unsafe"
)

// A nil slice is SQL's null and an empty one is not, so the two stay apart. The length of a nil slice
// is a varint 0, and that of an empty one is the same number spelt in two bytes.
const emptyLength = "\x80\x00"

var nothing [0]uint64 // what every empty slice points to

func appendLength(dst []byte, s *header) []byte {
	if s.len == 0 && s.data != nil {
		return append(dst, emptyLength...)
	}
	return binary.AppendUvarint(dst, uint64(s.len))
}

// withoutElements returns the slice whose length, at the front of src, is 0.
func withoutElements(src []byte) header {
	if len(src) >= len(emptyLength) && string(src[:len(emptyLength)]) == emptyLength {
		return header{data: unsafe.Pointer(&nothing)}
	}
	return header{}
}

// keepingEmpty makes the coder of a slice tell empty from nil. Keys do not, since they are equal by value.
func (c *compiler) keepingEmpty(slice coder) coder {
	if c.key {
		return slice
	}
	return coder{slice.shape,
		func(dst []byte, p unsafe.Pointer) []byte {
			if s := (*header)(p); s.len == 0 {
				return appendLength(dst, s)
			}
			return slice.put(dst, p)
		},
		func(src []byte, p unsafe.Pointer) ([]byte, error) {
			rest, err := slice.get(src, p)
			if s := (*header)(p); s.len == 0 {
				*s = withoutElements(src)
			}
			return rest, err
		}}
}
