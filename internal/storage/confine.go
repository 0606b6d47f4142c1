package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Confinement is the part of a machine's files that a pipeline may reach. A nil one allows all.
//
// Its paths are absolute and have no links in them, as [FollowLinks] returns them.
type Confinement struct {
	Allowed []string // folders, files and s3://bucket/prefix
	Own     string   // the server's own folder, which is refused even if it lies in an allowed one
}

var (
	errOutside = errors.New("leads outside the paths that the server allows; its operator can add one with --allow-path")
	errOwn     = errors.New("overlaps the server's own folder, which no pipeline may use")
)

const globCharacters = "*?[{"

// FollowLinks follows the links in as much of a path as exists.
func FollowLinks(path string) string {
	if IsS3(path) || goesUp(path) {
		return path
	}
	target, err := filepath.EvalSymlinks(path)
	if err == nil {
		return target
	}
	path = filepath.Clean(path)
	if filepath.Dir(path) == path {
		return path
	}
	return filepath.Join(FollowLinks(filepath.Dir(path)), filepath.Base(path))
}

func goesUp(path string) bool { return slices.Contains(strings.Split(path, "/"), "..") }

func within(folder, path string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(folder, "/")+"/")
}

// Allow checks a path or a glob, and the links below it, as they are now, so that a pipeline is refused before it starts.
// Links that are made later are caught by [Confinement.OpenTree] and [Confinement.ReadFile].
func (c *Confinement) Allow(path string) error {
	if c == nil {
		return nil
	}
	seen := map[string]bool{}
	for paths := []string{FollowLinks(path)}; len(paths) > 0; paths = paths[1:] {
		next := paths[0]
		if seen[next] {
			continue
		}
		seen[next] = true
		if _, err := c.holder(next); err != nil {
			return err
		}
		fixed := next[:strings.IndexAny(next+"*", globCharacters)]
		if within(next, c.Own) || fixed != next && strings.HasPrefix(c.Own, fixed) {
			return errOwn
		}
		if IsS3(next) {
			continue
		}
		if fixed != next {
			next = filepath.Dir(fixed + "x")
		}
		// What cannot be listed here cannot be read either.
		_ = filepath.WalkDir(next, func(name string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.Type()&fs.ModeSymlink != 0 {
				paths = append(paths, FollowLinks(name))
			}
			return nil
		})
	}
	return nil
}

// holder returns the outermost allowed path that contains path, whose links must already have been followed. An inner allowed
// path is not a safe root, since anyone who can write to the outer one can replace it with a link.
func (c *Confinement) holder(path string) (outermost string, err error) {
	for _, allowed := range c.Allowed {
		if within(allowed, path) && (outermost == "" || len(allowed) < len(outermost)) {
			outermost = allowed
		}
	}
	switch {
	case outermost == "" || goesUp(path):
		return "", errOutside
	case within(c.Own, path):
		return "", errOwn
	}
	return outermost, nil
}

// OpenTree is [OpenTree] for a tree that checks each access as it makes it.
func (c *Confinement) OpenTree(location string, config S3Config) (Tree, error) {
	if c == nil || strings.Contains(location, "://") {
		return OpenTree(location, config)
	}
	return DirOn(confined{c}, location), nil
}

// ReadFile reads a small file that an option names, such as a certificate.
func (c *Confinement) ReadFile(path string) ([]byte, error) {
	const mostBytes = 4 << 20
	var files FileSystem = system{}
	if c != nil {
		files = confined{c}
	}
	f, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	contents, err := io.ReadAll(io.LimitReader(f, mostBytes+1))
	if len(contents) > mostBytes {
		return nil, &fs.PathError{Op: "read", Path: path, Err: fmt.Errorf("it is larger than %d MiB", mostBytes>>20)}
	}
	return contents, err
}

// confined is the FileSystem of a Confinement. Each call first follows the links in its path and checks the result, so a link may lead from
// one allowed folder to another. The call then goes through the [os.Root] of the allowed folder, so that a link made after the check cannot
// lead outside. If the allowed folder contains the server's own folder, the call uses the root of a subfolder that does not.
type confined struct{ *Confinement }

// inRoot calls f with the root that holds a path, and the path's name in that root.
func inRoot[T any](c confined, op, path string, f func(root *os.Root, name string) (T, error)) (result T, err error) {
	defer func() {
		if inner, ok := errors.AsType[*fs.PathError](err); ok {
			err = inner.Err
		}
		if err != nil {
			err = &fs.PathError{Op: op, Path: path, Err: err}
		}
	}()
	target := FollowLinks(path)
	folder, err := c.holder(target)
	if err != nil {
		return result, err
	}
	name, err := filepath.Rel(folder, target)
	if err != nil {
		return result, err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return result, err
	}
	defer root.Close()
	for name != "." && within(folder, c.Own) {
		first, rest, isFolder := strings.Cut(name, "/")
		if info, err := root.Lstat(first); !isFolder && (err != nil || !info.IsDir()) {
			break
		}
		root, err = openEntry(root, first, root.OpenRoot, func(r *os.Root) (fs.FileInfo, error) { return r.Stat(".") })
		if err != nil {
			return result, err
		}
		defer root.Close()
		folder, name = filepath.Join(folder, first), cmp.Or(rest, ".")
	}
	return f(root, name)
}

var errNewLink = errors.New("it became a link while it was opened")

// openEntry opens a name, and fails if its last part is a link, which an [os.Root] would follow.
func openEntry[T io.Closer](root *os.Root, name string, open func(string) (T, error), stat func(T) (fs.FileInfo, error)) (none T, err error) {
	for {
		opened, err := open(name)
		if err != nil {
			return none, err
		}
		got, statErr := stat(opened)
		entry, err := root.Lstat(name)
		err = cmp.Or(statErr, err)
		if err == nil && os.SameFile(got, entry) {
			return opened, nil
		}
		if err := errors.Join(err, opened.Close()); err != nil {
			return none, err
		}
		if entry.Mode()&fs.ModeSymlink != 0 {
			return none, errNewLink
		}
		// The file was replaced in between, as by a rename.
	}
}

// change is inRoot for a call that has no result.
func (c confined) change(op, path string, f func(root *os.Root, name string) error) error {
	_, err := inRoot(c, op, path, func(root *os.Root, name string) (struct{}, error) { return struct{}{}, f(root, name) })
	return err
}

// isOperators reports whether the operator chose a path: it is an allowed one, or lies on the way to one.
// A sink makes and syncs such folders if they are missing.
func (c confined) isOperators(path string) bool {
	holder, _ := c.holder(path)
	leadsToAllowed := slices.ContainsFunc(c.Allowed, func(allowed string) bool { return within(path, allowed) })
	return leadsToAllowed && (holder == "" || holder == path) && !within(c.Own, path)
}

func (c confined) Create(path string) (Draft, error) {
	return inRoot(c, "create", path, func(root *os.Root, name string) (Draft, error) {
		return draftOf(root.OpenFile(name, createFlags, 0o666))
	})
}

func (c confined) open(path string) (*os.File, error) {
	if target := FollowLinks(path); c.isOperators(target) {
		return os.Open(target)
	}
	return inRoot(c, "open", path, func(root *os.Root, name string) (*os.File, error) {
		return openEntry(root, name, root.Open, (*os.File).Stat)
	})
}

func (c confined) Open(path string) (fs.File, error) { return c.open(path) }

func (c confined) Stat(path string) (fs.FileInfo, error) {
	if target := FollowLinks(path); c.isOperators(target) {
		return os.Stat(target)
	}
	return inRoot(c, "stat", path, (*os.Root).Stat)
}

func (c confined) ReadDir(path string) ([]fs.DirEntry, error) {
	folder, err := c.open(path)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	entries, err := folder.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

func (c confined) Mkdir(path string) error {
	if target := FollowLinks(path); c.isOperators(target) {
		return os.Mkdir(target, 0o777)
	}
	return c.change("mkdir", path, func(root *os.Root, name string) error { return root.Mkdir(name, 0o777) })
}

func (c confined) SyncFolder(path string) error { return syncOpened(c.open(path)) }

// Remove takes away a link itself, and not what it leads to.
func (c confined) Remove(path string) error {
	return c.inFolderOf("remove", path, (*os.Root).Remove)
}

func (c confined) Link(from, to string) error { return c.between("link", from, to, (*os.Root).Link) }
func (c confined) Rename(from, to string) error {
	return c.between("rename", from, to, (*os.Root).Rename)
}

// inFolderOf is change for a call that acts on a name in a folder, and so does not follow a link of that name.
func (c confined) inFolderOf(op, path string, f func(root *os.Root, name string) error) error {
	return c.change(op, filepath.Dir(path), func(root *os.Root, folder string) error {
		return f(root, filepath.Join(folder, filepath.Base(path)))
	})
}

// between gives a file a second name. Both must lie in one allowed folder.
func (c confined) between(op, from, to string, f func(root *os.Root, from, to string) error) error {
	return c.inFolderOf(op, from, func(fromRoot *os.Root, from string) error {
		return c.inFolderOf(op, to, func(toRoot *os.Root, to string) error {
			if fromRoot.Name() != toRoot.Name() {
				return errors.New("a link in the output's folder leads to another of the allowed paths")
			}
			return f(toRoot, from, to)
		})
	})
}
