package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/streamd/streamd/internal/format/parquet"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/textfile"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// ParquetSource returns a source of Parquet files. A piece of one is the row groups that start in it.
func ParquetSource(c SourceConfig) connector.Source { return &source{config: c} }

// AllowCodes lets the source emit Parquet columns as dictionary codes, without decoding them.
func (s *source) AllowCodes() { s.coded = true }

var errNotParquet = errors.New("it is not a whole Parquet file")

func openParquet(f io.ReaderAt, size int64) (*parquet.File, error) {
	opened, err := parquet.Open(f, size)
	if _, fromDisk := errors.AsType[*fs.PathError](err); err != nil && !fromDisk {
		return nil, fmt.Errorf("%w: %.200s", errNotParquet, err.Error())
	}
	return opened, err
}

func parquetColumns(f *textfile.File) (record.Schema, error) {
	opened, err := openParquet(f, f.Size)
	if err != nil {
		return nil, err
	}
	return opened.Columns(), nil
}

func (o *offer) addRowGroups(f *textfile.File, e storage.Entry, from int64, rest []storage.Entry) error {
	opened, err := openParquet(f, e.Size)
	if errors.Is(err, errNotParquet) && !o.leftAlone(e) {
		o.hold(e, from) // its footer may be yet to come
		return nil
	} else if err != nil {
		return err
	}
	groups := opened.Groups
	if len(groups) == 0 {
		groups = []parquet.Group{{Offset: from}}
	}
	if last := groups[len(groups)-1]; o.splitBytes == 0 {
		o.sizeSplits(rest, max(1, e.Size/max(1, last.First+last.Rows)))
	}
	end, _ := o.limit(e)
	for i, g := range groups {
		to := e.Size
		if i+1 < len(groups) {
			to = groups[i+1].Offset
		}
		if to <= from || to > end {
			continue
		}
		if o.room <= 0 {
			o.partition.Backlog = true
			break
		}
		// Start a new split if over half of this row group would lie beyond the current split's size.
		if len(o.pieces) == 0 || o.filled > 0 && o.filled+(to-from)/2 >= o.splitBytes {
			o.addSplit()
		}
		if last := &o.pieces[len(o.pieces)-1]; len(*last) > 0 && (*last)[len(*last)-1].Name == e.Name {
			before := (*last)[len(*last)-1]
			*last, o.filled, from = (*last)[:len(*last)-1], o.filled-(before.To-before.From), before.From
		}
		if err := o.addPiece(f, e, from, to); err != nil {
			return err
		}
		o.count(g.Rows)
		from = to
	}
	return nil
}

func (r *reader) readRowGroups(ctx context.Context, columns record.Schema) error {
	opened, err := openParquet(r.file, r.piece.Size)
	if err != nil {
		return fmt.Errorf("%s: %w", r.file.Path, err)
	}
	for _, column := range opened.Columns() {
		if r.inferred != nil && r.inferred.Columns.Index(column.Name) < 0 {
			if err := r.inferred.Extra(column.Name); err != nil {
				return fmt.Errorf("%s: %w", r.file.Path, err)
			}
		}
	}
	rows := opened.NewReader(r.file.Path, columns, r.converter())
	rows.Coded = r.coded
	r.warnOnce(rows.Missing)
	var stopped error
	for i, g := range opened.Groups {
		if g.Offset < r.piece.From || g.Offset >= r.piece.To || !r.mayWantGroup(r.piece.Name, opened, i) {
			continue
		}
		err := rows.Read(i, func(b *record.Batch) error {
			stopped = ctx.Err()
			if stopped == nil {
				stopped = r.emit(b)
			}
			return stopped
		})
		if err != nil {
			return cmp.Or(stopped, fmt.Errorf("%s: %w", r.file.Path, err))
		}
	}
	return nil
}
