package shuffle_test

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"testing"

	"github.com/streamd/streamd/internal/fuzztest"
	"github.com/streamd/streamd/shuffle"
)

// FuzzReceiver gives each piece a right checksum, to get past that.
func FuzzReceiver(f *testing.F) {
	f.Add(shuffle.Block{[]byte("one frame")}.Pack()[crc32.Size:])
	f.Add(shuffle.Block{[]byte("a"), make([]byte, 300), []byte("c"), {1, 0, 1}, nil}.Pack()[crc32.Size:])
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0x07, 0}) // claims 2 GiB
	f.Fuzz(func(t *testing.T, body []byte) {
		fuzztest.Bound(t, len(body))
		piece := append(binary.LittleEndian.AppendUint32(nil, crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli))), body...)
		r := shuffle.Receiver{Next: func() (next []byte, err error) {
			if next, piece = piece, nil; next == nil {
				err = io.EOF
			}
			return next, err
		}}
		var err error
		for err == nil {
			for _, failure := range r.Frames() {
				err = failure
			}
		}
		if !errors.Is(err, io.EOF) && !errors.Is(err, shuffle.ErrDamaged) {
			t.Errorf("%v would not have the block fetched again", err)
		}
	})
}
