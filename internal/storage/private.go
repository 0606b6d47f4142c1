package storage

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// private is the FileSystem of a folder that holds streamd's own files, such as a checkpoint.
// What it makes there is closed to other users.
type private struct {
	system
	root   string
	closed func() fs.FileMode // the permissions that are withheld
}

func privateDir(path string) Tree {
	root := filepath.Clean(path)
	return DirOn(private{root: root, closed: sync.OnceValue(func() fs.FileMode { return withheld(root) })}, root)
}

// withheld returns the permissions that nothing in a folder gets. An operator shares a folder with its
// group in the usual way, by making it writable for the group and setting its set-group-ID bit.
func withheld(folder string) fs.FileMode {
	const sharedWithGroup = fs.ModeSetgid | 0o020
	info, err := os.Stat(folder)
	if errors.Is(err, fs.ErrNotExist) && filepath.Dir(folder) != folder {
		return withheld(filepath.Dir(folder)) // whose group it will inherit
	}
	if err == nil && info.Mode()&sharedWithGroup == sharedWithGroup {
		return 0o007
	}
	return 0o077
}

func (p private) Create(path string) (Draft, error) {
	return draftOf(os.OpenFile(path, createFlags, 0o666&^p.closed()))
}

// Mkdir leaves the folders above the root to the umask, since they may come to hold a sink's output too.
func (p private) Mkdir(path string) error {
	if path != p.root && within(path, p.root) {
		return p.system.Mkdir(path)
	}
	return os.Mkdir(path, 0o777&^p.closed())
}

// MakePrivate takes other users' permissions off the given folders of a store, if they exist. It does the same for the store's
// root, unless the root holds anything else. It acts only on a local store that [Open] returned.
func MakePrivate(s Store, folders ...string) {
	local, _ := s.(*dir)
	if local == nil {
		return
	}
	p, isPrivate := local.files.(private)
	if !isPrivate {
		return
	}
	entries, err := os.ReadDir(p.root)
	if err != nil {
		return // the store's first use reports it, or makes the folder
	}
	alone := true
	for _, e := range entries {
		if slices.Contains(folders, e.Name()) {
			p.close(filepath.Join(p.root, e.Name()))
		} else {
			alone = false
		}
	}
	if alone {
		p.close(p.root)
	}
}

// close takes other users' permissions off a folder, unless it has the sticky bit, as /tmp does. It
// only warns of a failure, since some file systems have no permissions.
func (p private) close(folder string) {
	info, err := os.Stat(folder)
	if err == nil && info.Mode()&p.closed() != 0 && info.Mode()&fs.ModeSticky == 0 {
		err = os.Chmod(folder, info.Mode()&^p.closed())
	}
	if err != nil {
		slog.Warn("cannot make a folder private, so other users may be able to read it; check its owner and permissions", "error", err)
	}
}
