// Package shuffle holds the output of map tasks until reduce tasks fetch it.
//
// A map task writes one block for each reduce partition. A block is a list of
// frames: byte strings that mean something only to the operator that wrote them.
// A block that leaves its process is packed:
//
//	CRC-32C of the rest, 4 bytes | snappy( length | frame | length | frame … )
//
// where each length is a varint.
package shuffle

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/golang/snappy"
	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/internal/wire"
)

// Hash places a key, given as its canonical bytes. It has no seed: stored state
// depends on it.
func Hash(key []byte) uint64 { return xxh3.Hash(key) }

// Block is what one map task wrote for one reduce partition. It is read-only.
type Block [][]byte

// Output is what one map task wrote. Only that task may call Add.
type Output struct {
	blocks []Block
}

// NewOutput returns an empty output for this many reduce partitions.
func NewOutput(partitions int) *Output { return &Output{blocks: make([]Block, partitions)} }

// Partitions returns the number of reduce partitions.
func (o *Output) Partitions() int { return len(o.blocks) }

// Add appends a copy of frame to a partition's block.
func (o *Output) Add(partition int, frame []byte) {
	o.blocks[partition] = append(o.blocks[partition], bytes.Clone(frame))
}

// Block returns what was added for a partition.
func (o *Output) Block(partition int) Block { return o.blocks[partition] }

// Checksum is the same for every run of a deterministic task.
func (o *Output) Checksum() uint64 {
	var sum uint64
	for partition, block := range o.blocks {
		for _, frame := range block {
			sum = xxh3.HashSeed(frame, sum+uint64(partition))
		}
	}
	return sum
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ErrDamaged says that a packed block did not arrive as it was sent.
var ErrDamaged = errors.New("the shuffle block is damaged")

// Pack compresses and checksums the block.
func (b Block) Pack() []byte {
	size := 0
	for _, frame := range b {
		size += binary.MaxVarintLen32 + len(frame)
	}
	plain := make([]byte, 0, size)
	for _, frame := range b {
		plain = wire.AppendBytes(plain, frame)
	}
	packed := make([]byte, crc32.Size+snappy.MaxEncodedLen(len(plain)))
	body := snappy.Encode(packed[crc32.Size:], plain)
	binary.LittleEndian.PutUint32(packed, crc32.Checksum(body, castagnoli))
	return packed[:crc32.Size+len(body)]
}

// Unpack reverses Pack.
func Unpack(packed []byte) (Block, error) {
	if len(packed) < crc32.Size || binary.LittleEndian.Uint32(packed) != crc32.Checksum(packed[crc32.Size:], castagnoli) {
		return nil, ErrDamaged
	}
	plain, err := snappy.Decode(nil, packed[crc32.Size:])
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
