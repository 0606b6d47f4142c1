package rdd_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/rddtest"
	"github.com/streamd/streamd/shuffle"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// everywhere runs a test locally and on workers.
func everywhere(t *testing.T, test func(*testing.T, *rddtest.Cluster)) {
	for _, workers := range []int{0, 2} {
		t.Run(fmt.Sprint(workers, " workers"), func(t *testing.T) { test(t, &rddtest.Cluster{Workers: workers, Partitions: 2}) })
	}
}

// expect collects r, and on the driver compares its rows.
func expect(ctx context.Context, r *rdd.RDD[int], want ...int) error {
	got, err := rdd.Collect(ctx, r)
	if err == nil && !slices.Equal(got, want) {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return err
}

func mustRun(t *testing.T, c *rddtest.Cluster, job rddtest.Job) {
	t.Helper()
	if err := c.Run(t.Context(), job); err != nil {
		t.Fatal(err)
	}
}

func mustFail(t *testing.T, c *rddtest.Cluster, job rddtest.Job, words ...string) {
	t.Helper()
	err := c.Run(t.Context(), job)
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("got error %v, want one with %q", err, word)
		}
	}
}

// byParity shuffles small numbers into the even and the odd.
func byParity(r *rdd.RDD[int]) *rdd.RDD[int] {
	return rdd.Map(rdd.Shuffle(r, "by parity", 2, func(_ *rdd.Task, in rdd.Partition[int], out *shuffle.Output) error {
		return in.Each(func(n int) error {
			out.Add(n%2, []byte{byte(n)})
			return nil
		})
	}), func(frame []byte) int { return int(frame[0]) })
}

func TestShuffleKeepsTheOrderOfMapTasks(t *testing.T) {
	everywhere(t, func(t *testing.T, c *rddtest.Cluster) {
		mustRun(t, c, func(ctx context.Context, rc *rdd.Context) error {
			both := rdd.Union(rdd.FromSlice(rc, []int{9, 8, 7, 6}, 3), rdd.FromSlice(rc, []int{5, 4, 3}, 5))
			return expect(ctx, byParity(rdd.Filter(both, func(n int) bool { return n != 7 })), 8, 6, 4, 9, 5, 3)
		})
	})
}

func TestDriverLoopsOverActionResults(t *testing.T) {
	everywhere(t, func(t *testing.T, c *rddtest.Cluster) {
		var calls atomic.Int64
		mustRun(t, c, func(ctx context.Context, rc *rdd.Context) error {
			step, err := rdd.Outside(rc, func() (int, error) { return int(calls.Add(1)), nil })
			for base := rdd.FromSlice(rc, []int{1, 2}, 2); err == nil && step < 20; {
				var rows []int
				if rows, err = rdd.Collect(ctx, rdd.Map(base, func(n int) int { return n * step })); err == nil {
					step = rows[0] + rows[1]
				}
			}
			return errors.Join(err, expect(ctx, rdd.FromSlice(rc, []int{step}, 1), 27))
		})
	})
}

func TestOnlyWhatWasLostIsComputedAgain(t *testing.T) {
	c := &rddtest.Cluster{Workers: 2}
	var mapped, reduced atomic.Int64
	count := func(calls *atomic.Int64) func(int) int { return func(n int) int { calls.Add(1); return n } }
	mustRun(t, c, func(ctx context.Context, rc *rdd.Context) error {
		input := rdd.Map(rdd.FromSlice(rc, []int{1, 2, 3, 4}, 4), count(&mapped)).Persist(rdd.InMemory)
		kept := rdd.Map(byParity(input), count(&reduced)).Persist(rdd.InMemory)
		err := errors.Join(expect(ctx, kept, 2, 4, 1, 3), expect(ctx, kept, 2, 4, 1, 3))
		_, lost := rdd.Outside(rc, func() (string, error) { return c.Lose(0), nil })
		return errors.Join(err, lost, expect(ctx, kept, 2, 4, 1, 3))
	})
	if mapped.Load() != 4+2 || reduced.Load() != 4+2 {
		t.Errorf("%d rows were mapped and %d reduced", mapped.Load(), reduced.Load())
	}
}

func TestLateWorkerCatchesUp(t *testing.T) {
	c := &rddtest.Cluster{Workers: 1}
	mustRun(t, c, func(ctx context.Context, rc *rdd.Context) error {
		first, err := rdd.Collect(ctx, rdd.FromSlice(rc, []int{1, 2}, 2))
		_, replaced := rdd.Outside(rc, func() (string, error) { return c.Lose(0) + c.Add(), nil })
		return errors.Join(err, replaced, expect(ctx, rdd.FromSlice(rc, first, 2), 1, 2))
	})
}

func TestRecomputationThatDiffersIsAnError(t *testing.T) {
	c := &rddtest.Cluster{Workers: 1}
	mustFail(t, c, func(ctx context.Context, rc *rdd.Context) error {
		added := 0
		shuffled := byParity(rdd.Map(rdd.FromSlice(rc, []int{1, 2}, 1), func(n int) int { return n + added }))
		err := expect(ctx, shuffled, 2, 1)
		added = 10
		_, replaced := rdd.Outside(rc, func() (string, error) { return c.Lose(0) + c.Add(), nil })
		return errors.Join(err, replaced, expect(ctx, shuffled, 2, 1))
	}, "came out differently", "by parity at rdd_test.go:")
}

func TestGraphThatDiffersIsAnError(t *testing.T) {
	mustFail(t, &rddtest.Cluster{Workers: 1}, func(ctx context.Context, rc *rdd.Context) error {
		r := rdd.FromSlice(rc, []int{1}, 1)
		if rc.Driver() != nil {
			return expect(ctx, rdd.Map(r, func(n int) int { return n }), 1)
		}
		return expect(ctx, rdd.Filter(r, func(int) bool { return false }), 1)
	}, "differs from the driver's", "filter at rdd_test.go:")
}

func TestWorkerThatEndsEarlyIsAnError(t *testing.T) {
	mustFail(t, &rddtest.Cluster{Workers: 1}, func(ctx context.Context, rc *rdd.Context) error {
		if rc.Driver() == nil {
			return os.ErrNotExist
		}
		return expect(ctx, rdd.FromSlice(rc, []int{1}, 1), 1)
	}, "ended early on worker", os.ErrNotExist.Error())
}

func TestPanicNamesItsLine(t *testing.T) {
	everywhere(t, func(t *testing.T, c *rddtest.Cluster) {
		mustFail(t, c, func(ctx context.Context, rc *rdd.Context) error {
			return expect(ctx, rdd.Map(rdd.FromSlice(rc, []int{0}, 1), func(n int) int { return 1 / n }))
		}, "rdd_test.go:", "divide by zero")
	})
}

type passing struct{ error }

func (passing) Retryable() bool { return true }

func TestOnlyPassingFailuresAreRetried(t *testing.T) {
	everywhere(t, func(t *testing.T, c *rddtest.Cluster) {
		failing := func(failure error) rddtest.Job {
			var attempts atomic.Int64
			return func(ctx context.Context, rc *rdd.Context) error {
				return expect(ctx, rdd.New(rc, "flaky", 1, func(_ *rdd.Task, _ int, emit rdd.Emit[int]) error {
					if attempts.Add(1) == 1 {
						return failure
					}
					return emit.One(7)
				}), 7)
			}
		}
		mustRun(t, c, failing(passing{os.ErrClosed}))
		mustFail(t, c, failing(os.ErrClosed), os.ErrClosed.Error())
	})
}

func TestTaskThatKeepsKillingWorkersEndsTheJob(t *testing.T) {
	c := &rddtest.Cluster{Workers: 1}
	mustFail(t, c, func(ctx context.Context, rc *rdd.Context) error {
		return expect(ctx, rdd.Map(rdd.FromSlice(rc, []int{1}, 1), func(n int) int {
			c.Add()
			c.Lose(0)
			return n
		}), 1)
	}, "workers died while running partition 0")
}

func TestCancellingEndsTheTasks(t *testing.T) {
	everywhere(t, func(t *testing.T, c *rddtest.Cluster) {
		running, cancel := context.WithCancel(t.Context())
		defer cancel()
		mustFail(t, c, func(_ context.Context, rc *rdd.Context) error {
			return expect(running, rdd.New(rc, "endless", 1, func(task *rdd.Task, _ int, _ rdd.Emit[int]) error {
				cancel()
				<-task.Context().Done()
				return task.Context().Err()
			}))
		}, context.Canceled.Error())
	})
}

func TestTypeThatCannotBeEncodedFailsLocallyToo(t *testing.T) {
	_, err := rdd.Collect(t.Context(), rdd.FromSlice(rdd.Local(), []chan int{nil}, 1))
	if err == nil || !strings.Contains(err.Error(), "chan int") {
		t.Errorf("got %v", err)
	}
}
