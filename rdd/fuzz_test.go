package rdd

import (
	"encoding/binary"
	"os"
	"slices"
	"testing"

	"github.com/golang/snappy"

	"github.com/streamd/streamd/internal/fuzztest"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/wire"
)

// FuzzCheckpointFile has a frame with a right checksum, and then anything.
func FuzzCheckpointFile(f *testing.F) {
	end := make([]byte, 4)
	f.Add(snappy.Encode(nil, make([]byte, 100)), end)
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0x07, 0}, end) // claims 2 GiB
	f.Add(snappy.Encode(nil, nil), []byte{0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, compressed, rest []byte) {
		sealed, store := storage.Seal(nil, compressed), storage.Dir(t.TempDir())
		file := slices.Concat(binary.LittleEndian.AppendUint32(nil, uint32(len(sealed))), sealed, rest)
		if err := os.WriteFile(store.Path("f"), file, 0o600); err != nil {
			t.Fatal(err)
		}
		fuzztest.Bound(t, len(file))
		_ = storage.GetFrames(t.Context(), store, "f", func(frame []byte) error { // it need only come to an end
			_, err := wire.Inflate(frame)
			return err
		})
	})
}
