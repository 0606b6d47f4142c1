package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/segmentio/kafka-go/compress"
)

const (
	// chunkBytes is how much is sent at a time. It is under Kafka's default limit for a record batch.
	chunkBytes = 1_000_000
	// recordOverhead is the most that a record takes beyond its key, value and headers.
	recordOverhead = 4*binary.MaxVarintLen32 + binary.MaxVarintLen64 + 1
)

// chunk is encoded rows that are to be sent together. It holds them in one
// buffer, so its memory does not depend on how they fall among the partitions.
type chunk struct {
	data []byte
	rows [][]placed // by partition
	size int        // the most that the rows take as records
}

// placed is a row in a chunk's data: its key, its value, and its headers as a record holds them.
type placed struct {
	millis           int64 // negative for the time of writing
	start, size      int32
	key, value       int32 // their sizes
	keyed, tombstone bool
}

func (c *chunk) reset(partitions int) {
	c.data, c.size = c.data[:0], 0
	c.rows = slices.Grow(c.rows[:0], partitions)[:partitions]
	for p := range c.rows {
		c.rows[p] = c.rows[p][:0]
	}
}

func (c *chunk) add(partition int, row []byte, r *placed) {
	r.start = int32(len(c.data))
	c.data, c.rows[partition] = append(c.data, row...), append(c.rows[partition], *r)
	c.size += len(row) + recordOverhead
}

// partitions lists those that have rows.
func (c *chunk) partitions() (used []int32) {
	for p, rows := range c.rows {
		if len(rows) > 0 {
			used = append(used, int32(p))
		}
	}
	return used
}

// packer turns chunks into record batches.
type packer struct {
	batches    []byte
	compressed bytes.Buffer
}

// pack returns a batch for each partition with rows, valid until the next call.
func (k *packer) pack(c *chunk, p *producer, compression compress.Compression) map[int32]batch {
	batches := map[int32]batch{}
	now := time.Now().UnixMilli()
	k.batches = k.batches[:0]
	for _, partition := range c.partitions() {
		rows, start, codec := c.rows[partition], len(k.batches), compress.None
		first, latest := stamp(rows, now)
		k.batches = appendRecords(append(k.batches, make([]byte, headerBytes)...), c.data, rows)
		if body := start + headerBytes; k.shrink(k.batches[body:], compression) {
			k.batches, codec = append(k.batches[:body], k.compressed.Bytes()...), compression
		}
		b, be := batch(k.batches[start:]), binary.BigEndian
		be.PutUint32(b[atLength:], uint32(len(b)-atLeaderEpoch))
		be.PutUint32(b[atLeaderEpoch:], ^uint32(0))
		b[atMagic] = magic
		be.PutUint16(b[atAttributes:], transactionalBit|uint16(codec))
		be.PutUint32(b[atLastDelta:], uint32(len(rows)-1))
		be.PutUint64(b[atFirstTime:], uint64(first))
		be.PutUint64(b[atMaxTime:], uint64(latest))
		be.PutUint64(b[atProducerID:], uint64(p.pid))
		be.PutUint16(b[atProducerEpoch:], uint16(p.epoch))
		be.PutUint32(b[atSequence:], uint32(p.sequence(partition, len(rows))))
		be.PutUint32(b[atCount:], uint32(len(rows)))
		be.PutUint32(b[atCRC:], b.checksum())
		batches[partition] = b
	}
	return batches
}

// shrink reports whether it has put a smaller form of records in k.compressed.
// One that is larger could pass the topic's limit.
func (k *packer) shrink(records []byte, compression compress.Compression) bool {
	if compression == compress.None {
		return false
	}
	k.compressed.Reset()
	w := compression.Codec().NewWriter(&k.compressed)
	_, err := w.Write(records)
	return errors.Join(err, w.Close()) == nil && k.compressed.Len() < len(records)
}

// stamp gives the rows that have no time the present one.
func stamp(rows []placed, now int64) (first, latest int64) {
	for i := range rows {
		if rows[i].millis < 0 {
			rows[i].millis = now
		}
		latest = max(latest, rows[i].millis)
	}
	return rows[0].millis, latest
}

// appendRecords writes rows in the form that walker.take reads.
func appendRecords(dst, data []byte, rows []placed) []byte {
	for i := range rows {
		row := &rows[i]
		keyLength, valueLength, delay := int64(row.key), int64(row.value), row.millis-rows[0].millis
		if !row.keyed {
			keyLength = -1
		}
		if row.tombstone {
			valueLength = -1
		}
		length := 1 + varintSize(delay) + varintSize(int64(i)) + varintSize(keyLength) + varintSize(valueLength) + int64(row.size)
		dst = append(binary.AppendVarint(dst, length), 0) // no attributes
		dst = binary.AppendVarint(binary.AppendVarint(dst, delay), int64(i))
		dst = append(binary.AppendVarint(dst, keyLength), data[row.start:row.start+row.key]...)
		dst = append(binary.AppendVarint(dst, valueLength), data[row.start+row.key:row.start+row.size]...)
	}
	return dst
}

func varintSize(n int64) (size int64) {
	for n, size = n^n>>63, 1; n >= 64; n >>= 7 {
		size++
	}
	return size
}
