package postgres

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/record"
)

// decoder turns the server's text into batches.
type decoder struct {
	fields record.Schema
	nested []record.Decoder // by field
	batch  *record.Batch
	raw    record.Raw // holds a row's text only if the row is malformed
	before int        // the rows in earlier batches
	bytes  int
}

func newDecoder(table string, fields record.Schema) *decoder {
	d := &decoder{fields: fields, nested: make([]record.Decoder, len(fields)), batch: record.NewBatch(fields)}
	for i, f := range fields {
		if isNested(f.Type) {
			d.nested[i] = json.NewDecoder(record.Schema{{Name: "v", Type: f.Type}})
		}
	}
	d.raw.Locate = func(i int) string { return fmt.Sprintf("%s, row %d", table, d.before+i+1) }
	d.batch.Begin(&d.raw)
	return d
}

func (d *decoder) add(values [][]byte) {
	row := len(d.raw.Values)
	d.raw.Values = append(d.raw.Values, nil)
	for i, value := range values {
		err := d.appendValue(i, value)
		if err != nil {
			d.raw.Values[row] = bytes.Join(values, []byte("\t"))
			d.batch.DropRow(row, err)
			return
		}
	}
	d.batch.EndRow(row)
}

// appendValue appends a value to field i. The value is the text that [spelling] selects, or nil for null.
func (d *decoder) appendValue(i int, value []byte) (err error) {
	d.bytes += len(value)
	v := d.batch.Columns[i]
	switch {
	case value == nil:
		v.AppendNull()
	case d.nested[i] != nil:
		raw := record.Raw{Values: [][]byte{value}}
		b := d.nested[i].Decode(&raw)
		if b.Len == 1 {
			v.AppendRange(b.Columns[0], 0, 1)
			return nil
		}
		err = cmp.Or(errors.Unwrap(raw.Rejections[0].Err), raw.Rejections[0].Err) // unwrapping removes the wrapper's field name, v
	default:
		err = v.AppendField(value, record.Notation{})
	}
	if err != nil {
		return &record.FieldError{Field: d.fields[i].Name, Err: err}
	}
	return nil
}

// isFull reports whether the batch is large enough to be passed on.
func (d *decoder) isFull() bool { return len(d.raw.Values) == record.BatchRows || d.bytes > copyBytes }

func (d *decoder) flush(emit func(*record.Batch) error) error {
	if len(d.raw.Values) == 0 {
		return nil
	}
	err := emit(d.batch)
	d.before, d.bytes = d.before+len(d.raw.Values), 0
	d.raw.Values, d.raw.Rejections = d.raw.Values[:0], d.raw.Rejections[:0]
	d.batch.Begin(&d.raw)
	return err
}
