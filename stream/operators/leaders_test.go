package operators

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/state"
)

func TestEachKeyHasItsFirstRowAfterEveryBatch(t *testing.T) {
	const keys, sortKeyBytes = 200, 9 // so that the heads of many rows tie
	r, version := rand.New(rand.NewPCG(1, 2)), newOneGroup(t).version
	firsts, shown := map[byte]string{}, map[string]int64{}
	for batch := range 30 {
		var frames [][]byte
		for range r.IntN(4) {
			w := new(state.Writer)
			for range r.IntN(100) {
				key := byte(r.IntN(keys))
				value := fmt.Sprintf("%0*d%d:%d", sortKeyBytes, r.IntN(40), key, r.IntN(3))
				w.Put(state.Forever, []byte{key}, AppendMember(nil, Member{[]byte(value), 1 + r.Int64N(2), sortKeyBytes}))
				if firsts[key] == "" || value < firsts[key] {
					firsts[key] = value
				}
			}
			frames = append(frames, append([]byte{0}, w.Frame()...))
		}
		after, err := reduce(version, func(emit rdd.Emit[[]byte]) error { return emit(frames) }, new(collector), func(out *collector) reducer {
			return &leaderReducer{rankTurn: &rankTurn{out: changeWriter{results: out}}}
		})
		if err != nil {
			t.Fatal(err)
		}
		version = after.Version
		changed := map[string]bool{}
		for frame := range after.results.frames {
			for e := range state.Entries(frame) {
				weight, _, _ := wire.Int(e.Value)
				if changed[string(e.Key)] {
					t.Fatalf("batch %d changes the row %s twice", batch, e.Key)
				}
				shown[string(e.Key)] += weight
				changed[string(e.Key)] = true
			}
		}
		maps.DeleteFunc(shown, func(_ string, copies int64) bool { return copies == 0 })
		want := map[string]int64{}
		for _, value := range firsts {
			want[value[sortKeyBytes:]] = 1
		}
		if !maps.Equal(shown, want) {
			t.Fatalf("after batch %d the rows are %v, want %v", batch, shown, want)
		}
	}
}
