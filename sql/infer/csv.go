package infer

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/format/csv"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/calendar"
	"github.com/streamd/streamd/sql/table"
)

// Types finds the types of columns whose values are text, as in CSV. Columns has their names, each as a STRING.
// It leaves out those that the header does not name, such as _c3, if they have no value.
func Types(ctx context.Context, c table.Connector, spec table.Spec, columns record.Schema) (typed record.Schema, err error) {
	switch {
	case len(columns) == 0:
		return nil, errNoRecords
	case len(columns) > maxColumns:
		return nil, errManyColumns
	}
	notation, err := spec.Options.Notation()
	if err != nil {
		return nil, err
	}
	spec.Columns, spec.Inferred = columns, &record.Inferred{Table: spec.Name, Columns: columns}
	kinds, times := make([]record.Kind, len(columns)), record.NewVector(scalar(record.Timestamp))
	doubts, onlyText := make([]doubt, len(columns)), strings.EqualFold(spec.Options["inferschema"], "false")
	err = sample(ctx, c, spec, columns, func(b *record.Batch) error {
		for i, v := range b.Columns {
			for row := 0; row < b.Len && (kinds[i] != record.String || !doubts[i].isSettled()); row++ {
				switch text := bytes.TrimSpace(v.Bytes(row)); {
				case v.IsNull(row) || len(text) == 0:
				case onlyText:
					kinds[i] = record.String
				default:
					kind := fieldKind(text, notation, times)
					kinds[i] = widen(kinds[i], kind)
					if kind == record.String {
						doubts[i].addText(text)
					} else {
						doubts[i].addTyped()
					}
				}
			}
		}
		return nil
	})
	hasHeader := !strings.EqualFold(spec.Options["header"], "false")
	for i, kind := range kinds {
		doubts[i].warn(spec.Name, columns[i].Name)
		if kind != record.Null || !hasHeader || columns[i].Name != csv.PositionalName(i) {
			typed = append(typed, record.Field{Name: columns[i].Name, Type: scalar(kind)})
		}
	}
	return typed, err
}

// A number with a leading zero, such as a postcode, stays text.
var number = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$`)

// With points and no leading zeros, as in 2026.2.3, it is more likely the number of a version.
var startsWithDate = regexp.MustCompile(`^(\d\d?[./-]\d\d?[./-]\d{4}|\d{4}([/-]|\. |\.\d\d\.\d\d))`)

var notFinite = []string{"NaN", "Infinity", "-Infinity", "inf", "-inf", "Inf", "-Inf"}

func fieldKind(text []byte, notation record.Notation, times *record.Vector) record.Kind {
	withPoint, wellGrouped := notation.Ungrouped(text)
	if notation.DecimalComma {
		withPoint = bytes.Replace(withPoint, []byte(","), []byte("."), 1)
	}
	times.Reset()
	switch {
	case wellGrouped && number.Match(withPoint):
		return numberKind(string(withPoint))
	case slices.Contains(notFinite, string(text)):
		return record.Double
	case bytes.EqualFold(text, []byte("true")) || bytes.EqualFold(text, []byte("false")):
		return record.Boolean
	case notation.Times != nil && patternKind(text, notation.Times) != record.String:
		return patternKind(text, notation.Times)
	}
	kind := record.Date
	if bytes.ContainsRune(text, ':') {
		kind = record.Timestamp
	}
	times.Type.Kind = kind
	if !startsWithDate.Match(text) || times.AppendField(text, notation) != nil {
		return record.String
	}
	return kind
}

// patternKind returns the kind of time whose pattern reads the text, or else String.
func patternKind(text []byte, times *record.TimeFormats) record.Kind {
	fits := func(p *calendar.Pattern) (ok bool) {
		if p != nil {
			_, ok = p.Parse(text, nil)
		}
		return ok
	}
	switch {
	case fits(times.Date):
		return record.Date
	case fits(times.Timestamp):
		return record.Timestamp
	}
	return record.String
}
