// Package parquet reads and writes Parquet files by column. parquet-go reads the
// footers and pages, and has the encodings and codecs. This package moves values between pages
// and vectors, and turns nested values into levels and back.
package parquet

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
)

// File is an open file.
type File struct {
	// Groups lists its row groups, in order.
	Groups []Group

	file *parquet.File

	fields  record.Schema
	byID    map[int]record.Field       // nil unless columns are known by their field ids
	renamed map[*parquet.Column]string // by UseAliases
}

// Group is a row group, the smallest part of a file that can be read by itself.
type Group struct {
	Offset      int64 // where its bytes start
	First, Rows int64 // First counts the rows before it
	Bytes       int64 // without compression
}

// survive turns the panic of a decoder that has met damaged bytes into an error.
func survive(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("it is damaged: %v", cause)
	}
}

// Open reads a file's footer.
func Open(r io.ReaderAt, size int64) (_ *File, err error) {
	defer survive(&err)
	opened, err := parquet.OpenFile(r, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(128<<10), boundedCodecs)
	if err != nil {
		return nil, err
	}
	f := &File{file: opened}
	var next Group
	for _, g := range opened.Metadata().RowGroups {
		next.Offset = min(max(next.Offset, startOf(g)), size-1)
		next.First, next.Rows, next.Bytes = next.First+next.Rows, g.NumRows, g.TotalByteSize
		f.Groups = append(f.Groups, next)
	}
	f.describe()
	return f, nil
}

func startOf(g format.RowGroup) int64 {
	if len(g.Columns) == 0 {
		return 0
	}
	first := &g.Columns[0].MetaData
	if first.DictionaryPageOffset > 0 {
		return min(first.DataPageOffset, first.DictionaryPageOffset)
	}
	return first.DataPageOffset
}

func (f *File) describe() {
	f.fields = nil
	for _, c := range f.file.Root().Columns() {
		f.fields = append(f.fields, record.Field{Name: f.nameOf(c), Type: f.shapeOf(c, false).nearest})
	}
}

// UseIDs gives each column and nested field the name that a table now has for its field id. One whose
// id the table has dropped matches no name. A file without ids keeps its own names.
func (f *File) UseIDs(fields map[int]record.Field) {
	if slices.ContainsFunc(f.file.Root().Columns(), func(c *parquet.Column) bool { return c.ID() != 0 }) {
		f.byID = fields
		f.describe()
	}
}

// HasIDs reports whether UseIDs found field ids in the file.
func (f *File) HasIDs() bool { return f.byID != nil }

func (f *File) nameOf(c *parquet.Column) string {
	if f.byID == nil {
		return cmp.Or(f.renamed[c], c.Name())
	}
	return cmp.Or(f.byID[c.ID()].Name, fmt.Sprint("dropped field ", c.ID()))
}

// Columns returns the schema that is inferred from the file.
func (f *File) Columns() record.Schema { return f.fields }

// Reader reads some columns of a file. It is not safe for concurrent use.
type Reader struct {
	// Missing has a warning for each column that the file lacks. Such a column is null.
	Missing []string
	// Coded lets the reader give dictionary-encoded vectors for strings; see record.Vector.Words.
	Coded bool

	file       *File
	columns    record.Schema
	shapes     []*shape           // by column; nil if it is missing
	converters []record.Converter // by column

	stored      *record.Batch // the rows as read: in the table's types where no conversion is needed, and otherwise in the file's
	storedAs    record.Schema
	rows, kept  *record.Batch
	conversions []int // the columns whose types differ
	raw         record.Raw
	every       record.Sequence
	good        []int32
	first       int64 // the number of the batch's first row
}

// NewReader returns a reader of columns, which it finds by name and converts to their types. The name
// of the file is used in the locations of rejected rows.
func (f *File) NewReader(name string, columns record.Schema, converter record.Converter) *Reader {
	r := &Reader{
		file: f, columns: columns, shapes: make([]*shape, len(columns)), converters: make([]record.Converter, len(columns)),
		storedAs: slices.Clone(columns), rows: record.NewBatch(columns), kept: record.NewBatch(columns),
	}
	for i, column := range columns {
		at := f.fields.IndexFor(columns, column.Name)
		if at < 0 {
			r.Missing = append(r.Missing, fmt.Sprintf("has no column %q, so it is null%s", column.Name, suggest.Hint(column.Name, f.fields.Names())))
			continue
		}
		inFile := f.file.Root().Columns()[at]
		r.shapes[i] = f.shapeOf(inFile, true)
		if column.Type.Holds(r.shapes[i].Type) {
			continue
		}
		r.shapes[i] = f.shapeOf(inFile, false)
		r.storedAs[i].Type, r.conversions = r.shapes[i].Type, append(r.conversions, i)
		// If the column's type was inferred from the file, refuse a value rather than round it.
		converter.Exact = column.Type.Equal(r.shapes[i].nearest)
		r.converters[i] = converter
	}
	r.stored = record.NewBatch(r.storedAs)
	for i, v := range r.stored.Columns {
		if !slices.Contains(r.conversions, i) {
			r.rows.Columns[i] = v
		}
	}
	r.raw.Locate = func(i int) string { return fmt.Sprintf("%s, row %d", name, r.first+int64(i)+1) }
	r.raw.Spell = func(i int) []byte { return json.NewEncoder(r.storedAs).Append(nil, r.stored, i) }
	return r
}

// Read passes the rows of a group to emit, with those that do not fit their columns rejected.
func (r *Reader) Read(group int, emit func(*record.Batch) error) error {
	g := r.file.Groups[group]
	for _, s := range r.shapes {
		for i := 0; s != nil && i < len(s.leaves); i++ {
			s.leaves[i].open(r.file.pages(group, s.leaves[i].column))
			defer s.leaves[i].pages.Close()
		}
	}
	for r.first = g.First; r.first < g.First+g.Rows; r.first += record.BatchRows {
		if err := r.load(int(min(record.BatchRows, g.First+g.Rows-r.first))); err != nil {
			return err
		}
		if err := emit(r.convert()); err != nil {
			return err
		}
	}
	return nil
}

// First returns how many rows of the file come before the run of records that is being emitted.
func (r *Reader) First() int64 { return r.first }

var errShort = errors.New("it is damaged: a column ends before its row group does")

func (r *Reader) load(rows int) (err error) {
	defer survive(&err)
	r.stored.Reset()
	r.stored.Len = rows
	for i, v := range r.stored.Columns {
		s := r.shapes[i]
		if s == nil {
			for range rows {
				v.AppendNull()
			}
			continue
		}
		mayCode := r.Coded && len(r.conversions) == 0 && s.Kind == record.String && v.Type.Kind == record.String
		if !mayCode || !s.leaves[0].readCodes(v, rows) {
			s.readRows(v, rows)
		}
		for _, l := range s.leaves {
			if l.err != nil {
				return &record.FieldError{Field: r.columns[i].Name, Err: l.err}
			}
		}
	}
	return nil
}

func (r *Reader) convert() *record.Batch {
	b, rows := r.rows, r.stored.Len
	r.raw.Values, r.raw.Rejections = slices.Grow(r.raw.Values[:0], rows)[:rows], r.raw.Rejections[:0]
	b.Len, b.Origin = rows, record.Origin{Raw: &r.raw, Index: r.every.First(rows)}
	if len(r.conversions) == 0 {
		return b
	}
	for _, i := range r.conversions {
		b.Columns[i].Reset()
	}
	r.good = r.good[:0]
	for row := range rows {
		var failure error
		for _, i := range r.conversions {
			if err := r.converters[i].Append(b.Columns[i], r.stored.Columns[i], row); err != nil {
				b.Columns[i].Truncate(row)
				b.Columns[i].AppendNull()
				failure = &record.FieldError{Field: r.columns[i].Name, Err: err}
			}
		}
		if failure != nil {
			r.raw.Reject(row, record.Malformed, failure)
		} else {
			r.good = append(r.good, int32(row))
		}
	}
	if len(r.raw.Rejections) == 0 {
		return b
	}
	r.kept.Take(b, r.good)
	return r.kept
}
