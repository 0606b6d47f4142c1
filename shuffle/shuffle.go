// Package shuffle holds the output of map tasks until reduce tasks fetch it.
//
// A map task writes one block for each reduce partition. A block is a list of
// frames: byte strings that mean something only to the operator that wrote them.
// Frames that leave memory, for the disk or the network, are packed:
//
//	CRC-32C of the rest, 4 bytes | snappy( length | frame | length | frame … )
//
// where each length is a varint.
package shuffle

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/golang/snappy"
	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/internal/wire"
)

// Hash returns the hash of a key's canonical bytes, which decides its partition. It has no seed, and
// must never change, since stored state depends on it.
func Hash(key []byte) uint64 { return xxh3.Hash(key) }

// Block is what one map task wrote for one reduce partition. It is read-only.
type Block [][]byte

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ErrDamaged says that a packed block did not arrive as it was sent.
var ErrDamaged = errors.New("the shuffle block is damaged")

// packer has the buffers for packing. What it returns is valid until the next call.
type packer struct{ joined, plain, packed []byte }

var packers = sync.Pool{New: func() any { return new(packer) }}

func (p *packer) pack(b Block) []byte {
	size := 0
	for _, frame := range b {
		size += binary.MaxVarintLen32 + len(frame)
	}
	plain := slices.Grow(p.plain[:0], size)
	for _, frame := range b {
		plain = wire.AppendBytes(plain, frame)
	}
	size = crc32.Size + snappy.MaxEncodedLen(len(plain))
	packed := slices.Grow(p.packed[:0], size)[:size]
	p.plain, p.packed = plain, packed
	body := snappy.Encode(packed[crc32.Size:], plain)
	binary.LittleEndian.PutUint32(packed, crc32.Checksum(body, castagnoli))
	return packed[:crc32.Size+len(body)]
}

// Unpack reverses what a packer does.
func Unpack(packed []byte) (Block, error) {
	if len(packed) < crc32.Size || binary.LittleEndian.Uint32(packed) != crc32.Checksum(packed[crc32.Size:], castagnoli) {
		return nil, ErrDamaged
	}
	plain, err := wire.Inflate(packed[crc32.Size:])
	var block Block
	for len(plain) > 0 && err == nil {
		var frame []byte
		frame, plain, err = wire.Bytes(plain)
		block = append(block, frame)
	}
	if err != nil {
		return nil, ErrDamaged
	}
	return block, nil
}
