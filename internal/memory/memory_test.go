package memory_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/streamd/streamd/internal/memory"
)

func TestEvictionGoesByPriorityThenByUse(t *testing.T) {
	b := memory.New(8 * 100)
	var evicted []string
	cached := func(name string, priority int64) *memory.Dataset {
		held := b.Reserve(100)
		d := &memory.Dataset{Evict: func() bool {
			if !held {
				return false
			}
			held, evicted = false, append(evicted, name)
			b.Release(100)
			return true
		}}
		d.Priority.Store(priority)
		b.Touch(d)
		return d
	}
	_, first, _ := cached("dear", 1), cached("first", 0), cached("second", 0)
	b.Touch(first)
	if !b.ReserveFor(first, 100) || b.ReserveFor(first, 100) {
		t.Errorf("only the second may make room for the first, but %v did", evicted)
	}
	if b.Reserve(301) || !b.Reserve(200) || b.Reserve(1) || !slices.Equal(evicted, []string{"second", "first", "dear"}) {
		t.Errorf("%v were evicted, and %d bytes are reserved", evicted, b.Reserved())
	}
}

func TestScratchGoesOnCloseAndAfterACrash(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	crashed := filepath.Join(temp, "streamd-scratch-1")
	if err := os.Mkdir(crashed, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(crashed, "lock"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	var alive, other memory.Scratch
	folder, err := alive.Folder()
	if err != nil || other.Close() != nil {
		t.Fatal(err)
	}
	if left, _ := filepath.Glob(temp + "/*"); !slices.Equal(left, []string{folder}) {
		t.Errorf("there are %v, and only %s is in use", left, folder)
	}
	if err := alive.Close(); err != nil {
		t.Fatal(err)
	}
	if left, _ := filepath.Glob(temp + "/*"); len(left) > 0 {
		t.Errorf("%v are left", left)
	}
}
