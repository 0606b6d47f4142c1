package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// Stat implements Tree.
func (d *dir) Stat(_ context.Context, name string) (Entry, error) {
	info, err := d.files.Stat(d.Path(name))
	if err != nil {
		return Entry{}, err
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return Entry{}, fmt.Errorf("%s is not a regular file or a folder", d.Path(name))
	}
	return Entry{name, info.Size(), info.ModTime(), info.IsDir(), inode(info)}, nil
}

// Walk implements Tree. It follows links, except back to a folder above.
func (d *dir) Walk(_ context.Context, enter func(name string) bool) ([]Entry, error) {
	if _, err := d.files.Stat(d.root); err != nil {
		return nil, err
	}
	return d.walk(nil, ".", nil, enter)
}

func (d *dir) walk(entries []Entry, name string, above []fs.FileInfo, enter func(string) bool) ([]Entry, error) {
	info, err := d.files.Stat(d.Path(name))
	var children []fs.DirEntry
	switch {
	case err != nil:
	case info.Mode().IsRegular():
		return append(entries, Entry{Name: name, Size: info.Size(), Modified: info.ModTime(), Inode: inode(info)}), nil
	case info.IsDir() && !slices.ContainsFunc(above, func(a fs.FileInfo) bool { return os.SameFile(a, info) }):
		children, err = d.files.ReadDir(d.Path(name))
	}
	for _, child := range children {
		if child := path.Join(name, child.Name()); err == nil && enter(child) {
			entries, err = d.walk(entries, child, append(above, info), enter)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return entries, nil
	}
	return entries, err
}

// Move implements Tree.
func (d *dir) Move(ctx context.Context, from, to string) error {
	folder := path.Dir(to)
	from, to = d.Path(from), d.Path(to)
	if _, err := d.files.Stat(from); err != nil {
		// Whoever moved it may have crashed before syncing.
		return cmp.Or(d.Sync(ctx, folder), err)
	}
	// Files are moved to any number of folders, too many to remember.
	if err := (&dir{files: d.files, root: d.root}).makeFolder(filepath.Dir(to)); err != nil {
		return err
	}
	if err := d.files.Rename(from, to); err != nil {
		return err
	}
	return errors.Join(d.files.SyncFolder(filepath.Dir(to)), d.files.SyncFolder(filepath.Dir(from)))
}
