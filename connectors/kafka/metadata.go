package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/plain"
)

// Prefix starts the names of the columns that are about a record, and not in its
// value: key, headers, timestamp, tombstone, topic, partition and offset. It is "_" by default.
type Prefix string

// part is what a column holds of a record.
type part uint8

const (
	inValue part = iota
	keyPart
	headersPart
	timestampPart
	tombstonePart
	topicPart // this and the rest can only be read
	partitionPart
	offsetPart
)

var parts = [...]struct {
	name, types string
	fits        func(record.Type) bool
}{
	keyPart:       {"key", "STRING, BINARY or another scalar", func(t record.Type) bool { return t.Kind < record.Array }},
	headersPart:   {"headers", "MAP<STRING, STRING> or MAP<STRING, BINARY>", fitsHeaders},
	timestampPart: {"timestamp", "TIMESTAMP", ofKind(record.Timestamp)},
	tombstonePart: {"tombstone", "BOOLEAN", ofKind(record.Boolean)},
	topicPart:     {"topic", "STRING", ofKind(record.String)},
	partitionPart: {"partition", "INT", ofKind(record.Int, record.BigInt)},
	offsetPart:    {"offset", "BIGINT", ofKind(record.BigInt)},
}

func ofKind(kinds ...record.Kind) func(record.Type) bool {
	return func(t record.Type) bool { return slices.Contains(kinds, t.Kind) }
}

func fitsHeaders(t record.Type) bool {
	return t.Kind == record.Map && t.Fields[0].Type.Kind == record.String && t.Fields[1].Type.Kind < record.Array
}

func (p Prefix) partOf(f record.Field) part {
	for i := keyPart; int(i) < len(parts); i++ {
		if strings.EqualFold(f.Name, string(cmp.Or(p, "_"))+parts[i].name) {
			return i
		}
	}
	return inValue
}

func (p Prefix) valueColumns(columns record.Schema) record.Schema {
	return slices.DeleteFunc(slices.Clone(columns), func(f record.Field) bool { return p.partOf(f) != inValue })
}

func (p Prefix) has(columns record.Schema, wanted part) bool {
	return slices.ContainsFunc(columns, func(f record.Field) bool { return p.partOf(f) == wanted })
}

func (p Prefix) check(columns record.Schema) error {
	for _, f := range columns {
		if i := p.partOf(f); i != inValue && !parts[i].fits(f.Type) {
			return fmt.Errorf("the column %s is a record's %s, so it must be %s; for a field of that name, set the option metadata_prefix to another prefix",
				f.Name, parts[i].name, parts[i].types)
		}
	}
	return nil
}

// assembler makes rows of a run's decoded values and what else its records hold.
type assembler struct {
	span     span
	notation record.Notation
	columns  record.Schema
	parts    []part // by column
	batch    *record.Batch
}

func newAssembler(c *SourceConfig, sp span, columns record.Schema) *assembler {
	a := &assembler{span: sp, notation: c.Notation, columns: columns, batch: record.NewBatch(columns)}
	for _, f := range columns {
		a.parts = append(a.parts, c.MetadataPrefix.partOf(f))
	}
	return a
}

// assemble gives each decoded value and each tombstone a row, unless its key or headers do not fit.
func (a *assembler) assemble(w *walker, decoded *record.Batch) *record.Batch {
	raw, b := decoded.Origin.Raw, a.batch
	raw.Rejections = slices.DeleteFunc(raw.Rejections, func(r record.Rejection) bool { return w.wraps[r.Index].tombstone })
	b.Begin(raw)
	row := 0
	for i := range raw.Values {
		from := row
		if row < decoded.Len && int(decoded.Origin.Index[row]) == i {
			row++
		}
		if from == row && !w.wraps[i].tombstone {
			continue
		}
		if err := a.addRow(w, i, decoded.Columns, from); err != nil {
			b.DropRow(i, err)
		} else {
			b.EndRow(i)
		}
	}
	slices.SortStableFunc(raw.Rejections, func(a, b record.Rejection) int { return a.Index - b.Index })
	return b
}

func (a *assembler) addRow(w *walker, i int, values []*record.Vector, row int) (err error) {
	wrap := &w.wraps[i]
	for column, v := range a.batch.Columns {
		switch a.parts[column] {
		case inValue:
			if wrap.tombstone {
				v.AppendNull()
			} else {
				v.AppendRange(values[0], row, row+1)
			}
			values = values[1:]
		case keyPart:
			key, _ := sized(wrap.rest, 0)
			err = a.readPlain(v, key)
		case headersPart:
			_, at := sized(wrap.rest, 0)
			err = a.readHeaders(v, wrap.rest, at)
		case timestampPart:
			if wrap.millis < 0 || wrap.millis > math.MaxInt64/1000 {
				v.AppendNull()
			} else {
				v.Ints = append(v.Ints, wrap.millis*1000)
			}
		case tombstonePart:
			if v.Ints = append(v.Ints, 0); wrap.tombstone {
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

// sized returns the bytes that follow their length at data[at], which are nil for a
// null, and where they end, which is past the end of data if they overrun it.
func sized(data []byte, at int) ([]byte, int) {
	length, at := varint(data, at)
	switch {
	case length < 0:
		return nil, at
	case length > int64(len(data)-at):
		return nil, len(data) + 1
	}
	return data[at : at+int(length)], at + int(length)
}
