package kafka

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/pierrec/lz4/v4"
)

// An LZ4 frame is:
//
//	magic (4 bytes) | flags | largest block | content size (8)? | header checksum | blocks | 0 (4) | content checksum (4)?
//
// and each block is its length (4 bytes), its data, and perhaps a checksum (4).
const (
	lz4Magic = 0x184d2204

	lz4Version, lz4VersionMask = 0x40, 0xc0
	lz4IndependentBlocks       = 0x20
	lz4BlockChecksums          = 0x10
	lz4ContentSize             = 0x08
	lz4ContentChecksum         = 0x04
	lz4Dictionary              = 0x01

	lz4Stored = 1 << 31 // in a block's length, if it is not compressed
)

var errLZ4Frame = errors.New("its LZ4 frame is malformed")

// inflateLZ4 decompresses frames into the memory of dst. The library's own reader takes 1.5 times as long, because it copies each
// block once more and verifies checksums that the record batch's CRC already covers.
func inflateLZ4(dst, src []byte) (_ []byte, err error) {
	dst = dst[:0]
	for len(src) > 0 && err == nil {
		dst, src, err = appendLZ4Frame(dst, src)
	}
	return dst, err
}

func appendLZ4Frame(dst, src []byte) (out, rest []byte, err error) {
	const headerBytes = 7
	if len(src) < headerBytes || binary.LittleEndian.Uint32(src) != lz4Magic || src[4]&(lz4VersionMask|lz4Dictionary) != lz4Version {
		return nil, nil, errLZ4Frame
	}
	flags, largest, start := src[4], 1<<(8+2*(src[5]>>4&7)), len(dst)
	optional := func(flag byte, size int) int {
		if flags&flag == 0 {
			return 0
		}
		return size
	}
	for at := headerBytes + optional(lz4ContentSize, 8); at+4 <= len(src); {
		length := binary.LittleEndian.Uint32(src[at:])
		at += 4
		if length == 0 {
			return dst, src[min(at+optional(lz4ContentChecksum, 4), len(src)):], nil
		}
		size := int(length &^ lz4Stored)
		if size > len(src)-at {
			break
		}
		block := src[at : at+size]
		at += size + optional(lz4BlockChecksums, 4)
		switch {
		case length&lz4Stored != 0:
			dst = append(dst, block...)
		case flags&lz4IndependentBlocks != 0:
			dst, err = appendLZ4Block(dst, block, nil, largest)
		default:
			dst, err = appendLZ4Block(dst, block, dst[start:], largest)
		}
		if err != nil {
			return nil, nil, err
		} else if len(dst) > maxInflated {
			return nil, nil, errInflated
		}
	}
	return nil, nil, errLZ4Frame
}

// appendLZ4Block decompresses one block. Its size is not known beforehand, so dst grows only after an attempt has run out of room.
func appendLZ4Block(dst, block, earlier []byte, largest int) ([]byte, error) {
	for more := len(block); ; {
		dst = slices.Grow(dst, min(largest, more))
		room := dst[len(dst):min(cap(dst), len(dst)+largest)]
		n, err := lz4.UncompressBlockWithDict(block, room, earlier)
		if err == nil || len(room) == largest {
			return dst[:len(dst)+n], err
		}
		more = 4 * len(room)
	}
}
