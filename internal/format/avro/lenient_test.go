package avro_test

import (
	"fmt"
	"math/big"
	"strings"
	"testing"

	reference "github.com/twmb/avro"

	"github.com/streamd/streamd/internal/format/avro"
	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/record"
)

func parse(t *testing.T, text string) *avro.Schema {
	t.Helper()
	schema, err := avro.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

// decode returns a record as a row, and that row as JSON or else the error. With no columns it takes the schema's.
func decode(t *testing.T, schema *avro.Schema, columns record.Schema, data []byte) (*record.Batch, string) {
	t.Helper()
	if columns == nil {
		columns, _ = schema.Columns()
	}
	b := record.NewBatch(columns)
	reader, err := schema.NewReader(columns, b.Columns, record.Converter{})
	if err == nil {
		err = reader.Read(data)
	}
	if err != nil {
		return nil, err.Error()
	}
	return b, string(json.NewEncoder(columns).Append(nil, b, 0))
}

func TestADecimalOfOver38DigitsIsReadIfItsValueFits(t *testing.T) {
	const connect, bigQuery = `"type":"bytes","precision":64,"scale":2`, `"type":"fixed","name":"F","size":32,"precision":76,"scale":38`
	large, small := "1"+strings.Repeat("0", 40)+".25", "0."+strings.Repeat("0", 29)+"1"
	for _, c := range []struct {
		avroType, value string
		column          record.Type
		want            string
	}{
		{connect, "-12.34", record.Type{}, `{"d":-12.34}`},
		{connect, "12.35", record.DecimalOf(10, 2), `{"d":12.35}`},
		{connect, "12.35", record.DecimalOf(10, 1), `{"d":12.4}`},
		{connect, "0.01", record.Type{Kind: record.Binary}, `{"d":"AQ=="}`},
		{connect, large, record.Type{}, "out of range"},
		{connect, large, record.Type{Kind: record.String}, large},
		{bigQuery, "-1.5", record.Type{}, `{"d":-1.500000000000000000}`},
		{bigQuery, small, record.Type{}, "too many places"},
		{bigQuery, small, record.Type{Kind: record.Double}, `{"d":1.0E-30}`},
	} {
		text := fmt.Sprintf(`{"type":"record","name":"R","fields":[{"name":"d","type":["null",{"logicalType":"decimal",%s}]}]}`, c.avroType)
		value, _ := new(big.Rat).SetString(c.value)
		data, err := reference.MustParse(text).Encode(map[string]any{"d": value})
		if err != nil {
			t.Fatal(err)
		}
		schema, columns := parse(t, text), record.Schema{{Name: "d", Type: c.column}}
		if c.column.Kind == record.Null {
			columns, _ = schema.Columns()
		}
		b, got := decode(t, schema, columns, data)
		if !strings.Contains(got, c.want) {
			t.Errorf("%s as %s: got %s, want %s", c.value, columns, got, c.want)
		}
		if b == nil || c.column.Kind != record.Null {
			continue
		}
		writer, err := schema.NewWriter(columns)
		if err != nil {
			t.Fatal(err)
		}
		if written, err := writer.Append(nil, b, 0); string(written) != string(data) {
			t.Errorf("%s is written as %x, want %x: %v", c.value, written, data, err)
		}
	}
}

func TestSchemasThatOnlyConfluentAcceptsAreRead(t *testing.T) {
	const first = `{"type":"record","name":"Value","namespace":"my-db.public.2024-orders","fields":[{"name":"order-id","type":"int"}%s]}`
	const added = `,{"name":"note","type":"string","default":null},
		{"name":"count","type":["null","int"],"default":"null"},
		{"name":"state","type":{"type":"enum","name":"State","symbols":["in-stock"],"default":"gone"},"default":"in-stock"},
		{"name":"big","type":"long","default":9007199254740993},
		{"name":"inner","type":{"type":"record","name":"my-db.Inner","fields":[{"name":"n","type":"int","default":7}]},"default":{}}`
	old, later := parse(t, fmt.Sprintf(first, "")), parse(t, fmt.Sprintf(first, added))
	const want = `{"order-id":1,"note":"a","count":2,"state":"in-stock","big":3,"inner":{"n":4}}`
	if _, got := decode(t, later, nil, []byte{2, 2, 'a', 2, 4, 0, 6, 8}); got != want {
		t.Errorf("got %s", got)
	}
	columns, _ := later.Columns()
	const filled = `{"order-id":1,"note":null,"count":null,"state":"in-stock","big":9007199254740993,"inner":{"n":7}}`
	if _, got := decode(t, old.WithDefaults(later), columns, []byte{2}); got != filled {
		t.Errorf("with the defaults that fit, got %s", got)
	}
}
