package memory

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"
)

// Scratch is a private folder in the system's temporary folder, made on first use. Its process holds a lock on a
// file in it, so that other processes can tell when a crash has left the folder behind.
type Scratch struct {
	mu     sync.Mutex
	folder string
	lock   *flock.Flock
}

const (
	scratchPrefix = "streamd-scratch-"
	lockName      = "lock"
)

// Folder returns the folder for spilled data. Close removes it with all that is in it.
func (s *Scratch) Folder() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.folder == "" {
		sweep()
		if err := s.create(); err != nil {
			return "", fmt.Errorf("making a folder to spill to, which TMPDIR can move: %w", err)
		}
	}
	return s.folder, nil
}

func (s *Scratch) create() error {
	folder, err := os.MkdirTemp("", scratchPrefix)
	if err != nil {
		return err
	}
	// The lock gets its name only once it is held, or a sweep could take it first.
	lock := flock.New(filepath.Join(folder, "new"))
	err = lock.Lock()
	if err == nil {
		err = os.Rename(lock.Path(), filepath.Join(folder, lockName))
	}
	if err != nil {
		return errors.Join(err, lock.Close(), os.RemoveAll(folder))
	}
	s.folder, s.lock = folder, lock
	return nil
}

// Close removes the folder, and those of processes that have died.
func (s *Scratch) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.folder != "" {
		err = errors.Join(os.RemoveAll(s.folder), s.lock.Close())
		s.folder = ""
	}
	sweep()
	return err
}

// sweep removes the scratch folders of processes that have died. It ignores failures, since a folder may be another user's.
func sweep() {
	entries, _ := os.ReadDir(os.TempDir())
	for _, e := range entries {
		if !e.IsDir() || !strings.HasPrefix(e.Name(), scratchPrefix) {
			continue
		}
		folder := filepath.Join(os.TempDir(), e.Name())
		lock := flock.New(filepath.Join(folder, lockName), flock.SetFlag(os.O_RDWR))
		if abandoned, _ := lock.TryLock(); abandoned {
			_ = os.RemoveAll(folder)
		}
		_ = lock.Close()
	}
}
