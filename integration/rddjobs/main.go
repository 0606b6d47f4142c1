// Rddjobs has the batch jobs that the integration tests run.
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"syscall"

	"github.com/streamd/streamd/cli"
	"github.com/streamd/streamd/rdd"
)

func main() {
	defineFunctions()
	cli.Main(cli.Job{Name: "sort", Run: measured(sortRows)}, cli.Job{Name: "group", Run: measured(groupRows)}, cli.Job{Name: "crash", Run: crash},
		cli.Job{Name: "globals", Run: useGlobals})
}

// row has 100 bytes that do not compress, and its number.
type row = rdd.Pair[int, value]

type value struct {
	number int32
	noise  string
}

func rowOf(n, key int) row {
	noise, state := make([]byte, 88), uint64(n)
	for i := range noise {
		state = state*6364136223846793005 + 1442695040888963407
		noise[i] = byte(state >> 56)
	}
	return rdd.KV(key, value{int32(n), string(noise)})
}

// measured prints how many rows came out right, and the greatest resident size of any process.
func measured(job func(ctx context.Context, rc *rdd.Context, rows int) (int, error)) func(context.Context, *rdd.Context, io.Writer, cli.Settings) error {
	return func(ctx context.Context, rc *rdd.Context, out io.Writer, set cli.Settings) error {
		rows, err := set.Count("rows", 1000)
		if err != nil {
			return err
		}
		right, jobErr := job(ctx, rc, rows)
		peak, err := rdd.Reduce(ctx, rdd.Map(rdd.Range(rc, 0, 100, 100), func(int) int { return peakKiB() }), func(a, b int) int { return max(a, b) })
		fmt.Fprintln(out, right, max(peak, peakKiB())<<10)
		return cmp.Or(jobErr, err)
	}
}

func peakKiB() int {
	status, _ := os.ReadFile("/proc/self/status") // without it there is no match, and a panic
	peak, _ := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	return peak
}

// stretch is so many rows whose keys rise by one from the first.
type stretch struct{ first, rows int }

func (a stretch) then(b stretch) stretch {
	if a.rows == 0 || b.first != a.first+a.rows {
		return b
	}
	return stretch{a.first, a.rows + b.rows}
}

// sortRows sorts a permutation: 1,000,003 is a prime.
func sortRows(ctx context.Context, rc *rdd.Context, rows int) (int, error) {
	sorted, err := rdd.SortByKey(ctx, rdd.Map(rdd.Range(rc, 0, rows, 0), func(n int) row { return rowOf(n, n*1_000_003%rows) }), 0)
	if err != nil {
		return 0, err
	}
	all, err := rdd.Aggregate(ctx, sorted, stretch{}, func(s stretch, r row) stretch { return s.then(stretch{r.Key, 1}) }, stretch.then)
	return all.rows, err
}

// groupRows makes groups of ten rows that lie far apart.
func groupRows(ctx context.Context, rc *rdd.Context, rows int) (int, error) {
	groups := rdd.GroupByKey(rdd.Map(rdd.Range(rc, 0, rows, 0), func(n int) row { return rowOf(n, n%(rows/10)) }))
	return rdd.Aggregate(ctx, groups, 0, func(right int, g rdd.Pair[int, []value]) int {
		for i, v := range g.Value {
			if int(v.number) == g.Key+i*(rows/10) {
				right++
			}
		}
		return right
	}, func(a, b int) int { return a + b })
}

// crash sums a shuffle again and again. In the third round a task kills its own process: always,
// or only until the file named by the setting "once" exists.
func crash(ctx context.Context, rc *rdd.Context, out io.Writer, set cli.Settings) error {
	r := rdd.Range(rc, 0, 10_000, 4).Persist(rdd.OnDisk)
	for round := range 4 {
		r = rdd.Map(rdd.Repartition(r, 4), func(n int) int {
			if round == 2 && n == 500 && (set["once"] == "" || os.Mkdir(set["once"], 0o700) == nil) {
				_ = syscall.Kill(os.Getpid(), syscall.SIGKILL) // it does not return
			}
			return n + 1
		}).Persist(rdd.OnDisk)
		sum, err := rdd.Fold(ctx, r, 0, func(a, b int) int { return a + b })
		if err != nil {
			return err
		}
		fmt.Fprintln(out, sum)
	}
	return nil
}
