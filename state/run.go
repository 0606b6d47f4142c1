package state

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/wire"
)

// File is a checkpoint file. It holds a sorted run of changes for each of a range of groups:
//
//	file       a section for each group | directory
//	section    blocks | index | filter, or nothing if the group has no changes
//	block      checksum, 4 bytes | a frame of puts and deletions
//	index      for each block: its length | its first bucket, less the last block's | its first key's rank, 4 bytes
//	filter     a Bloom filter of the keys, in words of 8 bytes
//	directory  the file's name | for each group: its entries and their bytes, as of this checkpoint | the lengths of
//	           blocks, index and filter | the spans of buckets that it has | the spans that it drops from older files
//
// The index, the filter and the directory are sealed. A block's checksum is the CRC-32C of its frame,
// begun from the block's offset in the section. Numbers are varints or little-endian.
type File struct {
	Name string `json:"name"`
	// WrittenAs is the name that the file's own directory records, if that differs from Name. A rebuild
	// writes through a store with another root.
	WrittenAs string `json:"written_as,omitempty"`
	Range
	Size int64 `json:"size"`
	// Directory is the length of the directory, which ends the file.
	Directory int64 `json:"directory,omitempty"`
}

func (f File) has(group int) bool { return f.From <= group && group < f.To }

// Contents is a File that is open.
type Contents struct {
	File
	path string
	file storage.File
}

// Open opens the file for reading from start to end. It fails for one that is missing or has another size.
func (f File) Open(ctx context.Context, store storage.Store) (*Contents, error) {
	c, err := f.open(ctx, store)
	if err == nil && !storage.IsLocal(c.file) {
		c.file = &readAhead{File: c.file}
	}
	return c, err
}

func (f File) open(ctx context.Context, store storage.Store) (*Contents, error) {
	file, err := store.Open(ctx, f.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, storage.Missing(store, f.Name)
	} else if err != nil {
		return nil, err
	}
	c := &Contents{File: f, path: store.Path(f.Name), file: file}
	if file.Size() != f.Size {
		return nil, errors.Join(c.Damaged(fmt.Errorf("it has %d bytes and should have %d", file.Size(), f.Size)), file.Close())
	}
	return c, nil
}

// Close reports nothing, since the file was only read.
func (c *Contents) Close() { _ = c.file.Close() }

// Damaged returns an error that names the file.
func (c *Contents) Damaged(why error) error { return &storage.DamagedError{Path: c.path, Err: why} }

// read fills a buffer, which it may replace, with some of the file.
func (c *Contents) read(buffer []byte, start, length int64) ([]byte, error) {
	if start < 0 || length < 0 || length > c.Size-start {
		return nil, c.Damaged(errors.New("it is too short for its contents"))
	}
	if int64(cap(buffer)) < length {
		buffer = slices.Grow(buffer[:0], int(length))
	}
	buffer = buffer[:length]
	if n, err := c.file.ReadAt(buffer, start); n < len(buffer) {
		return nil, fmt.Errorf("reading %s: %w", c.path, errors.Join(err, io.ErrUnexpectedEOF))
	}
	return buffer, nil
}

// Unseal reads and checks a sealed part of the file.
func (c *Contents) Unseal(start, length int64) ([]byte, error) {
	sealed, err := c.read(nil, start, length)
	if err != nil {
		return nil, err
	}
	return storage.Unseal(c.path, sealed)
}

// ErrOtherContents says that a file's checksums are right, but the name or the lengths that it records are not.
var ErrOtherContents = errors.New("it holds another file's contents")

// run is a sorted file that is open.
type run struct {
	*Contents
	sections []section
}

func (r *run) readDirectory() error {
	directory, err := r.Unseal(r.Size-r.Directory, r.Directory)
	if err != nil {
		return err
	}
	name, rest, err := wire.Bytes(directory)
	// A failed read leaves rest empty, so every later read fails too, and only the last error needs checking.
	number := func() (n int64) {
		n, rest, err = wire.Int(rest)
		return n
	}
	readSpans := func() (all spans) {
		for n := number(); n > 0 && err == nil; n-- {
			all = append(all, span{number(), number()})
		}
		return all
	}
	var start int64
	for group := r.From; group < r.To && err == nil; group++ {
		s := section{run: r, start: start, live: Size{number(), number()}, blockBytes: number(), indexBytes: number(), filterBytes: number()}
		s.buckets = readSpans()
		s.dropped = readSpans()
		r.sections, start = append(r.sections, s), start+s.blockBytes+s.indexBytes+s.filterBytes
	}
	if err != nil || string(name) != cmp.Or(r.WrittenAs, r.Name) || start != r.Size-r.Directory {
		return r.Damaged(ErrOtherContents)
	}
	return nil
}

func (s *section) appendTo(directory []byte) []byte {
	for _, n := range []int64{s.live.Keys, s.live.Bytes, s.blockBytes, s.indexBytes, s.filterBytes} {
		directory = binary.AppendVarint(directory, n)
	}
	for _, all := range []spans{s.buckets, s.dropped} {
		directory = binary.AppendVarint(directory, int64(len(all)))
		for _, one := range all {
			directory = binary.AppendVarint(binary.AppendVarint(directory, one.first), one.last)
		}
	}
	return directory
}

// runs are open files, oldest first.
type runs []*run

// openRuns opens the files for reading from start to end.
func openRuns(ctx context.Context, store storage.Store, files []File) (open runs, err error) {
	for _, f := range files {
		contents, err := f.Open(ctx, store)
		if err == nil {
			r := &run{Contents: contents}
			open, err = append(open, r), r.readDirectory()
		}
		if err != nil {
			open.close()
			return nil, err
		}
	}
	return open, nil
}

// sections returns a group's section of each file, oldest first.
func (all runs) sections(group int) (sections []*section) {
	for _, r := range all {
		if r.has(group) {
			sections = append(sections, &r.sections[group-r.From])
		}
	}
	return sections
}

func (all runs) close() {
	for _, r := range all {
		r.Close()
	}
}
