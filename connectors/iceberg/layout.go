package iceberg

import (
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/streamd/streamd/internal/format/parquet"
	"github.com/streamd/streamd/record"
)

// layout maps an output's columns to the fields of a table whose schema holds them. The table's other columns are left out of the
// files, and so are null.
type layout struct {
	table   *table
	columns record.Schema // in the output's order, with the table's names and types
	ids     []parquet.ID
	needs   []need // by column
}

// need says whether a field, and each field nested in it, is required.
type need struct {
	required bool
	parts    []need
}

func newLayout(t *table, columns record.Schema) (*layout, error) {
	if wider, err := t.evolved(columns); err != nil {
		return nil, err
	} else if wider != nil {
		return nil, fmt.Errorf("another writer has changed its columns to (%s); start the pipeline again", readableColumns(t.schema))
	}
	l := &layout{table: t}
	l.columns, l.ids, l.needs = bind(t.schema.Fields(), record.StructOf(columns))
	return l, nil
}

// bind matches the parts of a nested type to the table's fields.
func bind(fields []iceberg.NestedField, t record.Type) (parts record.Schema, ids []parquet.ID, needs []need) {
	for i, part := range t.Fields {
		at := i
		if t.Kind == record.Struct {
			at = named(fields, part.Name)
		}
		f := fields[at]
		stored, id, n := record.Field{Name: f.Name, Type: typeOf(f.Type)}, parquet.ID{Number: f.ID}, need{required: f.Required}
		stored.Type.Fields, id.Parts, n.parts = bind(partsOf(f.Type), part.Type)
		parts, ids, needs = append(parts, stored), append(ids, id), append(needs, n)
	}
	return parts, ids, needs
}

// mayFail is a quick test. It is false if no row of v has a null in a required field.
func (n need) mayFail(v *record.Vector) bool {
	for i, part := range n.parts {
		if part.mayFail(v.Children[i]) {
			return true
		}
	}
	return n.required && slices.Contains(v.Nulls, true)
}

func (n need) fails(v *record.Vector, row int) bool {
	if v.IsNull(row) {
		return n.required
	}
	from, to := row, row+1
	if v.Layout == record.InLists {
		from, to = v.Span(row)
	}
	for i, part := range n.parts {
		for inner := from; inner < to; inner++ {
			if part.fails(v.Children[i], inner) {
				return true
			}
		}
	}
	return false
}

// admit returns the rows that the table can hold, and rejects the others.
func (l *layout) admit(b *record.Batch) (*record.Batch, error) {
	for i, n := range l.needs {
		if !n.mayFail(b.Columns[i]) {
			continue
		}
		var good []int32
		for row := range b.Len {
			if !n.fails(b.Columns[i], row) {
				good = append(good, int32(row))
				continue
			}
			why := fmt.Errorf("%s has a null where the table requires a value", l.columns[i].Name)
			if err := b.Origin.RejectOrFail(row, record.Refused, why); err != nil {
				return nil, err
			}
		}
		b = taken(b, good)
	}
	return b, nil
}

// taken returns a copy of some rows.
func taken(b *record.Batch, rows []int32) *record.Batch {
	some := emptyLike(b)
	some.Take(b, rows)
	return some
}

func emptyLike(b *record.Batch) *record.Batch {
	empty := new(record.Batch)
	for _, v := range b.Columns {
		empty.Columns = append(empty.Columns, record.NewVector(v.Type))
	}
	return empty
}
