package kafka

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// Where the fields of a record batch's header lie. All are big-endian.
const (
	atBaseOffset    = 0  // int64
	atLength        = 8  // int32: of all that follows it
	atLeaderEpoch   = 12 // int32
	atMagic         = 16 // int8: 2
	atCRC           = 17 // uint32: CRC-32C of all that follows it
	atAttributes    = 21 // int16
	atLastDelta     = 23 // int32: the last record's offset delta, even if compaction has removed that record
	atFirstTime     = 27 // int64
	atMaxTime       = 35 // int64
	atProducerID    = 43 // int64
	atProducerEpoch = 51 // int16
	atSequence      = 53 // int32
	atCount         = 57 // int32
	headerBytes     = 61
)

const (
	magic = 2

	codecMask        = 0x07
	appendTimeBit    = 0x08 // every record has the batch's greatest time, which the broker set
	transactionalBit = 0x10
	controlBit       = 0x20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// batch is a whole record batch, header and all.
type batch []byte

func (b batch) int32(at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b batch) int64(at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }

func (b batch) size() int          { return atLeaderEpoch + int(b.int32(atLength)) }
func (b batch) first() int64       { return b.int64(atBaseOffset) }
func (b batch) next() int64        { return b.first() + int64(b.int32(atLastDelta)) + 1 }
func (b batch) attributes() uint16 { return binary.BigEndian.Uint16(b[atAttributes:]) }
func (b batch) checksum() uint32   { return crc32.Checksum(b[atAttributes:], castagnoli) }

// millis returns the timestamp of the record with this time delta.
func (b batch) millis(timeDelta int64) int64 {
	if b.attributes()&appendTimeBit != 0 {
		return b.int64(atMaxTime)
	}
	return b.int64(atFirstTime) + timeDelta
}

// damage is a record batch that cannot be read.
type damage struct {
	offset  int64
	problem string
}

func (d damage) Error() string {
	return fmt.Sprintf("the record batch at offset %d %s; nothing was skipped: repair the partition, "+
		"or delete its records up to there and set the option on_data_loss 'continue'", d.offset, d.problem)
}

// firstBatch returns the batch that data starts with, or nil if it is cut off.
func firstBatch(data []byte) (batch, error) {
	if len(data) <= atMagic {
		return nil, nil
	}
	b := batch(data)
	size := b.size()
	switch {
	case b[atMagic] != magic:
		return nil, damage{b.first(), fmt.Sprintf("has message format %d, and only format 2 (Kafka 0.11 on) is read", b[atMagic])}
	case size < headerBytes:
		return nil, damage{b.first(), "has an impossible length"}
	case size > len(data):
		return nil, nil
	}
	return b[:size], nil
}

// extent describes the complete record batches in a fetch response.
type extent struct {
	first, next    int64
	bytes, largest int
	following      int // the size of the incomplete batch at the end, or 0 if its length did not arrive
}

func measure(data []byte) (e extent, err error) {
	for {
		b, err := firstBatch(data[e.bytes:])
		if b == nil {
			if cut := batch(data[e.bytes:]); len(cut) > atMagic {
				e.following = cut.size()
			}
			return e, err
		}
		if e.bytes == 0 {
			e.first = b.first()
		}
		e.next, e.bytes, e.largest = b.next(), e.bytes+len(b), max(e.largest, len(b))
	}
}

// batchesBefore returns the whole batches that begin before an offset, and the leader epoch of the last of them.
func batchesBefore(data []byte, end int64) (_ []byte, epoch int32) {
	size, epoch := 0, int32(noEpoch)
	for {
		b, _ := firstBatch(data[size:]) // measure reports damage
		if b == nil || b.first() >= end {
			return data[:size], epoch
		}
		size, epoch = size+len(b), b.int32(atLeaderEpoch)
	}
}
