package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"

	"github.com/segmentio/kafka-go/compress"
)

const (
	// chunkBytes is the most that one chunk holds. It is under Kafka's default limit for a record batch.
	chunkBytes = 1_000_000
	// recordOverhead is the most that a record takes beyond its key, value and headers.
	recordOverhead = 4*binary.MaxVarintLen32 + binary.MaxVarintLen64 + 1
)

// chunk is the record batches that are to be sent together.
type chunk struct {
	drafts     []draft // by partition
	size       int     // the most that their records take
	compressed bytes.Buffer
}

// draft is a record batch whose header has yet to be filled in.
type draft struct {
	data          []byte
	count         int
	first, latest int64 // timestamps
}

// recordShape describes a row that is encoded as its key, its value and its headers, end to end.
type recordShape struct {
	millis           int64 // negative for the time of writing
	key, value, size int
	keyed, tombstone bool
}

// reset empties the chunk. It keeps the drafts' buffers, unless together they have grown large, as when the hot partition keeps changing.
func (c *chunk) reset(partitions int) {
	held := 0
	for i, d := range c.drafts {
		c.drafts[i], held = draft{data: d.data[:0]}, held+cap(d.data)
	}
	c.size = 0
	if held > 4*chunkBytes || len(c.drafts) != partitions {
		c.drafts = make([]draft, partitions)
	}
}

// add writes a row in the form that walker.take reads.
func (c *chunk) add(partition int, row []byte, s *recordShape) {
	d := &c.drafts[partition]
	if d.count == 0 {
		d.data, d.first = append(d.data, make([]byte, headerBytes)...), s.millis
	}
	keyLength, valueLength, delay, delta := int64(s.key), int64(s.value), s.millis-d.first, int64(d.count)
	if !s.keyed {
		keyLength = -1
	}
	if s.tombstone {
		valueLength = -1
	}
	length := 1 + varintSize(delay) + varintSize(delta) + varintSize(keyLength) + varintSize(valueLength) + len(row)
	data := append(binary.AppendVarint(d.data, int64(length)), 0) // no attributes
	data = binary.AppendVarint(binary.AppendVarint(data, delay), delta)
	data = append(binary.AppendVarint(data, keyLength), row[:s.key]...)
	d.data = append(binary.AppendVarint(data, valueLength), row[s.key:]...)
	d.count, d.latest, c.size = d.count+1, max(d.latest, s.millis), c.size+len(row)+recordOverhead
}

func varintSize(n int64) int { return (bits.Len64(uint64(n<<1^n>>63)|1) + 6) / 7 }

// partitions returns the partitions that have rows.
func (c *chunk) partitions() (used []int32) {
	for p, d := range c.drafts {
		if d.count > 0 {
			used = append(used, int32(p))
		}
	}
	return used
}

// seal compresses the given partitions' drafts and fills in their headers, in place.
func (c *chunk) seal(partitions []int32, p *producer, compression compress.Compression) map[int32]batch {
	batches := map[int32]batch{}
	for _, partition := range partitions {
		d := &c.drafts[partition]
		b, codec, be := batch(d.data), compress.None, binary.BigEndian
		if c.shrink(b[headerBytes:], compression) {
			b, codec = append(b[:headerBytes], c.compressed.Bytes()...), compression
		}
		be.PutUint32(b[atLength:], uint32(len(b)-atLeaderEpoch))
		be.PutUint32(b[atLeaderEpoch:], ^uint32(0))
		b[atMagic] = magic
		be.PutUint16(b[atAttributes:], transactionalBit|uint16(codec))
		be.PutUint32(b[atLastDelta:], uint32(d.count-1))
		be.PutUint64(b[atFirstTime:], uint64(d.first))
		be.PutUint64(b[atMaxTime:], uint64(d.latest))
		be.PutUint64(b[atProducerID:], uint64(p.pid))
		be.PutUint16(b[atProducerEpoch:], uint16(p.epoch))
		be.PutUint32(b[atSequence:], uint32(p.sequence(partition, d.count)))
		be.PutUint32(b[atCount:], uint32(d.count))
		be.PutUint32(b[atCRC:], b.checksum())
		batches[partition] = b
	}
	return batches
}

// shrink compresses records into c.compressed, and reports whether that made them smaller. A larger result could exceed the topic's limit.
func (c *chunk) shrink(records []byte, compression compress.Compression) bool {
	if compression == compress.None {
		return false
	}
	c.compressed.Reset()
	w := compression.Codec().NewWriter(&c.compressed)
	_, err := w.Write(records)
	return errors.Join(err, w.Close()) == nil && c.compressed.Len() < len(records)
}
