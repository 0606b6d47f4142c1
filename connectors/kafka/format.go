package kafka

import (
	"context"
	"slices"
	"sync"

	"github.com/streamd/streamd/internal/format/csv"
	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/internal/format/plain"
	"github.com/streamd/streamd/internal/format/protobuf"
	"github.com/streamd/streamd/internal/textfile"
	"github.com/streamd/streamd/record"
)

// Format is how a record's value holds a row, or its key some columns.
type Format string

// The formats. Those with a schema in a registry have Confluent's frame: a zero byte and the schema's id.
const (
	JSON       Format = "json"        // one object; a source skips any frame before it
	JSONSchema Format = "json_schema" // the same, but a sink writes the frame
	CSV        Format = "csv"         // one row, with the table's columns in order
	Text       Format = "text"        // the table's one column
	Bytes      Format = "bytes"       // the same; a table with no columns gets a BINARY one
	Avro       Format = "avro"        // a frame and one record
	Protobuf   Format = "protobuf"    // one message, after a frame unless its descriptor is given
)

var formats = []string{string(JSON), string(CSV), string(Text), string(Bytes), string(Avro), string(Protobuf), string(JSONSchema)}

func (f Format) isJSON() bool { return f == "" || f == JSON || f == JSONSchema }

// needsSchema reports whether data cannot be read without its schema.
func (f Format) needsSchema() bool { return f == Avro || f == Protobuf }

// needsRegistry reports whether writing the format takes a registry, given a descriptor or nil.
func (f Format) needsRegistry(proto protobuf.Message) bool {
	return f == Avro || f == JSONSchema || f == Protobuf && proto == nil
}

// checkRegistry fails if an option has a format that needs a registry, and there is none.
func (f Format) checkRegistry(option string, proto protobuf.Message, r Registry) error {
	switch {
	case !f.needsRegistry(proto):
		return nil
	case r.URL != "":
		return r.check()
	case f == Protobuf:
		return optionError("registry", "or the option proto is required with %s '%s'", option, f)
	}
	return optionError("registry", "is required with %s '%s'", option, f)
}

// check fails unless the format can hold the columns of a value.
func (f Format) check(columns record.Schema) error {
	if f == Text || f == Bytes {
		if err := plain.Check(columns); err != nil {
			return optionError("format", "'%s' %v", f, err)
		}
	}
	if f != "" && !slices.Contains(formats, string(f)) {
		return optionError("format", "must be one of %v, not %q", formats, f)
	}
	return nil
}

// decodeFunc is record.Decoder's Decode, with an error for a failure that is not a single record's, such as an unreachable registry.
type decodeFunc func(*record.Raw) (*record.Batch, error)

// decoders makes the decoders of one source's values.
type decoders struct {
	config   *SourceConfig
	json     json.Decoders
	registry *registry
	warned   sync.Map
}

func newDecoders(c *SourceConfig) *decoders {
	return &decoders{config: c, json: json.Decoders{Table: c.name(), Notation: c.Notation}, registry: newRegistry(c.Registry, c.Security)}
}

// get returns one task's decoder for the records that a walker finds, and a function that releases the decoder.
func (d *decoders) get(ctx context.Context, topic string, columns record.Schema, w *walker) (decode decodeFunc, release func(), err error) {
	if d.config.changes.Changes() {
		decode, release, err = d.changeDecoder(ctx, topic, columns, w)
	} else {
		decode, release, err = d.rowDecoder(ctx, topic, columns)
	}
	if d.config.Format.isJSON() {
		decode = unframed(decode)
	}
	return decode, release, err
}

// rowDecoder returns a decoder of records that are each one row.
func (d *decoders) rowDecoder(ctx context.Context, topic string, columns record.Schema) (decode decodeFunc, release func(), err error) {
	inferred := d.config.inferred.Read(columns)
	release = func() {}
	switch c := d.config; c.Format {
	case Avro, Protobuf:
		return d.newSchemaDecoder(ctx, topic, columns, inferred, tableRows).Decode, release, nil
	case CSV:
		table := columns
		if c.Columns != nil {
			table = c.MetadataPrefix.valueColumns(c.Columns)
		}
		options := csv.Options{Header: csv.NoHeader, Dialect: csv.Dialect{Separator: c.Separator}, Null: c.Null, Notation: c.Notation, Messages: true}
		layout, err := options.Layout(nil, '\n', table)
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
		decoder := plain.NewDecoder(columns, c.Notation)
		return func(raw *record.Raw) (*record.Batch, error) { return decoder.Decode(raw), nil }, release, c.Format.check(columns)
	}
	decoder, release := d.json.Get(columns, inferred)
	return func(raw *record.Raw) (*record.Batch, error) { return decoder.Decode(raw), nil }, release, nil
}
