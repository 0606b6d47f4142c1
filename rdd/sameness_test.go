package rdd_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/rddtest"
)

// here returns the caller's file and line, as errors give them.
func here() string {
	_, _, line, _ := runtime.Caller(1)
	return fmt.Sprint("sameness_test.go:", line)
}

// inMapOrder returns the numbers up to n, in an order that differs from process to process.
func inMapOrder(n int) []int {
	set := map[int]bool{}
	for i := range n {
		set[i] = true
	}
	return slices.Collect(maps.Keys(set))
}

func TestFromSliceHasTheDriversRows(t *testing.T) {
	everywhere(t, 0, func(j *job) {
		keys := inMapOrder(100)
		want := onDriver(j, func() []int { return slices.Clone(keys) })
		r := rdd.FromSlice(j.rc, keys, 8)
		clear(keys)
		same(must(rdd.Reduce(j.ctx, r, sum)), 4950)
		same(rows(j, r), want)

		type ring struct{ next *ring }
		cyclic := &ring{}
		cyclic.next = cyclic
		same(must(rdd.Count(j.ctx, rdd.FromSlice(j.rc, []*ring{cyclic}, 2))), 1)
		same(must(rdd.Count(j.ctx, rdd.FromSlice(j.rc, []any{1, "a"}, 2))), 2)
	})
}

type shifted struct{ by int }

func (shifted) Partitions() int         { return 2 }
func (s shifted) Partition(key int) int { return (key + s.by) % 2 }

func TestValuesThatDifferBetweenProcessesAreAnError(t *testing.T) {
	differing := func(j *job) {
		ids := map[int]int{}
		for id, n := range inMapOrder(100) {
			ids[n] = id
		}
		weight, start, random := rand.Float64(), time.Now(), rand.IntN(1<<40)
		numbers, pairs := rdd.Range(j.rc, 0, 100, 4), modulo(j, 100, 10, 4)
		count := func(r *rdd.RDD[int]) error { return errorOf(rdd.Count(j.ctx, r)) }
		const differs = "differs between the driver and a worker"

		mentions(count(rdd.Map(numbers, func(n int) int { return ids[n] })), differs, "map at "+here(), "map[int]int")
		mentions(count(rdd.Filter(numbers, func(n int) bool { return start.Nanosecond() > n })), differs, here(), "time.Time")
		mentions(errorOf(rdd.Aggregate(j.ctx, numbers, 0, func(s, n int) int { return s + int(weight*float64(n)) }, sum)), differs, here(), "float64")
		mentions(count(rdd.FlatMap(numbers, func(_ int, emit func(int)) { emit(random) })), differs, here())
		mentions(count(rdd.MapPartitions(numbers, func(_ *rdd.Task, _ rdd.Partition[int], emit rdd.Emit[int]) error { return emit.One(random) })), differs, here())
		mentions(count(rdd.New(j.rc, "own", 2, func(_ *rdd.Task, _ int, emit rdd.Emit[int]) error { return emit.One(random) })), differs, here())
		mentions(count(rdd.Values(rdd.MapValues(pairs, func(int) int { return random }))), differs, here())
		mentions(count(rdd.Values(rdd.ReduceByKey(pairs, func(a, b int) int { return (a + b) % random }))), differs, here())
		mentions(count(rdd.Values(rdd.PartitionBy(pairs, shifted{random}))), differs, here())
		mentions(count(rdd.Sample(numbers, 0.5, uint64(random))), differs, here())
		mentions(count(rdd.Range(j.rc, random, random+10, 2)), differs, here())
		mentions(errorOf(rdd.Count(j.ctx, rdd.FromSlice(j.rc, []any{random}, 1))), differs, here())
		mentions(errorOf(rdd.Fold(j.ctx, numbers, random, sum)), differs, here())
		mentions(errorOf(rdd.Reduce(j.ctx, numbers, func(int, int) int { return random })), differs, here())
		mentions(errorOf(rdd.Lookup(j.ctx, pairs, random)), differs, here())
		mentions(errorOf(rdd.TakeSample(j.ctx, numbers, 3, uint64(random))), differs, here())
		mentions(errorOf(rdd.SortBy(j.ctx, numbers, func(n int) int { return ids[n] }, 2)), differs, here())
		mentions(rdd.Foreach(j.ctx, numbers, func(*rdd.Task, int) error { return errorOf(strconv.Atoi(strconv.Itoa(random))) }), differs, here())
		outer, line := rdd.Map(numbers, func(int) int { return random }), here()
		mentions(rdd.Concurrently(j.rc, func(rc *rdd.Context) error { return count(outer.In(rc)) }), differs, line)

		agreed := must(rdd.Broadcast(j.rc, ids))
		same(must(rdd.Reduce(j.ctx, rdd.Map(numbers, func(n int) int { return agreed[n] }), sum)), 4950)
	}
	t.Run("workers", func(t *testing.T) { run(t, &rddtest.Cluster{Workers: 2}, differing) })
	t.Run("processes", func(t *testing.T) { onProcesses(t, 0, differing) })
}

func TestAVariableThatChangesAfterAnRDDIsDefinedIsAnError(t *testing.T) {
	everywhere(t, 0, func(j *job) {
		const changed = "has changed since the operator was defined"
		numbers, factor, table := rdd.Range(j.rc, 1, 3, 2), 2, map[int]int{1: 1}
		scaled, line := rdd.Map(numbers, func(n int) int { return n * factor }), here()
		unused := rdd.Map(numbers, func(n int) int { return n * factor })
		cached := rdd.Map(numbers, func(n int) int { return n * factor }).Persist(rdd.InMemory)
		same(rows(j, scaled), []int{2, 4})
		same(rows(j, cached), []int{2, 4})
		factor = 3
		mentions(errorOf(rdd.Collect(j.ctx, scaled)), changed, line)
		mentions(errorOf(rdd.Collect(j.ctx, rdd.Repartition(unused, 2))), changed)

		// Rows that are stored do not change, and a new RDD takes the new value.
		same(rows(j, rdd.Map(cached, func(n int) int { return n * factor })), []int{6, 12})
		cached.Unpersist()
		mentions(errorOf(rdd.Collect(j.ctx, cached)), changed)

		found := rdd.Map(numbers, func(n int) int { return table[n] })
		table[2] = 2
		mentions(errorOf(rdd.Collect(j.ctx, found)), changed, "map[int]int")
	})
}

func TestFunctionsWithSideEffectsRaiseNoAlarmAndRunOnce(t *testing.T) {
	everywhere(t, 0, func(j *job) {
		var (
			calls  int64
			mu     sync.Mutex
			cache  = map[int]int{}
			out    = io.Discard
			log    = slog.New(slog.DiscardHandler).With("pid", os.Getpid())
			tally  = rdd.NewCounter(j.rc)
			byPart = make([]int, 4)
		)
		if j.rc.Driver() != nil {
			out = os.Stdout
		}
		for round := 1; round <= 3; round++ {
			counted := rdd.Map(rdd.Range(j.rc, 0, 100, 4), func(n int) int {
				atomic.AddInt64(&calls, 1)
				log.DebugContext(j.ctx, "a row")
				fmt.Fprint(out, "")
				return n
			})
			remembered := rdd.Map(counted, func(n int) int {
				mu.Lock()
				defer mu.Unlock()
				cache[n]++
				return n
			})
			same(must(rdd.Count(j.ctx, counted)), 100)
			check(rdd.Foreach(j.ctx, remembered, func(t *rdd.Task, _ int) error {
				byPart[t.Partition()]++
				tally.Add(t, 1)
				return nil
			}))
			same(must(tally.Value()), 100*round)
			if driver := j.rc.Driver(); driver != nil && driver.Local() {
				same(calls, 200)
			}
			calls = 0
		}
	})
}

var errQuota, errOther = errors.New("over quota"), errors.New("another error")

type statusError struct{ code int }

func (e statusError) Error() string { return fmt.Sprint("status ", e.code) }

func TestErrorsKeepTheirIdentityInEveryProcess(t *testing.T) {
	fail := func() error {
		_, missing := os.Stat("no such file")
		return fmt.Errorf("loading: %w", errors.Join(errQuota, missing, statusError{429}))
	}
	everywhere(t, 0, func(j *job) {
		numbers := rdd.Range(j.rc, 0, 4, 2)
		for _, err := range []error{
			errorOf(rdd.Outside(j.rc, func() (int, error) { return 0, fail() })),
			rdd.Foreach(j.ctx, numbers, func(*rdd.Task, int) error { return fail() }),
			errorOf(rdd.Count(j.ctx, rdd.Map(numbers, func(int) int { panic(fail()) }))),
			rdd.Concurrently(j.rc, func(*rdd.Context) error { return fail() }),
		} {
			same([]bool{errors.Is(err, errQuota), errors.Is(err, fs.ErrNotExist), errors.Is(err, errOther), errors.Is(err, fs.ErrExist)}, []bool{true, true, false, false})
			status, _ := errors.AsType[statusError](err)
			same(status.code, 429)
			path, _ := errors.AsType[*fs.PathError](err)
			same(path.Error(), "stat no such file: no such file or directory")
		}
		same(must(rdd.Count(j.ctx, numbers)), 4) // which fails if a worker has left the job at a check above
	})
}

func TestAnActionInsideATaskIsAnError(t *testing.T) {
	everywhere(t, 0, func(j *job) {
		const refused = "a task cannot run an action"
		numbers := rdd.Range(j.rc, 0, 16, 16)
		ignoring, line := rdd.Map(numbers, func(int) int { n, _ := rdd.Count(j.ctx, rdd.Repartition(numbers, 2)); return n }), here()
		mentions(errorOf(rdd.Collect(j.ctx, ignoring)), refused, line)
		mentions(rdd.Foreach(j.ctx, numbers, func(*rdd.Task, int) error { return errorOf(rdd.Broadcast(j.rc, 1)) }), refused)
		mentions(rdd.Foreach(j.ctx, numbers, func(*rdd.Task, int) error {
			result := make(chan error)
			go func() { result <- errorOf(rdd.Count(j.ctx, numbers)) }()
			return <-result
		}), refused)

		// A task may still run a job of its own.
		same(must(rdd.Reduce(j.ctx, rdd.Map(numbers, func(n int) int {
			own := rdd.Local()
			defer own.Close()
			return must(rdd.Count(j.ctx, rdd.Range(own, 0, n, 2)))
		}), sum)), 120)
	})
}

func TestReducingIntoTheLeftArgumentLeavesCachedRowsAlone(t *testing.T) {
	addInto := func(a, b []int) []int {
		a[0] += b[0]
		return a
	}
	everywhere(t, 0, func(j *job) {
		ones := rdd.Map(rdd.Range(j.rc, 0, 4, 2), func(int) rdd.Pair[int, []int] { return rdd.KV(0, []int{1}) }).Persist(rdd.InMemory)
		placed := rdd.PartitionBy(ones, rdd.ByHash[int](2)).Persist(rdd.InMemory)
		for range 3 {
			same(must(rdd.Reduce(j.ctx, rdd.Values(ones), addInto)), []int{4})
			same(rows(j, rdd.Values(rdd.ReduceByKey(ones, addInto))), [][]int{{4}})
			same(rows(j, rdd.Values(rdd.ReduceByKey(placed, addInto))), [][]int{{4}})
		}
	})
}
