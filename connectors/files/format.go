package files

import (
	"bytes"
	"regexp"

	"github.com/streamd/streamd/connectors/internal/changes"
	"github.com/streamd/streamd/internal/format/csv"
	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/internal/format/plain"
	"github.com/streamd/streamd/internal/textfile"
	"github.com/streamd/streamd/record"
)

// format is a file format whose record boundaries are found by scanning bytes. That is every format except Parquet.
type format interface {
	// framing returns how to find the records in one scan of a file.
	framing(f *textfile.File) (framing, error)
	// check fails if the file's header does not fit the table. It returns how many bytes at the file's start a decoder must see, and no
	// piece may end before them.
	check(f *textfile.File, name string) (int64, error)
}

// textFormat is a format in which a record is some lines.
type textFormat interface {
	format
	// decoder returns a decoder for one task.
	decoder(columns record.Schema, inferred *record.InferredRead) decoder
}

// framing finds the records of a file. The zero value makes each line a record.
type framing struct {
	textfile.Framing
	// whole reports whether a last record that has no line end is surely complete.
	whole func(text []byte) bool
	// closers are the bytes other than line ends after which the next record may start.
	closers string
	// split divides a malformed record into the records that it may really be, such as several JSON objects on one line.
	split func(text []byte) [][]byte
	// end returns an error if the file cannot end after the records that were passed.
	end func() error
}

type decoder interface {
	// decode is record.Decoder's Decode, with an error for a problem that must stop the read.
	decode(raw *record.Raw) (*record.Batch, error)
	// begin prepares to decode a file. The records before the offset start, such as a CSV header, are skipped.
	begin(f *textfile.File, name string) (start int64, data dataFunc, err error)
	release()
}

// dataFunc returns the part of a record to decode. ok is false for a record to skip, such as a blank line.
type dataFunc func(text []byte) (data []byte, ok bool)

type jsonFormat struct {
	decoders json.Decoders
	changes  changes.Table
}

func (*jsonFormat) framing(f *textfile.File) (framing, error) {
	framer := json.NewFramer(f.Head, f.Newline)
	if framer.IsArray() {
		return framing{Framing: textfile.Framing{Next: framer.Next, Pass: framer.Pass}, closers: "}[], \t", end: framer.End}, nil
	}
	return framing{
		Framing: textfile.Framing{Next: framer.Next, Pass: framer.Pass, LastStart: framer.LastStart},
		whole:   json.IsObject, closers: "} \t", split: framer.Split,
	}, nil
}

func (*jsonFormat) check(*textfile.File, string) (int64, error) { return 0, nil }

func (j *jsonFormat) decoder(columns record.Schema, inferred *record.InferredRead) decoder {
	if j.changes.Envelope {
		events := j.changes.NewDecoder(columns, j.changes.JSON(inferred, &j.decoders))
		return jsonDecoder{func(raw *record.Raw) (*record.Batch, error) { return events.Decode(raw, nil) }, func() {}}
	}
	d, release := j.decoders.Get(columns, inferred)
	return jsonDecoder{decodeWith(d), release}
}

// decodeFunc implements the decode method of a [decoder].
type decodeFunc func(*record.Raw) (*record.Batch, error)

func (f decodeFunc) decode(raw *record.Raw) (*record.Batch, error) { return f(raw) }

func decodeWith(d record.Decoder) decodeFunc {
	return func(raw *record.Raw) (*record.Batch, error) { return d.Decode(raw), nil }
}

type jsonDecoder struct {
	decodeFunc
	giveBack func()
}

func (jsonDecoder) begin(f *textfile.File, _ string) (int64, dataFunc, error) {
	if json.NewFramer(f.Head, f.Newline).IsArray() {
		return 0, func(text []byte) ([]byte, bool) { text = json.Element(text); return text, len(text) > 0 }, nil
	}
	return 0, func(line []byte) ([]byte, bool) {
		return line, len(line) > 0 && (line[0] > ' ' || len(bytes.TrimSpace(line)) > 0)
	}, nil
}

func (d jsonDecoder) release() { d.giveBack() }

type csvFormat struct {
	options csv.Options
	table   record.Schema // nil if the table declares no columns
}

func (c csvFormat) framing(f *textfile.File) (framing, error) {
	framer := csv.Framer{Newline: f.Newline, Dialect: c.options.Dialect}
	return framing{Framing: textfile.Framing{Next: func(data []byte, all bool) (size, lines int) {
		size = framer.Next(data, all)
		return size, 1 + bytes.Count(data[:max(0, size-1)], []byte{f.Newline})
	}}}, nil
}

// rolledName matches the names that a sink gives its files.
var rolledName = regexp.MustCompile(`(^|/)\d{8}T\d{6}\.\d{3}Z-[0-9a-f]{16}-[0-9a-f]{8}[^/]*$`)

func (c csvFormat) layout(f *textfile.File, name string) (*csv.Layout, error) {
	c.options.Exact = rolledName.MatchString(name)
	return c.options.Layout(f.Head, f.Newline, stored(name, c.table))
}

func (c csvFormat) check(f *textfile.File, name string) (int64, error) {
	if c.table == nil || checkIsText(f.Head) != nil { // the task that reads such a file rejects it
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

func (d csvDecoder) begin(f *textfile.File, name string) (int64, dataFunc, error) {
	layout, err := d.format.layout(f, name)
	if err != nil {
		return 0, nil, err
	}
	d.Use(layout)
	return int64(layout.Start), func(line []byte) ([]byte, bool) { return line, !layout.Blank(line) }, nil
}

func (d csvDecoder) decode(raw *record.Raw) (*record.Batch, error) { return d.Decode(raw), nil }

func (csvDecoder) release() {}

type plainFormat struct{ notation record.Notation }

func (plainFormat) framing(*textfile.File) (framing, error)     { return framing{}, nil }
func (plainFormat) check(*textfile.File, string) (int64, error) { return 0, nil }

func (t plainFormat) decoder(columns record.Schema, _ *record.InferredRead) decoder {
	return textDecoder{decodeWith(plain.NewDecoder(columns, t.notation)), checkText(columns)}
}

type textDecoder struct {
	decodeFunc
	err error
}

func (d textDecoder) begin(*textfile.File, string) (int64, dataFunc, error) {
	return 0, func(line []byte) ([]byte, bool) { return line, true }, d.err
}

func (textDecoder) release() {}
