// Pagerank ranks the pages of a made-up web. The links are partitioned once, and the ranks are
// kept partitioned like them, so an iteration shuffles only the contributions.
//
//	go run ./examples/pagerank --set pages=1000000 --workers 2
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"

	"github.com/streamd/streamd/cli"
	"github.com/streamd/streamd/rdd"
)

func main() { cli.Main(cli.Job{Name: "pagerank", Run: run}) }

type (
	link = rdd.Pair[int, int]
	rank = rdd.Pair[int, float64]
)

const damping = 0.85

// madeUp links a page to the next, and to a few others, more often to those with low numbers.
func madeUp(page, pages int, emit func(link)) {
	emit(rdd.KV(page, (page+1)%pages))
	for random := rand.New(rand.NewPCG(uint64(page), 1)); random.IntN(5) > 0; {
		emit(rdd.KV(page, random.IntN(1+random.IntN(pages))))
	}
}

// pagerank needs every page to have a link from it and a link to it.
func pagerank(links *rdd.RDD[link], iterations int) *rdd.RDD[rank] {
	targets := rdd.GroupByKey(links).Persist(rdd.MemoryThenDisk)
	ranks := rdd.MapValues(targets, func([]int) float64 { return 1 })
	for range iterations {
		contributions := rdd.FlatMap(rdd.Join(targets, ranks), func(page rdd.Pair[int, rdd.Joined[[]int, float64]], emit func(rank)) {
			for _, target := range page.Value.Left {
				emit(rdd.KV(target, page.Value.Right/float64(len(page.Value.Left))))
			}
		})
		sums := rdd.ReduceByKey(contributions, func(a, b float64) float64 { return a + b }, rdd.PartitionerOf(targets))
		ranks = rdd.MapValues(sums, func(sum float64) float64 { return 1 - damping + damping*sum })
	}
	return ranks
}

func run(ctx context.Context, rc *rdd.Context, out io.Writer, set cli.Settings) error {
	pages, pagesErr := set.Count("pages", 10_000)
	iterations, err := set.Count("iterations", 20)
	if err := cmp.Or(pagesErr, err); err != nil {
		return err
	}
	links := rdd.FlatMap(rdd.Range(rc, 0, pages, 0), func(page int, emit func(link)) { madeUp(page, pages, emit) })
	best, err := rdd.TakeOrdered(ctx, pagerank(links, iterations), 10, func(a, b rank) int { return cmp.Compare(b.Value, a.Value) })
	for _, page := range best {
		fmt.Fprintf(out, "page %d has rank %.4f\n", page.Key, page.Value)
	}
	return err
}
