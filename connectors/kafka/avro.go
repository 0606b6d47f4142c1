package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"

	"github.com/streamd/streamd/connectors/internal/changes"
	"github.com/streamd/streamd/internal/format/avro"
	"github.com/streamd/streamd/record"
)

const avroHeader = 5

// isFramed reports whether data starts with a zero byte and has room for a schema's id.
func isFramed(data []byte) bool { return len(data) >= avroHeader && data[0] == 0 }

var errNotFramed = errors.New("it does not start with a zero byte and a schema's id, as Avro from a registry's serializer does")

type avroDecoder struct {
	*decoders
	ctx       context.Context
	subject   string
	columns   record.Schema
	converter record.Converter
	batch     *record.Batch
	readers   map[uint32]avroReader

	holds avroContents
}

// avroContents says what an avroDecoder's records are.
type avroContents uint8

const (
	avroRows avroContents = iota
	avroEvents
	avroKeyFields // the keys of a table's messages
)

func (d *decoders) newAvroDecoder(ctx context.Context, subject string, columns record.Schema, inferred *record.InferredRead, holds avroContents) *avroDecoder {
	return &avroDecoder{
		decoders: d, ctx: ctx, subject: subject, columns: columns, holds: holds, batch: record.NewBatch(columns), readers: map[uint32]avroReader{},
		converter: record.Converter{Notation: d.config.Notation, Inferred: inferred},
	}
}

// avroReader reads the records of one schema, or says why they are malformed.
type avroReader struct {
	*avro.Reader
	err error
}

// Decode implements changes.Records.
func (d *avroDecoder) Decode(raw *record.Raw) (*record.Batch, error) {
	b := d.batch
	b.Begin(raw)
	var (
		reader avroReader
		last   = int64(-1)
	)
	for i, value := range raw.Values {
		if !isFramed(value) {
			b.DropRow(i, errNotFramed)
			continue
		}
		if id := binary.BigEndian.Uint32(value[1:]); int64(id) != last {
			var err error
			if reader, err = d.reader(id); err != nil {
				return nil, err
			}
			last = int64(id)
		}
		err := reader.err
		if err == nil {
			err = reader.Read(value[avroHeader:])
		}
		if err != nil {
			b.DropRow(i, err)
		} else {
			b.EndRow(i)
		}
	}
	return b, nil
}

func (d *avroDecoder) reader(id uint32) (avroReader, error) {
	r, known := d.readers[id]
	if known {
		return r, nil
	}
	schema, err := d.schema(id)
	if !answered(err) {
		return r, err
	}
	if err == nil {
		r.Reader, err = d.newReader(schema)
	}
	if err != nil {
		r.err = fmt.Errorf("schema %d: %w", id, err)
	} else {
		for _, missing := range r.Missing {
			if _, before := d.warned.LoadOrStore(missing, true); !before {
				slog.Warn(fmt.Sprintf("%s: schema %d %s", d.config.name(), id, missing))
			}
		}
	}
	d.readers[id] = r
	return r, nil
}

func (d *avroDecoder) newReader(schema *avro.Schema) (*avro.Reader, error) {
	columns := d.columns
	switch {
	case d.holds == avroRows:
		return schema.NewReader(columns, d.batch.Columns, d.converter)
	case d.holds == avroKeyFields && len(columns) == 1 && schema.IsScalar():
		columns = record.Schema{{Name: schema.Fields()[0], Type: columns[0].Type}}
	}
	return schema.NewConnectReader(columns, d.batch.Columns, d.converter, changes.RowField)
}

// Fields implements changes.Records.
func (d *avroDecoder) Fields(value []byte) []string {
	schema, err := d.registry.byID(d.ctx, binary.BigEndian.Uint32(value[1:]), d.subject)
	if err != nil { // it has been fetched before, and is kept
		return nil
	}
	return schema.Fields()
}

type schemaKey struct {
	subject string
	id      uint32
}

func (d *avroDecoder) schema(id uint32) (*avro.Schema, error) {
	if known, ok := d.schemas.Load(schemaKey{d.subject, id}); ok {
		return known.(*avro.Schema), nil
	}
	schema, err := d.registry.byID(d.ctx, id, d.subject)
	if err != nil || d.holds == avroKeyFields || schema.Has(d.columns) {
		return schema, err
	}
	if schema, err = d.registry.withDefaults(d.ctx, schema, d.subject); err == nil {
		d.schemas.Store(schemaKey{d.subject, id}, schema)
	}
	return schema, err
}

func (c *SinkConfig) avroEncoder(ctx context.Context, columns record.Schema, dry bool) (func() encodeFunc, error) {
	subject := subjectOf(c.Subject, c.Topic)
	id, schema, err := c.avroSchema(ctx, subject, columns, dry)
	if err == nil {
		_, err = schema.NewWriter(columns)
	}
	if err != nil {
		return nil, fmt.Errorf("subject %q: %w", subject, err)
	}
	return func() encodeFunc {
		w, _ := schema.NewWriter(columns)
		return func(dst []byte, b *record.Batch, row int) ([]byte, error) {
			return w.Append(binary.BigEndian.AppendUint32(append(dst, 0), id), b, row)
		}
	}, nil
}

func (c *SinkConfig) avroSchema(ctx context.Context, subject string, columns record.Schema, dry bool) (id uint32, schema *avro.Schema, err error) {
	r := newRegistry(c.Registry)
	if c.LatestSchema {
		return r.latest(ctx, subject)
	}
	text, err := avro.Describe("Row", columns)
	if err != nil {
		return 0, nil, err
	}
	if schema, err = avro.Parse(text); err != nil {
		return 0, nil, err
	}
	if dry {
		return 0, schema, r.ping(ctx)
	}
	id, err = r.register(ctx, subject, text)
	return id, schema, err
}
