package iceberg

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/record"
)

// evolution adds and widens a table's fields until they hold the columns of an output. It never removes or narrows one.
type evolution struct{ lastID int }

func named(fields []iceberg.NestedField, name string) int {
	return slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return strings.EqualFold(f.Name, name) })
}

func (e *evolution) nextID() int {
	e.lastID++
	return e.lastID
}

// fields returns a struct's fields, extended to hold the columns. path is the struct's name in errors, such as "address.".
func (e *evolution) fields(have []iceberg.NestedField, columns record.Schema, path string) (_ []iceberg.NestedField, err error) {
	for _, f := range have {
		if f.Required && columns.Index(f.Name) < 0 {
			return nil, fmt.Errorf("its column %s%s is required, but the output lacks it", path, f.Name)
		}
	}
	have = slices.Clone(have)
	for i, c := range columns {
		if columns.Index(c.Name) != i {
			return nil, fmt.Errorf("the output has two columns named %s%s", path, c.Name)
		}
		at := named(have, c.Name)
		if at < 0 {
			at, have = len(have), append(have, iceberg.NestedField{ID: e.nextID(), Name: c.Name})
		}
		have[at].Type, err = e.holding(have[at].Type, c.Type, path+c.Name)
		if err != nil {
			return nil, err
		}
	}
	return have, nil
}

// holding returns a type that holds the values of both the table's type, have, and the output's type, t. have is nil for a new field.
func (e *evolution) holding(have iceberg.Type, t record.Type, path string) (iceberg.Type, error) {
	if have == nil {
		switch t.Kind {
		case record.Array:
			have = &iceberg.ListType{ElementID: e.nextID()}
		case record.Map:
			have = &iceberg.MapType{KeyID: e.nextID(), ValueID: e.nextID()}
		case record.Struct:
			have = &iceberg.StructType{}
		}
	}
	var err error
	if list, ok := have.(*iceberg.ListType); ok && t.Kind == record.Array {
		wider := *list
		wider.Element, err = e.holding(list.Element, t.Fields[0].Type, path+".element")
		return &wider, err
	}
	if entries, ok := have.(*iceberg.MapType); ok && t.Kind == record.Map {
		wider := *entries
		wider.KeyType, err = e.holding(entries.KeyType, t.Fields[0].Type, path+".key")
		if err == nil {
			wider.ValueType, err = e.holding(entries.ValueType, t.Fields[1].Type, path+".value")
		}
		return &wider, err
	}
	if object, ok := have.(*iceberg.StructType); ok && t.Kind == record.Struct && len(t.Fields) > 0 {
		fields, err := e.fields(object.FieldList, t.Fields, path+".")
		return &iceberg.StructType{FieldList: fields}, err
	}
	wanted, err := scalarFor(t)
	switch {
	case have != nil && wanted != nil && holds(have, wanted):
		return have, nil
	case wanted != nil && (have == nil || holds(wanted, have)):
		return wanted, nil
	case !t.Kind.IsNested() && err != nil || len(t.Fields) == 0 && t.Kind == record.Struct:
		return nil, fmt.Errorf("the column %s %w", path, err)
	}
	return nil, fmt.Errorf("its column %s is %s, which Iceberg cannot widen to hold %s; cast the value, or give the column a new name", path, have, t)
}

// holds reports whether a column of one type takes the values of another as they are.
func holds(wide, narrow iceberg.Type) bool {
	w, isDecimal := wide.(iceberg.DecimalType)
	n, bothAre := narrow.(iceberg.DecimalType)
	if isDecimal && bothAre {
		return w.Scale() == n.Scale() && w.Precision() >= n.Precision()
	}
	isTimestamp := func(t iceberg.Type) bool { return t.Equals(primitives.Timestamp) || t.Equals(primitives.TimestampTz) }
	return wide.Equals(narrow) || isTimestamp(wide) && isTimestamp(narrow) ||
		wide.Equals(primitives.Int64) && narrow.Equals(primitives.Int32) || wide.Equals(primitives.Float64) && narrow.Equals(primitives.Float32)
}

// evolved returns the schema that the table needs for an output, or nil if its own will do.
func (t *table) evolved(columns record.Schema) (*iceberg.Schema, error) {
	fields, err := (&evolution{t.LastColumnID}).fields(t.schema.Fields(), columns, "")
	if err != nil {
		return nil, err
	}
	id := 0
	for _, s := range t.Schemas {
		id = max(id, s.ID+1)
	}
	schema := iceberg.NewSchemaWithIdentifiers(id, t.schema.IdentifierFieldIDs, fields...)
	if readableColumns(schema).Equal(readableColumns(t.schema)) {
		return nil, nil
	}
	return schema, nil
}

// newTable returns the schema and the partitioning of a table that is created for an output.
func (c Config) newTable(columns record.Schema) (schema *iceberg.Schema, spec iceberg.PartitionSpec, err error) {
	fields, err := new(evolution).fields(nil, columns, "")
	if err != nil {
		return nil, spec, err
	}
	key, err := option.Columns("key", c.Key, columns)
	if err != nil {
		return nil, spec, err
	}
	// The key's columns are not made identifier fields, since identifier fields cannot be null and GROUP BY makes a group of nulls.
	for _, i := range key {
		if t := columns[i].Type; t.Kind.IsNested() || t.Layout() == record.InFloats {
			return nil, spec, option.Errorf("key", "cannot name %s, since Iceberg has no keys of the type %s", columns[i].Name, t)
		}
	}
	schema = iceberg.NewSchema(0, fields...)
	spec, err = parsePartitioning(c.PartitionBy, schema)
	return schema, spec, err
}
