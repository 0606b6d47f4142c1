package storage_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/streamd/streamd/internal/storage"
)

func TestOneOfManyWritersGetsAName(t *testing.T) { onEachTree(t, raceForAName) }

func raceForAName(t *testing.T, dir storage.Tree) {
	var winners, winner atomic.Int64
	var writers sync.WaitGroup
	for i := range int64(16) {
		writers.Go(func() {
			if err := storage.PutJSON(t.Context(), dir, "a/b/c", i); err == nil {
				winners.Add(1)
				winner.Store(i)
			} else if !errors.Is(err, fs.ErrExist) {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if got, err := storage.GetJSON[int64](t.Context(), dir, "a/b/c"); err != nil || winners.Load() != 1 || got != winner.Load() {
		t.Errorf("%d writers won, the last being %d; the file has %d, %v", winners.Load(), winner.Load(), got, err)
	}
}

func TestFailedWriteLeavesNothing(t *testing.T) {
	dir, full := storage.Dir(t.TempDir()), errors.New("full")
	err := dir.Create(t.Context(), "a", func(w io.Writer) error {
		_, _ = w.Write([]byte("half"))
		return full
	})
	if left, _ := os.ReadDir(dir.Path("")); !errors.Is(err, full) || len(left) > 0 {
		t.Errorf("got %v, and the folder has %v", err, left)
	}
}

func TestEveryFlippedBitAndCutIsNoticed(t *testing.T) {
	sealed := storage.Seal(nil, []byte("payload"))
	for i := range sealed {
		damaged := [][]byte{sealed[:i]}
		for bit := range 8 {
			damaged = append(damaged, slices.Concat(sealed[:i], []byte{sealed[i] ^ 1<<bit}, sealed[i+1:]))
		}
		for _, b := range damaged {
			if _, err := storage.Unseal("some/file", b); err == nil || !strings.Contains(err.Error(), "some/file") {
				t.Errorf("%q gave %v", b, err)
			}
		}
	}
}
