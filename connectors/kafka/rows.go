package kafka

import (
	"encoding/binary"
	"errors"
	"slices"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/internal/format/plain"
	"github.com/streamd/streamd/record"
)

// layout says where an output's columns go in a record.
type layout struct {
	schema     record.Schema
	envelope   bool // the columns are those of connector.Envelope, and key is among the fields of its rows
	key, value []int
	parts      [topicPart]int // the column of each part that can be written, or -1
}

func (c *SinkConfig) layoutOf(schema record.Schema) (l layout, err error) {
	l.schema, l.envelope = schema, c.envelope
	l.key, err = option.Columns("key", c.Key, l.row())
	if err == nil && c.envelope {
		err = c.checkEnvelope(l.row())
	}
	if err != nil {
		return l, err
	}
	for i := range l.parts {
		l.parts[i] = -1
	}
	for i, f := range schema {
		if p := c.MetadataPrefix.partOf(f); p == inValue || p >= topicPart {
			l.value = append(l.value, i)
		} else if err := c.MetadataPrefix.check(schema[i : i+1]); err != nil {
			return l, err
		} else {
			l.parts[p] = i
		}
	}
	if own := l.parts[keyPart]; own >= 0 {
		if len(l.key) > 0 && !slices.Equal(l.key, []int{own}) {
			return l, optionError("key", "cannot be given with the column %s, which is the key", schema[own].Name)
		}
		l.key = []int{own}
	}
	if len(l.value) == 0 && (c.Format == Text || c.Format == Bytes) {
		return l, optionError("format", "'%s' needs a column for the value", c.Format)
	}
	return l, c.Format.check(l.columns(l.value), c.Registry)
}

func (c *SinkConfig) checkEnvelope(row record.Schema) error {
	if !c.Format.holdsEnvelope() {
		return errEnvelopeFormat
	}
	for _, f := range row {
		p := c.MetadataPrefix.partOf(f)
		if p != inValue && p < topicPart {
			return optionError("envelope", "cannot go with the column %s, which sets a record's %s; rename the column, or set the option metadata_prefix to another prefix",
				f.Name, parts[p].name)
		}
	}
	return nil
}

// The places of the rows among the columns of an envelope.
const beforeAt, afterAt = 1, 2

// row returns the columns of the query's rows.
func (l layout) row() record.Schema {
	if l.envelope {
		return l.schema[afterAt].Type.Fields
	}
	return l.schema
}

func (l layout) keyColumns() record.Schema { return layout{schema: l.row()}.columns(l.key) }

func (l layout) columns(positions []int) (columns record.Schema) {
	for _, i := range positions {
		columns = append(columns, l.schema[i])
	}
	return columns
}

// rowEncoder turns rows into the keys, values and headers of records.
type rowEncoder struct {
	*encoding
	values             encodeFunc
	keys               record.Encoder // for a key of several columns
	rows               *record.Batch
	keyRows, valueRows record.Batch
	oldKeyRows         record.Batch // of an envelope's before
	text               []byte
}

// encoding is what a process has worked out, once under each driver, of how to write an output.
type encoding struct {
	layout
	epoch     int64
	newValues func() encodeFunc
	plain     bool // a null value is a tombstone
}

func newRowEncoder(e *encoding) *rowEncoder {
	return &rowEncoder{encoding: e, values: e.newValues(), keys: json.NewEncoder(e.keyColumns())}
}

// load makes b the batch that encode reads.
func (e *rowEncoder) load(b *record.Batch) {
	pick := func(dst *record.Batch, from []*record.Vector, positions []int) {
		dst.Len, dst.Columns = b.Len, dst.Columns[:0]
		for _, i := range positions {
			dst.Columns = append(dst.Columns, from[i])
		}
	}
	e.rows = b
	pick(&e.valueRows, b.Columns, e.value)
	if e.envelope {
		pick(&e.keyRows, b.Columns[afterAt].Children, e.key)
		pick(&e.oldKeyRows, b.Columns[beforeAt].Children, e.key)
	} else {
		pick(&e.keyRows, b.Columns, e.key)
	}
}

// part returns the vector that holds a part of a row's record, or nil if it has none.
func (e *rowEncoder) part(p part, row int) *record.Vector {
	if i := e.parts[p]; i >= 0 && !e.rows.Columns[i].IsNull(row) {
		return e.rows.Columns[i]
	}
	return nil
}

var errAncient = errors.New("its timestamp is before 1970, which Kafka does not allow")

// encodeKey overwrites dst with a row's key, and starts r afresh.
func (e *rowEncoder) encodeKey(dst []byte, row int, r *shape) []byte {
	dst, *r = dst[:0], shape{millis: -1}
	keyRows := &e.keyRows
	if e.envelope && e.rows.Columns[afterAt].IsNull(row) {
		keyRows = &e.oldKeyRows
	}
	switch key := keyRows.Columns; {
	case len(key) > 1:
		dst, r.keyed = e.keys.Append(dst, keyRows, row), true
	case len(key) == 1 && !key[0].IsNull(row):
		dst, r.keyed = plain.Append(dst, key[0], row), true
	}
	r.key = len(dst)
	return dst
}

// encodeTombstone overwrites dst with the record that deletes a row, which it describes in r.
func (e *rowEncoder) encodeTombstone(dst []byte, row int, r *shape) []byte {
	dst = append(e.encodeKey(dst, row, r), 0) // no headers
	r.tombstone, r.size = true, len(dst)
	return dst
}

// encode overwrites dst with a row's record, which it describes in r.
func (e *rowEncoder) encode(dst []byte, row int, r *shape) (_ []byte, err error) {
	dst = e.encodeKey(dst, row, r)
	deleted := e.part(tombstonePart, row)
	if r.tombstone = deleted != nil && deleted.Ints[row] != 0 || e.plain && e.valueRows.Columns[0].IsNull(row); !r.tombstone {
		dst, err = e.values(dst, &e.valueRows, row)
	}
	r.value = len(dst) - r.key
	if v := e.part(timestampPart, row); v != nil {
		if r.millis = v.Ints[row] / 1000; v.Ints[row] < 0 {
			err = errAncient
		}
	}
	if v := e.part(headersPart, row); v != nil {
		dst = e.appendHeaders(dst, v, row)
	} else {
		dst = append(dst, 0)
	}
	r.size = len(dst)
	return dst, err
}

func (e *rowEncoder) appendHeaders(dst []byte, v *record.Vector, row int) []byte {
	from, to := v.Span(row)
	for dst = binary.AppendVarint(dst, int64(to-from)); from < to; from++ {
		for i, c := range v.Children {
			if e.text = plain.Append(e.text[:0], c, from); i > 0 && c.IsNull(from) {
				dst = binary.AppendVarint(dst, -1)
			} else {
				dst = append(binary.AppendVarint(dst, int64(len(e.text))), e.text...)
			}
		}
	}
	return dst
}

// partitionOf returns the one of partitions where Java's producer puts a key.
func partitionOf(key []byte, partitions []int) int {
	return kafkago.Murmur2Balancer{Consistent: true}.Balance(kafkago.Message{Key: key}, partitions...)
}
