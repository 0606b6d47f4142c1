package kafka

import (
	kafkago "github.com/segmentio/kafka-go"

	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/json"
)

// keyColumns returns where the key's columns are in a schema.
func keyColumns(schema record.Schema, key []string) ([]int, error) {
	columns := make([]int, len(key))
	for i, name := range key {
		if columns[i] = schema.Index(name); columns[i] < 0 {
			return nil, optionError("key", "names %q, which is not a column of the output%s", name, suggest.Hint(name, schema.Names()))
		}
	}
	return columns, nil
}

// rowEncoder turns rows into the keys and values of records.
type rowEncoder struct {
	schema  record.Schema
	values  record.Encoder
	keys    record.Encoder // for a key of several columns
	columns []int          // of the key
	rows    *record.Batch
	keyRows record.Batch
}

func newRowEncoder(schema record.Schema, key []string) (*rowEncoder, error) {
	columns, err := keyColumns(schema, key)
	if err != nil {
		return nil, err
	}
	keySchema := make(record.Schema, len(columns))
	for i, column := range columns {
		keySchema[i] = schema[column]
	}
	return &rowEncoder{schema: schema, values: json.NewEncoder(schema), keys: json.NewEncoder(keySchema), columns: columns}, nil
}

// load makes b the batch that encode reads.
func (e *rowEncoder) load(b *record.Batch) {
	e.rows, e.keyRows.Len, e.keyRows.Columns = b, b.Len, e.keyRows.Columns[:0]
	for _, column := range e.columns {
		e.keyRows.Columns = append(e.keyRows.Columns, b.Columns[column])
	}
}

// encode overwrites dst with a row's key, which takes split bytes, and its value.
func (e *rowEncoder) encode(dst []byte, row int) (out []byte, split int, keyed bool) {
	dst = dst[:0]
	switch key := e.keyRows.Columns; {
	case len(key) > 1:
		dst, keyed = e.keys.Append(dst, &e.keyRows, row), true
	case len(key) == 1 && !key[0].IsNull(row):
		dst, keyed = record.AppendText(dst, key[0], row), true
	}
	return e.values.Append(dst, e.rows, row), len(dst), keyed
}

// partitionOf returns the one of partitions where Java's producer puts a key.
func partitionOf(key []byte, partitions []int) int {
	return kafkago.Murmur2Balancer{Consistent: true}.Balance(kafkago.Message{Key: key}, partitions...)
}
