package wire

import (
	"encoding/binary"
	"math/bits"
)

// These functions read and write the varints of encoding/binary. That package loops over the bytes, whereas
// these handle up to eight at once, which is enough for a time in microseconds.

const continues = 0x8080808080808080 // the bit of each byte which says that another follows

// AppendUint is binary.AppendUvarint. It may overwrite eight bytes of dst's spare capacity.
func AppendUint(dst []byte, x uint64) []byte {
	if x >= 1<<56 || cap(dst)-len(dst) < 8 {
		return binary.AppendUvarint(dst, x)
	}
	word := x&0x0fffffff | x>>28<<32
	word = word&0x00003fff00003fff | word&0x0fffc0000fffc000<<2
	word = word&0x007f007f007f007f | word&0x3f803f803f803f80<<1
	last := uint(bits.Len64(word|1)-1) &^ 7 // the first bit of the last byte
	binary.LittleEndian.PutUint64(dst[len(dst):len(dst)+8], word|continues&(1<<last-1))
	return dst[:len(dst)+int(last/8)+1]
}

// AppendInt is binary.AppendVarint, in the same way.
func AppendInt(dst []byte, x int64) []byte { return AppendUint(dst, Unsigned(x)) }

// Unsigned returns the number that AppendInt writes for x.
func Unsigned(x int64) uint64 { return uint64(x<<1 ^ x>>63) }

// Uvarint is binary.Uvarint.
func Uvarint(src []byte) (x uint64, n int) {
	if len(src) < 8 {
		return binary.Uvarint(src)
	}
	word := binary.LittleEndian.Uint64(src)
	ends := ^word & continues
	if ends == 0 {
		return binary.Uvarint(src)
	}
	word &= ends ^ (ends - 1)
	word = word&0x007f007f007f007f | word&0x7f007f007f007f00>>1
	word = word&0x00003fff00003fff | word&0x3fff00003fff0000>>2
	return word&0x0fffffff | word>>32<<28, bits.TrailingZeros64(ends)/8 + 1
}

// Signed returns the integer that AppendInt wrote as x.
func Signed(x uint64) int64 { return int64(x>>1) ^ -int64(x&1) }

// Uint splits what AppendUint wrote off the front of src.
func Uint(src []byte) (v uint64, rest []byte, err error) {
	v, n := Uvarint(src)
	if n <= 0 {
		return 0, nil, ErrTruncated
	}
	return v, src[n:], nil
}

// Int splits what AppendInt wrote off the front of src.
func Int(src []byte) (v int64, rest []byte, err error) {
	if len(src) > 0 && src[0] < 0x80 { // as most counts and weights are
		return Signed(uint64(src[0])), src[1:], nil
	}
	x, rest, err := Uint(src)
	return Signed(x), rest, err
}
