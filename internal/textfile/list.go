package textfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/storage"
)

// Root is what a path names: a file, a folder with all below it, or a glob. Files
// are known by their names in Tree, so that a pipeline can be moved together with its input.
type Root struct {
	Tree    storage.Tree
	Only    string   // if set, a glob that the last part of the name of a file in a folder must match
	pattern []string // of a glob, one for each level
	name    string   // of a single file
}

// Find works out whether a local or S3 path names a file, a folder or a glob. The confinement may be nil.
func Find(ctx context.Context, location string, config storage.S3Config, confinement *storage.Confinement) (r Root, err error) {
	const wildcards = "*?["
	r.Tree, err = confinement.OpenTree(location, config)
	if err != nil {
		return r, err
	}
	folder, name := storage.Cut(location)
	switch found, err := r.Tree.Stat(ctx, ""); {
	case err == nil && found.Folder:
		return r, nil
	case err == nil:
		tree, err := confinement.OpenTree(folder, config)
		return Root{Tree: tree, name: name}, err
	case !errors.Is(err, fs.ErrNotExist):
		return r, err
	}
	if strings.ContainsAny(location, wildcards) {
		if storage.IsS3(folder) && !strings.ContainsAny(folder, wildcards) {
			folder += "/" // which may hold nothing yet
		}
		r, err = Find(ctx, folder, config, confinement)
		if err != nil {
			return r, err
		}
	}
	if !r.Glob() && !strings.ContainsAny(name, wildcards) || r.name != "" {
		if storage.IsS3(location) {
			return r, fmt.Errorf("%s: no such file or folder; end the path with / if it is a folder that is still empty", location)
		}
		return r, fmt.Errorf("%s: no such file or folder", location)
	}
	if _, bad := path.Match(name, ""); bad != nil {
		return r, fmt.Errorf("%s: %w", location, bad)
	}
	r.pattern = append(r.pattern, name)
	return r, nil
}

// Glob reports whether the path has wildcards.
func (r Root) Glob() bool { return r.pattern != nil }

// List returns the files in the order of their names. It skips files and folders whose names start
// with . or _. It fails with fs.ErrNotExist if the whole tree has gone.
func (r Root) List(ctx context.Context) ([]storage.Entry, error) {
	if r.name != "" {
		only, err := r.Tree.Stat(ctx, r.name)
		if err != nil {
			if errors.Is(err, fs.ErrNotExist) {
				_, err = r.Tree.Stat(ctx, "")
			}
			return nil, err
		}
		return []storage.Entry{only}, nil
	}
	entries, err := r.Tree.Walk(ctx, func(name string) bool {
		base, matches := path.Base(name), true
		if level := strings.Count(name, "/"); level < len(r.pattern) {
			matches, _ = path.Match(r.pattern[level], base)
		}
		return matches && base[0] != '.' && base[0] != '_'
	})
	entries = slices.DeleteFunc(entries, func(e storage.Entry) bool {
		wanted, _ := path.Match(cmp.Or(r.Only, "*"), path.Base(e.Name))
		return !wanted || strings.Count(e.Name, "/")+1 < len(r.pattern)
	})
	slices.SortFunc(entries, func(a, b storage.Entry) int { return cmp.Compare(a.Name, b.Name) })
	return entries, err
}
