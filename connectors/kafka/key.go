package kafka

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/streamd/streamd/internal/format/avro"
	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/internal/format/plain"
	"github.com/streamd/streamd/record"
)

// avroKeys reads the keys that a registry's serializer wrote into a scalar column. They read as a sink
// writes the option key: a single value or field as itself, and several fields as a JSON object.
type avroKeys struct {
	*decoders
	ctx     context.Context
	subject string
	column  *record.Vector
	readers map[uint32]func(data []byte) error
}

// registryFailure is a failure to get a schema that is no record's fault.
type registryFailure struct{ error }

// keys returns the reader of a topic's Avro keys into a column, or nil if the column takes keys as they are.
func (d *decoders) keys(ctx context.Context, topic string, column *record.Vector) *avroKeys {
	if d.config.Format != Avro || column.Type.Kind == record.Binary {
		return nil
	}
	return &avroKeys{d, ctx, inContextOf(d.config.Subject, topic+"-key"), column, map[uint32]func([]byte) error{}}
}

// read appends a key for which isFramed holds. Its error is a registryFailure, or says why the key is malformed.
func (k *avroKeys) read(key []byte) error {
	id := binary.BigEndian.Uint32(key[1:])
	if k.readers[id] == nil {
		schema, err := k.registry.byID(k.ctx, id, k.subject)
		if !answered(err) {
			return registryFailure{err}
		}
		if err == nil {
			k.readers[id], err = k.newReader(schema)
		}
		if err != nil {
			k.readers[id] = func([]byte) error { return fmt.Errorf("schema %d: %w", id, err) }
		}
	}
	return k.readers[id](key[avroHeader:])
}

func (k *avroKeys) newReader(schema *avro.Schema) (func(data []byte) error, error) {
	fields, err := schema.Columns()
	if err != nil {
		return nil, err
	}
	if len(fields) == 1 {
		r, err := schema.NewReader(record.Schema{{Name: fields[0].Name, Type: k.column.Type}}, []*record.Vector{k.column}, record.Converter{Notation: k.config.Notation})
		return r.Read, err
	}
	row, encoder := record.NewBatch(fields), json.NewEncoder(fields)
	row.Len = 1
	r, err := schema.NewReader(fields, row.Columns, record.Converter{Notation: k.config.Notation})
	var text []byte
	return func(data []byte) error {
		for _, v := range row.Columns {
			v.Reset()
		}
		err := r.Read(data)
		if err != nil {
			return err
		}
		text = encoder.Append(text[:0], row, 0)
		return plain.Read(k.column, text, k.config.Notation)
	}, err
}
