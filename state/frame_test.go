package state_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
)

func TestFramesGiveBackWhatWasPutAndAppended(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() []byte { // with spare capacity that must not show
		length := []int{0, 1, 31, 32, 33, 127, 128, 20_000}[random.IntN(8)]
		return bytes.Repeat([]byte{byte(random.Uint32())}, length+random.IntN(40))[:length]
	}
	var w state.Writer
	var want []state.Entry
	for range 500 {
		var other state.Writer
		to := []*state.Writer{&w, &other}[random.IntN(2)]
		bucket := []int64{state.Forever, 0, -1 << 61, 1_767_225_600_000_000}[random.IntN(4)]
		for range random.IntN(4) {
			e := state.Entry{Bucket: bucket, Key: text(), Value: text()}
			to.Put(e.Bucket, e.Key, e.Value)
			want = append(want, e)
		}
		w.Append(&other)
	}
	same := func(a, b state.Entry) bool {
		return a.Bucket == b.Bucket && bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value)
	}
	if !slices.EqualFunc(slices.Collect(state.Entries(w.Frame())), want, same) {
		t.Error("the entries differ from what was put")
	}
	var columns state.Columns
	columns.Decode(w.Frame())
	for i, e := range want {
		if !same(e, state.Entry{Bucket: columns.Buckets[i], Key: columns.Keys.At(i), Value: columns.Values.At(i)}) {
			t.Fatalf("row %d of the columns differs from what was put", i)
		}
	}
}

func TestInternAllNumbersKeysAsTheyCome(t *testing.T) {
	// The masks make unequal keys share their tags, their slots, or their whole hashes.
	for _, mask := range []uint64{1<<64 - 1, 1<<32 - 1, 0xff<<32 | 0xf, 0x3f} {
		random := rand.New(rand.NewPCG(3, mask))
		var index state.Index
		numbers := map[string]int32{}
		for range 30 {
			var keys wire.List
			var hashes []uint64
			var want, wantAdded []int32
			for i := range random.Int32N(200) {
				key := fmt.Append(nil, random.IntN(1000))
				if _, known := numbers[string(key)]; !known {
					numbers[string(key)], wantAdded = int32(len(numbers)), append(wantAdded, i)
				}
				keys.Append(key)
				hashes, want = append(hashes, shuffle.Hash(key)&mask), append(want, numbers[string(key)])
			}
			got := make([]int32, len(want))
			added := index.InternAll(hashes, keys, got)
			if !slices.Equal(got, want) || !slices.Equal(added, wantAdded) {
				t.Fatalf("with the mask %x, the numbers are %v and not %v; added are %v and not %v", mask, got, want, added, wantAdded)
			}
		}
	}
}
