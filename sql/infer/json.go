package infer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
)

// shape is the types that have been seen at one path in the JSON records.
type shape struct {
	name    string
	kind    record.Kind
	element *shape            // of an array
	fields  map[string]*shape // by their exact names

	doubt doubt

	object int // the number of the last object that had this field
	// twins has the lower-case names that a single object had in two letter cases. Those stay
	// separate fields, while other names that differ only in case are merged.
	twins map[string]bool
	spelt map[string][]*shape // the fields, by their lower-case names
}

func fromJSON(ctx context.Context, c table.Connector, spec table.Spec) (record.Schema, error) {
	var root shape
	var text bytes.Buffer
	notation, err := spec.Options.Notation()
	if err != nil {
		return nil, err
	}
	w := walker{decoder: new(jsontext.Decoder), times: notation.Times}
	var malformed error
	err = sample(ctx, c, spec, nil, func(b *record.Batch) error {
		if raw := b.Origin.Raw; malformed == nil && len(raw.Rejections) > 0 {
			malformed = fmt.Errorf("%s: %w", raw.Locate(raw.Rejections[0].Index), raw.Rejections[0].Err)
		}
		// A malformed record has no row, and says nothing here. Reading the table reports it.
		for _, i := range b.Origin.Index {
			text.Reset()
			text.Write(withFiniteNumbers(b.Origin.Raw.Values[i]))
			w.decoder.Reset(&text, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
			if err := w.walk(&root); errors.Is(err, errManyColumns) {
				return err
			}
		}
		return nil
	})
	if err == nil && len(root.fields) == 0 {
		err = malformed
	}
	for _, name := range slices.Sorted(maps.Keys(root.fields)) {
		if field := root.fields[name]; field.kind == record.String {
			field.doubt.warn(spec.Name, name)
		}
	}
	return typeOf(&root).Fields, err
}

var stringOrNotFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|Infinity`)

// withFiniteNumbers puts a fraction in place of NaN and Infinity, which tables read but standard JSON lacks.
func withFiniteNumbers(text []byte) []byte {
	if !bytes.Contains(text, []byte("NaN")) && !bytes.Contains(text, []byte("Infinity")) {
		return text
	}
	return stringOrNotFinite.ReplaceAllFunc(text, func(token []byte) []byte {
		if token[0] == '"' {
			return token
		}
		return []byte("0.5")
	})
}

type walker struct {
	decoder         *jsontext.Decoder
	times           *record.TimeFormats
	shapes, objects int
}

func (w *walker) walk(s *shape) error {
	token, err := w.decoder.ReadToken()
	if err != nil {
		return err
	}
	switch token.Kind() {
	case '"':
		kind := record.String
		if w.times != nil && s.kind != kind {
			kind = patternKind([]byte(token.String()), w.times)
		}
		s.kind = widen(s.kind, kind)
		s.doubt.addString(token)
	case 't', 'f':
		s.kind = widen(s.kind, record.Boolean)
	case '0':
		s.kind = widen(s.kind, numberKind(token.String()))
		s.doubt.addTyped()
	case '[':
		return w.array(s)
	case '{':
		return w.object(s)
	}
	return nil
}

func (w *walker) newShape() (*shape, error) {
	w.shapes++
	if w.shapes > maxColumns {
		return nil, errManyColumns
	}
	return new(shape), nil
}

func (w *walker) array(s *shape) (err error) {
	s.kind = widen(s.kind, record.Array)
	for err == nil && w.decoder.PeekKind() != ']' {
		if s.element == nil {
			s.element, err = w.newShape()
		} else {
			err = w.walk(s.element)
		}
	}
	return w.leave(err)
}

func (w *walker) object(s *shape) (err error) {
	s.kind = widen(s.kind, record.Struct)
	if s.fields == nil {
		s.fields, s.twins, s.spelt = map[string]*shape{}, map[string]bool{}, map[string][]*shape{}
	}
	w.objects++
	for object := w.objects; err == nil && w.decoder.PeekKind() != '}'; {
		err = w.member(s, object)
	}
	return w.leave(err)
}

func (w *walker) member(s *shape, object int) error {
	token, err := w.decoder.ReadToken()
	if err != nil {
		return err
	}
	name := token.String()
	field, key := s.fields[name], strings.ToLower(name)
	if field == nil {
		field, err = w.newShape()
		if err != nil {
			return err
		}
		field.name, s.fields[name], s.spelt[key] = name, field, append(s.spelt[key], field)
	}
	field.object = object
	if slices.ContainsFunc(s.spelt[key], func(other *shape) bool { return other != field && other.object == object }) {
		s.twins[key] = true
	}
	return w.walk(field)
}

// leave passes the end of an array or object.
func (w *walker) leave(err error) error {
	if err == nil {
		_, err = w.decoder.ReadToken()
	}
	return err
}

// typeOf returns the type that holds all of some shapes. It puts fields in the order of their names, as Spark does.
func typeOf(shapes ...*shape) record.Type {
	var (
		kind     record.Kind
		elements []*shape
		spelt    = map[string][]*shape{}
		twins    = map[string]bool{}
	)
	for _, s := range shapes {
		kind = widen(kind, s.kind)
		if s.element != nil {
			elements = append(elements, s.element)
		}
		for key, fields := range s.spelt {
			spelt[key] = append(spelt[key], fields...)
		}
		maps.Copy(twins, s.twins)
	}
	switch {
	case kind == record.Array:
		return record.ArrayOf(typeOf(elements...))
	case kind != record.Struct:
		return scalar(kind)
	case len(spelt) == 0:
		return scalar(record.Null)
	}
	var fields record.Schema
	for _, key := range slices.Sorted(maps.Keys(spelt)) {
		for rest := spelt[key]; len(rest) > 0; {
			name := rest[0].name
			isOther := func(s *shape) bool { return twins[key] && s.name != name }
			fields = append(fields, record.Field{Name: name, Type: typeOf(slices.DeleteFunc(slices.Clone(rest), isOther)...)})
			rest = slices.DeleteFunc(rest, func(s *shape) bool { return !isOther(s) })
		}
	}
	return record.StructOf(fields)
}
