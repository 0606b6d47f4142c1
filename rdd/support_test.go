package rdd_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/rddtest"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/scheduler/cluster"
)

func TestMain(m *testing.M) {
	// Idle connections to a test's S3 server outlive it.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"))
}

type pair = rdd.Pair[int, int]

// tinyMemory makes an operator spill after a few hundred rows.
const tinyMemory = 256 << 10

// everywhere runs a job in one process, on workers within it, and on worker processes.
func everywhere(t *testing.T, memory int64, job func(j *job)) {
	for _, workers := range []int{0, 2} {
		t.Run(fmt.Sprint(workers, " workers"), func(t *testing.T) { run(t, &rddtest.Cluster{Workers: workers, Memory: memory}, job) })
	}
	t.Run("processes", func(t *testing.T) { onProcesses(t, memory, job) })
}

// job is what a test's job function has. Its checks are made in every process.
type job struct {
	ctx context.Context
	rc  *rdd.Context
	t   testing.TB
}

// failure ends a job function.
type failure struct{ error }

func call(ctx context.Context, t testing.TB, rc *rdd.Context, f func(*job)) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			if failed, ok := cause.(failure); ok {
				err = failed
			} else {
				err = scheduler.Panicked(cause)
			}
		}
	}()
	f(&job{ctx, rc, t})
	return nil
}

func run(t *testing.T, c *rddtest.Cluster, f func(*job)) {
	t.Helper()
	c.Partitions, c.Checkpoints = cmp.Or(c.Partitions, 2), cmp.Or(c.Checkpoints, t.TempDir())
	if err := c.Run(t.Context(), func(ctx context.Context, rc *rdd.Context) error { return call(ctx, t, rc, f) }); err != nil {
		t.Fatal(err)
	}
}

// onProcesses starts this test again in two processes, in which it is a worker.
func onProcesses(t *testing.T, memory int64, f func(*job)) {
	if testing.Short() {
		t.Skip("it starts processes")
	}
	config := cluster.Config{Bind: "127.0.0.1:0", Memory: memory, Log: slog.New(slog.DiscardHandler)}
	if driver := os.Getenv("TEST_DRIVER"); driver != "" {
		ctx, stop := context.WithCancel(t.Context())
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			stop()
		}()
		config.Join = []string{driver}
		check(cluster.Work(ctx, config, 2, func(ctx context.Context, w *scheduler.Worker, _ []byte) error {
			return call(ctx, t, rdd.OnWorker(w, 2), f)
		}))
		return
	}
	tasks := scheduler.New()
	rc := rdd.OnDriver(tasks, 2, rdd.WithCheckpoints(t.TempDir()))
	defer rc.Close()
	node := must(cluster.Join(config))
	defer node.Close()
	driver := node.Drive(tasks, nil)
	for range 2 {
		worker := exec.Command(must(os.Executable()), "-test.run=^"+strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^")+"$")
		worker.Env, worker.Stderr = append(os.Environ(), "TEST_DRIVER="+node.Address()), os.Stderr
		lifeline := must(worker.StdinPipe())
		check(worker.Start())
		t.Cleanup(func() { _, _ = lifeline.Close(), worker.Wait() })
	}
	defer driver.Close()
	check(driver.Await(t.Context(), 2))
	if err := call(t.Context(), t, rc, f); err != nil {
		t.Fatal(err)
	}
}

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func same[T any](got, want T) {
	if reflect.DeepEqual(got, want) {
		return // sooner than Diff would
	}
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateNaNs()); diff != "" {
		panic(fmt.Sprintf("-want +got:\n%.2000s", diff))
	}
}

func mentions(err error, words ...string) {
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			panic(fmt.Sprintf("got the error %v, want one with %q", err, word))
		}
	}
}

func rows[T any](j *job, r *rdd.RDD[T]) []T { return must(rdd.Collect(j.ctx, r)) }

// onDriver is for what a test knows or does in the driver's process.
func onDriver[T any](j *job, f func() T) T {
	return must(rdd.Outside(j.rc, func() (T, error) { return f(), nil }))
}

// outcomeOf sums up the actions that f runs.
func outcomeOf(j *job, f func()) (tasks int, shuffled bool) {
	var sum scheduler.Outcome
	j.rc.Observe(func(o scheduler.Outcome) { sum.Tasks, sum.Shuffled = sum.Tasks+o.Tasks, sum.Shuffled+o.Shuffled })
	defer j.rc.Observe(nil)
	f()
	return onDriver(j, func() int { return sum.Tasks }), onDriver(j, func() bool { return sum.Shuffled > 0 })
}

func tasksOf(j *job, f func()) int {
	tasks, _ := outcomeOf(j, f)
	return tasks
}

// modulo has the numbers up to n, each under its remainder.
func modulo(j *job, n, keys, partitions int) *rdd.RDD[pair] {
	return rdd.Map(rdd.Range(j.rc, 0, n, partitions), func(i int) pair { return rdd.KV(i%keys, i) })
}

func sum(a, b int) int { return a + b }

func byKeyAndValue(a, b pair) int { return cmp.Or(a.Key-b.Key, a.Value-b.Value) }
