package kafka

import (
	"bytes"
	"context"
	"fmt"
	"math"

	"github.com/streamd/streamd/connectors/internal/changes"
	"github.com/streamd/streamd/record"
)

// This file reads a topic as a table that changes.

var errEnvelopeFormat = optionError("envelope", "needs the format 'json', 'json_schema', 'avro' or 'protobuf'")

func (f Format) holdsEnvelope() bool { return f.isJSON() || f.needsSchema() }

func (c *SourceConfig) checkChanges() error {
	if !c.changes.Envelope {
		return nil
	}
	if !c.Format.holdsEnvelope() {
		return errEnvelopeFormat
	}
	for _, f := range c.Columns {
		p := c.MetadataPrefix.partOf(f)
		if len(c.changes.Key) == 0 && p != inValue && p != topicPart {
			return fmt.Errorf("the column %s differs between the events of one row, so the table needs a PRIMARY KEY", f.Name)
		}
	}
	return nil
}

// changeDecoder returns a decoder of the changes in records. It takes their keys from the walker.
func (d *decoders) changeDecoder(ctx context.Context, topic string, columns record.Schema, w *walker) (decode decodeFunc, release func(), err error) {
	c, own := d.config, changes.Own(columns)
	var format changes.Format
	release = func() {}
	switch inferred := c.inferred.Read(own); {
	case !c.changes.Envelope:
		var rows decodeFunc
		rows, release, err = d.rowDecoder(ctx, topic, own)
		format = func(record.Schema) changes.Records { return rows }
	case c.Format.needsSchema():
		format = func(columns record.Schema) changes.Records {
			return d.newSchemaDecoder(ctx, topic, columns, inferred, events)
		}
	default:
		format = c.changes.JSON(inferred, &d.json)
	}
	if err != nil {
		return nil, nil, err
	}
	decoder := c.changes.NewDecoder(columns, format)
	keys := &messageKeys{walker: w, newReader: func(into []*record.Vector) *keyReader {
		return d.newKeyReader(ctx, topic, decoder.Key, into, keyFields)
	}}
	return func(raw *record.Raw) (*record.Batch, error) { return decoder.Decode(raw, keys) }, release, nil
}

// Decode implements changes.Records, for records that are plain rows and not events.
func (f decodeFunc) Decode(raw *record.Raw) (*record.Batch, error) { return f(raw) }

// Fields implements changes.Records.
func (decodeFunc) Fields([]byte) []string { return nil }

// messageKeys reads the columns of a primary key from the keys of records.
type messageKeys struct {
	walker    *walker
	newReader func(into []*record.Vector) *keyReader
	reader    *keyReader // made at the first key, which most tables never need
}

func (k *messageKeys) key(i int) []byte { return k.walker.wraps[i].key() }

// Same implements changes.Keys.
func (k *messageKeys) Same(i, j int) bool { return bytes.Equal(k.key(i), k.key(j)) }

// Micros implements changes.Keys.
func (k *messageKeys) Micros(i int) int64 {
	return 1000 * min(max(k.walker.wraps[i].millis, 0), math.MaxInt64/1000)
}

// AppendKey implements changes.Keys.
func (k *messageKeys) AppendKey(into []*record.Vector, i int) error {
	if k.key(i) == nil {
		return changes.ErrNoKey
	}
	if k.reader == nil {
		k.reader = k.newReader(into)
	}
	if err := k.reader.append(&k.walker.wraps[i]); err != nil {
		return fmt.Errorf("the message's key: %w", err)
	}
	return nil
}
