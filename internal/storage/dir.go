package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Dir returns the store in a folder of a local or shared file system.
func Dir(path string) Tree { return DirOn(system{}, path) }

// DirOn is Dir on any FileSystem.
func DirOn(files FileSystem, path string) Tree { return &dir{files: files, root: filepath.Clean(path)} }

type dir struct {
	files  FileSystem
	root   string
	synced sync.Map // the folders whose names are known to be durable
}

const (
	tempPrefix = ".tmp-"
	// A temporary file that nobody wrote to for this long was left by a crash.
	abandonedAfter = time.Hour
)

// Path implements Store.
func (d *dir) Path(name string) string { return filepath.Join(d.root, filepath.FromSlash(name)) }

// Create implements Store. A link, unlike a rename, fails if the name is taken.
func (d *dir) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	path := d.Path(name)
	folder := filepath.Dir(path)
	if err := d.makeFolder(folder); err != nil {
		return err
	}
	draft := filepath.Join(folder, tempPrefix+rand.Text())
	temp, err := d.files.Create(draft)
	if err != nil {
		return err
	}
	defer func() { _ = d.files.Remove(draft) }() // if this fails, List removes it later
	err = write(temp)
	if err == nil {
		err = temp.Sync()
	}
	if err := errors.Join(err, temp.Close()); err != nil {
		return err
	}
	// The folder is synced even if the name is taken: whoever took it may have
	// crashed before syncing, and the caller is about to rely on the file.
	linked := d.files.Link(draft, path)
	if err := d.files.SyncFolder(folder); err != nil {
		return err
	}
	return linked
}

// Open implements Store.
func (d *dir) Open(_ context.Context, name string) (File, error) {
	f, err := d.files.Open(d.Path(name))
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return sizedFile{f.(io.ReaderAt), f, info.Size()}, nil
}

type sizedFile struct {
	io.ReaderAt
	io.Closer
	size int64
}

func (f sizedFile) Size() int64 { return f.size }

// IsLocal reports whether a file is in a folder of this machine, so that a small read of it is cheap.
func IsLocal(f File) bool {
	_, local := f.(sizedFile)
	return local
}

// List implements Store. It also clears away abandoned temporary files.
func (d *dir) List(_ context.Context, folder string) ([]string, error) {
	entries, err := d.files.ReadDir(d.Path(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), tempPrefix) {
			if info, err := e.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
				_ = d.files.Remove(filepath.Join(d.Path(folder), e.Name())) // a reader may lack the right
			}
		} else if !e.IsDir() {
			names = append(names, e.Name())
		}
	}
	return names, err
}

// Remove implements Store.
func (d *dir) Remove(_ context.Context, name string) error {
	if err := d.files.Remove(d.Path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Sync implements Store.
func (d *dir) Sync(_ context.Context, folder string) error {
	if err := d.files.SyncFolder(d.Path(folder)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// makeFolder is os.MkdirAll, made durable. Within the store it also syncs the folders that already exist,
// since whoever made one may not have synced it yet, or may have crashed first.
func (d *dir) makeFolder(path string) error {
	_, err := d.files.Stat(path)
	found, parent := err == nil, filepath.Dir(path)
	if !found && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, synced := d.synced.Load(path); found && (synced || len(path) < len(d.root) || parent == path) {
		return nil
	}
	if err := d.makeFolder(parent); err != nil {
		return err
	}
	if !found {
		if err := d.files.Mkdir(path); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	err = d.files.SyncFolder(parent)
	if closedToUs := errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL); err == nil || found && closedToUs {
		d.synced.Store(path, true)
		return nil
	}
	return err
}
