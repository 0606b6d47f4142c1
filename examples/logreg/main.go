// Logreg fits a logistic regression to made-up points by gradient descent. The points are
// cached, so each iteration is one pass over memory.
//
//	go run ./examples/logreg --set points=1000000 --set iterations=100
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"

	"github.com/streamd/streamd/cli"
	"github.com/streamd/streamd/rdd"
)

func main() { cli.Main(cli.Job{Name: "logreg", Run: run}) }

type vector [4]float64

func (v vector) dot(w vector) (sum float64) {
	for i := range v {
		sum += v[i] * w[i]
	}
	return sum
}

// plus returns v + scale·w.
func (v vector) plus(scale float64, w vector) vector {
	for i := range v {
		v[i] += scale * w[i]
	}
	return v
}

type point struct {
	x     vector
	label float64 // 0 or 1
}

func sigmoid(z float64) float64 { return 1 / (1 + math.Exp(-z)) }

// truth is the weights from which the labels are drawn.
var truth = vector{1.5, -1, 0.5, 0}

func madeUp(n int) (p point) {
	random := rand.New(rand.NewPCG(uint64(n), 1))
	for i := range p.x {
		p.x[i] = random.NormFloat64()
	}
	if random.Float64() < sigmoid(truth.dot(p.x)) {
		p.label = 1
	}
	return p
}

func run(ctx context.Context, rc *rdd.Context, out io.Writer, set cli.Settings) error {
	count, countErr := set.Count("points", 50_000)
	iterations, err := set.Count("iterations", 40)
	if err := cmp.Or(countErr, err); err != nil {
		return err
	}
	points := rdd.Map(rdd.Range(rc, 0, count, 0), madeUp).Persist(rdd.MemoryThenDisk)

	const rate = 4
	var weights vector
	for range iterations {
		gradient, err := rdd.Aggregate(ctx, points, vector{},
			func(sum vector, p point) vector { return sum.plus(sigmoid(weights.dot(p.x))-p.label, p.x) },
			func(a, b vector) vector { return a.plus(1, b) })
		if err != nil {
			return err
		}
		weights = weights.plus(-rate/float64(count), gradient)
	}
	_, err = fmt.Fprintf(out, "weights %.3f\n", weights)
	return err
}
