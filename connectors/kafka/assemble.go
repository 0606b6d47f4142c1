package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/streamd/streamd/connectors/internal/changes"
	"github.com/streamd/streamd/internal/format/plain"
	"github.com/streamd/streamd/record"
)

// assembler builds rows from the decoded values of a run of records and from their metadata, such as keys and headers.
type assembler struct {
	span     span
	changing bool
	notation record.Notation
	columns  record.Schema
	parts    []part // by column
	batch    *record.Batch
	readKey  func(*wrap) error
	warned   *sync.Map
}

func newAssembler(ctx context.Context, d *decoders, sp span, columns record.Schema) *assembler {
	a := &assembler{
		span: sp, changing: d.config.changes.Changes(), notation: d.config.Notation,
		columns: columns, batch: record.NewBatch(columns), warned: &d.warned,
	}
	for i, f := range columns {
		a.parts = append(a.parts, d.config.MetadataPrefix.partOf(f))
		if a.parts[i] == keyPart {
			a.readKey = d.keyColumn(ctx, sp.Topic, f.Name, a.batch.Columns[i])
		}
	}
	return a
}

// assemble adds the metadata columns to each decoded row, and rejects a record whose key does not fit its column. In an append-only
// table, it gives each tombstone a row whose value columns are null.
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
		fatal, isFatal := errors.AsType[changes.Fatal](err)
		if isFatal {
			return nil, fatal.Err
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
			if wrap.key() == nil {
				v.AppendNull()
			} else {
				err = a.readKey(wrap)
			}
		case headersPart:
			err = a.readHeaders(v, wrap.headers())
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

var errHeaders = errors.New("the headers overrun the record")

// readHeaders appends a record's headers as a map. If several have the same name, it keeps the last.
func (a *assembler) readHeaders(v *record.Vector, data []byte) error {
	count, at := varint(data, 0)
	var pairs [][2][]byte
	last := map[string]int{}
	for ; count > 0 && at <= len(data); count-- {
		var name, value []byte
		name, at = sized(data, at)
		value, at = sized(data, at)
		if !utf8.Valid(name) {
			name = bytes.ToValidUTF8(name, []byte("\uFFFD"))
		}
		last[string(name)], pairs = len(pairs), append(pairs, [2][]byte{name, value})
	}
	if at > len(data) {
		return errHeaders
	}
	for i, pair := range pairs {
		if last[string(pair[0])] == i {
			v.Children[0].AppendBytes(pair[0])
			a.readHeader(v.Children[1], pair[0], pair[1])
		}
	}
	v.EndList()
	return nil
}

// readHeader gives a null for a value that does not fit. Producers add headers of their own, for tracing and the like,
// and those are no reason to lose a record.
func (a *assembler) readHeader(v *record.Vector, name, value []byte) {
	if value != nil && plain.Read(v, value, a.notation) == nil {
		return
	}
	v.AppendNull()
	if value == nil || string(name) == valueSchemaHeader || string(name) == keySchemaHeader {
		return
	}
	if _, before := a.warned.LoadOrStore(headersPart, true); !before {
		slog.Warn(fmt.Sprintf("%s: the header %.64q is not a valid %s, so it is null; declare the headers as MAP<STRING, BINARY> to read them all",
			a.span.Topic, name, v.Type))
	}
}
