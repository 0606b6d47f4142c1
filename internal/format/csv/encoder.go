package csv

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
)

type encoder struct {
	values []func(dst []byte, v *record.Vector, row int) []byte
	text   []byte
	bare   bool // formulas get no apostrophe
}

// NewEncoder returns an encoder that separates fields with commas. A null is an
// empty field, an empty string is "", and a nested value is JSON. Text that a spreadsheet
// would run gets an apostrophe in front, which a [Decoder] takes off again.
func NewEncoder(schema record.Schema) record.Encoder { return newEncoder(schema, false) }

// NewMessageEncoder is NewEncoder for rows that only programs read, whose text it leaves as it is.
func NewMessageEncoder(schema record.Schema) record.Encoder { return newEncoder(schema, true) }

// NewPrintEncoder is NewEncoder for output that a user may save under any file name, and so read back without
// [Options.Exact]. A row of nulls would then be skipped as a blank line. To prevent that, such a row gets "" in its
// first column that is not a string or binary, where "" also reads as null.
func NewPrintEncoder(schema record.Schema) record.Encoder {
	marked := slices.IndexFunc(schema, func(f record.Field) bool { return f.Type.Layout() != record.InBytes })
	return printEncoder{newEncoder(schema, false), marked}
}

type printEncoder struct {
	*encoder
	marked int // the column that gets "" in a row of nulls, or -1 if all columns are text
}

func (e printEncoder) Append(dst []byte, b *record.Batch, row int) []byte {
	start := len(dst)
	dst = e.encoder.Append(dst, b, row)
	if allNull := len(dst)-start == len(b.Columns)-1; allNull && e.marked >= 0 {
		return slices.Insert(dst, start+e.marked, '"', '"')
	}
	return dst
}

func newEncoder(schema record.Schema, bare bool) *encoder {
	e := &encoder{bare: bare}
	for _, f := range schema {
		if len(f.Type.Fields) > 0 {
			e.values = append(e.values, json.NewValueEncoder(f.Type))
		} else {
			e.values = append(e.values, record.AppendText)
		}
	}
	return e
}

func (e *encoder) Append(dst []byte, b *record.Batch, row int) []byte {
	for i, v := range b.Columns {
		if i > 0 {
			dst = append(dst, ',')
		}
		switch {
		case v.IsNull(row):
		case v.Layout == record.InInts || v.Layout == record.InFloats:
			dst = record.AppendText(dst, v, row)
		default:
			e.text = e.values[i](e.text[:0], v, row)
			dst = appendField(dst, e.text, !e.bare && isFormula(e.text))
		}
	}
	return dst
}

// AppendHeader appends the names of the columns, with no line ending.
func AppendHeader(dst []byte, schema record.Schema) []byte {
	for i, f := range schema {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendField(dst, []byte(f.Name), isFormula([]byte(f.Name)))
	}
	return dst
}

func appendField(dst, text []byte, formula bool) []byte {
	if !formula && len(text) > 0 && text[0] != ' ' && text[len(text)-1] != ' ' && !bytes.ContainsAny(text, "\"\r\n"+separators) {
		return append(dst, text...)
	}
	dst = append(dst, '"')
	if formula {
		dst = append(dst, '\'')
	}
	for _, c := range text {
		dst = append(dst, c)
		if c == '"' {
			dst = append(dst, '"')
		}
	}
	return append(dst, '"')
}

// isFormula reports whether a spreadsheet would run text as a formula, even in quotes. It ignores leading
// apostrophes: '=1 is written with a second one, so that a reader can always remove exactly one.
func isFormula(text []byte) bool {
	text = bytes.TrimLeft(bytes.TrimLeft(text, "'"), " \t\r\n")
	if len(text) == 0 || strings.IndexByte("=+-@", text[0]) < 0 {
		return false
	}
	_, err := decimal.Parse(text, 0)
	return errors.Is(err, decimal.ErrSyntax)
}
