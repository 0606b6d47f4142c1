package files

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// root is what a source's path names. Files are known by their names under base,
// so that a pipeline can be moved together with its input.
type root struct {
	base    string
	pattern string // under base, for fs.Glob; empty if name is set
	name    string // of a single file, or "." for all of base
}

// entry is a file as it was last listed.
type entry struct {
	name     string
	size     int64
	modified time.Time
}

func findRoot(p string) (root, error) {
	const wildcards = "*?["
	info, err := os.Stat(p)
	switch {
	case err == nil && info.IsDir():
		return root{base: p, name: "."}, nil
	case err == nil && info.Mode().IsRegular():
		return root{base: filepath.Dir(p), name: filepath.Base(p)}, nil
	case err == nil:
		return root{}, fmt.Errorf("%s is not a regular file or a folder", p)
	case !errors.Is(err, fs.ErrNotExist):
		return root{}, err
	}
	var parent root
	if strings.ContainsAny(p, wildcards) {
		if parent, err = findRoot(filepath.Dir(p)); err != nil {
			return root{}, err
		}
	}
	if parent.pattern == "" && !strings.ContainsAny(filepath.Base(p), wildcards) {
		return root{}, fmt.Errorf("%s: no such file or folder", p)
	}
	parent.pattern, parent.name = path.Join(parent.pattern, filepath.Base(p)), ""
	if _, bad := path.Match(parent.pattern, ""); bad != nil {
		return root{}, fmt.Errorf("%s: %w", p, bad)
	}
	return parent, nil
}

func (r root) path(name string) string { return filepath.Join(r.base, filepath.FromSlash(name)) }

func hidden(name string) bool { return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") }

// list returns the files in the order of their names. It fails with
// fs.ErrNotExist if the base has gone.
func (r root) list() (entries []entry, err error) {
	if _, err := os.Stat(r.base); err != nil {
		return nil, err
	}
	names := []string{r.name}
	if r.pattern != "" {
		if names, err = fs.Glob(os.DirFS(r.base), r.pattern); err != nil {
			return nil, err
		}
		names = slices.DeleteFunc(names, func(name string) bool { return slices.ContainsFunc(strings.Split(name, "/"), hidden) })
	}
	for _, name := range names {
		if entries, err = r.add(entries, name, nil); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.name, b.name) })
	return entries, nil
}

// add appends a file, or all the files in a folder. It follows links, except back to a folder above.
func (r root) add(entries []entry, name string, above []fs.FileInfo) ([]entry, error) {
	info, err := os.Stat(r.path(name))
	var children []fs.DirEntry
	switch {
	case err != nil:
	case info.Mode().IsRegular():
		return append(entries, entry{name, info.Size(), info.ModTime()}), nil
	case info.IsDir() && !slices.ContainsFunc(above, func(a fs.FileInfo) bool { return os.SameFile(a, info) }):
		children, err = os.ReadDir(r.path(name))
	}
	for _, child := range children {
		if err == nil && !hidden(child.Name()) {
			entries, err = r.add(entries, path.Join(name, child.Name()), append(above, info))
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return entries, nil
	}
	return entries, err
}
