package rdd

import (
	"bufio"
	"bytes"
	"testing"

	"github.com/golang/snappy"

	"github.com/streamd/streamd/internal/fuzztest"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/wire"
)

// FuzzCheckpointFile has a frame with a right checksum, and then anything.
func FuzzCheckpointFile(f *testing.F) {
	f.Add(snappy.Encode(nil, make([]byte, 100)), []byte{0})
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0x07, 0}, []byte{0}) // claims 2 GiB
	f.Fuzz(func(t *testing.T, compressed, rest []byte) {
		file := append(wire.AppendBytes(nil, storage.Seal(nil, compressed)), rest...)
		fuzztest.Bound(t, len(file))
		for r := bufio.NewReader(bytes.NewReader(file)); ; {
			if frame, err := readFrame(r, "f", int64(len(file))); frame == nil || err != nil {
				return
			}
		}
	})
}
