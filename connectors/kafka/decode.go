package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/streamd/streamd/connectors/internal/changes"
	"github.com/streamd/streamd/internal/format/avro"
	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/internal/format/plain"
	"github.com/streamd/streamd/internal/format/protobuf"
	"github.com/streamd/streamd/record"
)

// This file reads the formats that need a schema: Avro and Protobuf.

// contents says what a schemaReader reads, and so how the data maps to its columns.
type contents uint8

const (
	tableRows contents = iota
	events             // Debezium's events
	keyFields          // keys, whose fields are the columns
	wholeKeys          // keys, each of which goes into the one column
)

func (c contents) isKey() bool { return c == keyFields || c == wholeKeys }

// schemaReader appends keys or values to vectors, each under the schema that its frame names.
type schemaReader struct {
	*decoders
	ctx       context.Context
	holds     contents
	format    Format // the format that every schema must have, or empty for any
	subject   string
	proto     protobuf.Message // if set, it is the schema of all data, and no frame is needed
	columns   record.Schema
	into      []*record.Vector
	converter record.Converter
	readJSON  readFunc // for data whose schema is a JSON Schema

	last     *frameReader
	byFrame  map[string]*frameReader
	refusals map[schemaID]error
}

// readFunc appends one value to each of its vectors. After an error they must be truncated.
type readFunc func(data []byte) error

// frameReader reads the data that follows one frame.
type frameReader struct {
	frame  []byte
	name   string // of the schema, in messages
	read   readFunc
	fields []string // the names of all the schema's fields
}

// read returns a [changes.Fatal] error, or one that says why the data is malformed.
func (s *schemaReader) read(data []byte) error {
	r, err := s.readerOf(data)
	if err != nil {
		return err
	}
	return r.read(data[len(r.frame):])
}

func (s *schemaReader) readerOf(data []byte) (*frameReader, error) {
	size := idSize(data)
	if r := s.last; r != nil && (size > 0) == (len(r.frame) > 0) && bytes.HasPrefix(data, r.frame) {
		return r, nil
	}
	r, err := s.find(schemaID(data[:size]), data)
	if err == nil {
		s.last = r
	}
	return r, err
}

// find returns the reader for data that starts with the given id. The id is empty if the data has no frame.
func (s *schemaReader) find(id schemaID, data []byte) (*frameReader, error) {
	found, err := s.schemaOf(id)
	if err != nil {
		return nil, err
	}
	var indexes []int
	rest := data[len(id):]
	if found.format == Protobuf && id != "" {
		indexes, rest, err = cutIndexes(rest)
		if err != nil {
			return nil, err
		}
	}
	frame := data[:len(data)-len(rest)]
	if r := s.byFrame[string(frame)]; r != nil {
		return r, nil
	}
	r := &frameReader{frame: bytes.Clone(frame), name: s.nameOf(id)}
	switch {
	case s.proto != nil:
		err = s.compileProtobuf(r, found, s.proto)
	case found.format == Protobuf:
		var message protobuf.Message
		message, err = found.protobuf.At(indexes...)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.name, err)
		}
		err = s.compileProtobuf(r, found, message)
	case found.format == Avro:
		err = s.compileAvro(r, found)
	default:
		r.read = s.readJSON
	}
	if _, isFatal := errors.AsType[changes.Fatal](err); isFatal {
		return nil, err
	}
	if err != nil {
		r.read = func([]byte) error { return fmt.Errorf("%s: %w", r.name, err) }
	}
	if s.byFrame == nil {
		s.byFrame = map[string]*frameReader{}
	}
	s.byFrame[string(frame)] = r
	return r, nil
}

func (s *schemaReader) nameOf(id schemaID) string {
	if s.proto != nil {
		return "the message " + string(s.proto.FullName())
	}
	return "schema " + id.String()
}

// givenSchema stands for a schema that comes from the table's settings, and not from a registry.
var givenSchema = &schema{format: Protobuf}

// schemaOf returns the schema that an id names.
func (s *schemaReader) schemaOf(id schemaID) (*schema, error) {
	switch {
	case s.proto != nil:
		return givenSchema, nil
	case id == "":
		return nil, errNotFramed
	case s.refusals[id] != nil:
		return nil, s.refusals[id]
	}
	found, err := s.registry.byID(s.ctx, id, s.subject)
	if !answered(err) {
		return nil, changes.Fatal{Err: err}
	}
	if err == nil && s.format != "" {
		err = found.checkFormat(s.format)
	}
	if err != nil {
		if s.refusals == nil {
			s.refusals = map[schemaID]error{}
		}
		s.refusals[id] = fmt.Errorf("schema %s: %w", id, err)
	}
	return found, s.refusals[id]
}

func (s *schemaReader) compileAvro(r *frameReader, found *schema) (err error) {
	schema := found.avro
	r.fields = schema.Fields()
	if !s.holds.isKey() && !schema.Has(s.columns) {
		schema, err = s.registry.withDefaults(s.ctx, found, s.subject)
		if err != nil {
			return changes.Fatal{Err: err}
		}
	}
	return s.compile(r, schema.Columns, func(columns record.Schema, into []*record.Vector) (readFunc, error) {
		if s.holds == keyFields && len(columns) == 1 && schema.IsScalar() {
			columns = record.Schema{{Name: r.fields[0], Type: columns[0].Type}}
		}
		newReader := schema.NewReader
		if s.holds == events || s.holds == keyFields {
			newReader = func(columns record.Schema, into []*record.Vector, converter record.Converter) (*avro.Reader, error) {
				return schema.NewConnectReader(columns, into, converter, changes.RowField)
			}
		}
		reader, err := newReader(columns, into, s.converter)
		if err != nil {
			return nil, err
		}
		s.warn(r.name, reader.Missing)
		return reader.Read, nil
	})
}

func (s *schemaReader) compileProtobuf(r *frameReader, found *schema, message protobuf.Message) error {
	r.fields = protobuf.FieldNames(message)
	options := protobuf.Options{Converter: s.converter}
	if s.config.changes.Envelope && s.holds != wholeKeys {
		options.Events = &s.config.changes.Notation
	}
	if s.holds == events {
		options.Row = changes.RowField
	}
	own := func() (record.Schema, error) { return protobuf.Columns(message) }
	return s.compile(r, own, func(columns record.Schema, into []*record.Vector) (readFunc, error) {
		reader, err := protobuf.NewReader(message, columns, into, options)
		// Kafka Connect numbers fields by their positions, so in its events the same number may be another field in another version.
		if err == nil && reader.Incomplete && s.holds == tableRows && s.proto == nil {
			versions, failure := s.registry.history(s.ctx, found, s.subject)
			if failure != nil {
				return nil, changes.Fatal{Err: failure}
			}
			for _, version := range versions {
				options.Versions = append(options.Versions, version.protobuf)
			}
			reader, err = protobuf.NewReader(message, columns, into, options)
		}
		if err != nil {
			return nil, err
		}
		s.warn(r.name, reader.Missing)
		return reader.Read, nil
	})
}

// compile sets r.read. own returns the schema's own columns, and newReader makes a reader of any columns. A whole key is read as a
// sink writes it: a single value or field as itself, and several fields as a JSON object.
func (s *schemaReader) compile(
	r *frameReader, own func() (record.Schema, error), newReader func(record.Schema, []*record.Vector) (readFunc, error),
) (err error) {
	if s.holds != wholeKeys {
		r.read, err = newReader(s.columns, s.into)
		return err
	}
	fields, err := own()
	if err != nil {
		return err
	}
	if len(fields) == 1 {
		r.read, err = newReader(record.Schema{{Name: fields[0].Name, Type: s.into[0].Type}}, s.into)
		return err
	}
	row, encoder := record.NewBatch(fields), json.NewEncoder(fields)
	read, err := newReader(fields, row.Columns)
	var text []byte
	r.read = func(data []byte) error {
		row.Reset()
		if err := read(data); err != nil {
			return err
		}
		text = encoder.Append(text[:0], row, 0)
		return plain.Read(s.into[0], text, s.config.Notation)
	}
	return err
}

// warn logs each warning about columns that a schema lacks, once for the source.
func (s *schemaReader) warn(schema string, missing []string) {
	if s.holds.isKey() {
		return
	}
	for _, sentence := range missing {
		if _, before := s.warned.LoadOrStore(sentence, true); !before {
			slog.Warn(fmt.Sprintf("%s: %s %s", s.config.name(), schema, sentence))
		}
	}
}

// schemaDecoder is a schemaReader of values, with a batch of its own.
type schemaDecoder struct {
	schemaReader
	batch *record.Batch
}

func (d *decoders) newSchemaDecoder(
	ctx context.Context, topic string, columns record.Schema, inferred *record.InferredRead, holds contents,
) *schemaDecoder {
	c, batch := d.config, record.NewBatch(columns)
	return &schemaDecoder{schemaReader{
		decoders: d, ctx: ctx, holds: holds, format: c.Format, subject: subjectOf(c.Subject, topic), proto: c.Proto,
		columns: columns, into: batch.Columns, converter: record.Converter{Notation: c.Notation, Inferred: inferred},
	}, batch}
}

// Decode implements changes.Records.
func (d *schemaDecoder) Decode(raw *record.Raw) (*record.Batch, error) {
	b := d.batch
	b.Begin(raw)
	for i, value := range raw.Values {
		err := d.read(value)
		if err == nil {
			b.EndRow(i)
		} else if fatal, isFatal := errors.AsType[changes.Fatal](err); isFatal {
			return nil, fatal.Err
		} else {
			b.DropRow(i, err)
		}
	}
	return b, nil
}

// Fields implements changes.Records.
func (d *schemaDecoder) Fields(value []byte) []string {
	r, _ := d.readerOf(value) // Decode has already found this reader without an error
	return r.fields
}
