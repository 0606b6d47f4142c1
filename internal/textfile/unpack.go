package textfile

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/streamd/streamd/internal/storage"
)

// OpenUnpacked is [Open] for the file that a compressed file was made from, so size and all offsets count decompressed bytes.
// Reading backwards decompresses from the start again. If the file is not compressed, the error is io.EOF.
func OpenUnpacked(ctx context.Context, store storage.Store, name string, size int64, charset string) (*File, error) {
	return Open(ctx, unpackingStore{store}, name, size, charset)
}

// UnpackedSize returns how many bytes a compressed file decompresses to.
func (f *File) UnpackedSize() (int64, error) {
	return io.Copy(io.Discard, f.compression.reader(io.NewSectionReader(f, 0, f.Size)))
}

type unpackingStore struct{ storage.Store }

func (s unpackingStore) Open(ctx context.Context, name string) (storage.File, error) {
	f, err := s.Store.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	var magic [magicBytes]byte
	_, err = f.ReadAt(magic[:], 0)
	c := compressionOf(magic[:])
	if err == nil && c == nil {
		err = io.EOF
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &unpackedFile{File: f, compression: c}, nil
}

type unpackedFile struct {
	storage.File
	compression *compression

	mu     sync.Mutex
	data   io.Reader
	offset int64 // of data
}

func (f *unpackedFile) ReadAt(p []byte, offset int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.data == nil || offset < f.offset {
		f.data, f.offset = f.compression.reader(io.NewSectionReader(f.File, 0, f.Size())), 0
	}
	skipped, err := io.CopyN(io.Discard, f.data, offset-f.offset)
	n := 0
	if err == nil {
		n, err = fill(f.data, p)
	}
	f.offset += skipped + int64(n)
	if err != nil {
		f.data = nil
	}
	if n == len(p) {
		return n, nil
	}
	return n, err
}
