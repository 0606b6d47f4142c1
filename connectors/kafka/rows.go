package kafka

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/internal/format/plain"
	"github.com/streamd/streamd/record"
)

// layout says where an output's columns go in a record.
type layout struct {
	schema     record.Schema
	envelope   bool // the columns are those of connector.Envelope, and key is among the fields of its rows
	key, value []int
	keyStruct  bool           // the key is the column _key, whose fields are the key's columns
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
		l.key, l.keyStruct = []int{own}, schema[own].Type.Kind == record.Struct
	}
	if len(l.value) == 0 && (c.Format == Text || c.Format == Bytes) {
		return l, optionError("format", "'%s' needs a column for the value", c.Format)
	}
	if l.keyStruct {
		err = c.KeyFormat.checkKey(l.columns(l.key))
	} else if c.KeyFormat != "" && len(l.key) == 0 {
		err = optionError("key_format", "needs a key: the option key, a PRIMARY KEY, or the column _key")
	}
	return l, cmp.Or(err, c.Format.check(l.columns(l.value)), c.KeyFormat.checkKey(l.keyColumns()))
}

func (c *SinkConfig) checkEnvelope(row record.Schema) error {
	if !c.Format.holdsEnvelope() {
		return errEnvelopeFormat
	}
	for _, f := range row {
		p := c.MetadataPrefix.partOf(f)
		if p != inValue && p < topicPart {
			return optionError("envelope", "cannot go with the column %s, which sets a record's %s; "+
				"rename the column, or set the option metadata_prefix to another prefix",
				f.Name, parts[p].name)
		}
	}
	return nil
}

// The indexes of before and after among the columns of an envelope.
const beforeAt, afterAt = 1, 2

// row returns the columns of the query's rows.
func (l layout) row() record.Schema {
	if l.envelope {
		return l.schema[afterAt].Type.Fields
	}
	return l.schema
}

func (l layout) keyColumns() record.Schema {
	if l.keyStruct {
		return l.schema[l.key[0]].Type.Fields
	}
	return layout{schema: l.row()}.columns(l.key)
}

// hasRawKey reports whether the key is the bytes of a BINARY _key.
func (l layout) hasRawKey() bool {
	return l.parts[keyPart] >= 0 && l.schema[l.parts[keyPart]].Type.Kind == record.Binary
}

func (l layout) columns(positions []int) (columns record.Schema) {
	for _, i := range positions {
		columns = append(columns, l.schema[i])
	}
	return columns
}

// rowEncoder turns rows into the keys, values and headers of records.
type rowEncoder struct {
	*encoding
	encodeKeys, encodeValues encodeFunc
	rows                     *record.Batch
	keyRows, valueRows       record.Batch
	oldKeyRows               record.Batch // of an envelope's before
	text, headers            []byte
}

// encoding says how to write an output. Each process computes it once for each driver epoch.
type encoding struct {
	layout
	epoch        int64
	keys, values encoders
	plain        bool // a null value is a tombstone
	// staleHeaders are the schema id headers to drop from a row's own headers. One is kept only if the sink copies the key or value unchanged.
	staleHeaders []string
}

// encodingOf gets the schemas that the output needs from the registry. With dry, it registers nothing.
func (c *SinkConfig) encodingOf(ctx context.Context, l layout, dry bool) (e *encoding, err error) {
	e = &encoding{layout: l, plain: c.Format == Text || c.Format == Bytes}
	if !e.plain {
		e.staleHeaders = append(e.staleHeaders, valueSchemaHeader)
	}
	if !l.hasRawKey() {
		e.staleHeaders = append(e.staleHeaders, keySchemaHeader)
	}
	e.keys, err = c.encodersOf(ctx, c.keyPayload(l), dry)
	if err == nil {
		e.values, err = c.encodersOf(ctx, c.valuePayload(l), dry)
	}
	return e, err
}

func newRowEncoder(e *encoding) *rowEncoder {
	return &rowEncoder{encoding: e, encodeKeys: e.keys.new(), encodeValues: e.values.new()}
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
	switch {
	case e.envelope:
		pick(&e.keyRows, b.Columns[afterAt].Children, e.key)
		pick(&e.oldKeyRows, b.Columns[beforeAt].Children, e.key)
	case e.keyStruct:
		e.keyRows.Len, e.keyRows.Columns = b.Len, append(e.keyRows.Columns[:0], b.Columns[e.key[0]].Children...)
	default:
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

// encodeKey overwrites dst with a row's key, and resets r to describe it. A key of one column is null if that column is null.
func (e *rowEncoder) encodeKey(dst []byte, row int, r *recordShape) (_ []byte, err error) {
	dst, *r = dst[:0], recordShape{millis: -1}
	keyRows := &e.keyRows
	if e.envelope && e.rows.Columns[afterAt].IsNull(row) {
		keyRows = &e.oldKeyRows
	}
	if e.keyStruct {
		r.keyed = e.part(keyPart, row) != nil
	} else {
		r.keyed = len(e.key) > 1 || len(e.key) == 1 && !keyRows.Columns[0].IsNull(row)
	}
	if r.keyed {
		dst, err = e.encodeKeys(append(dst, e.keys.prefix...), keyRows, row)
	}
	r.key = len(dst)
	if err != nil {
		return dst, fmt.Errorf("the key: %w", err)
	}
	return dst, nil
}

// encodeTombstone overwrites dst with the record that deletes a row, which it describes in r.
func (e *rowEncoder) encodeTombstone(dst []byte, row int, r *recordShape) ([]byte, error) {
	dst, err := e.encodeKey(dst, row, r)
	r.tombstone = true
	dst = e.appendHeaders(dst, nil, row, r)
	r.size = len(dst)
	return dst, err
}

// encode overwrites dst with a row's record, which it describes in r.
func (e *rowEncoder) encode(dst []byte, row int, r *recordShape) (_ []byte, err error) {
	dst, err = e.encodeKey(dst, row, r)
	if err != nil {
		return dst, err
	}
	deleted := e.part(tombstonePart, row)
	r.tombstone = deleted != nil && deleted.Ints[row] != 0 || e.plain && e.valueRows.Columns[0].IsNull(row)
	if !r.tombstone {
		dst, err = e.encodeValues(append(dst, e.values.prefix...), &e.valueRows, row)
	}
	r.value = len(dst) - r.key
	if v := e.part(timestampPart, row); v != nil {
		r.millis = v.Ints[row] / 1000
		if v.Ints[row] < 0 {
			err = errAncient
		}
	}
	dst = e.appendHeaders(dst, e.part(headersPart, row), row, r)
	r.size = len(dst)
	return dst, err
}

// appendHeaders appends a row's own headers, if v is not nil, and those that hold frames.
func (e *rowEncoder) appendHeaders(dst []byte, v *record.Vector, row int, r *recordShape) []byte {
	if v == nil && e.keys.header == nil && e.values.header == nil {
		return append(dst, 0)
	}
	headers, count := e.headers[:0], int64(0)
	if v != nil {
		names, values := v.Children[0], v.Children[1]
		for at, end := v.Span(row); at < end; at++ {
			if slices.ContainsFunc(e.staleHeaders, func(name string) bool { return name == string(names.Bytes(at)) }) {
				continue
			}
			headers, count = appendSized(headers, names.Bytes(at)), count+1
			e.text = plain.Append(e.text[:0], values, at)
			if values.IsNull(at) {
				headers = binary.AppendVarint(headers, -1)
			} else {
				headers = appendSized(headers, e.text)
			}
		}
	}
	if r.keyed && e.keys.header != nil {
		headers, count = append(headers, e.keys.header...), count+1
	}
	if !r.tombstone && e.values.header != nil {
		headers, count = append(headers, e.values.header...), count+1
	}
	e.headers = headers
	return append(binary.AppendVarint(dst, count), headers...)
}

// partitionOf returns the partition that Java's producer would choose for a key.
func partitionOf(key []byte, partitions []int) int {
	return kafkago.Murmur2Balancer{Consistent: true}.Balance(kafkago.Message{Key: key}, partitions...)
}
