package files

import (
	"cmp"
	"context"
	"slices"

	"github.com/streamd/streamd/internal/format/parquet"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/textfile"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// Skip leaves out the partition folders and the Parquet row groups that have no wanted row.
func (s *source) Skip(table record.Schema, wanted record.Predicate) {
	s.table, s.wanted = table, wanted
}

// mayWant reports whether a file may hold a wanted row, judging by its folders' names and by the bounds of its stored columns.
func (s *source) mayWant(file string, stored func(record.Field) record.Bounds) bool {
	return s.wanted.MayHold(func(column int) record.Bounds {
		values, err := s.config.valuesInPath(file, s.table[column:column+1])
		switch {
		case err != nil: // reading the file reports it
			return record.Bounds{}
		case values[0] != nil:
			return record.BoundsOf(values[0])
		}
		return stored(s.table[column])
	})
}

func (s *source) mayWantFile(name string) bool {
	return s.mayWant(name, func(record.Field) record.Bounds { return record.Bounds{} })
}

func (s *source) mayWantGroup(name string, f *parquet.File, group int) bool {
	return s.mayWant(name, func(column record.Field) record.Bounds {
		if f.Columns().IndexFor(s.table, column.Name) < 0 {
			return record.Bounds{}
		}
		return f.Bounds(group, column)
	})
}

// Size samples the largest file, and assumes that the others are like it.
func (s *source) Size(ctx context.Context) (size connector.Size, err error) {
	root, err := s.locate(ctx)
	if err != nil {
		return size, err
	}
	listing, err := root.List(ctx)
	var total int64
	for _, e := range listing {
		total += e.Size
	}
	if err != nil || total == 0 {
		return size, err
	}
	largest := slices.MaxFunc(listing, func(a, b storage.Entry) int { return cmp.Compare(a.Size, b.Size) })
	size, err = s.sizeOf(ctx, root.Tree, largest)
	share := float64(largest.Size) / float64(total)
	return connector.Size{Records: size.Records / share, Bytes: size.Bytes / share}, err
}

func (s *source) sizeOf(ctx context.Context, tree storage.Tree, e storage.Entry) (size connector.Size, err error) {
	f, err := textfile.Open(ctx, tree, e.Name, e.Size, s.config.Encoding)
	if err != nil {
		return size, err
	}
	defer f.Close()
	if s.format != nil {
		recordBytes, err := s.recordBytesOf(f)
		return connector.Size{Records: float64(e.Size / recordBytes), Bytes: float64(f.TextBytes())}, err
	}
	opened, err := openParquet(f, e.Size)
	if err != nil {
		return size, err
	}
	for _, g := range opened.Groups {
		size.Records, size.Bytes = size.Records+float64(g.Rows), size.Bytes+float64(g.Bytes)
	}
	return size, nil
}
