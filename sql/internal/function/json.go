package function

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
	"github.com/streamd/streamd/sql/internal/expr"
)

func jsonFunctions() []function {
	return []function{
		{"get_json_object", "STRING, STRING -> STRING", "What JSON text has at a path such as `$.a[0].b`, or null", bound(compiling(1, compileJSONPath, getJSONObject))},
		{"json_array_length", "STRING -> INT", "The number of elements of a JSON array, or null", rows(jsonArrayLength).with(total)},
		{"json_object_keys", "STRING -> ARRAY<STRING>", "The names in a JSON object, or null", rows(jsonObjectKeys).with(total)},
		{"from_json", "STRING, STRING, [MAP<STRING,STRING>] -> as the schema", "JSON text read by a schema such as `a INT, b ARRAY<STRING>`; a field that does not fit is null, as an INT in quotes is", bound(bindFromJSON)},
		{"to_json", "any, [MAP<STRING,STRING>] -> STRING", "A struct, array or map as JSON, without null fields", bound(bindToJSON).with(total)},
		{"schema_of_json", "STRING, [MAP<STRING,STRING>] -> STRING", "The schema of constant JSON text", inferring(inferJSON, "primitivesAsString", "prefersDecimal", "allowNumericLeadingZeros")},
		{"from_csv", "STRING, STRING, [MAP<STRING,STRING>] -> as the schema", "A line of CSV read by a schema; a field that is missing or does not fit is null", bound(bindFromCSV)},
		{"to_csv", "struct, [MAP<STRING,STRING>] -> STRING", "A line of CSV", bound(bindToCSV).with(total)},
		{"schema_of_csv", "STRING, [MAP<STRING,STRING>] -> STRING", "The schema of a constant line of CSV", inferring(inferCSV, csvOptions...)},
	}
}

func bindFromJSON(c *expr.Call) (err error) {
	c.T, err = schemaArg(c)
	if err != nil {
		return err
	}
	if !isNested(c.T) {
		return errors.New("from_json takes a list of columns, or a STRUCT, ARRAY or MAP type")
	}
	o, err := optionsOf(c, 2, "mode", "columnNameOfCorruptRecord", "dateFormat", "timestampFormat", "timestampNTZFormat", "allowNumericLeadingZeros")
	if err != nil {
		return err
	}
	widest := widestEntry(c.T)
	return o.bindReader(c, func(f *expr.Frame, out *record.Vector, bad func(int, error)) {
		expr.State[jsonReader](f).read(out, withoutHugeTexts(f, widest), f.N, o, bad)
	})
}

// jsonReader reads JSON texts with the decoder that tables use, by wrapping each text as the only
// field of an object. Only a text that fails is read again part by part.
type jsonReader struct {
	decoder record.Decoder
	raw     record.Raw
	wrapped []byte
	one     *jsonReader   // reads a single value of the same type
	parts   []*jsonReader // one for each of the type's fields
}

func (r *jsonReader) add(text []byte) {
	start := len(r.wrapped)
	r.wrapped = append(append(append(r.wrapped, `{"v":`...), text...), '}')
	r.raw.Values = append(r.raw.Values, r.wrapped[start:])
}

// decode returns the values of the valid texts that have been added since the last call.
func (r *jsonReader) decode(t record.Type) *record.Batch {
	if r.decoder == nil {
		r.decoder = json.NewStrictDecoder(record.Schema{{Name: "v", Type: t}})
		for range t.Fields {
			r.parts = append(r.parts, new(jsonReader))
		}
	}
	decoded := r.decoder.Decode(&r.raw)
	r.raw.Values, r.raw.Rejections, r.wrapped = r.raw.Values[:0], r.raw.Rejections[:0], r.wrapped[:0]
	return decoded
}

var errNotAsSchema = errors.New("the text is not JSON that fits the schema")

func (r *jsonReader) read(out, texts *record.Vector, n int, o options, bad func(int, error)) {
	for row := range n {
		r.add(texts.Bytes(row))
	}
	decoded, next := r.decode(out.Type), 0
	if decoded.Len == n {
		out.AppendRange(decoded.Columns[0], 0, n)
		return
	}
	if r.one == nil {
		r.one = new(jsonReader)
	}
	for row := range n {
		switch text := texts.Bytes(row); {
		case next < decoded.Len && int(decoded.Origin.Index[next]) == row:
			out.AppendRange(decoded.Columns[0], next, next+1)
			next++
		case len(bytes.TrimSpace(text)) == 0:
			out.AppendNull()
		case !r.one.salvageText(out, text, o):
			bad(row, errNotAsSchema)
		}
	}
}

// salvageText appends as much of a text as can be read, and reports whether that was all of it. A
// struct that is only partly read is not null, even if all its fields are.
func (r *jsonReader) salvageText(out *record.Vector, text []byte, o options) bool {
	row := out.Len()
	value := firstValue(standardJSON(text, o.flag("allowNumericLeadingZeros", false)))
	if out.Type.Kind == record.Array && out.Children[0].Type.Kind == record.Struct && value.Kind() == '{' {
		value = slices.Concat([]byte("["), value, []byte("]"))
	}
	whole := r.salvage(out, value)
	if !whole && out.Type.Kind == record.Struct {
		out.Nulls = out.Nulls[:min(row, len(out.Nulls))]
		if k := o.corruptField(out.Type); k >= 0 {
			out.Children[k].Truncate(row)
			out.Children[k].AppendBytes(text)
		}
	}
	return whole
}

// salvage appends a value, and reports whether all of it fits the type. A field that does
// not fit is null, and so is a list with an entry that does not.
func (r *jsonReader) salvage(out *record.Vector, value jsontext.Value) bool {
	r.add(value)
	if decoded := r.decode(out.Type); decoded.Len == 1 {
		out.AppendRange(decoded.Columns[0], 0, 1)
		return true
	}
	row, last := out.Len(), len(out.Children)-1
	whole := true
	switch kind := out.Type.Kind; {
	case isTime(out.Type) && value.Kind() == '"':
		unquoted, _ := jsontext.AppendUnquote(nil, value)
		if appendTime(out, unquoted) == nil {
			return true
		}
	case kind == record.Struct && value.Kind() == '{':
		new(jsonScanner).each(value, '{', func(name []byte, member jsontext.Value) {
			if k := out.Type.Fields.Index(string(name)); k >= 0 {
				out.Children[k].Truncate(row)
				whole = r.parts[k].salvage(out.Children[k], member) && whole
			}
		})
		for _, field := range out.Children {
			appendNulls(field, row+1-field.Len())
		}
		out.EndStructs(1)
		return whole
	case kind == record.Array || kind == record.Map && out.Children[0].Type.Kind == record.String:
		entries, usable := out.Children[last], true
		usable = new(jsonScanner).each(value, jsontext.Kind("[{"[last]), func(name []byte, entry jsontext.Value) {
			if kind == record.Map {
				out.Children[0].AppendBytes(name)
			}
			if !r.parts[last].salvage(entries, entry) {
				whole, usable = false, usable && !entries.IsNull(entries.Len()-1)
			}
		}) && usable
		if usable {
			out.EndList()
			return whole
		}
	}
	out.Truncate(row)
	out.AppendNull()
	return false
}

func bindToJSON(c *expr.Call) error {
	if !isNested(c.Args[0].Type()) {
		return fmt.Errorf("to_json takes a struct, array or map, not %s", c.Args[0].Type())
	}
	o, err := optionsOf(c, 1, "ignoreNullFields", "dateFormat", "timestampFormat", "timestampNTZFormat")
	if err != nil {
		return err
	}
	withNulls := !o.flag("ignoreNullFields", true)
	return o.bindWriter(c, limitingJSON(c.Args[0].Type(), withNulls), func(t record.Type) valueWriter { return newJSONWriter(t, withNulls) })
}

// newJSONWriter differs from the JSON of sinks as Spark's to_json does: it leaves
// out null fields, and writes timestamps with milliseconds.
func newJSONWriter(t record.Type, withNulls bool) valueWriter {
	plain := json.NewValueEncoder(t)
	var parts []valueWriter
	for _, f := range t.Fields {
		parts = append(parts, newJSONWriter(f.Type, withNulls))
	}
	return func(dst []byte, v *record.Vector, row int) []byte {
		switch {
		case v.IsNull(row):
		case t.Kind == record.Timestamp:
			return append(appendMillis(append(dst, '"'), v, row), '"')
		case t.IsInterval() || t.Kind == record.CalendarInterval:
			return append(record.AppendShown(append(dst, '"'), v, row), '"')
		case t.Kind == record.Struct:
			dst = append(dst, '{')
			for k, field := range v.Children {
				if withNulls || !field.IsNull(row) {
					dst = parts[k](append(json.AppendString(withComma(dst), []byte(t.Fields[k].Name)), ':'), field, row)
				}
			}
			return append(dst, '}')
		case t.Kind == record.Array:
			dst = append(dst, '[')
			for i, end := v.Span(row); i < end; i++ {
				dst = parts[0](withComma(dst), v.Children[0], i)
			}
			return append(dst, ']')
		case t.Kind == record.Map:
			dst = append(dst, '{')
			for i, end := v.Span(row); i < end; i++ {
				dst = parts[1](append(json.AppendString(withComma(dst), appendKey(nil, v.Children[0], i)), ':'), v.Children[1], i)
			}
			return append(dst, '}')
		}
		return plain(dst, v, row)
	}
}

// appendKey spells a map's key as Spark's to_json does, which writes a struct or an array as [a,b].
func appendKey(dst []byte, v *record.Vector, row int) []byte {
	if v.IsNull(row) || v.Type.Kind != record.Struct && v.Type.Kind != record.Array {
		return record.AppendText(dst, v, row)
	}
	var parts [][]byte
	from, to := row, row+1
	if v.Type.Kind == record.Array {
		from, to = v.Span(row)
	}
	for i := from; i < to; i++ {
		for _, part := range v.Children {
			parts = append(parts, appendKey(nil, part, i))
		}
	}
	return fmt.Appendf(dst, "[%s]", bytes.Join(parts, []byte(",")))
}

func inferJSON(sample []byte, o options) (record.Type, error) {
	value := firstValue(standardJSON(sample, o.flag("allowNumericLeadingZeros", false)))
	if value == nil && len(bytes.TrimSpace(sample)) > 0 {
		return record.Type{}, errors.New("the text is not JSON")
	}
	return o.typeOfJSON(value), nil
}

func (o options) typeOfJSON(value jsontext.Value) (t record.Type) {
	switch kind := value.Kind(); {
	case kind == '{':
		t.Kind = record.Struct
		new(jsonScanner).each(value, kind, func(name []byte, member jsontext.Value) {
			if field := o.typeOfJSON(member); !holds(field, isEmptyStruct) {
				t = mergeJSONTypes(t, record.StructOf(record.Schema{{Name: string(name), Type: field}}))
			}
		})
		return t
	case kind == '[':
		new(jsonScanner).each(value, kind, func(_ []byte, element jsontext.Value) { t = mergeJSONTypes(t, o.typeOfJSON(element)) })
		return record.ArrayOf(t)
	case kind == 'n' || len(value) <= len(`""`) && kind == '"' || len(value) == 0:
		return t
	case kind == '"' || o.flag("primitivesAsString", false):
		return text
	case kind != '0':
		return boolean
	}
	whole, fraction, _ := strings.Cut(strings.TrimLeft(string(value), "-0"), ".")
	switch _, err := strconv.ParseInt(string(value), 10, 64); {
	case err == nil:
		return bigint
	case bytes.ContainsAny(value, "eE") || len(whole+fraction) > decimal.MaxPrecision || fraction != "" && !o.flag("prefersDecimal", false):
		return double
	}
	return record.DecimalOf(len(whole+fraction), len(fraction))
}

func isEmptyStruct(t record.Type) bool { return t.Kind == record.Struct && len(t.Fields) == 0 }

// mergeJSONTypes returns the type that holds values of both. It keeps a struct's fields in the order of their names.
func mergeJSONTypes(a, b record.Type) record.Type {
	switch {
	case a.Kind == record.Array && b.Kind == record.Array:
		return record.ArrayOf(mergeJSONTypes(a.Fields[0].Type, b.Fields[0].Type))
	case a.Kind == record.Struct && b.Kind == record.Struct:
		for _, f := range b.Fields {
			if k, found := slices.BinarySearchFunc(a.Fields, f, func(x, y record.Field) int { return strings.Compare(x.Name, y.Name) }); found {
				a.Fields[k].Type = mergeJSONTypes(a.Fields[k].Type, f.Type)
			} else {
				a.Fields = slices.Insert(a.Fields, k, f)
			}
		}
		return a
	case a.Kind == record.Null || b.Kind == record.Null || a.Equal(b) || a.IsNumber() && b.IsNumber():
		t, _ := common(a, b)
		return t
	}
	return text
}
