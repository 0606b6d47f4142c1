package changes

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/streamd/streamd/record"
)

// PostgreSQL stores large values out of line (TOAST), and does not log them for an update that leaves them unchanged. Debezium
// writes this placeholder in their place.
const placeholder = "__debezium_unavailable_value"

// placeholders are the placeholder's forms in string and binary columns.
var placeholders = []string{
	placeholder,
	base64.StdEncoding.EncodeToString([]byte(placeholder)), // for bytes, as binary.handling.mode asks
	hex.EncodeToString([]byte(placeholder)),
	"b68a35a7-17ad-35b3-af2a-ae46edb4545a",          // in an array of UUIDs
	`{"` + placeholder + `":"` + placeholder + `"}`, // for an hstore
}

func isPlaceholder(v *record.Vector, row int) bool {
	switch {
	case v.IsNull(row):
		return false
	case v.Layout == record.InBytes:
		text := v.Bytes(row)
		return len(text) >= len(placeholder) && slices.ContainsFunc(placeholders, func(p string) bool { return string(text) == p })
	case v.Layout != record.InLists:
		return false
	}
	from, to := v.Span(row)
	items := v.Children[0]
	if items.Layout == record.InInts && to-from == len(placeholder) {
		return slices.EqualFunc(items.Ints[from:to], []byte(placeholder), func(n int64, c byte) bool { return n == int64(c) })
	}
	return to-from == 1 && isPlaceholder(items, from)
}

func errUnavailable(column string) error {
	return fmt.Errorf("it leaves out the unchanged value of %s; %s", column, needsWholeRows)
}

// toast finds the placeholders in events' afters.
type toast struct {
	*Decoder
	format  Format
	found   []bool  // for each event of the run, whether its after has one
	befores Records // decodes a whole before, which few events need
	one     record.Raw
}

func (t *toast) load() {
	t.found = t.found[:0]
	for _, v := range t.after {
		if v.Layout != record.InBytes && v.Layout != record.InLists {
			continue
		}
		for row := range len(v.Offsets) - 1 {
			short := v.Layout == record.InBytes && int(v.Offsets[row+1]-v.Offsets[row]) < len(placeholder)
			if !short && isPlaceholder(v, row) {
				t.found = padded(t.found, row+1)
				t.found[row] = true
			}
		}
	}
}

// resolve replaces each placeholder in a put by the value in its event's before, or else lists the column as unchanged.
func (t *toast) resolve(value []byte, put *change) error {
	row := int(put.row)
	if row >= len(t.found) || !t.found[row] {
		return nil
	}
	before, err := t.wholeBefore(value)
	if err != nil {
		return err
	}
	var unchanged []string
	for i, v := range t.after {
		switch {
		case !isPlaceholder(v, row):
			t.patched[i].AppendRange(v, row, row+1)
		case holdsToast(before[i]):
			t.patched[i].AppendRange(before[i], 0, 1)
		default:
			t.patched[i].AppendNull()
			unchanged = append(unchanged, t.own[i].Name)
		}
	}
	put.place = place{&t.patched, int32(t.patched[0].Len() - 1)}
	if unchanged == nil {
		return nil
	}
	if len(t.table.Key) == 0 {
		return errUnavailable(unchanged[0])
	}
	for _, name := range unchanged {
		t.unchanged.Children[0].AppendBytes([]byte(name))
	}
	t.unchanged.EndList()
	put.unchanged = int32(t.unchanged.Len())
	return nil
}

// holdsToast reports whether a before has a column's real value. A before that holds only the key has nulls or empty values in its
// other columns, and a TOAST value is never null or empty.
func holdsToast(v *record.Vector) bool {
	return !v.IsNull(0) && v.Offsets[1] > 0 && !isPlaceholder(v, 0)
}

func (t *toast) wholeBefore(value []byte) (rows, error) {
	if t.befores == nil {
		t.befores = t.format(record.Schema{{Name: "before", Type: record.StructOf(t.own)}})
	}
	t.one.Values, t.one.Rejections = append(t.one.Values[:0], value), t.one.Rejections[:0]
	decoded, err := t.befores.Decode(&t.one)
	if err != nil {
		return nil, Fatal{err}
	}
	if len(t.one.Rejections) > 0 {
		return nil, t.one.Rejections[0].Err
	}
	return decoded.Columns[0].Children, nil
}
