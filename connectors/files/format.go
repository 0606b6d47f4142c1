package files

import (
	"bytes"
	stdjson "encoding/json"
	"regexp"

	"github.com/streamd/streamd/connectors/internal/changes"
	"github.com/streamd/streamd/internal/format/csv"
	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/internal/format/plain"
	"github.com/streamd/streamd/internal/textfile"
	"github.com/streamd/streamd/record"
)

// format is what a source must know of a format of text.
type format interface {
	// frame returns how to find the end of a record, or nil if each line is one.
	frame(f *textfile.File) textfile.Frame
	// seek returns where to start looking for the first end of a record from target on. A record starts at from.
	seek(f *textfile.File, from, target int64) (int64, error)
	// whole reports whether a last line that has no line end is surely complete.
	whole(line []byte) bool
	// check fails if a file cannot hold the table. It returns how much of the
	// file's start a decoder must see, so no piece may end before that.
	check(f *textfile.File, name string) (int64, error)
	// decoder returns a decoder for one task.
	decoder(columns record.Schema, inferred *record.InferredRead) decoder
}

type decoder interface {
	record.Decoder
	// begin prepares for a file's records. Those before start, and any that skip
	// is true of, hold no data.
	begin(f *textfile.File, name string) (start int64, skip func(line []byte) bool, err error)
	release()
}

type jsonFormat struct {
	decoders json.Decoders
	changes  changes.Table
}

func (*jsonFormat) frame(f *textfile.File) textfile.Frame {
	return json.NewFramer(f.Head, f.Newline).Next
}

func (*jsonFormat) seek(f *textfile.File, from, target int64) (int64, error) {
	if !f.Plain() {
		return from, nil
	}
	return f.StartBefore(from, min(target, f.Size), json.NewFramer(f.Head, f.Newline).LastStart)
}

func (*jsonFormat) check(*textfile.File, string) (int64, error) { return 0, nil }

func (*jsonFormat) whole(line []byte) bool {
	return bytes.HasSuffix(bytes.TrimSpace(line), []byte("}")) && stdjson.Valid(bytes.TrimPrefix(line, textfile.ByteOrderMark))
}

func (j *jsonFormat) decoder(columns record.Schema, inferred *record.InferredRead) decoder {
	if j.changes.Envelope {
		return jsonDecoder{eventDecoder{j.changes.NewDecoder(columns, j.changes.JSON(inferred, &j.decoders))}, func() {}}
	}
	d, release := j.decoders.Get(columns, inferred)
	return jsonDecoder{d, release}
}

// eventDecoder reads Debezium's events.
type eventDecoder struct{ events *changes.Decoder }

func (d eventDecoder) Decode(raw *record.Raw) *record.Batch {
	b, _ := d.events.Decode(raw, nil) // JSON needs no server, so every error is some record's
	return b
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

func (c csvFormat) frame(f *textfile.File) textfile.Frame {
	framer := csv.Framer{Newline: f.Newline, Separator: c.options.Separator}
	return func(data []byte, all bool) (size, breaks int) {
		size = framer.Next(data, all)
		return size, bytes.Count(data[:max(0, size-1)], []byte{f.Newline})
	}
}

func (csvFormat) seek(_ *textfile.File, from, _ int64) (int64, error) { return from, nil }

// rolledName matches the names that a sink gives its files.
var rolledName = regexp.MustCompile(`(^|/)\d{8}T\d{6}\.\d{3}Z-[0-9a-f]{16}-[0-9a-f]{8}[^/]*$`)

func (c csvFormat) layout(f *textfile.File, name string) (*csv.Layout, error) {
	c.options.Exact = rolledName.MatchString(name)
	return c.options.Layout(f.Head, f.Newline, stored(name, c.table))
}

func (csvFormat) whole([]byte) bool { return false }

func (c csvFormat) check(f *textfile.File, name string) (int64, error) {
	if c.table == nil {
		return int64(len(f.Head)), nil
	}
	layout, err := c.layout(f, name)
	if err != nil {
		return 0, err
	}
	return int64(layout.Start), nil
}

func (c csvFormat) decoder(columns record.Schema, inferred *record.InferredRead) decoder {
	if c.table == nil {
		c.table = columns
	}
	d := csv.NewDecoder(columns)
	d.Inferred = inferred
	return csvDecoder{d, c}
}

type csvDecoder struct {
	*csv.Decoder
	format csvFormat
}

func (d csvDecoder) begin(f *textfile.File, name string) (int64, func([]byte) bool, error) {
	layout, err := d.format.layout(f, name)
	if err != nil {
		return 0, nil, err
	}
	d.Use(layout)
	return int64(layout.Start), layout.Blank, nil
}

func (csvDecoder) release() {}

func blank(line []byte) bool {
	return len(line) == 0 || line[0] <= ' ' && len(bytes.TrimSpace(line)) == 0
}

type textFormat struct{ notation record.Notation }

func (textFormat) frame(*textfile.File) textfile.Frame                 { return nil }
func (textFormat) seek(_ *textfile.File, from, _ int64) (int64, error) { return from, nil }
func (textFormat) whole([]byte) bool                                   { return false }
func (textFormat) check(*textfile.File, string) (int64, error)         { return 0, nil }

func (t textFormat) decoder(columns record.Schema, _ *record.InferredRead) decoder {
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
