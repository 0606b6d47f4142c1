package kafka

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/streamd/streamd/internal/format/plain"
	"github.com/streamd/streamd/record"
)

// assembler makes rows of a run's decoded values and what else its records hold.
type assembler struct {
	span     span
	changing bool
	notation record.Notation
	columns  record.Schema
	parts    []part // by column
	batch    *record.Batch
	keys     *avroKeys // nil unless keys may be Avro
}

func newAssembler(ctx context.Context, d *decoders, sp span, columns record.Schema) *assembler {
	a := &assembler{span: sp, changing: d.config.changes.Changes(), notation: d.config.Notation, columns: columns, batch: record.NewBatch(columns)}
	for i, f := range columns {
		a.parts = append(a.parts, d.config.MetadataPrefix.partOf(f))
		if a.parts[i] == keyPart {
			a.keys = d.keys(ctx, sp.Topic, a.batch.Columns[i])
		}
	}
	return a
}

// assemble completes each decoded row, and rejects a record whose key or headers do not fit.
// In a table that does not change, it gives each tombstone a row of nulls.
func (a *assembler) assemble(w *walker, decoded *record.Batch) (*record.Batch, error) {
	raw, b := decoded.Origin.Raw, a.batch
	if !a.changing {
		raw.Rejections = slices.DeleteFunc(raw.Rejections, func(r record.Rejection) bool { return w.values[r.Index] == nil })
	}
	b.Begin(raw)
	row := 0
	for i := range raw.Values {
		from := row
		for row < decoded.Len && int(decoded.Origin.Index[row]) == i {
			row++
		}
		values, to := decoded.Columns, row
		if w.values[i] == nil && !a.changing {
			values, to = nil, from+1
		}
		// The rows of one record have the same key and headers, so only the first can fail.
		var err error
		for ; from < to && err == nil; from++ {
			err = a.addRow(w, i, values, from)
			if err == nil {
				b.EndRow(i)
			}
		}
		if err == nil {
			continue
		}
		failure, failed := errors.AsType[registryFailure](err)
		if failed {
			return nil, failure.error
		}
		b.DropRow(i, err)
	}
	slices.SortStableFunc(raw.Rejections, func(a, b record.Rejection) int { return a.Index - b.Index })
	return b, nil
}

// addRow takes the value's columns from a row of values, or makes them null if values is nil.
func (a *assembler) addRow(w *walker, i int, values []*record.Vector, row int) (err error) {
	wrap := &w.wraps[i]
	for column, v := range a.batch.Columns {
		switch a.parts[column] {
		case inValue:
			if values == nil {
				v.AppendNull()
			} else {
				v.AppendRange(values[0], row, row+1)
				values = values[1:]
			}
		case keyPart:
			key := wrap.key()
			if a.keys != nil && isFramed(key) {
				err = a.keys.read(key)
			} else {
				err = a.readPlain(v, key)
			}
		case headersPart:
			err = a.readHeaders(v, wrap.rest, wrap.headersAt())
		case timestampPart:
			if wrap.millis < 0 || wrap.millis > math.MaxInt64/1000 {
				v.AppendNull()
			} else {
				v.Ints = append(v.Ints, wrap.millis*1000)
			}
		case tombstonePart:
			v.Ints = append(v.Ints, 0)
			if w.values[i] == nil {
				v.Ints[len(v.Ints)-1] = 1
			}
		case topicPart:
			v.Data = append(v.Data, a.span.Topic...)
			v.EndBytes()
		case partitionPart:
			v.Ints = append(v.Ints, int64(a.span.Partition))
		case offsetPart:
			v.Ints = append(v.Ints, w.offsets[i])
		}
		if err != nil {
			return &record.FieldError{Field: a.columns[column].Name, Err: err}
		}
	}
	return nil
}

func (a *assembler) readPlain(v *record.Vector, value []byte) error {
	if value == nil {
		v.AppendNull()
		return nil
	}
	return plain.Read(v, value, a.notation)
}

var errHeaders = errors.New("the headers overrun the record")

// readHeaders keeps, of headers that have one name, the last.
func (a *assembler) readHeaders(v *record.Vector, data []byte, at int) error {
	count, at := varint(data, at)
	var pairs [][2][]byte
	last := map[string]int{}
	for ; count > 0 && at <= len(data); count-- {
		var name, value []byte
		name, at = sized(data, at)
		value, at = sized(data, at)
		last[string(name)], pairs = len(pairs), append(pairs, [2][]byte{name, value})
	}
	if at > len(data) {
		return errHeaders
	}
	for i, pair := range pairs {
		if last[string(pair[0])] == i {
			if err := cmp.Or(plain.Read(v.Children[0], pair[0], a.notation), a.readPlain(v.Children[1], pair[1])); err != nil {
				return err
			}
		}
	}
	v.EndList()
	return nil
}
