package avro_test

import (
	"fmt"
	"testing"

	reference "github.com/twmb/avro"

	"github.com/streamd/streamd/internal/format/avro"
	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/internal/fuzztest"
	"github.com/streamd/streamd/record"
)

const text = `{"type":"record","name":"R","fields":[
	{"name":"skipped","type":{"type":"record","name":"L","fields":[{"name":"next","type":["null","L"]},{"name":"m","type":{"type":"map","values":"null"}}]}},
	{"name":"either","type":["null","long",{"type":"array","items":"boolean"}]},
	{"name":"number","type":["int","long"]},
	{"name":"nanos","type":{"type":"long","logicalType":"timestamp-nanos"}},
	{"name":"m","type":{"type":"map","values":["float","null"]}}]}`

// open returns a function from a record to its row as JSON.
func open(t testing.TB) func([]byte) (string, error) {
	schema, err := avro.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	of := func(kind record.Kind) record.Type { return record.Type{Kind: kind} }
	columns := record.Schema{
		{Name: "either", Type: record.StructOf(record.Schema{{Name: "member0", Type: of(record.BigInt)}, {Name: "member1", Type: record.ArrayOf(of(record.Boolean))}})},
		{Name: "number", Type: of(record.BigInt)}, {Name: "nanos", Type: of(record.Timestamp)}, {Name: "m", Type: record.MapOf(of(record.String), of(record.Double))},
	}
	b := record.NewBatch(columns)
	reader, err := schema.NewReader(columns, b.Columns, record.Converter{})
	if err != nil {
		t.Fatal(err)
	}
	return func(data []byte) (string, error) {
		b.Reset()
		if err := reader.Read(data); err != nil {
			return "", err
		}
		return string(json.NewEncoder(columns).Append(nil, b, 0)), nil
	}
}

// Its array is one block that gives its size, as some writers make.
var sample = []byte{2, 0, 0, 0, 4, 3, 4, 1, 0, 0, 0, 14, 1, 2, 2, 'k', 0, 0, 0, 0xc0, 0x3f, 0}

func TestUnionsAndBlocks(t *testing.T) {
	const want = `{"either":{"member0":null,"member1":[true,false]},"number":7,"nanos":"1969-12-31T23:59:59.999999Z","m":{"k":1.5}}`
	if got, err := open(t)(sample); got != want {
		t.Errorf("got %s, %v", got, err)
	}
}

// FuzzReader wants no panic or hang, and a record to end where the reference ends it.
func FuzzReader(f *testing.F) {
	f.Add(sample)
	f.Add([]byte{0, 0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f})
	read, oracle := open(f), reference.MustParse(text)
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzztest.Bound(t, len(data))
		row, err := read(data)
		var value any
		if rest, wrong := oracle.Decode(data, &value); err == nil && wrong == nil && len(rest) > 0 {
			t.Errorf("read %s, where the reference leaves %d bytes", row, len(rest))
		}
	})
}

// FuzzSchema reads a record under any schema, as a registry might give it.
func FuzzSchema(f *testing.F) {
	f.Add(text, sample)
	f.Add(`{"type":"array","items":"null"}`, []byte{0xfe, 0xff, 0xff, 0xff, 0x07, 0})
	f.Add(`{"type":"record","name":"R","fields":[{"name":"d","type":{"type":"fixed","name":"F","size":2,"logicalType":"decimal","precision":4,"scale":1}},
		{"name":"e","type":["F",{"type":"enum","name":"E","symbols":["A"]}]}]}`, []byte{1, 2, 2, 0})
	doubling := `{"type":"record","name":"R0","fields":[]}`
	for i := range 40 {
		doubling = fmt.Sprintf(`{"type":"record","name":"R%d","fields":[{"name":"a","type":%s},{"name":"b","type":"R%d"}]}`, i+1, doubling, i)
	}
	f.Add(doubling, []byte{})
	f.Fuzz(func(t *testing.T, text string, data []byte) {
		fuzztest.Bound(t, len(text)+len(data))
		schema, err := avro.Parse(text)
		if err != nil {
			return
		}
		columns, _ := schema.Columns() // with none, every field is skipped
		b := record.NewBatch(columns)
		if reader, err := schema.NewReader(columns, b.Columns, record.Converter{}); err == nil && reader.Read(data) == nil {
			json.NewEncoder(columns).Append(nil, b, 0)
		}
	})
}
