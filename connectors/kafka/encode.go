package kafka

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/streamd/streamd/internal/format/avro"
	"github.com/streamd/streamd/internal/format/csv"
	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/internal/format/plain"
	"github.com/streamd/streamd/internal/format/protobuf"
	"github.com/streamd/streamd/record"
)

// encodeFunc appends a row as a record's key or value, or says why the row is refused.
type encodeFunc func(dst []byte, b *record.Batch, row int) ([]byte, error)

// encoders is how to write the keys, or the values, of an output.
type encoders struct {
	new    func() encodeFunc // makes an encoder for one task
	prefix []byte            // the frame, if it goes before the data
	header []byte            // or else the header that holds it, encoded
}

// payload is the key or the value of a sink's records.
type payload struct {
	format  Format
	columns record.Schema
	bare    bool // the payload is the value of its one column, and not a record with that column as a field

	proto           protobuf.Message
	subject         string
	name, message   string // the record's name in a generated schema, and the message to pick from the subject's schema
	header, problem string // the header for the schema's id, and the option to name if the message is wrong
}

func (c *SinkConfig) valuePayload(l layout) payload {
	return payload{
		format: c.Format, columns: l.columns(l.value), proto: c.Proto,
		subject: subjectOf(c.Subject, c.Topic), name: "Row", message: c.Message, header: valueSchemaHeader, problem: "message",
	}
}

func (c *SinkConfig) keyPayload(l layout) payload {
	p := payload{
		format: c.KeyFormat, columns: l.keyColumns(), bare: l.parts[keyPart] >= 0 && !l.keyStruct, proto: c.KeyProto,
		subject: keySubjectOf(c.KeySubject, c.Subject, c.Topic), name: "Key", message: c.KeyMessage, header: keySchemaHeader, problem: "key_message",
	}
	switch {
	case len(p.columns) == 0 || l.hasRawKey():
		p.format = Bytes
	case p.format == "" && len(p.columns) == 1 && !l.keyStruct:
		p.format = Text
	}
	return p
}

// checkPayloads fails if a format that needs no registry cannot hold its columns.
func (c *SinkConfig) checkPayloads(l layout) error {
	for _, p := range []payload{c.keyPayload(l), c.valuePayload(l)} {
		if p.format.needsRegistry(p.proto) {
			continue
		}
		if _, err := p.encoder(givenSchema, p.proto); err != nil {
			return err
		}
	}
	return nil
}

// encodersOf returns a payload's encoders, and gets its schema from the registry if the format needs that. With dry, it registers nothing.
func (c *SinkConfig) encodersOf(ctx context.Context, p payload, dry bool) (e encoders, err error) {
	if !p.format.needsRegistry(p.proto) {
		e.new, err = p.encoder(givenSchema, p.proto)
		return e, err
	}
	s, err := c.schemaOf(ctx, p, dry)
	var message protobuf.Message
	var indexes []int
	if err == nil && p.format == Protobuf {
		message, err = s.protobuf.Named(p.message)
		if err != nil {
			return e, optionError(p.problem, "%v", err)
		}
		indexes, err = s.protobuf.IndexesOf(message)
	}
	if err == nil {
		e.new, err = p.encoder(s, message)
	}
	if err != nil {
		return e, fmt.Errorf("subject %q: %w", p.subject, err)
	}
	frame := binary.BigEndian.AppendUint32([]byte{0}, s.id)
	if guid, _ := hex.DecodeString("01" + strings.ReplaceAll(s.guid, "-", "")); c.IDInHeader && len(guid) == guidBytes {
		frame = guid
	}
	if p.format == Protobuf {
		frame = appendIndexes(frame, indexes)
	}
	if c.IDInHeader {
		e.header = appendSized(appendSized(nil, []byte(p.header)), frame)
	} else {
		e.prefix = frame
	}
	return e, nil
}

func appendSized(dst, data []byte) []byte {
	return append(binary.AppendVarint(dst, int64(len(data))), data...)
}

// schemaOf returns the subject's newest schema, or registers one that is made from the columns.
func (c *SinkConfig) schemaOf(ctx context.Context, p payload, dry bool) (*schema, error) {
	r := newRegistry(c.Registry, c.Security)
	if c.LatestSchema {
		s, err := r.latest(ctx, p.subject)
		if err != nil {
			return nil, err
		}
		return s, s.checkFormat(p.format)
	}
	text, err := p.describe(ctx, r)
	if err != nil {
		return nil, err
	}
	own := stored{Schema: text, Type: schemaTypes[p.format]}
	s, err := parseSchema(own, nil)
	switch {
	case err != nil:
		return nil, err
	case dry:
		return s, r.ping(ctx)
	}
	s.id, s.guid, err = r.register(ctx, p.subject, own)
	return s, err
}

func (p payload) describe(ctx context.Context, r *registry) (string, error) {
	switch {
	case p.format == Avro && p.bare:
		return avro.DescribeValue(p.columns[0].Type)
	case p.format == Avro:
		return avro.Describe(p.name, p.columns)
	case p.format == JSONSchema && p.bare:
		return describeJSON(p.name, p.columns[0].Type)
	case p.format == JSONSchema:
		return describeJSON(p.name, record.StructOf(p.columns))
	}
	var earlier protobuf.Message
	switch s, err := r.latest(ctx, p.subject); {
	case !answered(err):
		return "", err
	case err == nil && s.format == Protobuf:
		earlier, _ = s.protobuf.At() // a schema with no message has no field numbers to keep
	}
	return protobuf.Describe(p.name, p.columnsFor([]string{"value"}), earlier)
}

// columnsFor gives a bare payload's column the name of the schema's field, if that has just one.
func (p payload) columnsFor(fields []string) record.Schema {
	if p.bare && len(fields) == 1 {
		return record.Schema{{Name: fields[0], Type: p.columns[0].Type}}
	}
	return p.columns
}

// encoder returns a function that makes encoders of the payload's data, without the frame.
func (p payload) encoder(s *schema, message protobuf.Message) (func() encodeFunc, error) {
	switch p.format {
	case Avro:
		p.bare = p.bare || s.avro.IsScalar() && len(p.columns) == 1
		columns := p.columnsFor(s.avro.Fields())
		_, err := s.avro.NewWriter(columns)
		return func() encodeFunc {
			w, _ := s.avro.NewWriter(columns)
			return w.Append
		}, err
	case Protobuf:
		columns := p.columnsFor(protobuf.FieldNames(message))
		_, err := protobuf.NewWriter(message, columns)
		return func() encodeFunc {
			w, _ := protobuf.NewWriter(message, columns)
			return w.Append
		}, err
	case JSONSchema:
		return func() encodeFunc { return finiteOnly(p.columns, p.jsonEncoder()) }, checkProperties(s.text, p)
	case Short, Int, Long:
		if t := p.columns[0].Type; !(record.Type{Kind: record.BigInt}).Holds(t) {
			return nil, optionError("key_format", "'%s' holds an integer, and the key is %s", p.format, t)
		}
		return func() encodeFunc { return integerEncoder(integerSizes[p.format]) }, nil
	case CSV:
		return func() encodeFunc { return neverRefusing(csv.NewMessageEncoder(p.columns)) }, nil
	case Text, Bytes:
		return func() encodeFunc { return neverRefusing(plain.Encoder{}) }, nil
	}
	return p.jsonEncoder, nil
}

func (p payload) jsonEncoder() encodeFunc {
	if !p.bare {
		return neverRefusing(json.NewEncoder(p.columns))
	}
	value := json.NewValueEncoder(p.columns[0].Type)
	return func(dst []byte, b *record.Batch, row int) ([]byte, error) { return value(dst, b.Columns[0], row), nil }
}

func neverRefusing(e record.Encoder) encodeFunc {
	return func(dst []byte, b *record.Batch, row int) ([]byte, error) { return e.Append(dst, b, row), nil }
}

var errLargeInteger = errors.New("it is too large for the option key_format")

// integerEncoder writes a column as a big-endian integer of size bytes.
func integerEncoder(size int) encodeFunc {
	return func(dst []byte, b *record.Batch, row int) ([]byte, error) {
		n, unused := b.Columns[0].Ints[row], 64-8*size
		if n<<unused>>unused != n {
			return dst, errLargeInteger
		}
		return binary.BigEndian.AppendUint64(dst, uint64(n<<unused))[:len(dst)+size], nil
	}
}
