// Package record holds tabular data in motion: types, column vectors, and
// batches of about a thousand rows that remember the input they came from.
//
// Vectors and batches are reused. One that is passed to a callback is valid
// until the callback returns and must not be changed by it; Clone keeps it.
package record

import (
	"fmt"
	"slices"
	"strings"
)

// Kind is a SQL type without its parameters.
type Kind uint8

// The kinds. [Vector] says how each is held. Sinks store their numbers, so a new one goes last.
const (
	Null Kind = iota
	Boolean
	TinyInt
	SmallInt
	Int
	BigInt
	Float
	Double
	Decimal
	String
	Binary
	Date          // days since 1970-01-01
	Timestamp     // microseconds since 1970-01-01T00:00:00Z
	Interval      // microseconds
	MonthInterval // months
	Array
	Map
	Struct
	CalendarInterval // a [Period]
)

var kindNames = [...]string{
	"VOID", "BOOLEAN", "TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "DECIMAL", "STRING", "BINARY",
	"DATE", "TIMESTAMP", "INTERVAL DAY TO SECOND", "INTERVAL YEAR TO MONTH", "ARRAY", "MAP", "STRUCT", "INTERVAL",
}

func (k Kind) String() string { return kindNames[k] }

// IsNested reports whether k is an array, a map or a struct.
func (k Kind) IsNested() bool { return Array <= k && k <= Struct }

// MaxNarrowPrecision is the most digits of a decimal that is held in an int64.
const MaxNarrowPrecision = 18

// Type is a SQL type.
type Type struct {
	Kind             Kind
	Precision, Scale int    // of a decimal
	Fields           Schema // a struct's fields, an array's element, or a map's key and value
	// Unsigned is the bits of the Go unsigned integer that a [Mapping] puts the
	// values in, or 0. Parsing refuses a value that would not fit.
	Unsigned uint8
	// NoZone makes a timestamp TIMESTAMP_NTZ: what a clock shows, held as if that clock were in UTC.
	NoZone bool `json:",omitempty"`
	// FirstUnit and LastUnit are zero for an interval that has all the units of its kind. Use [IntervalOf] and [Type.Units].
	FirstUnit, LastUnit TimeUnit `json:",omitempty"`
	// Unread tells a source that nothing reads this field of a struct, so the source may give nulls for it. [Type.Equal] ignores Unread. A
	// source that skips such fields must therefore not reuse a decoder for another read just because the columns are equal.
	Unread bool `json:"-"`
}

// ReadingAlso merges two reads of equal types. A field of the result is Unread only if it is Unread in both t and u.
func (t Type) ReadingAlso(u Type) Type {
	if u.Unread {
		return t
	} else if t.Unread {
		return u
	}
	t.Fields = slices.Clone(t.Fields)
	for i, f := range t.Fields {
		t.Fields[i].Type = f.Type.ReadingAlso(u.Fields[i].Type)
	}
	return t
}

// DecimalOf returns DECIMAL(precision, scale).
func DecimalOf(precision, scale int) Type {
	return Type{Kind: Decimal, Precision: precision, Scale: scale}
}

// ArrayOf returns ARRAY<element>.
func ArrayOf(element Type) Type { return Type{Kind: Array, Fields: Schema{{"element", element}}} }

// MapOf returns MAP<key, value>.
func MapOf(key, value Type) Type {
	return Type{Kind: Map, Fields: Schema{{"key", key}, {"value", value}}}
}

// StructOf returns STRUCT<fields>.
func StructOf(fields Schema) Type { return Type{Kind: Struct, Fields: fields} }

// Equal reports whether t and u are the same type, field names included.
func (t Type) Equal(u Type) bool {
	return t.Kind == u.Kind && t.Precision == u.Precision && t.Scale == u.Scale && t.Unsigned == u.Unsigned &&
		t.NoZone == u.NoZone && t.FirstUnit == u.FirstUnit && t.LastUnit == u.LastUnit && t.Fields.Equal(u.Fields)
}

// IsNumber reports whether t is an integer, a float or a decimal.
func (t Type) IsNumber() bool { return TinyInt <= t.Kind && t.Kind <= Decimal }

// String spells the type as SQL does.
func (t Type) String() string {
	switch t.Kind {
	case Decimal:
		return fmt.Sprintf("DECIMAL(%d,%d)", t.Precision, t.Scale)
	case Interval, MonthInterval:
		return string(appendUnits([]byte("INTERVAL "), t))
	case Array:
		return fmt.Sprintf("ARRAY<%s>", t.Fields[0].Type)
	case Map:
		return fmt.Sprintf("MAP<%s, %s>", t.Fields[0].Type, t.Fields[1].Type)
	case Struct:
		return fmt.Sprintf("STRUCT<%s>", t.Fields)
	}
	if t.NoZone {
		return "TIMESTAMP_NTZ"
	}
	return t.Kind.String()
}

// Layout names the slices of a [Vector] that hold a type's values.
type Layout uint8

// The layouts.
const (
	InInts     Layout = iota // Ints; booleans are 0 and 1
	InFloats                 // Floats; a FLOAT is held widened
	InWide                   // Wide: decimals beyond MaxNarrowPrecision, and calendar intervals
	InBytes                  // Data, cut by Offsets
	InLists                  // Children, cut by Offsets
	InChildren               // Children, row for row
)

// Layout returns how values of the type are held.
func (t Type) Layout() Layout {
	switch t.Kind {
	case Float, Double:
		return InFloats
	case String, Binary:
		return InBytes
	case Array, Map:
		return InLists
	case Struct:
		return InChildren
	case CalendarInterval:
		return InWide
	case Decimal:
		if t.Precision > MaxNarrowPrecision {
			return InWide
		}
	}
	return InInts
}

// Field is a named column, or a named part of a struct. Any field may be null.
type Field struct {
	Name string
	Type Type
}

// Schema lists the columns of a table.
type Schema []Field

// Index returns the position of the field with this name, or else of one with it in another letter case, or -1.
func (s Schema) Index(name string) int {
	if i := slices.IndexFunc(s, func(f Field) bool { return f.Name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(s, func(f Field) bool { return strings.EqualFold(f.Name, name) })
}

// IndexFor finds the field for the column with this name, which is one of columns. It is like Index, but a field that another
// column names exactly does not match: with the columns id and ID, a field ID matches only the column ID.
func (s Schema) IndexFor(columns Schema, name string) int {
	i := s.Index(name)
	if i >= 0 && s[i].Name != name && slices.Contains(columns.Names(), s[i].Name) {
		return -1
	}
	return i
}

// HasTwin reports whether a field's name differs from this one only in letter case.
func (s Schema) HasTwin(name string) bool {
	return slices.ContainsFunc(s, func(f Field) bool { return f.Name != name && strings.EqualFold(f.Name, name) })
}

// Key returns a string that identifies a field in s: its name in lower case, or its exact name if [Schema.HasTwin] is true of it.
func (s Schema) Key(name string) string {
	if s.HasTwin(name) {
		return name
	}
	return strings.ToLower(name)
}

// Positions returns where in s each of the wanted columns is.
func (s Schema) Positions(wanted Schema) []int32 {
	positions := make([]int32, len(wanted))
	for i, column := range wanted {
		positions[i] = int32(s.Index(column.Name))
	}
	return positions
}

// Names returns the name of each field.
func (s Schema) Names() []string {
	names := make([]string, len(s))
	for i, f := range s {
		names[i] = f.Name
	}
	return names
}

// Equal reports whether s and other have the same names and types in the same order.
func (s Schema) Equal(other Schema) bool {
	return slices.EqualFunc(s, other, func(a, b Field) bool { return a.Name == b.Name && a.Type.Equal(b.Type) })
}

func (s Schema) String() string {
	parts := make([]string, len(s))
	for i, f := range s {
		parts[i] = f.Name + ": " + f.Type.String()
	}
	return strings.Join(parts, ", ")
}
