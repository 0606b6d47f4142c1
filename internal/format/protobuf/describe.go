package protobuf

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/streamd/streamd/record"
)

// Describe returns the text of a schema whose first message holds the columns.
//
// Consumers know a field by its number. So if the schema replaces an earlier one, earlier is that schema's message. A column then
// keeps the number that it had there, and a number that was used is never given to another column.
func Describe(name string, columns record.Schema, earlier Message) (string, error) {
	d := describer{imports: map[string]bool{}}
	body, err := d.message(name, columns, earlier)
	if err != nil {
		return "", err
	}
	text := "syntax = \"proto3\";\n\n"
	for _, path := range slices.Sorted(maps.Keys(d.imports)) {
		text += fmt.Sprintf("import %q;\n", path)
	}
	if len(d.imports) > 0 {
		text += "\n"
	}
	return text + strings.Join(body, "\n") + "\n", nil
}

type describer struct{ imports map[string]bool }

// scope is a message that is being described.
type scope struct {
	names  []string // of its fields and the messages inside it
	nested []string // the lines of those messages
}

var errName = errors.New("in Protobuf a name has only letters, digits and _, so rename the column with AS")

// message returns the lines of a message.
func (d *describer) message(name string, columns record.Schema, earlier Message) ([]string, error) {
	s, highest := &scope{names: columns.Names()}, highestNumber(earlier)
	var lines []string
	var used []int
	for _, column := range columns {
		var old field
		if earlier != nil {
			old = earlier.Fields().ByName(protoreflect.Name(column.Name))
		}
		spelt, options, err := d.field(s, column, old)
		if !protoreflect.Name(column.Name).IsValid() {
			err = errName
		}
		if err != nil {
			return nil, &record.FieldError{Field: column.Name, Err: err}
		}
		number := highest + 1
		if old != nil && (spell(old) == spelt || widened(spell(old)) == spelt) {
			number = int(old.Number())
		}
		highest, used = max(highest, number), append(used, number)
		if !column.Type.Kind.IsNested() && !strings.Contains(spelt, ".") {
			spelt = "optional " + spelt
		}
		lines = append(lines, fmt.Sprintf("%s %s = %d%s;", spelt, column.Name, number, options))
	}
	lines = slices.Concat(lines, reservations(used, highest), s.nested)
	for i := range lines {
		lines[i] = "  " + lines[i]
	}
	return slices.Concat([]string{"message " + name + " {"}, lines, []string{"}"}), nil
}

func highestNumber(m Message) (highest int) {
	if m == nil {
		return 0
	}
	for i := range m.Fields().Len() {
		highest = max(highest, int(m.Fields().Get(i).Number()))
	}
	for i := range m.ReservedRanges().Len() {
		highest = max(highest, int(m.ReservedRanges().Get(i)[1])-1)
	}
	return highest
}

// reservations returns the lines that reserve the numbers up to highest that are not used.
func reservations(used []int, highest int) (lines []string) {
	slices.Sort(used)
	next := 1
	for _, number := range append(used, highest+1) {
		if number > next {
			lines = append(lines, fmt.Sprintf("reserved %d to %d;", next, number-1))
		}
		next = number + 1
	}
	return lines
}

// field returns the type of a field as [spell] writes it, and its options.
func (d *describer) field(s *scope, column record.Field, old field) (spelt, options string, err error) {
	switch t := column.Type; t.Kind {
	case record.Array:
		spelt, options, err = d.value(s, column.Name, t.Fields[0].Type, old)
		return "repeated " + spelt, options, err
	case record.Map:
		key := t.Fields[0].Type
		if key.Kind.IsNested() {
			return "", "", fmt.Errorf("a key of a Protobuf map cannot be %s", key)
		}
		if !isInteger(key) && key.Kind != record.Boolean {
			key.Kind = record.String
		}
		if old != nil {
			old = old.MapValue()
		}
		spelt, _, err = d.value(s, column.Name, t.Fields[1].Type, old)
		return fmt.Sprintf("map<%s, %s>", scalars[key.Kind], spelt), "", err
	}
	return d.value(s, column.Name, column.Type, old)
}

// scalars gives the Protobuf type for each kind of column. A kind that it lacks is written as a string.
var scalars = map[record.Kind]string{
	record.Boolean: "bool", record.TinyInt: "int32", record.SmallInt: "int32", record.Int: "int32", record.BigInt: "int64",
	record.Float: "float", record.Double: "double", record.String: "string", record.Binary: "bytes",
	record.Date: "google.type.Date", record.Timestamp: "google.protobuf.Timestamp", record.Decimal: "confluent.type.Decimal",
}

// value returns the type and the options for one value of a field. A list or a map inside another gets a message of its own.
func (d *describer) value(s *scope, name string, t record.Type, old field) (spelt, options string, err error) {
	if !t.Kind.IsNested() {
		spelt = cmp.Or(scalars[t.Kind], "string")
		if strings.Contains(spelt, ".") {
			d.imports[strings.ToLower(strings.ReplaceAll(spelt, ".", "/"))+".proto"] = true
		}
		if t.Kind == record.Decimal {
			d.imports["confluent/meta.proto"] = true
			options = fmt.Sprintf(` [(confluent.field_meta) = {params: [{key: "precision", value: "%d"}, {key: "scale", value: "%d"}]}]`, t.Precision, t.Scale)
		}
		return spelt, options, nil
	}
	fields := t.Fields
	if t.Kind != record.Struct {
		fields = record.Schema{{Name: "values", Type: t}}
	}
	var earlier Message
	if old != nil {
		earlier = old.Message()
	}
	spelt = s.freeName(name)
	lines, err := d.message(spelt, fields, earlier)
	s.nested = append(s.nested, lines...)
	return spelt, "", err
}

// freeName returns a name for the message of a field, such as HomeAddress for home_address.
func (s *scope) freeName(of string) (name string) {
	for word := range strings.FieldsFuncSeq(of, func(r rune) bool { return r == '_' }) {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	if !protoreflect.Name(name).IsValid() {
		name = "Type" + name
	}
	for slices.Contains(s.names, name) || strings.HasSuffix(name, "Entry") { // which a map's own message may have
		name += "_"
	}
	s.names = append(s.names, name)
	return name
}
