package storage_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/streamd/streamd/internal/storage"
)

func TestMakePrivateLeavesWhatIsNotTheStores(t *testing.T) {
	for name, c := range map[string]struct {
		root              fs.FileMode
		neighbour         bool
		wantRoot, wantLog fs.FileMode
	}{
		"alone":               {0o755, false, 0o700, 0o700},
		"beside other files":  {0o755, true, 0o755, 0o700},
		"in a folder for all": {fs.ModeSticky | 0o777, false, 0o777, 0o700},
		"shared with a group": {fs.ModeSetgid | 0o775, false, 0o770, 0o750},
	} {
		root := t.TempDir()
		log := filepath.Join(root, "log")
		must(t, errors.Join(os.Mkdir(log, 0o755), os.Chmod(log, 0o755), os.Chmod(root, c.root)))
		if c.neighbour {
			must(t, os.Mkdir(filepath.Join(root, "out"), 0o755))
		}
		store, err := storage.Open(root)
		must(t, err)
		storage.MakePrivate(store, "log")
		for path, want := range map[string]fs.FileMode{root: c.wantRoot, log: c.wantLog} {
			info, err := os.Stat(path)
			must(t, err)
			if info.Mode().Perm() != want {
				t.Errorf("%s: %s has %v, want %v", name, path, info.Mode().Perm(), want)
			}
		}
	}
}
