package protobuf

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/streamd/streamd/record"
)

// kinds gives each kind of field its wire type, and each scalar the type that holds all its values.
var kinds = map[protoreflect.Kind]struct {
	wire protowire.Type
	own  record.Type
}{
	protoreflect.BoolKind:     {protowire.VarintType, record.Type{Kind: record.Boolean}},
	protoreflect.EnumKind:     {protowire.VarintType, record.Type{Kind: record.String}},
	protoreflect.Int32Kind:    {protowire.VarintType, record.Type{Kind: record.Int}},
	protoreflect.Sint32Kind:   {protowire.VarintType, record.Type{Kind: record.Int}},
	protoreflect.Uint32Kind:   {protowire.VarintType, record.Type{Kind: record.BigInt}},
	protoreflect.Int64Kind:    {protowire.VarintType, record.Type{Kind: record.BigInt}},
	protoreflect.Sint64Kind:   {protowire.VarintType, record.Type{Kind: record.BigInt}},
	protoreflect.Uint64Kind:   {protowire.VarintType, record.DecimalOf(20, 0)},
	protoreflect.Sfixed32Kind: {protowire.Fixed32Type, record.Type{Kind: record.Int}},
	protoreflect.Fixed32Kind:  {protowire.Fixed32Type, record.Type{Kind: record.BigInt}},
	protoreflect.FloatKind:    {protowire.Fixed32Type, record.Type{Kind: record.Float}},
	protoreflect.Sfixed64Kind: {protowire.Fixed64Type, record.Type{Kind: record.BigInt}},
	protoreflect.Fixed64Kind:  {protowire.Fixed64Type, record.DecimalOf(20, 0)},
	protoreflect.DoubleKind:   {protowire.Fixed64Type, record.Type{Kind: record.Double}},
	protoreflect.StringKind:   {protowire.BytesType, record.Type{Kind: record.String}},
	protoreflect.BytesKind:    {protowire.BytesType, record.Type{Kind: record.Binary}},
	protoreflect.MessageKind:  {wire: protowire.BytesType},
	protoreflect.GroupKind:    {wire: protowire.StartGroupType},
}

func isInteger(t record.Type) bool { return record.TinyInt <= t.Kind && t.Kind <= record.BigInt }

func isRepeated(f field) bool { return f.Cardinality() == protoreflect.Repeated }

// mostFields bounds inferred columns, nested fields included. Messages that refer to each other can unfold to any size.
const mostFields = 10_000

// Columns returns the columns that hold a message's fields with no conversion.
func Columns(m Message) (record.Schema, error) {
	in := inference{}
	columns, err := in.fields(m)
	if in.count > mostFields {
		return nil, fmt.Errorf("%s has over %d fields, nested ones included; list the columns that you need", m.FullName(), mostFields)
	}
	return columns, err
}

// RowColumns returns the columns of the table whose rows are in one field of Debezium's events.
func RowColumns(event Message, row string) (record.Schema, error) {
	f := fieldNamed(event, row)
	if f == nil || f.Message() == nil || isRepeated(f) {
		return nil, fmt.Errorf("its records have no row in a field named %s, as Debezium's events do", row)
	}
	if err := checkDefined(f); err != nil {
		return nil, &record.FieldError{Field: row, Err: err}
	}
	return Columns(f.Message())
}

// FieldNames returns the names of a message's fields.
func FieldNames(m Message) []string {
	names := make([]string, m.Fields().Len())
	for i := range names {
		names[i] = string(m.Fields().Get(i).Name())
	}
	return names
}

type inference struct {
	around []Message
	count  int
}

func (in *inference) fields(m Message) (columns record.Schema, err error) {
	in.around = append(in.around, m)
	for i := 0; i < m.Fields().Len() && in.count <= mostFields; i++ {
		f := m.Fields().Get(i)
		in.count++
		t, err := in.field(f)
		if err != nil {
			return nil, &record.FieldError{Field: string(f.Name()), Err: err}
		}
		columns = append(columns, record.Field{Name: string(f.Name()), Type: t})
	}
	in.around = in.around[:len(in.around)-1]
	return columns, nil
}

func (in *inference) field(f field) (record.Type, error) {
	if f.IsMap() {
		value, err := in.value(f.MapValue())
		return record.MapOf(kinds[f.MapKey().Kind()].own, value), err
	}
	t, err := in.value(f)
	if isRepeated(f) {
		t = record.ArrayOf(t)
	}
	return t, err
}

// value returns the type of one value of a field, which may be repeated.
func (in *inference) value(f field) (record.Type, error) {
	m := f.Message()
	if err := checkDefined(f); err != nil || m == nil {
		return kinds[f.Kind()].own, err
	}
	switch known := knownTypeOf(m); {
	case known != nil:
		return known.own(f), nil
	case isWrapper(m):
		return in.field(m.Fields().Get(0))
	case isJSON(m) || slices.Contains(in.around, m):
		return record.Type{Kind: record.String}, nil
	case m.Fields().Len() == 0:
		return record.Type{Kind: record.Boolean}, nil
	}
	fields, err := in.fields(m)
	return record.StructOf(fields), err
}

// isWrapper reports whether a message only wraps one value so that it can be absent, as Int32Value does.
func isWrapper(m Message) bool {
	return m.Fields().Len() == 1 && m.Fields().Get(0).Message() == nil &&
		(m.ParentFile().Path() == "google/protobuf/wrappers.proto" || m.FullName() == "google.type.Decimal")
}

// isJSON reports whether a message is one of Struct, Value and ListValue.
func isJSON(m Message) bool { return m.ParentFile().Path() == "google/protobuf/struct.proto" }

// unwraps reports whether a column holds a message's only field in place of the message. Protobuf has no
// lists of lists, so a schema puts a message between the two.
func unwraps(m Message, t record.Type) bool {
	return t.Kind != record.Struct && isWrapper(m) || t.Layout() == record.InLists && m.Fields().Len() == 1 && isRepeated(m.Fields().Get(0))
}

// entryOf returns the key and value of a map field, or of a repeated message that has just those two, as Kafka Connect writes a map.
func entryOf(f field) (key, value field, isMap bool) {
	if !isRepeated(f) || f.Message() == nil || f.Message().Fields().Len() != 2 {
		return nil, nil, false
	}
	key, value = f.Message().Fields().ByName("key"), f.Message().Fields().ByName("value")
	return key, value, key != nil && value != nil && key.Message() == nil && !isRepeated(key)
}

// fieldNamed returns the field that holds a column, by its name or its JSON name in any letter case, or nil.
func fieldNamed(m Message, column string) field {
	fields := m.Fields()
	if f := fields.ByName(protoreflect.Name(column)); f != nil {
		return f
	}
	for i := range fields.Len() {
		if f := fields.Get(i); strings.EqualFold(string(f.Name()), column) || strings.EqualFold(f.JSONName(), column) {
			return f
		}
	}
	return nil
}

// spell writes a field's type as a .proto file does.
func spell(f field) string {
	switch {
	case f.IsMap():
		return fmt.Sprintf("map<%s, %s>", spell(f.MapKey()), spell(f.MapValue()))
	case isRepeated(f):
		return "repeated " + spellValue(f)
	}
	return spellValue(f)
}

func spellValue(f field) string {
	var named protoreflect.Descriptor
	switch {
	case f.Message() != nil:
		named = f.Message()
	case f.Enum() != nil:
		named = f.Enum()
	default:
		return f.Kind().String()
	}
	if named.ParentFile() == f.ParentFile() {
		return string(named.Name())
	}
	return string(named.FullName())
}

// widened replaces int32 with int64 in the name of a type. The two encode their values in the same way.
func widened(spelt string) string { return strings.ReplaceAll(spelt, "int32", "int64") }

func errMismatch(t record.Type, spelt string) error {
	return fmt.Errorf("it is %s, and the schema has %s", t, spelt)
}
