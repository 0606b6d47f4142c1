package kafka

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/streamd/streamd/record"
)

// jsonSchema is the part of JSON Schema that describes what a sink writes.
type jsonSchema struct {
	Draft      string                 `json:"$schema,omitempty"`
	Title      string                 `json:"title,omitempty"`
	Type       string                 `json:"type,omitempty"`
	Format     string                 `json:"format,omitempty"`
	OneOf      []*jsonSchema          `json:"oneOf,omitempty"`
	Items      *jsonSchema            `json:"items,omitempty"`
	Properties map[string]*jsonSchema `json:"properties,omitempty"`
	// Additional is false or a schema. A registry accepts a new property as compatible only if the object allowed no additional properties.
	Additional any `json:"additionalProperties,omitempty"`
}

func describeJSON(title string, t record.Type) (string, error) {
	s := jsonSchemaOf(t)
	s.Draft, s.Title = "http://json-schema.org/draft-07/schema#", title
	text, err := json.Marshal(s)
	return string(text), err
}

func jsonSchemaOf(t record.Type) *jsonSchema {
	orNull := func(t record.Type) *jsonSchema {
		return &jsonSchema{OneOf: []*jsonSchema{{Type: "null"}, jsonSchemaOf(t)}}
	}
	switch t.Kind {
	case record.Boolean:
		return &jsonSchema{Type: "boolean"}
	case record.TinyInt, record.SmallInt, record.Int, record.BigInt:
		return &jsonSchema{Type: "integer"}
	case record.Float, record.Double, record.Decimal:
		return &jsonSchema{Type: "number"}
	case record.Array:
		return &jsonSchema{Type: "array", Items: orNull(t.Fields[0].Type)}
	case record.Map:
		return &jsonSchema{Type: "object", Additional: orNull(t.Fields[1].Type)}
	case record.Struct:
		s := &jsonSchema{Type: "object", Properties: map[string]*jsonSchema{}, Additional: false}
		for _, f := range t.Fields {
			s.Properties[f.Name] = orNull(f.Type)
		}
		return s
	case record.Date:
		return &jsonSchema{Type: "string", Format: "date"}
	}
	if t.Kind == record.Timestamp && !t.NoZone {
		return &jsonSchema{Type: "string", Format: "date-time"}
	}
	return &jsonSchema{Type: "string"}
}

// checkProperties fails if the payload lacks a property that the schema requires, or has a column that the schema forbids.
func checkProperties(text string, p payload) error {
	var s struct {
		Properties           map[string]json.RawMessage
		PatternProperties    json.RawMessage
		AdditionalProperties json.RawMessage
		Required             []string
	}
	if p.bare || json.Unmarshal([]byte(text), &s) != nil { // then the schema is not that of an object
		return nil
	}
	names := p.columns.Names()
	for _, name := range s.Required {
		if !slices.Contains(names, name) {
			return fmt.Errorf("the schema requires the property %q, and the output lacks it", name)
		}
	}
	for _, name := range names {
		if s.Properties[name] == nil && s.PatternProperties == nil && string(s.AdditionalProperties) == "false" {
			return fmt.Errorf("the schema has no property %q", name)
		}
	}
	return nil
}

var errNotFinite = errors.New("it is NaN or infinite, which no number of a JSON Schema can be")

// finiteOnly refuses the rows in which the JSON encoder would write a number as a string.
func finiteOnly(columns record.Schema, encode encodeFunc) encodeFunc {
	return func(dst []byte, b *record.Batch, row int) ([]byte, error) {
		for i, v := range b.Columns {
			if !isFinite(v, row) {
				return dst, &record.FieldError{Field: columns[i].Name, Err: errNotFinite}
			}
		}
		return encode(dst, b, row)
	}
}

func isFinite(v *record.Vector, row int) bool {
	if v.IsNull(row) {
		return true
	}
	from, to := row, row+1
	switch v.Layout {
	case record.InFloats:
		return !math.IsNaN(v.Floats[row]) && !math.IsInf(v.Floats[row], 0)
	case record.InLists:
		from, to = v.Span(row)
	}
	for _, part := range v.Children {
		for at := from; at < to; at++ {
			if !isFinite(part, at) {
				return false
			}
		}
	}
	return true
}
