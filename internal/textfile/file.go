package textfile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/streamd/streamd/internal/storage"
)

// How much of a file is looked at without reading it all.
const (
	HeadBytes   = 64 << 10 // of text, in which a header must lie
	SampleBytes = 4 << 10  // from each end, in a fingerprint
)

// ByteOrderMark may start a file, and is no part of its first record.
var ByteOrderMark = []byte("\ufeff")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// File is the first Size bytes of an open input file.
type File struct {
	storage.File
	Path    string
	Size    int64
	Head    []byte // the start of its text
	Newline byte

	compression *compression      // nil if there is none
	charset     encoding.Encoding // nil for UTF-8
}

// Open opens a file in a character set, which is UTF-8 if it is empty.
func Open(ctx context.Context, store storage.Store, name string, size int64, charset string) (*File, error) {
	opened, err := store.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	f := &File{File: opened, Path: store.Path(name), Size: size, Newline: '\n'}
	if err := f.inspect(charset); err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return f, nil
}

func (f *File) inspect(charset string) (err error) {
	if err := f.readHead(); err != nil {
		return err
	}
	f.compression = compressionOf(f.Head)
	if f.Compressed() {
		if err := f.readHead(); err != nil {
			return err
		}
	}
	if bytes.HasPrefix(f.Head, []byte{0xff, 0xfe}) || bytes.HasPrefix(f.Head, []byte{0xfe, 0xff}) {
		charset = "utf-16"
	}
	f.charset, err = htmlindex.Get(cmp.Or(charset, "utf-8"))
	if err != nil {
		return err
	}
	if f.charset == unicode.UTF8 {
		f.charset = nil
	} else if err := f.readHead(); err != nil {
		return err
	}
	if i := bytes.IndexAny(f.Head, "\r\n"); i >= 0 && f.Head[i] == '\r' {
		if next := bytes.TrimLeft(f.Head[i:], "\r"); len(next) > 0 && next[0] != '\n' {
			f.Newline = '\r'
		}
	}
	return nil
}

func (f *File) readHead() error {
	size := int64(HeadBytes)
	if f.Plain() {
		size = min(size, f.Size)
	}
	f.Head = make([]byte, size)
	n, err := fill(f.Text(0, f.Size), f.Head)
	f.Head = f.Head[:n]
	if errors.Is(err, io.EOF) || Damaged(err) {
		return nil
	}
	return err
}

// Plain reports whether the file's bytes are its text, so that it can be read in pieces.
func (f *File) Plain() bool { return !f.Compressed() && f.charset == nil }

// Compressed reports whether the file is compressed.
func (f *File) Compressed() bool { return f.compression != nil }

// Text returns a range of the file as UTF-8. Unless the file is Plain, the range must be the whole file.
func (f *File) Text(from, to int64) io.Reader {
	var r io.Reader = io.NewSectionReader(f, from, to-from)
	if f.Compressed() {
		r = f.compression.reader(r)
	}
	if f.charset != nil {
		r = transform.NewReader(r, unicode.BOMOverride(f.charset.NewDecoder()))
	}
	return r
}

// fill is io.ReadFull, but leaves io.ErrUnexpectedEOF to mean compressed data that is cut short.
func fill(r io.Reader, buf []byte) (n int, err error) {
	for n < len(buf) && err == nil {
		var more int
		more, err = r.Read(buf[n:])
		n += more
	}
	return n, err
}

// Holds reports whether the file's first size bytes have the given fingerprint.
func (f *File) Holds(size int64, sum uint32) (bool, error) {
	now, err := f.Fingerprint(size)
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return now == sum, err
}

// Fingerprint sums the start and the end of the file's first size bytes.
func (f *File) Fingerprint(size int64) (uint32, error) {
	n := min(size, SampleBytes)
	sample := make([]byte, 2*n)
	if _, err := f.ReadAt(sample[:n], 0); err != nil {
		return 0, err
	}
	_, err := f.ReadAt(sample[n:], size-n)
	return crc32.Checksum(sample, castagnoli), err
}

// TextBytes estimates the size of the file's text.
func (f *File) TextBytes() int64 {
	const usualRatio = 5
	if f.Compressed() {
		return f.Size * usualRatio
	}
	return f.Size
}

// RecordBytes estimates how much of the file a record takes.
func (f *File) RecordBytes(framing Framing) int64 {
	s, records := Scanner{Unread: f.Head, newline: f.Newline, framing: framing}, int64(0)
	for len(s.Next()) > 0 {
		records++
	}
	return max(1, cmp.Or(framing.RecordBytes, int64(len(f.Head))/max(1, records))/max(1, f.TextBytes()/max(1, f.Size)))
}

// startBefore returns the last place before a position where a record surely starts, or floor if that is later.
func (f *File) startBefore(floor, at int64, lastStart func(text []byte) int) (int64, error) {
	for buf := make([]byte, SampleBytes); at > floor; {
		block := buf[:min(at-floor, SampleBytes)]
		at -= int64(len(block))
		if _, err := f.ReadAt(block, at); err != nil {
			return 0, err
		}
		if i := lastStart(block); i >= 0 {
			return at + int64(i), nil
		}
	}
	return floor, nil
}

func (f *File) lastLineStart(text []byte) int {
	if i := bytes.LastIndexByte(text, f.Newline); i >= 0 {
		return i + 1
	}
	return -1
}

// Cut returns the first record boundary at or after target. If there is none, it returns the last boundary before target, and the unfinished
// text after that. A record must start at from. If final is set, the last record counts even without its line end.
func (f *File) Cut(framing Framing, from, target int64, final bool) (to int64, rest []byte, err error) {
	switch {
	case final && (target >= f.Size || !f.Plain()):
		return f.Size, nil, nil
	case !f.Plain():
		return from, nil, nil
	case framing.Next == nil: // any line starts a record, so those before need not be read
		from, err = f.startBefore(from, target-1, f.lastLineStart)
	case framing.LastStart != nil:
		from, err = f.startBefore(from, min(target, f.Size), framing.LastStart)
	}
	if err != nil {
		return 0, nil, err
	}
	s := f.Scan(framing, from, f.Size, final)
	defer s.Close()
	err = s.passTo(target)
	if s.Offset < target {
		rest = bytes.Clone(s.Unread)
	}
	return s.Offset, rest, err
}
