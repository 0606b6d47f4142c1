package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/streamd/streamd/cli"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/sql"
)

// These differ from process to process.
var (
	weight  = rand.Float64()
	limit   = rand.Int()
	started = time.Now()
	ids     = numberedInMapOrder()
	// The linker keeps no descriptor of this one's type.
	model  = &struct{ layers []layer }{[]layer{{true, [2]bias{1, bias(rand.Int32())}}}}
	agreed = numberedInMapOrder()
)

type bias int32

type layer struct {
	used   bool
	biases [2]bias
}

// These do not, until tasks run.
var (
	squares = []int{0, 1, 4, 9}
	calls   int64
)

func numberedInMapOrder() map[int]int {
	numbered := map[int]int{}
	for n := range 100 {
		numbered[n] = 0
	}
	next := 0
	for n := range numbered {
		numbered[n] = next
		next++
	}
	return numbered
}

//go:noinline
func idOf(n int) int { return ids[n] }

func defineFunctions() {
	salt, step := rand.Int64N(1<<40), int64(len(squares))
	sql.Define("salted", func(n int64) (int64, error) { return n + salt, nil })
	sql.Define("weighted", func(n int64) (float64, error) { return float64(n) * weight, nil })
	sql.Define("stepped", func(n int64) (int64, error) { return n * step, nil })
}

// useGlobals prints a sum, or an error, for each of some functions that use package-level variables.
func useGlobals(ctx context.Context, rc *rdd.Context, out io.Writer, _ cli.Settings) (err error) {
	agreed, err = rdd.Broadcast(rc, agreed)
	counted := func(n int) int { return squares[n%4] * int(min(1, atomic.AddInt64(&calls, 1))) }
	for _, f := range []func(int) int{
		func(n int) int { return int(weight * float64(n)) },
		func(n int) int { return idOf(n) + 1 },
		func(int) int { return started.Nanosecond() },
		func(n int) int {
			if limit > 5 {
				return n
			}
			return 0
		},
		func(n int) int { return int(model.layers[0].biases[n%2]) },
		func(n int) int { return agreed[n] },
		counted,
		counted,
	} {
		sum, failure := rdd.Reduce(ctx, rdd.Map(rdd.Range(rc, 0, 100, 4), f), func(a, b int) int { return a + b })
		fmt.Fprintln(out, sum, failure)
	}
	return err
}
