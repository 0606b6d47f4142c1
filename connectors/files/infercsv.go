package files

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/streamd/streamd/internal/format/csv"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/textfile"
	"github.com/streamd/streamd/record"
)

// csvColumns returns, as text, the columns that any of the files' headers name.
func csvColumns(ctx context.Context, tree storage.Tree, entries []storage.Entry, config SourceConfig) (columns record.Schema, err error) {
	var unreadable error // the error of the first file that is not text
	for _, e := range entries {
		f, err := textfile.Open(ctx, tree, e.Name, e.Size, config.Encoding)
		if err != nil {
			return nil, err
		}
		heading, before := config.csvOptions().Heading(f.Head, f.Newline), columns
		why := whyNoText(f)
		_ = f.Close() // it was only read
		if why != nil {
			unreadable = cmp.Or(unreadable, fmt.Errorf("%s: %w", f.Path, why))
			continue
		}
		known := func(name string) bool { return before.Index(name) >= 0 }
		// The later parts of a file that was split have no header.
		if len(before) > 0 && config.Header == csv.DetectHeader && !heading.Plain && !slices.ContainsFunc(heading.Names, known) {
			continue
		}
		var own record.Schema
		for _, name := range heading.Names {
			own = append(own, record.Field{Name: name, Type: record.Type{Kind: record.String}})
		}
		for _, column := range own {
			if before.IndexFor(own, column.Name) < 0 {
				columns = append(columns, column)
			}
		}
	}
	if len(columns) == 0 {
		return nil, unreadable
	}
	return columns, nil
}

// whyNoText returns nil unless a file is in a binary format, or cannot be decompressed from its start.
func whyNoText(f *textfile.File) error {
	if len(f.Head) > 0 {
		return checkIsText(f.Head)
	}
	if _, err := io.CopyN(io.Discard, f.Text(0, f.Size), 1); textfile.Damaged(err) {
		return err
	}
	return nil
}
