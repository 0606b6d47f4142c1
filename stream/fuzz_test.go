package stream_test

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/streamd/streamd/internal/fuzztest"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/storage/storagetest"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
)

// FuzzCheckpointFolder replaces one stored file, with a right checksum if it has just one, and starts the pipeline.
func FuzzCheckpointFolder(f *testing.F) {
	folder := os.DirFS(fmt.Sprint("testdata/format-", storage.Format))
	names, err := fs.Glob(folder, "*/*")
	stored := make([][]byte, len(names))
	for i := 0; i < len(names) && err == nil; i++ {
		stored[i], err = fs.ReadFile(folder, names[i])
		if payload, err := storage.Unseal("", stored[i]); err == nil {
			f.Add(uint8(i), payload, true)
		} else {
			f.Add(uint8(i), stored[i], false)
		}
	}
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte, sealed bool) {
		fuzztest.Bound(t, len(data))
		disk := storagetest.NewDisk()
		system := disk.Mount(func(storagetest.Call) error { return nil })
		for i, name := range names {
			_ = system.Mkdir(path.Dir(name)) // unless it is there
			disk.Replace(name, stored[i])
		}
		if sealed {
			data = storage.Seal(nil, data)
		}
		disk.Replace(names[int(which)%len(names)], data)
		r := specimen(t, 12)
		r.options.Checkpoint = storage.DirOn(system, ".")
		_, _ = ledger.LatestRejections(t.Context(), r.options.Checkpoint, 10)
		if err := r.try(t.Context(), engine.CaughtUp); err != nil && strings.Contains(err.Error(), "runtime error") {
			t.Error(err)
		}
	})
}
