// Package storage is the one way to durable files: a small interface of
// write-once files that tests can make fail, and a seal that gives each file a
// format version and a checksum.
package storage

import (
	"context"
	"io"
	"time"
)

// Store holds write-once files, named by slash-separated relative paths. It is
// safe for concurrent use, also by several processes.
type Store interface {
	// Create stores what write produces. The file appears whole or not at all, and
	// is durable once Create returns. If the name is taken the error is fs.ErrExist.
	Create(ctx context.Context, name string, write func(io.Writer) error) error
	// Open opens a file. If there is none the error is fs.ErrNotExist.
	Open(ctx context.Context, name string) (File, error)
	// List returns the sorted base names of the files in a folder, which need not exist.
	List(ctx context.Context, folder string) ([]string, error)
	// Remove deletes a file, if it exists.
	Remove(ctx context.Context, name string) error
	// Sync makes the current list of a folder's files durable. A file can be visible before it is durable, if its
	// Create is under way or was interrupted. A Remove is not durable until Sync either.
	Sync(ctx context.Context, folder string) error
	// Path returns a file's name as a user would look for it.
	Path(name string) string
}

// File is an open file.
type File interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

// Tree is a Store that other programs also put files in, or take files from.
type Tree interface {
	Store
	// Stat describes a file or a folder. If there is neither the error is fs.ErrNotExist.
	Stat(ctx context.Context, name string) (Entry, error)
	// Walk returns the files in no particular order. It skips each file or folder for which enter returns
	// false. If the tree itself is gone the error is fs.ErrNotExist.
	Walk(ctx context.Context, enter func(name string) bool) ([]Entry, error)
	// Move renames a file durably, and the new name appears whole. If there is no such
	// file the error is fs.ErrNotExist. A crash can leave both names; the same Move then
	// finishes the job, and does not make the new name appear a second time.
	Move(ctx context.Context, from, to string) error
}

// Entry is a file or a folder as it was seen.
type Entry struct {
	Name     string
	Size     int64
	Modified time.Time
	Folder   bool
	Inode    uint64 // 0 if it is not known
}
