package json

import (
	"bytes"
	stdjson "encoding/json"
	"fmt"
	"slices"

	"github.com/streamd/streamd/internal/format/connect"
	"github.com/streamd/streamd/record"
)

// ConnectDecoder reads what Kafka Connect's JSON converter writes: an object, either bare or
// wrapped as {"schema": …, "payload": …}. A schema gives times their units and decimals their scales.
//
// A schema is several times the size of its payload and is the same in nearly every record.
// So it is parsed once, and after that only compared.
type ConnectDecoder struct {
	decoder
	columns  record.Schema
	options  ConnectOptions
	values   connect.Values
	bare     *object
	wrappers []*wrapper // the latest first

	payloads [][]byte
	roots    []*object // for each payload; nil if it is not to be decoded
	binary   []byte
	warned   bool
}

// ConnectOptions says how a [ConnectDecoder] reads.
type ConnectOptions struct {
	Notation connect.Notation
	// Row names the struct column that holds a table's row, if there is one. Inferred describes that table.
	Row      string
	Inferred *record.InferredRead
}

// wrapper is one schema that records were wrapped with.
type wrapper struct {
	prefix []byte // all that comes before the payload, or nil if the schema comes after it
	text   []byte
	schema *connect.Schema
	root   *object
}

const mostWrappers = 32

// NewConnectDecoder returns a decoder of the given columns.
func NewConnectDecoder(columns record.Schema, options ConnectOptions) *ConnectDecoder {
	d := &ConnectDecoder{columns: columns, options: options, values: connect.Values{Exact: options.Inferred != nil}}
	d.notation, d.inferred, d.batch = options.Notation.Notation, options.Inferred, record.NewBatch(columns)
	d.bare = d.newRoot(nil)
	return d
}

func (d *ConnectDecoder) newRoot(schema *connect.Schema) *object {
	root := newObject(d.columns, d.batch.Columns, 1)
	root.holds = otherFields
	for i := range root.fields {
		f := &root.fields[i]
		d.adapt(&f.column, fieldOf(schema, f.name))
		if f.object != nil && f.name == d.options.Row {
			f.object.holds = tableColumns
		} else if f.object != nil {
			f.object.holds = otherFields
		}
	}
	return root
}

// Decode implements [record.Decoder], except that a null, bare or wrapped, gives neither a row nor a rejection.
func (d *ConnectDecoder) Decode(raw *record.Raw) *record.Batch {
	b := d.batch
	b.Begin(raw)
	d.payloads, d.roots = d.payloads[:0], d.roots[:0]
	for i, value := range raw.Values {
		payload, w, err := d.unwrap(value)
		root := d.bare
		switch {
		case err != nil:
			raw.Reject(i, record.Malformed, err)
			payload, root = nil, nil
		case isNull(payload):
			root = nil
		case w != nil:
			root = w.root
		}
		d.payloads, d.roots = append(d.payloads, payload), append(d.roots, root)
	}
	for i := 0; i < len(d.payloads); {
		d.end = -1
		for stop := i + d.load(d.payloads[i:]); i < stop; i++ {
			d.root = d.roots[i]
			switch {
			case d.root == nil:
				d.end += 1 + len(d.payloads[i])
			case d.record(len(d.payloads[i])) == failed:
				d.bare.fillUnread() // every root has the same vectors
				b.DropRow(i, d.err)
			default:
				b.EndRow(i)
			}
		}
	}
	d.bare.fillUnread()
	clear(d.payloads)
	return b
}

func isNull(text []byte) bool { return len(text) < 16 && string(bytes.TrimSpace(text)) == "null" }

// unwrap returns a record's payload, and its wrapper if it has a schema.
func (d *ConnectDecoder) unwrap(value []byte) (payload []byte, w *wrapper, err error) {
	if len(value) > record.MaxRecordBytes {
		return nil, nil, record.ErrTooLarge
	}
	if bytes.HasPrefix(value, []byte(`{"before":`)) || bytes.HasPrefix(value, []byte(`{"op":`)) {
		return value, nil, nil
	}
	for _, w := range d.wrappers {
		rest, same := bytes.CutPrefix(value, w.prefix)
		if same && w.prefix != nil && len(rest) > 2 && rest[0] == '{' && rest[len(rest)-1] == '}' {
			return rest[:len(rest)-1], w, nil
		}
	}
	if !bytes.Contains(value, []byte(`"payload"`)) {
		return value, nil, nil
	}
	members := d.members(value)
	if len(members) < 2 {
		return value, nil, nil
	}
	schema, content := members[0], members[1]
	if schema.name == "payload" {
		schema, content = content, schema
	}
	if schema.name != "schema" || content.name != "payload" {
		return value, nil, nil
	}
	if len(members) > 2 {
		return nil, nil, fmt.Errorf("it has %.64q after its schema and payload", members[2].name)
	}
	w, err = d.wrapperOf(value[schema.from:schema.to])
	if w != nil && w.prefix == nil && schema.from < content.from {
		w.prefix = bytes.Clone(value[:content.from])
	}
	return value[content.from:content.to], w, err
}

// span is where the value of an object's member is.
type span struct {
	name     string
	from, to int
}

// members returns the members of an object, or none if the text is not an object.
func (d *ConnectDecoder) members(text []byte) (members []span) {
	d.load([][]byte{text})
	d.start, d.end = 0, len(text)
	p, more := d.findObject(0), false
	if p == failed {
		return nil
	}
	for p, more = d.first(p); more; p, more = d.following(p, '{') {
		name, from := d.key(p)
		if from == failed {
			return nil
		}
		member := span{name: string(name), from: from}
		member.to = d.skip(from, 0)
		members, p = append(members, member), member.to
	}
	if p == failed || d.space(p) != d.end {
		return nil
	}
	return members
}

func (d *ConnectDecoder) wrapperOf(text []byte) (*wrapper, error) {
	if isNull(text) {
		return nil, nil
	}
	for _, w := range d.wrappers {
		if bytes.Equal(w.text, text) {
			return w, nil
		}
	}
	w := &wrapper{text: bytes.Clone(text)}
	err := stdjson.Unmarshal(text, &w.schema)
	if err != nil {
		return nil, fmt.Errorf("its schema is not one of Kafka Connect's: %w", err)
	}
	w.root = d.newRoot(w.schema)
	d.wrappers = slices.Insert(d.wrappers[:min(len(d.wrappers), mostWrappers-1)], 0, w)
	return w, nil
}

// Unwrap returns a record's payload, and its schema or nil.
func (d *ConnectDecoder) Unwrap(value []byte) (payload []byte, schema *connect.Schema, err error) {
	payload, w, err := d.unwrap(value)
	if w != nil {
		schema = w.schema
	}
	return payload, schema, err
}

// Fields returns the names of the fields of a record's payload.
func (d *ConnectDecoder) Fields(value []byte) (names []string) {
	payload, _, _ := d.unwrap(value) // a record that cannot be unwrapped has none
	for _, member := range d.members(payload) {
		names = append(names, member.name)
	}
	return names
}

// Field returns the text of one field of a payload, or nil.
func (d *ConnectDecoder) Field(payload []byte, name string) []byte {
	for _, member := range d.members(payload) {
		if member.name == name {
			return payload[member.from:member.to]
		}
	}
	return nil
}

// WarnOfUnseen warns, through warnings, of each column of the row that no record has had.
func (d *ConnectDecoder) WarnOfUnseen(warnings *Decoders) {
	at := d.columns.Index(d.options.Row)
	if d.warned || at < 0 || d.root == nil || d.root.fields[at].object.visit == 0 {
		return
	}
	d.warned = true
	warnings.mu.Lock()
	defer warnings.mu.Unlock()
	row := d.root.fields[at].object
	warnings.warnOfUnseen(row, row.visit)
}
