package avro

import (
	"errors"

	"github.com/streamd/streamd/internal/format/connect"
	"github.com/streamd/streamd/record"
)

// This file reads the records that Kafka Connect's Avro converter writes. Their schemas name each of Connect's own types in a property.

func connectName(n *node) string {
	name, _ := n.Props["connect.name"].(string)
	return name
}

// NewConnectReader is [Schema.NewReader] for Connect's records.
// If row is not empty, it names the column that holds a table's row, which the converter's Inferred describes.
func (s *Schema) NewConnectReader(columns record.Schema, into []*record.Vector, converter record.Converter, row string) (*Reader, error) {
	c := &compiler{Converter: converter, schema: s, connect: &connect.Values{Exact: converter.Inferred != nil}, parts: map[*record.Vector]bool{}}
	for i, column := range columns {
		c.parts[into[i]] = column.Name == row
	}
	r, err := c.fields(s.root, columns, into, nil)
	if err != nil {
		return nil, err
	}
	r.Missing = c.missing
	return r, nil
}

// connectValue returns the step that appends a value of one of Connect's own types to a vector. For any other type it returns nil.
func (c *compiler) connectValue(v *record.Vector, n *node) step {
	unit := connect.Units[connectName(n)]
	switch kind := v.Type.Kind; {
	case unit.Converts(v.Type) && (n.Type == "int" || n.Type == "long"):
		return func(in *input) {
			err := c.connect.AppendCount(v, in.long(), unit)
			if err != nil {
				in.fail(err)
			}
		}
	case unit.Kind != record.Null && n.LogicalType != "" && v.Type.IsNumber():
		return c.into(v, &node{Type: n.Type}) // the count itself
	case isVariableDecimal(n) && !kind.IsNested():
		return func(in *input) {
			scale := in.long()
			err := c.connect.AppendDecimal(v, in.take(in.long()), int(scale))
			if err != nil {
				in.fail(err)
			}
		}
	case n.Type == "record" && kind == record.Struct:
		return c.projection(v, n)
	case n.Type == "array" && kind == record.Array, n.Type == "map" && kind == record.Map:
		return c.nested(v, n)
	}
	return nil
}

func isVariableDecimal(n *node) bool {
	return connectName(n) == connect.VariableDecimal && len(n.Fields) == 2 && n.Fields[0].Type.Type == "int" && n.Fields[1].Type.Type == "bytes"
}

// Fields returns the names of a record's fields.
func (s *Schema) Fields() (names []string) {
	for _, f := range s.root.Fields {
		names = append(names, f.Name)
	}
	return names
}

// RowColumns returns the columns of the table whose rows are in one field of Connect's records.
func (s *Schema) RowColumns(row string) (record.Schema, error) {
	var t record.Type
	var err error
	at := field(s.root, row)
	if at >= 0 {
		t, err = connectType(&s.root.Fields[at].Type)
	}
	if err == nil && t.Kind != record.Struct {
		err = errors.New("its records have no row in a field named " + row + ", as Debezium's events do")
	}
	return t.Fields, err
}

func connectType(n *node) (record.Type, error) {
	if len(n.Branches) == 2 && nullBranch(n) >= 0 {
		n = &n.Branches[1-nullBranch(n)]
	}
	t, err := typeOf(n)
	named, isNamed := connect.TypeNamed(connectName(n))
	switch {
	case err != nil:
	case isNamed:
		return named, nil
	case n.Type == "array":
		t.Fields[0].Type, err = connectType(n.Items)
	case n.Type == "map":
		t.Fields[1].Type, err = connectType(n.Values)
	case n.Type == "record":
		for i := 0; i < len(n.Fields) && err == nil; i++ {
			t.Fields[i].Type, err = connectType(&n.Fields[i].Type)
		}
	}
	return t, err
}
