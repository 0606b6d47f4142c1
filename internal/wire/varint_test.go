package wire_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/streamd/streamd/internal/wire"
)

func TestVarintsAreThoseOfTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		x := int64(random.Uint64()) >> random.IntN(64)
		want := binary.AppendVarint([]byte{7}, x)
		got := wire.AppendInt(append(make([]byte, 0, 1+random.IntN(20)), 7), x)
		if !bytes.Equal(got, want) {
			t.Fatalf("%d is encoded as %x, not %x", x, got, want)
		}
		after := bytes.Repeat([]byte{byte(random.Uint32())}, random.IntN(10))
		back, rest, err := wire.Int(append(got[1:], after...))
		if back != x || !bytes.Equal(rest, after) || err != nil {
			t.Fatalf("%d before %x is decoded as %d before %x: %v", x, after, back, rest, err)
		}
		if _, _, err := wire.Int(want[1 : len(want)-1]); err == nil {
			t.Fatalf("%x is cut short, and gives no error", want)
		}
	}
}
