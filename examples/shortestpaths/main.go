// Shortestpaths builds a graph from a made-up list of two-way roads with a MapReduce, and then
// finds each town's distance from town 0 with Pregel.
//
//	go run ./examples/shortestpaths --set towns=100000 --workers 2
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/streamd/streamd/cli"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/pregel"
)

func main() { cli.Main(cli.Job{Name: "shortestpaths", Run: run}) }

type road struct{ a, b, length int }

type (
	edge = pregel.Edge[int, int]
	town = pregel.Node[int, int, int] // its value is its distance
)

const unreached = math.MaxInt

func madeUp(n, towns int) road {
	random := rand.New(rand.NewPCG(uint64(n), 1))
	return road{n % towns, random.IntN(towns), 1 + random.IntN(99)}
}

var shortestPaths = pregel.Program[int, int, int, int]{
	Combine: func(a, b int) int { return min(a, b) },
	Compute: func(v *pregel.Vertex[int, int, int, int], offers []int) {
		if v.ID == 0 {
			offers = []int{0}
		}
		if len(offers) > 0 && slices.Min(offers) < v.Value {
			v.Value = slices.Min(offers)
			for _, e := range v.Edges {
				v.Send(e.To, v.Value+e.Value)
			}
		}
		v.VoteToHalt()
	},
}

func run(ctx context.Context, rc *rdd.Context, out io.Writer, set cli.Settings) error {
	towns, err := set.Count("towns", 5000)
	if err != nil {
		return err
	}
	roads := rdd.Map(rdd.Range(rc, 0, 2*towns, 0), func(n int) road { return madeUp(n, towns) })
	edges := rdd.FlatMap(roads, func(r road, emit func(rdd.Pair[int, edge])) {
		emit(rdd.KV(r.a, edge{To: r.b, Value: r.length}))
		emit(rdd.KV(r.b, edge{To: r.a, Value: r.length}))
	})
	graph := rdd.MapValues(rdd.GroupByKey(edges), func(edges []edge) town { return town{Value: unreached, Edges: edges} })

	graph, _, err = shortestPaths.Run(ctx, graph)
	if err != nil {
		return err
	}
	reached := rdd.Filter(rdd.MapValues(graph, func(t town) int { return t.Value }), func(t rdd.Pair[int, int]) bool { return t.Value != unreached })
	total, totalErr := rdd.Fold(ctx, rdd.Values(reached), 0, func(a, b int) int { return a + b })
	farthest, err := rdd.TakeOrdered(ctx, reached, 5, func(a, b rdd.Pair[int, int]) int { return cmp.Or(b.Value-a.Value, a.Key-b.Key) })
	if err := cmp.Or(totalErr, err); err != nil {
		return err
	}
	for _, t := range farthest {
		fmt.Fprintf(out, "town %d is %d away\n", t.Key, t.Value)
	}
	_, err = fmt.Fprintf(out, "the distances add up to %d\n", total)
	return err
}
