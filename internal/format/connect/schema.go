// Package connect knows the types of Kafka Connect and Debezium, which their converters carry
// into both JSON and Avro: a time is a count of some unit, and a decimal is bytes and a scale.
package connect

import (
	"strconv"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
)

// The names of the decimal types.
const (
	// Decimal is an unscaled value in two's complement, whose scale is in the schema.
	Decimal = "org.apache.kafka.connect.data.Decimal"
	// VariableDecimal is a struct of a scale and such a value.
	VariableDecimal = "io.debezium.data.VariableScaleDecimal"
)

// VariableDecimalType is the inferred type of a decimal that declares no precision.
var VariableDecimalType = record.DecimalOf(decimal.MaxPrecision, 18)

// TypeNamed returns the column type for a logical type. It returns false if the name alone does not determine the type.
func TypeNamed(name string) (record.Type, bool) {
	switch name {
	case VariableDecimal:
		return VariableDecimalType, true
	case "io.debezium.time.ZonedTimestamp", "io.debezium.time.IsoTimestamp":
		return record.Type{Kind: record.Timestamp}, true
	}
	unit, isCount := Units[name]
	return record.Type{Kind: unit.Kind}, isCount
}

// Schema is a type as Connect's JSON converter writes it.
type Schema struct {
	Type       string            `json:"type"`
	Name       string            `json:"name"`  // of a logical type
	Field      string            `json:"field"` // its name in the struct around it
	Parameters map[string]string `json:"parameters"`
	Fields     []*Schema         `json:"fields"`
	Items      *Schema           `json:"items"`
	Keys       *Schema           `json:"keys"`
	Values     *Schema           `json:"values"`
}

// Find returns the field of a struct that holds a column, or nil.
func (s *Schema) Find(column string) *Schema {
	names := make(record.Schema, len(s.Fields))
	for i, f := range s.Fields {
		if f != nil {
			names[i].Name = f.Field
		}
	}
	at := names.Index(column)
	if at < 0 {
		return nil
	}
	return s.Fields[at]
}

// Scale returns the scale of a [Decimal], and reports whether the schema states one.
func (s *Schema) Scale() (int, bool) {
	scale, err := strconv.Atoi(s.Parameters["scale"])
	return scale, err == nil
}

var kinds = map[string]record.Kind{
	"boolean": record.Boolean, "int8": record.TinyInt, "int16": record.SmallInt, "int32": record.Int, "int64": record.BigInt,
	"float": record.Float, "double": record.Double, "bytes": record.Binary,
}

// Column returns the type of a column that holds the schema's values.
func (s *Schema) Column() record.Type {
	if s == nil {
		return record.Type{Kind: record.String}
	}
	switch named, isNamed := TypeNamed(s.Name); {
	case isNamed:
		return named
	case s.Name == Decimal:
		return s.decimalColumn()
	case s.Type == "array":
		return record.ArrayOf(s.Items.Column())
	case s.Type == "map":
		return record.MapOf(s.Keys.Column(), s.Values.Column())
	case s.Type == "struct":
		var fields record.Schema
		for _, f := range s.Fields {
			if f != nil {
				fields = append(fields, record.Field{Name: f.Field, Type: f.Column()})
			}
		}
		return record.StructOf(fields)
	case kinds[s.Type] != record.Null:
		return record.Type{Kind: kinds[s.Type]}
	}
	return record.Type{Kind: record.String}
}

func (s *Schema) decimalColumn() record.Type {
	scale, _ := s.Scale()
	precision, err := strconv.Atoi(s.Parameters["connect.decimal.precision"])
	switch {
	case scale < 0:
		return record.DecimalOf(decimal.MaxPrecision, 0)
	case err != nil || precision < max(1, scale):
		return record.DecimalOf(decimal.MaxPrecision, min(scale, decimal.MaxPrecision))
	case precision > decimal.MaxPrecision:
		return record.DecimalOf(decimal.MaxPrecision, decimal.ScaleOfLong(precision, scale))
	}
	return record.DecimalOf(precision, scale)
}
