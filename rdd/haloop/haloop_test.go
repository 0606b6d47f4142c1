package haloop_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/haloop"
	"github.com/streamd/streamd/rdd/rddtest"
)

// descendants finds how many generations each number is below 1, where n's children are 2n and 2n+1.
func descendants(children *rdd.RDD[rdd.Pair[int, int]]) haloop.Loop[int, int, int, int] {
	return haloop.Loop[int, int, int, int]{
		Invariant: children,
		Map: func(_, depth int, children []int, emit func(int, int)) {
			for _, child := range children {
				emit(child, depth+1)
			}
		},
		Reduce: func(_ int, last rdd.Maybe[int], depths []int) (int, bool) {
			if last.OK {
				return last.Value, true
			}
			return depths[0], true
		},
		Distance: func(last, next rdd.Maybe[int]) float64 {
			if last == next {
				return 0
			}
			return 1
		},
	}
}

func TestLoopEndsAtItsFixedPointOrItsLimit(t *testing.T) {
	for _, workers := range []int{0, 2} {
		for limit, want := range map[int]string{0: "4 true [{1 0} {2 1} {3 1} {4 2} {5 2} {6 2} {7 2} {8 3}]", 1: "1 false [{1 0} {2 1} {3 1}]"} {
			var read atomic.Int64
			c := &rddtest.Cluster{Workers: workers, Partitions: 3, Checkpoints: t.TempDir()}
			if err := c.Run(t.Context(), func(ctx context.Context, rc *rdd.Context) error {
				loop := descendants(rdd.Map(rdd.Range(rc, 2, 9, 2), func(n int) rdd.Pair[int, int] { read.Add(1); return rdd.KV(n/2, n) }))
				if loop.MaxIterations, loop.CheckpointEvery = limit, 2; workers > 0 {
					loop.Combine = func(a, b int) int { return min(a, b) }
				}
				result, err := loop.Run(ctx, rdd.FromSlice(rc, []rdd.Pair[int, int]{{Key: 1}}, 1))
				if err != nil {
					return err
				}
				rows, err := rdd.Collect(ctx, result.Output)
				slices.SortFunc(rows, func(a, b rdd.Pair[int, int]) int { return a.Key - b.Key })
				if got := fmt.Sprint(result.Iterations, result.Converged, rows); err == nil && got != want {
					return fmt.Errorf("got %s, want %s", got, want)
				}
				return err
			}); err != nil || read.Load() != 7 {
				t.Errorf("the invariant rows were read %d times: %v", read.Load(), err)
			}
		}
	}
}

func TestLoopWithoutAnEndIsRefused(t *testing.T) {
	loop := descendants(nil)
	loop.Distance = nil
	if _, err := loop.Run(t.Context(), rdd.FromSlice(rdd.Local(), []rdd.Pair[int, int]{}, 1)); err == nil {
		t.Error("it ran")
	}
}
