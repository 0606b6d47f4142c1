package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/streamd/streamd/connectors/internal/changes"
	"github.com/streamd/streamd/internal/textfile"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// keptOfLarge is how much of a record that is too large is kept with its rejection.
const keptOfLarge = 1 << 10

func (s *source) Read(ctx context.Context, split connector.Split, columns record.Schema, emit func(*record.Batch) error) error {
	root, err := s.locate(ctx)
	if err != nil {
		return err
	}
	pieces, err := piecesOf(split)
	if err != nil {
		return err
	}
	r, columns, emit := s.newReader(columns, emit)
	defer r.releaseDecoder()
	r.raw.Locate, r.raw.Context = r.locate, r.textContext
	for _, r.piece = range pieces {
		r.emit, err = s.config.withPath(r.piece.Name, columns, emit)
		if err != nil {
			return fmt.Errorf("%s: %w", root.Tree.Path(r.piece.Name), err)
		}
		if err := r.readPiece(ctx, stored(r.piece.Name, s.config.withoutFileName(columns))); err != nil {
			return err
		}
	}
	return nil
}

// newReader returns a reader, the columns that it must decode, and the function that takes batches of those columns. For a keyed
// table without an envelope, that function adds the columns that make each row an upsert.
func (s *source) newReader(columns record.Schema, emit func(*record.Batch) error) (*reader, record.Schema, func(*record.Batch) error) {
	own := columns
	if s.config.changes.Changes() {
		own = changes.Own(columns)
	}
	if !s.config.changes.Envelope && len(own) < len(columns) {
		columns, emit = own, changes.AsPuts(columns, emit)
	}
	return &reader{source: s, inferred: s.config.inferred.Read(own)}, columns, emit
}

// reader is one task's read of a split.
type reader struct {
	*source
	inferred *record.InferredRead
	decoder  decoder
	columns  record.Schema // of the decoder
	blocks   blockReader
	emit     func(*record.Batch) error

	piece   piece
	file    *textfile.File
	framing framing
	line    int64 // how many lines of the piece have been scanned

	raw      record.Raw
	rawLines []int64 // for each record, the lines of the piece before it
	cut      bool    // raw has only the start of its record
}

const wayOut = "put it back as it was, or start again with a new checkpoint"

func (r *reader) releaseDecoder() {
	if r.decoder != nil {
		r.decoder.release()
	}
}

func (r *reader) readPiece(ctx context.Context, columns record.Schema) (err error) {
	r.file, err = r.openPiece(ctx, r.piece)
	if err != nil {
		return err
	}
	defer r.file.Close()
	switch format := r.format.(type) {
	case textFormat:
		return r.readText(ctx, format, columns)
	case avroFormat:
		return r.readBlocks(ctx, columns)
	}
	return r.readRowGroups(ctx, columns)
}

func (r *reader) converter() record.Converter {
	return record.Converter{Notation: r.config.Notation, Inferred: r.inferred}
}

// warnOnce logs warnings about the current file, except those that were already logged for another file.
func (r *reader) warnOnce(sentences []string) {
	for _, sentence := range sentences {
		if _, before := r.warned.LoadOrStore(sentence, true); !before {
			slog.Warn(r.file.Path + " " + sentence)
		}
	}
}

// checkEnd fails if a scanner that is done has not reached the end of the piece.
func (r *reader) checkEnd(s *textfile.Scanner) error {
	if r.file.Plain() && s.Offset != r.piece.To {
		return fmt.Errorf("%s was cut short while it was read; %s", r.file.Path, wayOut)
	}
	return nil
}

func (r *reader) useDecoder(format textFormat, columns record.Schema) {
	if r.decoder == nil || !r.columns.Equal(columns) {
		r.releaseDecoder()
		r.decoder, r.columns = format.decoder(columns, r.inferred), columns
	}
}

func (r *reader) readText(ctx context.Context, format textFormat, columns record.Schema) error {
	r.useDecoder(format, columns)
	if why := checkIsText(r.file.Head); why != nil {
		return r.rejectFile(why)
	}
	start, data, err := r.decoder.begin(r.file, r.piece.Name)
	if err == nil {
		r.framing, err = format.framing(r.file)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", r.file.Path, err)
	}
	s := r.file.Scan(r.framing.Framing, r.piece.From, r.piece.To, true)
	defer s.Close()
	for r.line = 0; !s.Done(); {
		if err := ctx.Err(); err != nil {
			return err
		}
		readErr := s.Refill()
		if err := r.readBuffer(s, start, data); err != nil {
			return err
		}
		if errors.Is(readErr, textfile.ErrTooLarge) {
			if err := r.reject(s.Unread, record.ErrTooLarge); err != nil {
				return err
			}
			var lines int64
			lines, readErr = s.Skip()
			r.line += lines
		}
		if textfile.Damaged(readErr) {
			return r.reject(s.Unread, readErr)
		} else if readErr != nil {
			return readErr
		}
	}
	if d, isCSV := r.decoder.(csvDecoder); isCSV {
		r.warnOnce(d.Doubts)
	}
	if err := r.checkEnd(s); err != nil {
		return err
	}
	if r.framing.end != nil && r.piece.To == r.piece.Size {
		if why := r.framing.end(); why != nil {
			return r.reject(nil, why)
		}
	}
	return nil
}

// readBuffer emits the whole records that the scanner holds.
func (r *reader) readBuffer(s *textfile.Scanner, start int64, data dataFunc) error {
	for {
		offset := s.Offset
		line := s.Next()
		if len(line) == 0 {
			return r.flush()
		}
		if offset == 0 {
			line = bytes.TrimPrefix(line, textfile.ByteOrderMark)
		}
		if line, ok := data(textfile.TrimLineEnd(line)); ok && offset >= start {
			r.raw.Values, r.rawLines = append(r.raw.Values, line), append(r.rawLines, r.line)
		}
		r.line += int64(s.Lines)
		if len(r.raw.Values) == record.BatchRows {
			if err := r.flush(); err != nil {
				return err
			}
		}
	}
}

func (r *reader) flush() error {
	if len(r.raw.Values) == 0 {
		return nil
	}
	defer r.clear()
	b, err := r.decoder.decode(&r.raw)
	if err != nil {
		return fmt.Errorf("%s: %w", r.file.Path, err)
	}
	if len(r.raw.Rejections) == 0 || r.framing.split == nil {
		return r.emit(b)
	}
	values, lines := r.splitRejected()
	if len(values) == len(r.raw.Values) {
		return r.emit(b)
	}
	for from := 0; from < len(values); from += record.BatchRows {
		to := min(from+record.BatchRows, len(values))
		r.clear()
		r.raw.Values, r.rawLines = append(r.raw.Values, values[from:to]...), append(r.rawLines, lines[from:to]...)
		b, err := r.decoder.decode(&r.raw)
		if err != nil {
			return fmt.Errorf("%s: %w", r.file.Path, err)
		}
		if err := r.emit(b); err != nil {
			return err
		}
	}
	return nil
}

// splitRejected returns the current records and their line numbers, with each rejected record split into the records that it holds.
func (r *reader) splitRejected() (values [][]byte, lines []int64) {
	rejected := make([]bool, len(r.raw.Values))
	for _, rejection := range r.raw.Rejections {
		rejected[rejection.Index] = true
	}
	for i, value := range r.raw.Values {
		if rejected[i] {
			values = append(values, r.framing.split(value)...)
		} else {
			values = append(values, value)
		}
		for len(lines) < len(values) {
			lines = append(lines, r.rawLines[i])
		}
	}
	return values, lines
}

func (r *reader) clear() {
	r.raw.Values, r.raw.Rejections, r.rawLines = r.raw.Values[:0], r.raw.Rejections[:0], r.rawLines[:0]
	r.cut = false
}

// reject emits a malformed record that cannot be decoded at all. line is the record or its start.
func (r *reader) reject(line []byte, why error) error {
	defer r.clear()
	empty, err := r.decoder.decode(&r.raw)
	if err != nil {
		return err
	}
	r.raw.Values, r.rawLines = append(r.raw.Values, line[:min(len(line), keptOfLarge)]), append(r.rawLines, r.line)
	r.raw.Reject(0, record.Malformed, why)
	r.cut = true
	return r.emit(empty)
}

// rejectFile emits a whole file as one malformed record, in its first piece.
func (r *reader) rejectFile(why error) error {
	if r.piece.From > 0 {
		return nil
	}
	r.line = 0
	return r.reject(r.file.Head, why)
}

func (r *reader) locate(i int) string {
	before, err := r.lines.before(r.file, r.piece)
	if err != nil {
		return fmt.Sprintf("%s:%d after byte %d", r.file.Path, r.rawLines[i]+1, r.piece.From)
	}
	return fmt.Sprintf("%s:%d", r.file.Path, before+r.rawLines[i]+1)
}
