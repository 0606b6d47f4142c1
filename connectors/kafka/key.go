package kafka

import (
	"bytes"
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/internal/format/plain"
	"github.com/streamd/streamd/record"
)

// The formats that only a key can have. They are those of Java's ShortSerializer, IntegerSerializer and LongSerializer.
const (
	Short Format = "short"
	Int   Format = "int"
	Long  Format = "long"
)

var (
	keyFormats = []string{
		"auto", string(Text), string(JSON), string(JSONSchema), string(Avro), string(Protobuf), string(Short), string(Int), string(Long),
	}
	integerSizes = map[Format]int{Short: 2, Int: 4, Long: 8}
)

// checkKey fails unless f is a key format that can hold the key's columns. With no columns, it checks only the format's name.
func (f Format) checkKey(columns record.Schema) error {
	single := len(columns) == 0 || len(columns) == 1 && !columns[0].Type.Kind.IsNested()
	switch {
	case f != "" && !slices.Contains(keyFormats[1:], string(f)):
		return optionError("key_format", "must be one of %v, not %q", keyFormats, f)
	case !single && (f == Text || integerSizes[f] > 0):
		return optionError("key_format", "'%s' holds one value, and the key is %s", f, columns)
	}
	return nil
}

// keyReader appends the keys of records to vectors: to those of a primary key, or to the column _key.
type keyReader struct {
	schemaReader

	objects         *json.ConnectDecoder
	one             record.Raw
	text, withFrame []byte
}

func (d *decoders) newKeyReader(ctx context.Context, topic string, columns record.Schema, into []*record.Vector, holds contents) *keyReader {
	c := d.config
	k := &keyReader{schemaReader: schemaReader{
		decoders: d, ctx: ctx, holds: holds, format: c.KeyFormat, subject: keySubjectOf(c.KeySubject, c.Subject, topic), proto: c.KeyProto,
		columns: columns, into: into, converter: record.Converter{Notation: c.Notation},
	}}
	k.readJSON = k.appendJSON
	return k
}

var (
	errQuotedKey = errors.New("it is in quotes, which may or may not be a part of it; set the option key_format to 'json' or 'text'")
	errBinaryKey = errors.New("it has a zero byte, so it is neither JSON nor text; " +
		"set the option key_format, or for a key with a schema the option registry")
)

// append reads the key of a record that has one. It returns a [changes.Fatal] error, or one that says why the key is malformed.
func (k *keyReader) append(w *wrap) error {
	key := w.key()
	switch k.format {
	case Short, Int, Long:
		return k.appendInteger(key)
	case Avro, Protobuf:
		return k.read(k.framed(w))
	case JSON, JSONSchema:
		return k.appendJSON(key[idSize(key):])
	case Text:
		return plain.Read(k.into[0], key, k.config.Notation)
	}
	if k.config.Registry.URL != "" && idSize(k.framed(w)) > 0 {
		err := k.read(k.framed(w))
		if errors.Is(err, errNotFound) && len(key) == integerSizes[Long] {
			err = fmt.Errorf("%w; if the key is one of Java's longs, set the option key_format to 'long'", err)
		}
		return err
	}
	return k.appendAsItLooks(key)
}

// framed returns a key with its frame in front, even if the frame came in a header. The result is valid until the next call.
func (k *keyReader) framed(w *wrap) []byte {
	frame := header(w.headers(), keySchemaHeader)
	if frame == nil {
		return w.key()
	}
	k.withFrame = append(append(k.withFrame[:0], frame...), w.key()...)
	return k.withFrame
}

// appendAsItLooks reads a key under key_format 'auto': as JSON if it looks like JSON, and otherwise as text.
func (k *keyReader) appendAsItLooks(key []byte) error {
	if k.holds == keyFields && k.into[0].Type.Kind != record.Binary {
		key = unframedObject(key)
	}
	v, text := k.into[0], bytes.TrimSpace(key)
	switch {
	case len(k.into) > 1:
		return k.appendJSON(text)
	case k.holds == wholeKeys:
	case v.Type.Kind != record.Binary && bytes.IndexByte(key, 0) >= 0:
		return errBinaryKey
	case len(text) == 0 || text[0] != '{' && text[0] != '"':
	case v.Layout != record.InBytes:
		return k.appendJSON(text)
	case !stdjson.Valid(text):
	case text[0] == '"':
		return errQuotedKey
	default:
		return k.appendJSON(text)
	}
	return plain.Read(v, key, k.config.Notation)
}

func (k *keyReader) appendInteger(key []byte) error {
	if size := integerSizes[k.format]; len(key) != size {
		return fmt.Errorf("it has %d bytes, and key_format '%s' takes %d", len(key), k.format, size)
	}
	n := int64(int8(key[0]))
	for _, c := range key[1:] {
		n = n<<8 | int64(c)
	}
	bigint := record.Type{Kind: record.BigInt}
	if v := k.into[0]; v.Type.Holds(bigint) {
		v.Ints = append(v.Ints, n)
		return nil
	}
	k.text = record.AppendInt(k.text[:0], n)
	return plain.Read(k.into[0], k.text, record.Notation{Epoch: k.config.Notation.Epoch})
}

// appendJSON reads an object's fields into the columns of the same names. With a single column, a value that is not an object goes
// into that column, and so does any value under wholeKeys.
func (k *keyReader) appendJSON(key []byte) error {
	if k.objects == nil {
		k.objects = json.NewConnectDecoder(k.columns, json.ConnectOptions{Notation: k.config.changes.Notation})
	}
	key = bytes.TrimSpace(key)
	payload, _, _ := k.objects.Unwrap(key) // Decode reports a failure
	if len(k.into) == 1 && len(payload) > 0 && (payload[0] != '{' || k.holds == wholeKeys) {
		k.text = json.AppendString(append(k.text[:0], '{'), []byte(k.columns[0].Name))
		k.text = append(append(append(k.text, ':'), payload...), '}')
		key = k.text
	}
	k.one.Values, k.one.Rejections = append(k.one.Values[:0], key), k.one.Rejections[:0]
	decoded := k.objects.Decode(&k.one)
	if len(k.one.Rejections) > 0 {
		return k.one.Rejections[0].Err
	}
	for i, v := range k.into {
		if decoded.Len == 0 { // the key is JSON's null
			v.AppendNull()
		} else {
			v.AppendRange(decoded.Columns[i], 0, 1)
		}
	}
	return nil
}

// keyColumn returns the function that appends a non-null key to the column _key. A BINARY column gets the key's raw bytes.
func (d *decoders) keyColumn(ctx context.Context, topic, name string, v *record.Vector) func(*wrap) error {
	switch v.Type.Kind {
	case record.Binary:
		return func(w *wrap) error { return plain.Read(v, w.key(), record.Notation{}) }
	case record.Struct:
		fields := d.newKeyReader(ctx, topic, v.Type.Fields, v.Children, keyFields)
		return func(w *wrap) error {
			v.EndStructs(1)
			return fields.append(w)
		}
	}
	return d.newKeyReader(ctx, topic, record.Schema{{Name: name, Type: v.Type}}, []*record.Vector{v}, wholeKeys).append
}
