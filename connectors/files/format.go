package files

import (
	"bytes"
	stdjson "encoding/json"

	"github.com/streamd/streamd/internal/textfile"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/csv"
	"github.com/streamd/streamd/record/json"
	"github.com/streamd/streamd/record/plain"
)

// format is what a source must know of a format of text.
type format interface {
	// frame returns how to find the end of a record, or nil if each line is one.
	frame(newline byte) textfile.Frame
	// whole reports whether a last line that has no line end is surely complete.
	whole(line []byte) bool
	// check fails if a file cannot hold the table. It returns how much of the
	// file's start a decoder must see, so no piece may end before that.
	check(f *textfile.File, name string) (int64, error)
	// decoder returns a decoder for one task.
	decoder(columns record.Schema) decoder
}

type decoder interface {
	record.Decoder
	// begin prepares for a file's records. Those before start, and any that skip
	// is true of, hold no data.
	begin(f *textfile.File, name string) (start int64, skip func(line []byte) bool, err error)
	release()
}

type jsonFormat struct{ decoders json.Decoders }

func (*jsonFormat) frame(byte) textfile.Frame                   { return nil }
func (*jsonFormat) check(*textfile.File, string) (int64, error) { return 0, nil }

func (*jsonFormat) whole(line []byte) bool {
	return bytes.HasSuffix(bytes.TrimSpace(line), []byte("}")) && stdjson.Valid(bytes.TrimPrefix(line, textfile.ByteOrderMark))
}

func (j *jsonFormat) decoder(columns record.Schema) decoder {
	d, release := j.decoders.Get(columns)
	return jsonDecoder{d, release}
}

type jsonDecoder struct {
	record.Decoder
	giveBack func()
}

func (jsonDecoder) begin(*textfile.File, string) (int64, func([]byte) bool, error) {
	return 0, blank, nil
}
func (d jsonDecoder) release() { d.giveBack() }

type csvFormat struct {
	options csv.Options
	table   record.Schema // nil if it is whatever columns are read
}

func (c csvFormat) frame(newline byte) textfile.Frame {
	return csv.Framer{Newline: newline, Separator: c.options.Separator}.Next
}

func (csvFormat) whole([]byte) bool { return false }

func (c csvFormat) check(f *textfile.File, name string) (int64, error) {
	if c.table == nil {
		return int64(len(f.Head)), nil
	}
	layout, err := c.options.Layout(f.Head, f.Newline, stored(name, c.table))
	if err != nil {
		return 0, err
	}
	return int64(layout.Start), nil
}

func (c csvFormat) decoder(columns record.Schema) decoder {
	if c.table == nil {
		c.table = columns
	}
	return csvDecoder{csv.NewDecoder(columns), c}
}

type csvDecoder struct {
	*csv.Decoder
	format csvFormat
}

func (d csvDecoder) begin(f *textfile.File, name string) (int64, func([]byte) bool, error) {
	layout, err := d.format.options.Layout(f.Head, f.Newline, stored(name, d.format.table))
	if err != nil {
		return 0, nil, err
	}
	d.Use(layout)
	return int64(layout.Start), func(line []byte) bool { return blank(line) || layout.Blank(line) }, nil
}

func (csvDecoder) release() {}

func blank(line []byte) bool {
	return len(line) == 0 || line[0] <= ' ' && len(bytes.TrimSpace(line)) == 0
}

type textFormat struct{ notation record.Notation }

func (textFormat) frame(byte) textfile.Frame                   { return nil }
func (textFormat) whole([]byte) bool                           { return false }
func (textFormat) check(*textfile.File, string) (int64, error) { return 0, nil }

func (t textFormat) decoder(columns record.Schema) decoder {
	return textDecoder{plain.NewDecoder(columns, t.notation), checkText(columns)}
}

type textDecoder struct {
	record.Decoder
	err error
}

func (d textDecoder) begin(*textfile.File, string) (int64, func([]byte) bool, error) {
	return 0, func([]byte) bool { return false }, d.err
}

func (textDecoder) release() {}
