package format1_test

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/streamd/streamd/internal/fuzztest"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/storage/storagetest"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/internal/format1"
)

// FuzzFormat1 seals any section and directory, to get past their checksums.
func FuzzFormat1(f *testing.F) {
	var w state.Writer
	w.Put(3, []byte("a"), []byte("1"))
	w.Put(3, []byte("a"), make([]byte, 200))
	w.Put(state.Forever, []byte("b"), nil)
	w.Delete(state.Forever, []byte("b"))
	f.Add(wire.AppendBytes(wire.AppendBytes(nil, w.Frame()), []byte{0x82, 0, 4}), int64(0))
	f.Fuzz(func(t *testing.T, frames []byte, lengthError int64) {
		fuzztest.Bound(t, len(frames))
		section, disk := storage.Seal(nil, frames), storagetest.NewDisk()
		contents := storage.Seal(slices.Clip(section), binary.LittleEndian.AppendUint64([]byte("f"), uint64(int64(len(section))+lengthError)))
		disk.Replace("f", contents)
		file := state.File{Name: "f", Range: state.Range{To: 1}, Size: int64(len(contents))}
		store := storage.DirOn(disk.Mount(func(storagetest.Call) error { return nil }), ".")
		err := format1.Readable(state.Snapshot{Layers: [][]state.File{{file}}}).Scan(t.Context(), store, file.Range, func(g *state.Group) error {
			for e := range g.All() {
				if value, found := g.Get(e.Bucket, shuffle.Hash(e.Key), e.Key); !found || !slices.Equal(value, e.Value) {
					t.Errorf("%q is listed as %q and found as %q", e.Key, e.Value, value)
				}
			}
			return nil
		})
		if _, damaged := errors.AsType[*storage.DamagedError](err); !damaged && (err != nil || lengthError != 0) {
			t.Errorf("got %v", err)
		}
	})
}
