// Package wire reads and writes length-prefixed byte strings, the framing of
// shuffle blocks, state and encoded values.
package wire

import (
	"encoding/binary"
	"errors"

	"github.com/golang/snappy"
)

// ErrTruncated says that encoded data ends in the middle of a value.
var ErrTruncated = errors.New("the encoded data is cut short")

// AppendBytes appends b behind its length.
func AppendBytes[B []byte | string](dst []byte, b B) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

// Bytes splits what AppendBytes wrote off the front of src, without copying.
func Bytes(src []byte) (b, rest []byte, err error) {
	if len(src) > 0 && int(src[0]) < min(len(src), 0x80) {
		end := 1 + int(src[0])
		return src[1:end:end], src[end:], nil
	}
	n, rest, err := Uint(src)
	if err != nil || n > uint64(len(rest)) {
		return nil, nil, ErrTruncated
	}
	return rest[:n:n], rest[n:], nil
}

// Inflate decodes a snappy block. It refuses a block that claims a greater length than its bytes could
// hold, so that damage cannot cause a huge allocation.
func Inflate(src []byte) ([]byte, error) {
	const bestRatio = 22 // a copy of 64 bytes takes 3
	if n, _ := snappy.DecodedLen(src); n > bestRatio*len(src) {
		return nil, ErrTruncated
	}
	return snappy.Decode(nil, src)
}
