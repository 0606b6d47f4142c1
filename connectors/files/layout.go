package files

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/internal/format/csv"
	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/internal/format/parquet"
	"github.com/streamd/streamd/internal/format/plain"
	"github.com/streamd/streamd/internal/textfile"
	"github.com/streamd/streamd/record"
)

// layout is what a sink's files look like. The manifest keeps it, so that rows which
// were committed before an edit of the query are rolled as they were written.
type layout struct {
	Kind        kind          `json:"kind"`
	Columns     record.Schema `json:"columns"` // in the files
	Header      []byte        `json:"header,omitempty"`
	Compression string        `json:"compression,omitempty"`

	inFiles, inFolders []int // among the output's columns
}

var extensions = map[kind]string{jsonFiles: ".jsonl", csvFiles: ".csv", parquetFiles: ".parquet", textFiles: ".txt"}

func (c SinkConfig) layoutOf(k kind, schema record.Schema) (l layout, err error) {
	l.Kind, l.Compression = k, c.Compression
	l.inFolders, err = option.Columns("partition_by", c.PartitionBy, schema)
	if err != nil {
		return l, err
	}
	for i, f := range schema {
		switch {
		case !slices.Contains(l.inFolders, i):
			l.inFiles, l.Columns = append(l.inFiles, i), append(l.Columns, f)
		case f.Type.Kind.IsNested():
			return l, option.Errorf("partition_by", "cannot name %s, which is %s", f.Name, f.Type)
		case f.Name == "" || f.Name[0] == '_' || f.Name[0] == '.':
			return l, option.Errorf("partition_by", "cannot name %q, since readers would take its folders for hidden ones", f.Name)
		}
	}
	switch {
	case len(l.Columns) == 0 && len(schema) > 0:
		return l, option.Errorf("partition_by", "must leave a column for the files")
	case c.Compression != "" && !slices.Contains(parquet.Codecs, c.Compression):
		return l, option.Errorf("compression", "must be one of %v", parquet.Codecs)
	case k == textFiles:
		return l, checkText(l.Columns)
	case k == csvFiles && !c.NoHeader:
		l.Header = append(csv.AppendHeader(nil, l.Columns), '\n')
	}
	return l, nil
}

// A run is encoded rows that can be concatenated. For text formats those are lines. Parquet files cannot be concatenated, so a run
// for Parquet is batches as record.AppendBatch writes them.

var errNotALine = errors.New("a line of text cannot be null or have a line break in it")

// admit returns why a file could not hold a row, given its first column, or nil. Only text files refuse rows.
func (l *layout) admit(v *record.Vector, row int) error {
	if l.Kind == textFiles && (v.IsNull(row) || v.Layout == record.InBytes && bytes.ContainsAny(v.Bytes(row), "\r\n")) {
		return errNotALine
	}
	return nil
}

// runEncoder returns the function that appends rows to a run.
func (l *layout) runEncoder() func(run []byte, b *record.Batch) []byte {
	var e record.Encoder = plain.Encoder{}
	switch l.Kind {
	case parquetFiles:
		return record.AppendBatch
	case jsonFiles:
		e = json.NewEncoder(l.Columns)
	case csvFiles:
		e = csv.NewEncoder(l.Columns)
	}
	return func(run []byte, b *record.Batch) []byte {
		for row := range b.Len {
			run = append(e.Append(run, b, row), '\n')
		}
		return run
	}
}

// fileWriter makes a visible file's bytes.
type fileWriter interface {
	writeRun(run []byte) error
	writeRows(b *record.Batch) error
	// size returns about how many bytes the file has so far.
	size() int64
	close() error
}

func (l *layout) newFile(w io.Writer) fileWriter {
	if l.Kind == parquetFiles {
		return parquetFile{parquet.NewWriter(w, l.Columns, l.Compression), record.NewBatch(l.Columns)}
	}
	pooled := textfile.Buffers.Get().(*[textfile.BufferBytes]byte)
	return &linesFile{w: w, encode: l.runEncoder(), pooled: pooled, lines: append(pooled[:0], l.Header...)}
}

type linesFile struct {
	w       io.Writer
	encode  func([]byte, *record.Batch) []byte
	pooled  *[textfile.BufferBytes]byte
	lines   []byte
	written int64
}

func (f *linesFile) writeRun(run []byte) error {
	if len(f.lines)+len(run) < cap(f.lines) {
		f.lines = append(f.lines, run...)
		return nil
	}
	return errors.Join(f.flush(), f.write(run))
}

func (f *linesFile) writeRows(b *record.Batch) error {
	f.lines = f.encode(f.lines, b)
	if len(f.lines) < textfile.BufferBytes/2 {
		return nil
	}
	return f.flush()
}

func (f *linesFile) write(lines []byte) error {
	n, err := f.w.Write(lines)
	f.written += int64(n)
	return err
}

func (f *linesFile) flush() error {
	lines := f.lines
	f.lines = f.lines[:0]
	return f.write(lines)
}

func (f *linesFile) size() int64 { return f.written + int64(len(f.lines)) }

func (f *linesFile) close() error {
	defer textfile.Buffers.Put(f.pooled)
	return f.flush()
}

type parquetFile struct {
	*parquet.Writer
	decoded *record.Batch
}

func (f parquetFile) writeRun(run []byte) error       { return record.EachBatch(f.decoded, run, f.Write) }
func (f parquetFile) writeRows(b *record.Batch) error { return f.Write(b) }
func (f parquetFile) size() int64                     { return f.Size() }
func (f parquetFile) close() error                    { return f.Close() }
