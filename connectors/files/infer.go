package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/streamd/streamd/connectors/internal/changes"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/textfile"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/infer"
	"github.com/streamd/streamd/sql/table"
)

// inferColumns returns the columns in the files, and then those in the names of their folders, and the one for their own names.
func inferColumns(ctx context.Context, c table.Connector, spec table.Spec) (columns record.Schema, err error) {
	config, err := sourceConfig(spec)
	if err != nil {
		return nil, err
	}
	spec.Options = maps.Clone(spec.Options)
	delete(spec.Options, "file_name_column") // the files are sampled without that column
	root, err := config.find(ctx)
	if err != nil {
		return nil, err
	}
	entries, err := root.List(ctx)
	if err != nil {
		return nil, err
	}
	switch kind(c.Name) {
	case parquetFiles:
		columns, err = storedColumns(ctx, root.Tree, spread(entries), parquetColumns)
	case avroFiles:
		columns, err = storedColumns(ctx, root.Tree, spread(entries), avroColumns)
	case csvFiles:
		columns, err = csvColumns(ctx, root.Tree, spread(entries), config)
		if err == nil {
			columns, err = infer.Types(ctx, c, spec, columns)
		}
	case textFiles:
		columns = record.Schema{{Name: "value", Type: record.Type{Kind: record.String}}}
	default:
		if config.changes.Envelope {
			columns, err = changes.InferJSON(ctx, c.Source, spec)
		} else {
			columns, err = infer.Columns(ctx, c, spec)
		}
	}
	for _, f := range folderColumns(entries) {
		if columns.Index(f.Name) < 0 {
			columns = append(columns, f)
		}
	}
	if name := config.FileNameColumn; name != "" && err == nil {
		if columns.Index(name) >= 0 {
			return nil, fmt.Errorf("its files already have a column %q; choose another name in the option file_name_column", name)
		}
		columns = append(columns, record.Field{Name: name, Type: record.Type{Kind: record.String}})
	}
	return columns, err
}

// spread returns the files to infer columns from: all that are not empty or, if there are over 100, an evenly spaced sample.
func spread(entries []storage.Entry) []storage.Entry {
	const mostFiles = 100
	entries = slices.DeleteFunc(slices.Clone(entries), func(e storage.Entry) bool { return e.Size == 0 })
	if len(entries) <= mostFiles {
		return entries
	}
	chosen := make([]storage.Entry, mostFiles)
	for i := range chosen {
		chosen[i] = entries[i*(len(entries)-1)/(mostFiles-1)]
	}
	return chosen
}

// storedColumns infers the columns of files that carry a schema. It takes the last file's columns, and adds those that only other files have.
func storedColumns(
	ctx context.Context, tree storage.Tree, entries []storage.Entry, of func(*textfile.File) (record.Schema, error),
) (columns record.Schema, err error) {
	if len(entries) == 0 {
		return nil, errors.New("it has no files to infer its columns from; list its columns")
	}
	for _, e := range slices.Concat(entries[len(entries)-1:], entries[:len(entries)-1]) {
		f, err := textfile.Open(ctx, tree, e.Name, e.Size, "")
		if err != nil {
			return nil, err
		}
		own, err := of(f)
		if err := errors.Join(err, f.Close()); err != nil {
			return nil, fmt.Errorf("%s: %w", tree.Path(e.Name), err)
		}
		columns = withFields(columns, own)
	}
	return columns, nil
}

// withFields returns fields with the additions from others, including those inside nested types.
func withFields(fields, others record.Schema) record.Schema {
	fields = slices.Clone(fields)
	for _, other := range others {
		switch i := fields.IndexFor(others, other.Name); {
		case i < 0:
			fields = append(fields, other)
		case fields[i].Type.Kind == other.Type.Kind:
			fields[i].Type.Fields = withFields(fields[i].Type.Fields, other.Type.Fields)
		}
	}
	return fields
}

// folderKinds match the folder values that are not strings. A number with a leading zero, such as a postcode, stays a string.
var folderKinds = map[record.Kind]*regexp.Regexp{
	record.BigInt: regexp.MustCompile(`^(0|-?[1-9][0-9]{0,17})$`),
	record.Date:   regexp.MustCompile(`^[0-9]{4}-[0-9]{2}-[0-9]{2}$`),
}

func folderColumns(entries []storage.Entry) (columns record.Schema) {
	for _, e := range entries {
		for name, value := range folderValues(e.Name) {
			kind := record.Null
			if value != nil {
				kind = record.String
			}
			for k, form := range folderKinds {
				if form.Match(value) {
					kind = k
				}
			}
			if i := columns.Index(name); i < 0 {
				columns = append(columns, record.Field{Name: name, Type: record.Type{Kind: kind}})
			} else if t := &columns[i].Type; t.Kind == record.Null {
				t.Kind = kind
			} else if kind != record.Null && kind != t.Kind {
				t.Kind = record.String
			}
		}
	}
	for i := range columns {
		columns[i].Type.Kind = cmp.Or(columns[i].Type.Kind, record.String)
	}
	return columns
}
