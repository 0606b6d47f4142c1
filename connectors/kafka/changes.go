package kafka

import (
	"bytes"
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/streamd/streamd/connectors/internal/changes"
	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/internal/format/plain"
	"github.com/streamd/streamd/record"
)

// This file reads a topic as a table that changes.

// keyFormat is the option key_format, which says how to read the key of a message.
type keyFormat uint8

const (
	anyKeys keyFormat = iota // Avro, JSON or text, as each looks
	jsonKeys
	textKeys
)

var errEnvelopeFormat = optionError("envelope", "needs the format 'json' or 'avro'")

func (f Format) holdsEnvelope() bool { return f == "" || f == JSON || f == Avro }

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
	case c.Format == Avro:
		format = func(columns record.Schema) changes.Records {
			return d.newAvroDecoder(ctx, subjectOf(c.Subject, topic), columns, inferred, avroEvents)
		}
	default:
		format = c.changes.JSON(inferred, &d.json)
	}
	if err != nil {
		return nil, nil, err
	}
	decoder := c.changes.NewDecoder(columns, format)
	keys := &messageKeys{decoders: d, walker: w, columns: decoder.Key}
	if c.Registry.URL != "" {
		keys.avro = d.newAvroDecoder(ctx, inContextOf(c.Subject, topic+"-key"), decoder.Key, nil, avroKeyFields)
	}
	return func(raw *record.Raw) (*record.Batch, error) { return decoder.Decode(raw, keys) }, release, nil
}

// Decode implements changes.Records, for records that are no events.
func (f decodeFunc) Decode(raw *record.Raw) (*record.Batch, error) { return f(raw) }

// Fields implements changes.Records.
func (decodeFunc) Fields([]byte) []string { return nil }

// messageKeys reads the columns of a primary key from the keys of records.
type messageKeys struct {
	*decoders
	walker  *walker
	columns record.Schema

	avro    *avroDecoder // nil without a registry
	objects *json.ConnectDecoder
	one     record.Raw
	text    []byte
}

var (
	errQuotedKey = errors.New("the message's key is in quotes, which may or may not be a part of it; set the option key_format to 'json' or 'text'")
	errBinaryKey = errors.New("the message's key has a zero byte, so it is neither JSON nor text; for a key in Avro, set the option registry")
)

func (k *messageKeys) key(i int) []byte { return k.walker.wraps[i].key() }

// Same implements changes.Keys.
func (k *messageKeys) Same(i, j int) bool { return bytes.Equal(k.key(i), k.key(j)) }

// Micros implements changes.Keys.
func (k *messageKeys) Micros(i int) int64 {
	return 1000 * min(max(k.walker.wraps[i].millis, 0), math.MaxInt64/1000)
}

// AppendKey implements changes.Keys.
func (k *messageKeys) AppendKey(into []*record.Vector, i int) error {
	key := k.key(i)
	if key == nil {
		return changes.ErrNoKey
	}
	if k.avro != nil && isFramed(key) && k.config.keyFormat == anyKeys {
		decoded, err := k.avro.Decode(k.only(key))
		if err != nil {
			return changes.Fatal{Err: err}
		}
		return k.appendDecoded(into, decoded)
	}
	text, format := bytes.TrimSpace(key), k.config.keyFormat
	if len(into) == 1 && format == anyKeys {
		switch {
		case into[0].Type.Kind != record.Binary && bytes.IndexByte(key, 0) >= 0:
			return errBinaryKey
		case len(text) == 0 || text[0] != '{' && text[0] != '"':
			format = textKeys
		case into[0].Layout != record.InBytes:
		case !stdjson.Valid(text):
			format = textKeys
		case text[0] == '"':
			return errQuotedKey
		}
	}
	if len(into) == 1 && format == textKeys {
		return keyError(plain.Read(into[0], key, k.config.Notation))
	}
	return k.appendJSON(into, text)
}

func keyError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the message's key: %w", err)
}

func (k *messageKeys) appendJSON(into []*record.Vector, key []byte) error {
	if k.objects == nil {
		k.objects = json.NewConnectDecoder(k.columns, json.ConnectOptions{Notation: k.config.changes.Notation})
	}
	payload, _, _ := k.objects.Unwrap(key) // Decode reports a failure
	if len(into) == 1 && len(payload) > 0 && payload[0] != '{' {
		k.text = json.AppendString(append(k.text[:0], '{'), []byte(k.columns[0].Name))
		k.text = append(append(append(k.text, ':'), payload...), '}')
		key = k.text
	}
	return k.appendDecoded(into, k.objects.Decode(k.only(key)))
}

// only returns a run of one record.
func (k *messageKeys) only(key []byte) *record.Raw {
	k.one.Values, k.one.Rejections = append(k.one.Values[:0], key), k.one.Rejections[:0]
	return &k.one
}

func (k *messageKeys) appendDecoded(into []*record.Vector, key *record.Batch) error {
	if len(k.one.Rejections) > 0 {
		return keyError(k.one.Rejections[0].Err)
	}
	if key.Len == 0 {
		return changes.ErrNoKey
	}
	for i, v := range into {
		v.AppendRange(key.Columns[i], 0, 1)
	}
	return nil
}
