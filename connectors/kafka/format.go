package kafka

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/streamd/streamd/internal/textfile"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/avro"
	"github.com/streamd/streamd/record/csv"
	"github.com/streamd/streamd/record/json"
	"github.com/streamd/streamd/record/plain"
)

// Format is how a record's value holds a row. The zero value is JSON.
type Format string

// The formats.
const (
	JSON  Format = "json"  // one object
	CSV   Format = "csv"   // one row, with the table's columns in order
	Text  Format = "text"  // the table's one column
	Bytes Format = "bytes" // the same; a table with no columns gets a BINARY one
	Avro  Format = "avro"  // Confluent's framing: a zero byte, the schema's id, and the record
)

var formats = []string{string(JSON), string(CSV), string(Text), string(Bytes), string(Avro)}

// check fails unless the format can hold the columns of a value.
func (f Format) check(columns record.Schema, registry Registry) error {
	switch f {
	case Avro:
		return registry.check()
	case Text, Bytes:
		if err := plain.Check(columns); err != nil {
			return optionError("format", "'%s' %v", f, err)
		}
	}
	if f != "" && !slices.Contains(formats, string(f)) {
		return optionError("format", "must be one of %v, not %q", formats, f)
	}
	return nil
}

// decodeFunc is record.Decoder's Decode, with an error that is no record's fault.
type decodeFunc func(*record.Raw) (*record.Batch, error)

// decoders makes the decoders of one source's values.
type decoders struct {
	config   *SourceConfig
	json     json.Decoders
	registry *registry
	warned   sync.Map
}

func newDecoders(c *SourceConfig) *decoders {
	return &decoders{config: c, json: json.Decoders{Table: c.name(), Notation: c.Notation}, registry: newRegistry(c.Registry)}
}

// get returns one task's decoder, and the function that gives it back.
func (d *decoders) get(ctx context.Context, columns record.Schema) (decode decodeFunc, release func(), err error) {
	var decoder record.Decoder
	release = func() {}
	switch c := d.config; c.Format {
	case Avro:
		a := &avroDecoder{decoders: d, ctx: ctx, columns: columns, batch: record.NewBatch(columns), readers: map[uint32]avroReader{}}
		return a.decode, release, nil
	case CSV:
		table := columns
		if c.Columns != nil {
			table = c.MetadataPrefix.valueColumns(c.Columns)
		}
		layout, err := csv.Options{Header: csv.NoHeader, Separator: c.Separator, Null: c.Null, Notation: c.Notation, Messages: true}.Layout(nil, '\n', table)
		if err != nil {
			return nil, nil, err
		}
		rows := csv.NewDecoder(columns)
		rows.Use(layout)
		return func(raw *record.Raw) (*record.Batch, error) {
			for i, line := range raw.Values {
				raw.Values[i] = textfile.TrimLineEnd(line)
			}
			return rows.Decode(raw), nil
		}, release, nil
	case Text, Bytes:
		decoder, err = plain.NewDecoder(columns, c.Notation), c.Format.check(columns, c.Registry)
	default:
		decoder, release = d.json.Get(columns)
	}
	return func(raw *record.Raw) (*record.Batch, error) { return decoder.Decode(raw), nil }, release, err
}

const avroHeader = 5

var errNotFramed = errors.New("it does not start with a zero byte and a schema's id, as Avro from a registry's serializer does")

type avroDecoder struct {
	*decoders
	ctx     context.Context
	columns record.Schema
	batch   *record.Batch
	readers map[uint32]avroReader
}

// avroReader reads the records of one schema, or says why they are malformed.
type avroReader struct {
	*avro.Reader
	err error
}

func (d *avroDecoder) decode(raw *record.Raw) (*record.Batch, error) {
	b := d.batch
	b.Begin(raw)
	var (
		reader avroReader
		last   = int64(-1)
	)
	for i, value := range raw.Values {
		if len(value) < avroHeader || value[0] != 0 {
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
	schema, err := d.registry.byID(d.ctx, id)
	if _, bad := errors.AsType[unusable](err); err != nil && !bad {
		return r, err
	}
	if err == nil {
		r.Reader, err = schema.NewReader(d.columns, d.batch.Columns, d.config.Notation)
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

// encodeFunc appends a row as a record's value, or says why the row is refused.
type encodeFunc func(dst []byte, b *record.Batch, row int) ([]byte, error)

// encoderOf returns what makes each task's encoder of the columns of a value. For Avro it
// asks the registry, once, and with dry changes nothing there.
func (c *SinkConfig) encoderOf(ctx context.Context, columns record.Schema, dry bool) (func() encodeFunc, error) {
	if c.Format == Avro {
		return c.avroEncoder(ctx, columns, dry)
	}
	return func() encodeFunc {
		var e record.Encoder
		switch c.Format {
		case CSV:
			e = csv.NewMessageEncoder(columns)
		case Text, Bytes:
			e = plain.Encoder{}
		default:
			e = json.NewEncoder(columns)
		}
		return func(dst []byte, b *record.Batch, row int) ([]byte, error) { return e.Append(dst, b, row), nil }
	}, nil
}

func (c *SinkConfig) avroEncoder(ctx context.Context, columns record.Schema, dry bool) (func() encodeFunc, error) {
	subject := cmp.Or(c.Subject, c.Topic+"-value")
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
