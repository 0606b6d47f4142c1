package postgres

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
)

var typeNames = map[record.Kind]string{
	record.Null: "text", record.Boolean: "boolean", record.TinyInt: "smallint", record.SmallInt: "smallint", record.Int: "integer",
	record.BigInt: "bigint", record.Float: "real", record.Double: "double precision", record.String: "text", record.Binary: "bytea",
	record.Date: "date", record.Timestamp: "timestamp with time zone", record.Interval: "interval", record.MonthInterval: "interval",
	record.CalendarInterval: "interval",
}

// typeName returns the type of a new column.
func typeName(t record.Type) string {
	switch {
	case t.Kind == record.Decimal:
		return fmt.Sprintf("numeric(%d,%d)", t.Precision, t.Scale)
	case isFlatArray(t):
		return typeName(t.Fields[0].Type) + "[]"
	case isNested(t):
		return "jsonb"
	case t.NoZone:
		return "timestamp without time zone"
	}
	return typeNames[t.Kind]
}

func isNested(t record.Type) bool    { return t.Kind.IsNested() }
func isFlatArray(t record.Type) bool { return t.Kind == record.Array && !isNested(t.Fields[0].Type) }

// typeOf returns the type that a column is read as if none is declared.
func typeOf(name string) record.Type {
	if element, isArray := strings.CutSuffix(name, "[]"); isArray {
		if t := typeOf(element); t.Kind != record.Binary {
			return record.ArrayOf(t)
		}
	}
	var precision, scale int
	_, err := fmt.Sscanf(name, "numeric(%d,%d)", &precision, &scale)
	if err == nil && precision <= decimal.MaxPrecision && 0 <= scale && scale <= precision {
		return record.DecimalOf(precision, scale)
	}
	switch {
	case name == "numeric":
		return record.DecimalOf(decimal.MaxPrecision, 18)
	case strings.HasPrefix(name, "timestamp"):
		return record.Type{Kind: record.Timestamp}
	}
	for kind := record.Date; kind > record.Null; kind-- { // downwards, so that smallint is not TINYINT
		if typeNames[kind] == name {
			return record.Type{Kind: kind}
		}
	}
	return record.Type{Kind: record.String}
}

// speller appends a non-null value as the text that PostgreSQL reads.
type speller func(dst []byte, v *record.Vector, row int) []byte

func spellerOf(t record.Type, c column) speller {
	switch {
	case isFlatArray(t) && strings.HasSuffix(c.typeName, "[]"):
		return arraySpeller(spellerOf(t.Fields[0].Type, column{}))
	case isNested(t):
		return json.NewValueEncoder(t)
	case t.Kind == record.Binary:
		return func(dst []byte, v *record.Vector, row int) []byte {
			return hex.AppendEncode(append(dst, `\x`...), v.Bytes(row))
		}
	case t.Kind == record.CalendarInterval:
		return record.AppendString
	case t.IsInterval():
		unit := map[record.Kind]string{record.Interval: " microseconds", record.MonthInterval: " months"}[t.Kind]
		return func(dst []byte, v *record.Vector, row int) []byte {
			return append(record.AppendInt(dst, v.Ints[row]), unit...)
		}
	}
	return record.AppendText
}

func arraySpeller(element speller) speller {
	var text []byte
	return func(dst []byte, v *record.Vector, row int) []byte {
		dst = append(dst, '{')
		for from, to := v.Span(row); from < to; from++ {
			if v.Children[0].IsNull(from) {
				dst = append(dst, "NULL,"...)
				continue
			}
			text = element(text[:0], v.Children[0], from)
			dst = append(arrayEscapes.append(append(dst, '"'), text), `",`...)
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), '}')
	}
}

// textArray returns the text of a text[] value.
func textArray(elements []string) string {
	v := record.NewVector(record.ArrayOf(record.Type{Kind: record.String}))
	for _, element := range elements {
		v.Children[0].AppendBytes([]byte(element))
	}
	v.EndList()
	return string(arraySpeller(record.AppendText)(nil, v, 0))
}

// escapes maps each byte that needs escaping to the byte that follows the backslash. Other bytes map to 0.
type escapes [256]byte

var (
	copyEscapes  = &escapes{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}
	arrayEscapes = &escapes{'\\': '\\', '"': '"'}
)

func (e *escapes) append(dst, text []byte) []byte {
	plain := 0
	for i, c := range text {
		if e[c] != 0 {
			dst, plain = append(append(dst, text[plain:i]...), '\\', e[c]), i+1
		}
	}
	return append(dst, text[plain:]...)
}

// encoder writes rows in COPY's text format, which the server converts to whatever types the table has.
type encoder struct {
	spellers []speller
	text     []byte
}

func newEncoder(schema record.Schema, columns []column) *encoder {
	e := &encoder{}
	for i, f := range schema {
		e.spellers = append(e.spellers, spellerOf(f.Type, columns[i]))
	}
	return e
}

func (e *encoder) appendLine(dst []byte, b *record.Batch, row int) []byte {
	for i, v := range b.Columns {
		switch {
		case v.IsNull(row):
			dst = append(dst, `\N`...)
		case v.Type.Kind == record.String:
			dst = copyEscapes.append(dst, v.Bytes(row))
		case v.Layout == record.InInts || v.Layout == record.InFloats:
			dst = e.spellers[i](dst, v, row)
		default:
			e.text = e.spellers[i](e.text[:0], v, row)
			dst = copyEscapes.append(dst, e.text)
		}
		dst = append(dst, '\t')
	}
	dst[len(dst)-1] = '\n'
	return dst
}
