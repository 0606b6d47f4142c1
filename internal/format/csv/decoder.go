package csv

import (
	"fmt"
	"slices"

	"github.com/streamd/streamd/record"
)

// Decoder is a record.Decoder for the files of one table.
type Decoder struct {
	// Inferred must be set if the layouts are those of an inferred table.
	Inferred *record.InferredRead
	// Doubts has a warning for each string column in which "" may have been meant as a null.
	Doubts []string

	columns   record.Schema
	batch     *record.Batch
	layout    *Layout
	positions []int
	fields    []field
	scratch   []byte
	doubted   []bool // by column
}

// NewDecoder returns a decoder of some of a table's columns. Call Use before Decode.
func NewDecoder(columns record.Schema) *Decoder {
	return &Decoder{columns: columns, batch: record.NewBatch(columns), doubted: make([]bool, len(columns))}
}

// Use sets the layout of the records that come next.
func (d *Decoder) Use(l *Layout) {
	d.layout, d.positions = l, d.positions[:0]
	for _, c := range d.columns {
		d.positions = append(d.positions, l.positions[c.Name])
	}
}

// Decode implements record.Decoder.
func (d *Decoder) Decode(raw *record.Raw) *record.Batch {
	b := d.batch
	b.Begin(raw)
	for i, line := range raw.Values {
		if err := d.record(line); err != nil {
			b.DropRow(i, err)
		} else {
			b.EndRow(i)
		}
	}
	return b
}

// field returns an empty field where the record has none.
func (d *Decoder) field(position int) field {
	if position == absent || position >= len(d.fields) {
		return field{}
	}
	return d.fields[position]
}

func (d *Decoder) record(line []byte) (err error) {
	l := d.layout
	if len(line) > record.MaxRecordBytes {
		return record.ErrTooLarge
	}
	d.fields, err = l.options.split(d.fields[:0], line, l.options.Separator)
	if err != nil {
		return fmt.Errorf("field %d: %w", len(d.fields)+1, err)
	}
	if n := len(d.fields); n < l.least || n > l.most && used(d.fields) > l.most {
		return fmt.Errorf("expected %d fields separated by %q, found %d", l.least, l.options.Separator, n)
	}
	for _, extra := range l.extra {
		if f := d.field(extra.position); f.from < f.to {
			if err := d.Inferred.Extra(extra.name); err != nil {
				return err
			}
		}
	}
	for i, v := range d.batch.Columns {
		f := d.field(d.positions[i])
		text := l.options.text(f, line, &d.scratch)
		if !l.options.Messages {
			text = f.unguard(text)
		}
		if len(text) == 0 && (!f.quoted || v.Layout != record.InBytes) || !f.quoted && string(text) == l.options.Null {
			v.AppendNull()
		} else if err := v.AppendField(text, l.options.Notation); err != nil {
			return &record.FieldError{Field: d.columns[i].Name, Err: err}
		} else if len(text) == 0 && !d.doubted[i] && d.quotesAll() {
			d.doubted[i] = true
			const doubt = `quotes every field, so "" in the column %[1]q may stand for a null; ` +
				`it is read as an empty string, and nullif(%[1]s, '') makes it a null`
			d.Doubts = append(d.Doubts, fmt.Sprintf(doubt, d.columns[i].Name))
		}
	}
	return nil
}

// quotesAll reports whether the record seems to come from a writer that quotes every field, and so cannot tell a null from an empty string.
func (d *Decoder) quotesAll() bool {
	anyUnquoted := slices.ContainsFunc(d.fields, func(f field) bool { return !f.quoted })
	return !anyUnquoted && slices.ContainsFunc(d.fields, func(f field) bool { return f.from < f.to })
}
