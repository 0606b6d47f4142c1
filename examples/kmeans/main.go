// Kmeans finds the centres of made-up clusters of points in the plane, by Lloyd's algorithm.
//
//	go run ./examples/kmeans --set points=1000000 --workers 2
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
)

func main() { cli.Main(cli.Job{Name: "kmeans", Run: run}) }

type point struct{ x, y float64 }

func (p point) distance(q point) float64 { return math.Hypot(p.x-q.x, p.y-q.y) }

// nearest returns which of some centres is nearest to p.
func (p point) nearest(centres []point) (best int) {
	for i, c := range centres {
		if p.distance(c) < p.distance(centres[best]) {
			best = i
		}
	}
	return best
}

// mass is the sum and the count of some points.
type mass struct {
	point
	count float64
}

func (a mass) plus(b mass) mass { return mass{point{a.x + b.x, a.y + b.y}, a.count + b.count} }

var truth = []point{{-12, 3}, {0, -9}, {4, 11}, {15, -2}}

func madeUp(n int) point {
	random, centre := rand.New(rand.NewPCG(uint64(n), 1)), truth[n%len(truth)]
	return point{centre.x + random.NormFloat64(), centre.y + random.NormFloat64()}
}

// farApart picks k of the points, each as far as possible from those already picked.
func farApart(sample []point, k int) []point {
	picked := []point{sample[0]}
	gap := func(p point) float64 { return p.distance(picked[p.nearest(picked)]) }
	for len(picked) < k {
		picked = append(picked, slices.MaxFunc(sample, func(a, b point) int { return cmp.Compare(gap(a), gap(b)) }))
	}
	return picked
}

func run(ctx context.Context, rc *rdd.Context, out io.Writer, set cli.Settings) error {
	count, err := set.Count("points", 40_000)
	if err != nil {
		return err
	}
	points := rdd.Map(rdd.Range(rc, 0, count, 0), madeUp).Persist(rdd.MemoryThenDisk)
	sample, err := rdd.TakeSample(ctx, points, 100, 1)
	if err != nil {
		return err
	}
	centres := farApart(sample, len(truth))
	for moved := math.Inf(1); moved > 1e-6; {
		// The centres are about to change. A task that is run again must see them as they are now.
		frozen, err := rdd.Broadcast(rc, centres)
		if err != nil {
			return err
		}
		assigned := rdd.Map(points, func(p point) rdd.Pair[int, mass] { return rdd.KV(p.nearest(frozen), mass{p, 1}) })
		masses, err := rdd.Collect(ctx, rdd.ReduceByKey(assigned, mass.plus))
		if err != nil {
			return err
		}
		moved = 0
		for _, m := range masses {
			mean := point{m.Value.x / m.Value.count, m.Value.y / m.Value.count}
			moved, centres[m.Key] = moved+mean.distance(centres[m.Key]), mean
		}
	}
	slices.SortFunc(centres, func(a, b point) int { return cmp.Compare(a.x, b.x) })
	for _, c := range centres {
		fmt.Fprintf(out, "%.4f %.4f\n", c.x, c.y)
	}
	return nil
}
