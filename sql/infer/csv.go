package infer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
)

// fromCSV takes the names from the first record, unless the table says that it has
// no header. It then reads the table with every column as text, to find their types.
func fromCSV(ctx context.Context, c table.Connector, spec table.Spec) (record.Schema, error) {
	names, err := firstRecord(ctx, c, spec)
	if err != nil || names == nil {
		return nil, err
	}
	for i, name := range names {
		switch name = strings.TrimSpace(name); {
		case strings.EqualFold(spec.Options["header"], "false"):
			name = fmt.Sprint("_c", i)
			fallthrough
		case name != "":
			spec.Columns = append(spec.Columns, record.Field{Name: name, Type: scalar(record.String)})
		}
	}
	if len(spec.Columns) > maxColumns {
		return nil, errManyColumns
	}
	kinds, times := make([]record.Kind, len(spec.Columns)), record.NewVector(scalar(record.Timestamp))
	err = sample(ctx, c, spec, spec.Columns, func(b *record.Batch) error {
		for i, v := range b.Columns {
			for row := 0; row < b.Len && kinds[i] != record.String; row++ {
				if text := bytes.TrimSpace(v.Bytes(row)); !v.IsNull(row) && len(text) > 0 {
					kinds[i] = widen(kinds[i], fieldKind(text, times))
				}
			}
		}
		return nil
	})
	columns := slices.Clone(spec.Columns)
	for i, kind := range kinds {
		columns[i].Type = scalar(kind)
	}
	return columns, err
}

// firstRecord splits the table's first record at its separator, or the commonest of the usual ones.
func firstRecord(ctx context.Context, c table.Connector, spec table.Spec) (fields []string, err error) {
	separators := strings.ReplaceAll(cmp.Or(spec.Options["sep"], spec.Options["delimiter"], ",;\t|"), `\t`, "\t")
	spec.Options, spec.Columns = maps.Clone(spec.Options), record.Schema{{Name: "line", Type: scalar(record.String)}}
	spec.Options["header"] = "false"
	err = sample(ctx, c, spec, spec.Columns, func(b *record.Batch) error {
		if len(b.Origin.Raw.Values) == 0 {
			return nil
		}
		line := string(b.Origin.Raw.Values[0])
		r := csv.NewReader(strings.NewReader(line))
		r.LazyQuotes = true
		r.Comma = slices.MaxFunc([]rune(separators), func(a, b rune) int { return strings.Count(line, string(a)) - strings.Count(line, string(b)) })
		if fields, err = r.Read(); err != nil {
			return err
		}
		return errEnough
	})
	return fields, err
}

// A number with a leading zero, such as a postcode, stays text.
var number = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$`)

func fieldKind(text []byte, times *record.Vector) record.Kind {
	switch times.Reset(); {
	case number.Match(text):
		return numberKind(string(text))
	case bytes.EqualFold(text, []byte("true")) || bytes.EqualFold(text, []byte("false")):
		return record.Boolean
	case times.AppendParsed(text) != nil:
		return record.String
	case bytes.ContainsRune(text, ':'):
		return record.Timestamp
	}
	return record.Date
}
