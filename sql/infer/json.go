package infer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
)

// shape is what has been seen at one place in the records.
type shape struct {
	name  string
	kind  record.Kind
	parts map[string]*shape // the fields by lower-case name, or the element under ""
}

func fromJSON(ctx context.Context, c table.Connector, spec table.Spec) (record.Schema, error) {
	var root shape
	var text bytes.Buffer
	w := walker{decoder: new(jsontext.Decoder)}
	var malformed error
	err := sample(ctx, c, spec, nil, func(b *record.Batch) error {
		if raw := b.Origin.Raw; malformed == nil && len(raw.Rejections) > 0 {
			malformed = fmt.Errorf("%s: %w", raw.Locate(raw.Rejections[0].Index), raw.Rejections[0].Err)
		}
		// A malformed record has no row, and says nothing here. Reading the table reports it.
		for _, i := range b.Origin.Index {
			text.Reset()
			text.Write(b.Origin.Raw.Values[i])
			w.decoder.Reset(&text, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
			if err := w.walk(&root); errors.Is(err, errManyColumns) {
				return err
			}
		}
		return nil
	})
	if err == nil && len(root.parts) == 0 {
		err = malformed
	}
	return root.typeOf().Fields, err
}

type walker struct {
	decoder *jsontext.Decoder
	shapes  int
}

func (w *walker) walk(s *shape) error {
	token, err := w.decoder.ReadToken()
	if err != nil {
		return err
	}
	switch token.Kind() {
	case '"':
		s.kind = record.String
	case 't', 'f':
		s.kind = widen(s.kind, record.Boolean)
	case '0':
		s.kind = widen(s.kind, numberKind(token.String()))
	case '[':
		return w.entries(s, record.Array, ']')
	case '{':
		return w.entries(s, record.Struct, '}')
	}
	return nil
}

func (w *walker) entries(s *shape, kind record.Kind, end jsontext.Kind) error {
	if s.kind = widen(s.kind, kind); s.parts == nil {
		s.parts = map[string]*shape{}
	}
	for w.decoder.PeekKind() != end {
		name := ""
		if kind == record.Struct {
			token, err := w.decoder.ReadToken()
			if err != nil {
				return err
			}
			name = token.String()
		}
		key := strings.ToLower(name)
		if s.parts[key] == nil {
			if s.parts[key], w.shapes = (&shape{name: name}), w.shapes+1; w.shapes > maxColumns {
				return errManyColumns
			}
		}
		if err := w.walk(s.parts[key]); err != nil {
			return err
		}
	}
	_, err := w.decoder.ReadToken()
	return err
}

// typeOf puts fields in the order of their names, as Spark does.
func (s *shape) typeOf() record.Type {
	switch {
	case s == nil:
		return scalar(record.Null)
	case s.kind == record.Array:
		return record.ArrayOf(s.parts[""].typeOf())
	case s.kind != record.Struct:
		return scalar(s.kind)
	case len(s.parts) == 0:
		return scalar(record.Null)
	}
	var fields record.Schema
	for _, key := range slices.Sorted(maps.Keys(s.parts)) {
		fields = append(fields, record.Field{Name: s.parts[key].name, Type: s.parts[key].typeOf()})
	}
	return record.StructOf(fields)
}
