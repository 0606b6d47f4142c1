package files

import (
	"bytes"
	"cmp"
	"errors"
	"hash/crc32"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	headBytes   = 64 << 10 // of text, in which a header must lie
	sampleBytes = 4 << 10  // from each end, in a fingerprint
)

var (
	byteOrderMark = []byte("\ufeff")
	castagnoli    = crc32.MakeTable(crc32.Castagnoli)
)

// file is the first size bytes of an open input file.
type file struct {
	*os.File
	size    int64
	gzipped bool
	charset encoding.Encoding // nil for UTF-8
	head    []byte            // the start of its text
	newline byte
}

func openFile(path string, size int64, charset string) (*file, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &file{File: opened, size: size, newline: '\n'}
	if err := f.inspect(charset); err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return f, nil
}

func (f *file) inspect(charset string) (err error) {
	if err := f.readHead(); err != nil {
		return err
	}
	if f.gzipped = bytes.HasPrefix(f.head, []byte{0x1f, 0x8b}); f.gzipped {
		if err := f.readHead(); err != nil {
			return err
		}
	}
	if bytes.HasPrefix(f.head, []byte{0xff, 0xfe}) || bytes.HasPrefix(f.head, []byte{0xfe, 0xff}) {
		charset = "utf-16"
	}
	if f.charset, err = htmlindex.Get(cmp.Or(charset, "utf-8")); err != nil {
		return err
	}
	if f.charset == unicode.UTF8 {
		f.charset = nil
	} else if err := f.readHead(); err != nil {
		return err
	}
	if i := bytes.IndexAny(f.head, "\r\n"); i >= 0 && f.head[i] == '\r' {
		if next := bytes.TrimLeft(f.head[i:], "\r"); len(next) > 0 && next[0] != '\n' {
			f.newline = '\r'
		}
	}
	return nil
}

func (f *file) readHead() error {
	size := int64(headBytes)
	if f.plain() {
		size = min(size, f.size)
	}
	f.head = make([]byte, size)
	n, err := fill(f.text(0, f.size), f.head)
	if f.head = f.head[:n]; errors.Is(err, io.EOF) || f.damaged(err) {
		return nil
	}
	return err
}

// plain reports whether the file's bytes are its text, so that it can be read in pieces.
func (f *file) plain() bool { return !f.gzipped && f.charset == nil }

// damaged reports whether an error in reading the text is the fault of the bytes, not of the disk.
func (f *file) damaged(err error) bool {
	_, fromDisk := errors.AsType[*os.PathError](err)
	return f.gzipped && err != nil && !fromDisk && !errors.Is(err, io.EOF)
}

// text returns the UTF-8 in a range of the file, which is all of it unless it is plain.
func (f *file) text(from, to int64) io.Reader {
	var r io.Reader = io.NewSectionReader(f, from, to-from)
	if f.gzipped {
		var err error
		if r, err = gzip.NewReader(r); err != nil {
			return failingReader{err}
		}
	}
	if f.charset != nil {
		r = transform.NewReader(r, unicode.BOMOverride(f.charset.NewDecoder()))
	}
	return r
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }

// fill is io.ReadFull, but leaves io.ErrUnexpectedEOF to mean gzip that is cut short.
func fill(r io.Reader, buf []byte) (n int, err error) {
	for n < len(buf) && err == nil {
		var more int
		more, err = r.Read(buf[n:])
		n += more
	}
	return n, err
}

// holds reports whether the file's first size bytes have the given fingerprint.
func (f *file) holds(size int64, sum uint32) (bool, error) {
	now, err := f.fingerprint(size)
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return now == sum, err
}

// fingerprint sums the start and the end of the file's first size bytes.
func (f *file) fingerprint(size int64) (uint32, error) {
	n := min(size, sampleBytes)
	sample := make([]byte, 2*n)
	if _, err := f.ReadAt(sample[:n], 0); err != nil {
		return 0, err
	}
	_, err := f.ReadAt(sample[n:], size-n)
	return crc32.Checksum(sample, castagnoli), err
}

// recordBytes estimates how much of the file a record takes.
func (f *file) recordBytes() int64 {
	size := len(f.head) / max(1, bytes.Count(f.head, []byte{f.newline}))
	if f.gzipped {
		const usualRatio = 5
		size /= usualRatio
	}
	return int64(max(1, size))
}

// lineStart returns where the line around a position starts, or floor if that is later.
func (f *file) lineStart(floor, at int64) (int64, error) {
	for buf := make([]byte, sampleBytes); at > floor; {
		block := buf[:min(at-floor, sampleBytes)]
		at -= int64(len(block))
		if _, err := f.ReadAt(block, at); err != nil {
			return 0, err
		}
		if i := bytes.LastIndexByte(block, f.newline); i >= 0 {
			return at + int64(i) + 1, nil
		}
	}
	return floor, nil
}
