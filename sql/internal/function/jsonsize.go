package function

import (
	"fmt"
	"strings"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
)

// Each {} in a JSON array takes the room of all its struct's fields, so a short text can decode to a huge value.
// The limit is well above expr.MaxGrowth, since an ordinary text with few of its fields set grows many times too.
const maxDecodedBytes = json.MaxListBytes

var errDecodesTooLarge = fmt.Errorf("the JSON text would take more than the limit of %d MiB once it is decoded", maxDecodedBytes>>20)

// widestEntry returns the most bytes that a null takes among the entries of a type's arrays and maps.
func widestEntry(t record.Type) (bytes int) {
	for _, f := range t.Fields {
		bytes = max(bytes, widestEntry(f.Type))
		if t.Kind != record.Struct {
			bytes = max(bytes, record.LeastSize(f.Type))
		}
	}
	return bytes
}

// withoutHugeTexts returns the first argument of from_json with a null for each text that is past the limit. It fails those rows.
func withoutHugeTexts(f *expr.Frame, widest int) *record.Vector {
	texts := f.Args[0]
	if len(texts.Data)/2*widest <= maxDecodedBytes { // an entry has at least two bytes of text
		return texts
	}
	kept := record.NewVector(texts.Type)
	var w jsonScanner
	for row := range f.N {
		if text := texts.Bytes(row); len(text)/2*widest > maxDecodedBytes {
			w.open(text)
			if left, _ := w.spend(maxDecodedBytes, f.Out.Type); left < 0 {
				kept.AppendNull()
				f.Fail(row, errDecodesTooLarge)
				continue
			}
		}
		kept.AppendRange(texts, row, row+1)
	}
	return kept
}

// spend reads a value, and subtracts from a budget the bytes that the entries of its arrays and maps would take.
// It stops early, and reports false, once the budget is spent or the text is not JSON.
func (w *jsonScanner) spend(budget int, t record.Type) (left int, ok bool) {
	opening := w.decoder.PeekKind()
	switch {
	case opening == '{' && t.Kind == record.Array: // which from_json takes for an array of one
		return w.spend(budget, t.Fields[0].Type)
	case !isNested(t) || opening != '{' && (opening != '[' || t.Kind != record.Array):
		return budget, w.decoder.SkipValue() == nil
	}
	var part record.Type
	var each int
	if t.Kind != record.Struct {
		part = t.Fields[len(t.Fields)-1].Type
		each = record.LeastSize(part)
	}
	_, _ = w.decoder.ReadToken() // it has been peeked at
	for w.decoder.PeekKind() != '}' && w.decoder.PeekKind() != ']' {
		if opening == '{' {
			name, err := w.decoder.ReadToken()
			if err != nil {
				return budget, false
			}
			if t.Kind == record.Struct {
				part = record.Type{}
				if k := t.Fields.Index(name.String()); k >= 0 {
					part = t.Fields[k].Type
				}
			}
		}
		budget, ok = w.spend(budget-each, part)
		if !ok || budget < 0 {
			return budget, false
		}
	}
	_, err := w.decoder.ReadToken()
	return budget, err == nil
}

// maxEncodedBytes bounds a result of to_json, which repeats the names of a struct's fields for each element of an array.
const maxEncodedBytes = 256 << 20

var errEncodesTooLarge = fmt.Errorf("the JSON text would be longer than the limit of %d MiB", maxEncodedBytes>>20)

// limitingJSON returns a check that a row's JSON is within maxEncodedBytes. It measures only the rows that are large enough to exceed the limit.
func limitingJSON(t record.Type, withNulls bool) func(v *record.Vector, row int) error {
	mostPerByte := len(`\u0000`) + len(t.String()) // the type's text has all the names
	return func(v *record.Vector, row int) error {
		if v.SizeOf(row, row+1)*mostPerByte > maxEncodedBytes && leastJSON(v, row, withNulls) > maxEncodedBytes {
			return errEncodesTooLarge
		}
		return nil
	}
}

// leastJSON returns how many bytes the names and the strings of a value take in JSON.
func leastJSON(v *record.Vector, row int, withNulls bool) (bytes int) {
	switch {
	case v.IsNull(row):
	case v.Type.Kind == record.String:
		for _, c := range v.Bytes(row) {
			switch {
			case c >= ' ' && c != '"' && c != '\\':
				bytes++
			case strings.IndexByte("\"\\\b\f\n\r\t", c) >= 0:
				bytes += len(`\n`)
			default:
				bytes += len(`\u0000`)
			}
		}
	case v.Type.Kind == record.Struct:
		for k, field := range v.Children {
			if withNulls || !field.IsNull(row) {
				bytes += len(`"":`) + len(v.Type.Fields[k].Name) + leastJSON(field, row, withNulls)
			}
		}
	case v.Layout == record.InLists:
		for i, end := v.Span(row); i < end; i++ {
			for _, part := range v.Children {
				bytes += leastJSON(part, i, withNulls)
			}
		}
	}
	return bytes
}
