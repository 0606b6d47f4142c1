// Package avro reads and writes Avro's binary encoding of records, straight from and
// to columns, and reads container files.
// A schema is compiled once, against the columns in use, into closures.
//
// Columns are found among a record's fields by name, so data written under any
// version of a schema can be read: a field that it lacks is null, unless [Schema.WithDefaults]
// gives it a value, and one whose type differs is converted.
package avro

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/avro"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
)

type node = avro.SchemaNode

// Schema is the schema of a record. It is safe for concurrent use.
type Schema struct {
	root   *node
	named  map[string]*node // by full name, for the references that close a cycle
	scalar bool             // the schema is not a record, and root is a record made up to hold it
}

// IsScalar reports whether the schema is not a record. It is then read as a record with a single field.
func (s *Schema) IsScalar() bool { return s.scalar }

// Parse reads the last of texts as a schema. The texts before it are the schemas that it refers to.
func Parse(texts ...string) (*Schema, error) {
	root, err := parseLeniently(texts)
	if err != nil {
		return nil, err
	}
	s := &Schema{root: root, named: map[string]*node{}}
	if s.root.Type != "record" { // its value becomes the only column
		s.scalar = true
		s.root = &node{Type: "record", Fields: []avro.SchemaField{{Name: "value", Type: *s.root}}}
	}
	s.index(s.root)
	return s, nil
}

func (s *Schema) index(n *node) {
	if n == nil {
		return
	}
	if n.Type == "error" {
		n.Type = "record"
	}
	if !n.OkLogicalType() {
		n.LogicalType = ""
	}
	if n.Name != "" {
		s.named[n.Namespace+"."+n.Name], s.named[n.Name] = n, n
	}
	for i := range n.Fields {
		s.index(&n.Fields[i].Type)
	}
	for i := range n.Branches {
		s.index(&n.Branches[i])
	}
	s.index(n.Items)
	s.index(n.Values)
}

var (
	kinds = map[string]record.Kind{
		"null": record.Null, "boolean": record.Boolean, "int": record.Int, "long": record.BigInt, "float": record.Float, "double": record.Double,
		"string": record.String, "enum": record.String, "bytes": record.Binary, "fixed": record.Binary,
		"record": record.Struct, "array": record.Array, "map": record.Map,
	}
	// times gives the kind of each logical type of time, and how many of its units make a second.
	times = map[string]struct {
		kind      record.Kind
		perSecond int64
	}{
		"time-millis": {record.Interval, 1e3}, "time-micros": {record.Interval, 1e6},
		"timestamp-millis": {record.Timestamp, 1e3}, "timestamp-micros": {record.Timestamp, 1e6}, "timestamp-nanos": {record.Timestamp, 1e9},
		"local-timestamp-millis": {record.Timestamp, 1e3}, "local-timestamp-micros": {record.Timestamp, 1e6}, "local-timestamp-nanos": {record.Timestamp, 1e9},
	}
)

// Columns returns the columns that hold a record's fields with no conversion.
func (s *Schema) Columns() (record.Schema, error) {
	t, err := typeOf(s.root)
	return t.Fields, err
}

func typeOf(n *node) (t record.Type, err error) {
	kind, known := kinds[n.Type]
	switch unit, isTime := times[n.LogicalType]; {
	case n.Branches != nil:
		return unionType(n)
	case !known:
		return t, fmt.Errorf("the Avro type %s contains itself, which no column can hold", n.Type)
	case isTime:
		kind = unit.kind
	case n.LogicalType == "date":
		kind = record.Date
	case isLong(n):
		return record.DecimalOf(decimal.MaxPrecision, decimal.ScaleOfLong(n.Precision, n.Scale)), nil
	case n.LogicalType == "decimal":
		return record.DecimalOf(n.Precision, n.Scale), nil
	case kind == record.Array:
		t, err = typeOf(n.Items)
		return record.ArrayOf(t), err
	case kind == record.Map:
		t, err = typeOf(n.Values)
		return record.MapOf(record.Type{Kind: record.String}, t), err
	}
	t.Kind = kind
	for i, f := range n.Fields {
		fieldType, err := typeOf(&n.Fields[i].Type)
		if err != nil {
			return t, &record.FieldError{Field: f.Name, Err: err}
		}
		t.Fields = append(t.Fields, record.Field{Name: f.Name, Type: fieldType})
	}
	return t, nil
}

// unionType returns the type of a union. If just one branch is not null, that is its type. Otherwise it is a scalar type
// that holds all the branches, if there is one, or else a struct with a field for each branch.
func unionType(n *node) (record.Type, error) {
	var members record.Schema
	least, most := record.Struct, record.Null
	for i := range n.Branches {
		t, err := typeOf(&n.Branches[i])
		if err != nil {
			return t, err
		}
		if t.Kind != record.Null {
			members = append(members, record.Field{Name: fmt.Sprint("member", len(members)), Type: t})
			least, most = min(least, t.Kind), max(most, t.Kind)
		}
	}
	switch {
	case len(members) == 1:
		return members[0].Type, nil
	case most.IsNested():
		return record.StructOf(members), nil
	case least >= record.Int && most <= record.BigInt:
		return record.Type{Kind: record.BigInt}, nil
	case least >= record.Float && most <= record.Double:
		return record.Type{Kind: record.Double}, nil
	}
	return record.Type{Kind: record.String}, nil
}

// field returns the position of the field that holds a column, by its name in any case or by an alias.
func field(n *node, column string) int {
	if i := slices.IndexFunc(n.Fields, func(f avro.SchemaField) bool { return f.Name == column }); i >= 0 {
		return i
	}
	return slices.IndexFunc(n.Fields, func(f avro.SchemaField) bool {
		return strings.EqualFold(f.Name, column) || slices.Contains(f.Aliases, column)
	})
}

// Describe returns the schema of a record that holds the columns. Every field may be
// null and has that as its default, so that columns can later be added and dropped.
func Describe(name string, columns record.Schema) (string, error) {
	description, err := describe(name, record.StructOf(columns))
	if err != nil {
		return "", err
	}
	text, err := json.Marshal(description)
	if err != nil {
		return "", err
	}
	if _, err := avro.Parse(string(text)); err != nil {
		return "", fmt.Errorf("%w; in Avro a name has only letters, digits and _, so rename the column with AS", err)
	}
	return string(text), nil
}

// DescribeValue returns the schema of a scalar that is never null.
func DescribeValue(t record.Type) (string, error) {
	description, err := describe("", t)
	if err != nil {
		return "", err
	}
	text, err := json.Marshal(description)
	return string(text), err
}

type object = map[string]any

var scalars = map[record.Kind]any{
	record.Null: "string", record.Boolean: "boolean", record.TinyInt: "int", record.SmallInt: "int", record.Int: "int", record.BigInt: "long",
	record.Float: "float", record.Double: "double", record.String: "string", record.Binary: "bytes",
	record.Date:      object{"type": "int", "logicalType": "date"},
	record.Timestamp: object{"type": "long", "logicalType": "timestamp-micros"},
	record.Interval:  "string", record.MonthInterval: "string", record.CalendarInterval: "string",
}

func describe(name string, t record.Type) (any, error) {
	fields := []object{}
	for _, f := range t.Fields {
		inner, err := describe(name+"_"+f.Name, f.Type)
		if err != nil {
			return nil, &record.FieldError{Field: f.Name, Err: err}
		}
		fields = append(fields, object{"name": f.Name, "type": []any{"null", inner}, "default": nil})
	}
	switch t.Kind {
	case record.Struct:
		return object{"type": "record", "name": name, "fields": fields}, nil
	case record.Array:
		return object{"type": "array", "items": fields[0]["type"]}, nil
	case record.Map:
		if t.Fields[0].Type.Kind.IsNested() {
			return nil, fmt.Errorf("a key of an Avro map is text, and cannot be %s", t.Fields[0].Type)
		}
		return object{"type": "map", "values": fields[1]["type"]}, nil
	case record.Decimal:
		return object{"type": "bytes", "logicalType": "decimal", "precision": t.Precision, "scale": t.Scale}, nil
	}
	if t.NoZone {
		return object{"type": "long", "logicalType": "local-timestamp-micros"}, nil
	}
	return scalars[t.Kind], nil
}
