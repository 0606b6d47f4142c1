// Package json reads JSON objects straight into columns, and writes rows as JSON.
//
// The decoder copies a few kilobytes of records into a buffer, and one vectorised pass marks every byte that can end a string. It then walks
// each record, and guesses that the text after a value (comma, space, name and colon) is the text that followed that value last time. A right
// guess costs two comparisons, and a string costs one look at the marks, so names are neither parsed nor hashed. Members that are not read,
// and that keep their shape, are checked together as a stretch. After a wrong guess it tries the other members that have come there before,
// and then parses the name. Either way the whole record is checked, and its row does not depend on earlier records.
package json

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/streamd/streamd/record"
)

// maxDepth is how deep a record may nest.
const maxDepth = 128

type decoder struct {
	scanner
	notation record.Notation
	root     *object
	batch    *record.Batch
	rows     int                  // how many rows it has decoded in all
	room     int                  // what is left of MaxListBytes for the current record
	inferred *record.InferredRead // nil if the columns were declared

	skippedObjects int // how many of the skipped objects have their members guessed too
}

// NewDecoder returns a decoder of objects that have the given columns, among any
// others. A source takes its decoders from a [Decoders] instead.
func NewDecoder(columns record.Schema) record.Decoder { return newDecoder(columns, record.Notation{}) }

// NewStrictDecoder is NewDecoder, except that an integer, a float or a boolean cannot be in quotes.
func NewStrictDecoder(columns record.Schema) record.Decoder {
	d := newDecoder(columns, record.Notation{})
	d.strict = true
	return d
}

func newDecoder(columns record.Schema, notation record.Notation) *decoder {
	batch := record.NewBatch(columns)
	root := newObject(columns, batch.Columns, 1)
	root.holds = tableColumns
	return &decoder{notation: notation, root: root, batch: batch}
}

// IsObject reports whether text is one valid object.
func IsObject(text []byte) bool {
	return bytes.HasSuffix(bytes.TrimSpace(text), []byte("}")) && NewDecoder(nil).Decode(&record.Raw{Values: [][]byte{text}}).Len == 1
}

func (d *decoder) Decode(raw *record.Raw) *record.Batch {
	b := d.batch
	b.Begin(raw)
	for i := 0; i < len(raw.Values); {
		d.end = -1
		for stop := i + d.load(raw.Values[i:]); i < stop; i++ {
			if d.record(len(raw.Values[i])) == failed {
				d.root.fillUnread()
				b.DropRow(i, d.err)
			} else {
				b.EndRow(i)
			}
		}
	}
	d.root.fillUnread()
	d.rows += b.Len
	return b
}

// record decodes the next record of the loaded group.
func (d *decoder) record(size int) int {
	p := d.end + 1
	if size > record.MaxRecordBytes {
		d.end = p
		return d.fail(record.ErrTooLarge)
	}
	d.start, d.end, d.room = p, p+size, MaxListBytes
	if d.at(p) != '{' {
		p = d.findObject(p)
		if p == failed {
			return failed
		}
	}
	p = d.object(d.root, p)
	if p == d.end || p == failed {
		return p
	}
	p = d.space(p)
	if p != d.end {
		return d.expected(p, "the end of the record")
	}
	return p
}

func (d *decoder) findObject(p int) int {
	if bytes.HasPrefix(d.text[p:d.end], []byte(byteOrderMark)) {
		p += len(byteOrderMark)
	}
	p = d.space(p)
	switch {
	case p == d.end:
		return d.fail(errors.New("the record is empty"))
	case d.at(p) == '[':
		return d.fail(errors.New("the record is a JSON array; each record must be one object, though a whole file may be an array of objects"))
	case d.at(p) != '{':
		return d.expected(p, "an object")
	}
	return p
}

// within adds the name of the enclosing field to the current error.
func (d *decoder) within(name string) int {
	var inner *record.FieldError
	if errors.As(d.err, &inner) {
		inner.Field = name + "." + inner.Field
		return failed
	}
	return d.fail(&record.FieldError{Field: name, Err: d.err})
}

func (d *decoder) mismatch(p int, c *column) int {
	end := d.skip(p, c.depth)
	if end == failed {
		return failed
	}
	found := map[byte]string{'{': "an object", '[': "an array", '"': "a string", 't': "true", 'f': "false"}[d.at(p)]
	if found == "" {
		found = "a number"
	}
	return d.fail(fmt.Errorf("expected %s, found %s", c.Type, found))
}
