package pregel_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/pregel"
)

type passing struct{ error }

func (passing) Retryable() bool { return true }

func TestCombineMayAddIntoACachedMessage(t *testing.T) {
	type node = pregel.Node[int, int, bool]
	rc := rdd.Local()
	defer rc.Close()
	var failed atomic.Bool
	graph := rdd.Map(rdd.Range(rc, 0, 3, 1), func(id int) rdd.Pair[int, node] { return rdd.KV(id, node{}) })
	result, _, err := pregel.Program[int, int, bool, *int]{
		Compute: func(v *pregel.Vertex[int, int, bool, *int], messages []*int) {
			v.VoteToHalt()
			if v.Superstep > 0 {
				v.Value = *messages[0]
				return
			}
			for to := range 3 {
				v.Send(to, new(1))
			}
		},
		Combine: func(a, b *int) *int {
			*a += *b
			if failed.CompareAndSwap(false, true) { // so that the cached messages are read again
				panic(passing{errors.New("once")})
			}
			return a
		},
	}.Run(t.Context(), rdd.PartitionBy(graph, rdd.ByHash[int](1)))
	if err != nil {
		t.Fatal(err)
	}
	nodes, err := rdd.Collect(t.Context(), rdd.Values(result))
	if err != nil || len(nodes) != 3 || nodes[0].Value != 3 || nodes[1].Value != 3 || nodes[2].Value != 3 {
		t.Errorf("got %v, %v; want three vertices that each have 3", nodes, err)
	}
}
