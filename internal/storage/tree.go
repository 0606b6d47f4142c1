package storage

import (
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
func (d Dir) Stat(_ context.Context, name string) (Entry, error) {
	info, err := os.Stat(d.Path(name))
	if err != nil {
		return Entry{}, err
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return Entry{}, fmt.Errorf("%s is not a regular file or a folder", d.Path(name))
	}
	return Entry{name, info.Size(), info.ModTime(), info.IsDir()}, nil
}

// Walk implements Tree. It follows links, except back to a folder above.
func (d Dir) Walk(_ context.Context, enter func(name string) bool) ([]Entry, error) {
	if _, err := os.Stat(string(d)); err != nil {
		return nil, err
	}
	return d.walk(nil, ".", nil, enter)
}

func (d Dir) walk(entries []Entry, name string, above []fs.FileInfo, enter func(string) bool) ([]Entry, error) {
	info, err := os.Stat(d.Path(name))
	var children []fs.DirEntry
	switch {
	case err != nil:
	case info.Mode().IsRegular():
		return append(entries, Entry{Name: name, Size: info.Size(), Modified: info.ModTime()}), nil
	case info.IsDir() && !slices.ContainsFunc(above, func(a fs.FileInfo) bool { return os.SameFile(a, info) }):
		children, err = os.ReadDir(d.Path(name))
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
func (d Dir) Move(_ context.Context, from, to string) error {
	from, to = d.Path(from), d.Path(to)
	if _, err := os.Stat(from); err != nil {
		return err
	}
	if err := makeFolder(filepath.Dir(to)); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return errors.Join(SyncFolder(filepath.Dir(to)), SyncFolder(filepath.Dir(from)))
}
