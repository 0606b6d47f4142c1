// Package render prints rows for people and for scripts.
package render

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/streamd/streamd/internal/format/csv"
	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/record"
)

// Formats lists the formats that New knows.
var Formats = []string{"table", "json", "csv"}

// A Printer prints the rows of one result. It is not safe for concurrent use.
type Printer interface {
	// Write takes the next rows. It may hold some back.
	Write(b *record.Batch) error
	// Flush prints the rows that were held back.
	Flush() error
	// Close flushes, and prints the header if there were no rows. It leaves the writer open.
	Close() error
}

// New returns a printer in one of the Formats.
func New(w io.Writer, format string, schema record.Schema) (Printer, error) {
	switch format {
	case "table":
		return newTable(w, schema), nil
	case "json":
		return &lines{w: w, encoder: json.NewEncoder(schema)}, nil
	case "csv":
		return &lines{w: w, encoder: csv.NewPrintEncoder(schema), held: append(csv.AppendHeader(nil, schema), '\n'), escape: isTerminal(w)}, nil
	default:
		return nil, fmt.Errorf("the format must be one of %s, not %q", strings.Join(Formats, ", "), format)
	}
}

// lines prints one record a line.
type lines struct {
	w       io.Writer
	encoder record.Encoder
	held    []byte
	escape  bool // escape control characters, since the encoder does not and w is a terminal
}

func (l *lines) Write(b *record.Batch) error {
	for row := range b.Len {
		l.held = append(l.encoder.Append(l.held, b, row), '\n')
	}
	if len(l.held) < 64<<10 {
		return nil
	}
	return l.Flush()
}

func (l *lines) Flush() error {
	text := l.held
	l.held = l.held[:0]
	if len(text) == 0 {
		return nil
	}
	if l.escape {
		text = appendVisible(nil, text, "\n")
	}
	_, err := l.w.Write(text)
	return err
}

func (l *lines) Close() error { return l.Flush() }

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode()&fs.ModeCharDevice != 0
}

// appendVisible spells out the characters that a terminal would obey, except those to keep.
func appendVisible(dst, text []byte, keep string) []byte {
	for _, r := range string(text) {
		if (unicode.IsControl(r) || r >= utf8.RuneSelf && unicode.Is(unicode.Bidi_Control, r)) && !strings.ContainsRune(keep, r) {
			dst = append(dst, strings.Trim(strconv.QuoteRuneToASCII(r), "'")...)
		} else {
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
}
