package storage

import (
	"errors"
	"io"
	"io/fs"
	"os"
)

// FileSystem is the system calls that a store in a folder is made of. Nothing that they
// change is durable until it is synced: a file's bytes by Sync, and its name by SyncFolder.
type FileSystem interface {
	// Create makes a file that must not exist yet.
	Create(path string) (Draft, error)
	// Open returns a file that is also an io.ReaderAt.
	Open(path string) (fs.File, error)
	Stat(path string) (fs.FileInfo, error)
	ReadDir(path string) ([]fs.DirEntry, error)
	Mkdir(path string) error
	Link(from, to string) error
	Rename(from, to string) error
	Remove(path string) error
	SyncFolder(path string) error
}

// Draft is a file being written.
type Draft interface {
	io.WriteCloser
	Sync() error
}

// system is the operating system's FileSystem.
type system struct{}

func (system) Create(path string) (Draft, error) {
	return draftOf(os.OpenFile(path, createFlags, 0o666))
}

const createFlags = os.O_WRONLY | os.O_CREATE | os.O_EXCL

func draftOf(f *os.File, err error) (Draft, error) {
	if err != nil {
		return nil, err
	}
	return &eager{file: f}, nil
}

// eager starts the writeback of a large file while it is still being written, so that Sync has little to wait for.
type eager struct {
	file             *os.File
	written, started int64
}

func (e *eager) Write(p []byte) (int, error) {
	const stride = 4 << 20
	n, err := e.file.Write(p)
	e.written += int64(n)
	if e.written >= e.started+stride {
		startWriting(e.file, e.started, stride)
		e.started += stride
	}
	return n, err
}

func (e *eager) Sync() error  { return e.file.Sync() }
func (e *eager) Close() error { return e.file.Close() }

func (system) Open(path string) (fs.File, error)          { return os.Open(path) }
func (system) Stat(path string) (fs.FileInfo, error)      { return os.Stat(path) }
func (system) ReadDir(path string) ([]fs.DirEntry, error) { return os.ReadDir(path) }
func (system) Mkdir(path string) error                    { return os.Mkdir(path, 0o777) }
func (system) Link(from, to string) error                 { return os.Link(from, to) }
func (system) Rename(from, to string) error               { return os.Rename(from, to) }
func (system) Remove(path string) error                   { return os.Remove(path) }
func (system) SyncFolder(path string) error               { return SyncFolder(path) }

// SyncFolder makes the names in a folder durable.
func SyncFolder(path string) error { return syncOpened(os.Open(path)) }

func syncOpened(f *os.File, err error) error {
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
