package shuffle_test

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/streamd/streamd/shuffle"
)

func TestPackedBlockComesBackWholeOrNotAtAll(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := shuffle.Block(rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "frames"))
		packed := want.Pack()
		if got, err := shuffle.Unpack(packed); err != nil || !slices.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("got %v, %v", got, err)
		}
		packed[rapid.IntRange(0, len(packed)-1).Draw(t, "flipped")] ^= 1
		if _, err := shuffle.Unpack(packed); err == nil {
			t.Fatal("a flipped bit went unnoticed")
		}
	})
}

func TestPackCompresses(t *testing.T) {
	frame := bytes.Repeat([]byte("campaign"), 1000)
	if packed := (shuffle.Block{frame}).Pack(); len(packed) > len(frame)/10 {
		t.Errorf("%d bytes became %d", len(frame), len(packed))
	}
}

// Stored state is placed by this hash. The value is XXH3's for the empty input.
func TestHashIsPinned(t *testing.T) {
	if got := shuffle.Hash(nil); got != 0x2d06800538d394c2 {
		t.Errorf("got %#x", got)
	}
}
