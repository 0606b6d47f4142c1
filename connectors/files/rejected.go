package files

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/textfile"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// This file decodes rejected records again, without the files that they came from.

// fileContext is what a retry needs to know about a rejected record's file. It is stored as JSON, so its tags are part of the format.
type fileContext struct {
	Name    string `json:"name"`
	Top     []byte `json:"top,omitempty"` // the first rows of CSV, which say where its columns are
	Newline byte   `json:"newline,omitempty"`
	Schema  string `json:"schema,omitempty"` // of Avro
	// Cut says that the record is only the start of something that could not be read.
	Cut bool `json:"cut,omitempty"`
}

func (c fileContext) encode() []byte {
	text, _ := json.Marshal(c) // never fails
	return text
}

// textContext is record.Raw's Context for a file of text.
func (r *reader) textContext() []byte {
	c := fileContext{Name: r.piece.Name, Newline: r.file.Newline, Cut: r.cut}
	if format, isCSV := r.format.(csvFormat); isCSV && !r.cut {
		c.Top = format.options.Top(r.file.Head, r.file.Newline)
	}
	return c.encode()
}

var (
	errParquetRow  = errors.New("a row of Parquet is kept only as text, of the columns that were read")
	errCut         = errors.New("only the start is kept of a record that is too large, or of a file that is damaged")
	errNoContext   = errors.New("an earlier release kept them without their file's header or schema")
	errOtherFormat = errors.New("the table had another format when they were rejected")
)

// contextOf returns a record's fileContext, or an error that says why the record cannot be retried.
func (s *source) contextOf(ctx context.Context, r connector.Rejected) (c fileContext, err error) {
	_, isJSON := s.format.(*jsonFormat)
	_, isCSV := s.format.(csvFormat)
	_, isAvro := s.format.(avroFormat)
	switch {
	case s.format == nil:
		return c, errParquetRow
	case r.Context == nil && isJSON: // Format 1 stored no context. JSON needs none, since a record that was cut short is malformed anyway.
		root, err := s.locate(ctx)
		if err != nil {
			return c, err
		}
		path := r.Position[:max(0, strings.LastIndex(r.Position, ":"))]
		return fileContext{Name: strings.TrimLeft(strings.TrimPrefix(path, root.Tree.Path("")), "/"), Newline: '\n'}, nil
	case r.Context == nil:
		return c, errNoContext
	}
	err = json.Unmarshal(r.Context, &c)
	switch {
	case err != nil || c.Cut:
		return c, errors.Join(err, errCut)
	case isCSV != (c.Top != nil) || isAvro != (c.Schema != ""):
		return c, errOtherFormat
	}
	return c, nil
}

// byFile calls f with each run of records that have the same context, and with the index of the run's first record.
func byFile(records []connector.Rejected, f func(first int, some []connector.Rejected) error) error {
	for from, to := 0, 0; from < len(records); from = to {
		to = from + 1
		for to < len(records) && records[to].Context != nil && bytes.Equal(records[to].Context, records[from].Context) {
			to++
		}
		if err := f(from, records[from:to]); err != nil {
			return err
		}
	}
	return nil
}

// Recall implements connector.Retrier. There is nothing to fetch, but a file's header or folders may not fit the table.
func (s *source) Recall(ctx context.Context, records []connector.Rejected, columns record.Schema) ([]error, error) {
	problems := make([]error, len(records))
	return problems, byFile(records, func(first int, some []connector.Rejected) error {
		problem := s.Decode(ctx, some[:1], columns, func(*record.Batch) error { return nil })
		for i := range some {
			problems[first+i] = problem
		}
		return ctx.Err()
	})
}

// Decode implements connector.Retrier.
func (s *source) Decode(ctx context.Context, records []connector.Rejected, columns record.Schema, emit func(*record.Batch) error) error {
	r, columns, emit := s.newReader(columns, emit)
	defer r.releaseDecoder()
	return byFile(records, func(_ int, some []connector.Rejected) error {
		c, err := s.contextOf(ctx, some[0])
		if err != nil {
			return err
		}
		r.file = &textfile.File{Path: c.Name, Head: c.Top, Newline: c.Newline}
		var decode decodeFunc
		r.emit, err = s.config.withPath(c.Name, columns, emit)
		if err == nil {
			decode, err = r.decoderOf(c, stored(c.Name, s.config.withoutFileName(columns)))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", c.Name, err)
		}
		for run := range slices.Chunk(some, record.BatchRows) {
			b, err := decode(connector.RawOf(run))
			if err != nil {
				return fmt.Errorf("%s: %w", c.Name, err)
			}
			if err := r.emit(b); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *reader) decoderOf(c fileContext, columns record.Schema) (decodeFunc, error) {
	format, isText := r.format.(textFormat)
	if !isText {
		if err := r.useSchema(c.Schema, columns); err != nil {
			return nil, err
		}
		return decodeWith(r.blocks.Records()), nil
	}
	r.useDecoder(format, columns)
	_, _, err := r.decoder.begin(r.file, c.Name)
	return r.decoder.decode, err
}
