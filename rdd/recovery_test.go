package rdd_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/rddtest"
	"github.com/streamd/streamd/shuffle"
)

// byParity shuffles small numbers into the even and the odd.
func byParity(r *rdd.RDD[int]) *rdd.RDD[int] {
	return rdd.Map(rdd.Shuffle(r, "by parity", 2, func(_ *rdd.Task, in rdd.Partition[int], out *shuffle.Output) error {
		return in.Each(func(n int) error {
			out.Add(n%2, []byte{byte(n)})
			return nil
		})
	}), func(frame []byte) int { return int(frame[0]) })
}

func counting[T any](r *rdd.RDD[T], calls *atomic.Int64) *rdd.RDD[T] {
	return rdd.Filter(r, func(T) bool { return calls.Add(1) > 0 })
}

func replace(j *job, c *rddtest.Cluster, n int) {
	onDriver(j, func() string { return c.Lose(n) + c.Add() })
}

func TestShuffleKeepsTheOrderOfMapTasks(t *testing.T) {
	everywhere(t, 0, func(j *job) {
		both := rdd.Union(rdd.FromSlice(j.rc, []int{9, 8, 7, 6}, 3), rdd.FromSlice(j.rc, []int{5, 4, 3}, 5))
		same(rows(j, byParity(rdd.Filter(both, func(n int) bool { return n != 7 }))), []int{8, 6, 4, 9, 5, 3})
	})
}

func TestDriverLoopsOverActionResults(t *testing.T) {
	everywhere(t, 0, func(j *job) {
		step := onDriver(j, func() int { return 1 })
		for base := rdd.FromSlice(j.rc, []int{1, 2}, 2); step < 20; {
			step = must(rdd.Reduce(j.ctx, rdd.Map(base, func(n int) int { return n * step }), sum))
		}
		same(step, 27)
	})
}

func TestOnlyWhatWasLostIsComputedAgain(t *testing.T) {
	for name, keep := range map[string]func(*rdd.RDD[int]) *rdd.RDD[int]{
		"pinned":    (*rdd.RDD[int]).Pin,
		"persisted": func(r *rdd.RDD[int]) *rdd.RDD[int] { return r.Persist(rdd.InMemory) },
	} {
		c := &rddtest.Cluster{Workers: 2}
		var mapped, reduced atomic.Int64
		run(t, c, func(j *job) {
			kept := keep(counting(byParity(keep(counting(rdd.Range(j.rc, 1, 5, 4), &mapped))), &reduced))
			same(rows(j, kept), []int{2, 4, 1, 3})
			same(rows(j, kept), []int{2, 4, 1, 3})
			onDriver(j, func() string { return c.Lose(0) })
			same(rows(j, kept), []int{2, 4, 1, 3})
		})
		if mapped.Load() != 4+2 || reduced.Load() != 4+2 {
			t.Errorf("%s: %d rows were mapped and %d reduced", name, mapped.Load(), reduced.Load())
		}
	}
}

func TestLateWorkerCatchesUp(t *testing.T) {
	c := &rddtest.Cluster{Workers: 1}
	run(t, c, func(j *job) {
		first := rows(j, rdd.FromSlice(j.rc, []int{1, 2}, 2))
		replace(j, c, 0)
		same(rows(j, rdd.FromSlice(j.rc, first, 2)), []int{1, 2})
	})
}

func TestRecomputationThatDiffersIsAnError(t *testing.T) {
	c := &rddtest.Cluster{Workers: 1}
	run(t, c, func(j *job) {
		added := 0
		shuffled := byParity(rdd.Map(rdd.Range(j.rc, 1, 3, 1), func(n int) int { return n + added }))
		same(rows(j, shuffled), []int{2, 1})
		added = 10
		replace(j, c, 0)
		mentions(errorOf(rdd.Collect(j.ctx, shuffled)), "came out differently", "by parity at recovery_test.go:")
	})
}

func TestLoopThatChangesACapturedVariableIsNeverWrong(t *testing.T) {
	var right, refused int
	rapid.Check(t, func(rt *rapid.T) {
		c := &rddtest.Cluster{Workers: 2, Memory: tinyMemory}
		frozen, shuffled, lossAfter := rapid.Bool().Draw(rt, "frozen"), rapid.Bool().Draw(rt, "shuffled"), rapid.IntRange(0, 3).Draw(rt, "loss")
		level, evict := rapid.SampledFrom(levels).Draw(rt, "level"), rapid.Bool().Draw(rt, "evict")
		run(t, c, func(j *job) {
			r, factor, want := rdd.Range(j.rc, 0, 10, 2), 1, 45
			for step := range 5 {
				factor++
				now := must(rdd.Broadcast(j.rc, factor))
				r, want = rdd.Map(r, func(n int) int {
					if frozen {
						return n * now
					}
					return n * factor
				}), want*factor
				if shuffled {
					r = rdd.Repartition(r, 2)
				} else {
					r.Persist(level)
				}
				got, err := rdd.Reduce(j.ctx, r, sum)
				if err != nil && !frozen {
					mentions(err, "came out differently", "recovery_test.go:")
					mentions(errorOf(rdd.Reduce(j.ctx, r, sum)), "came out differently")
					onDriver(j, func() int { refused++; return 0 })
					return
				}
				same(must(got, err), want)
				if step == lossAfter && evict {
					evictAll(j)
				} else if step == lossAfter {
					replace(j, c, step)
				}
			}
			onDriver(j, func() int { right++; return 0 })
		})
	})
	if right == 0 || refused == 0 {
		t.Errorf("%d runs were right and %d refused", right, refused)
	}
}

func TestGraphThatDiffersIsAnError(t *testing.T) {
	run(t, &rddtest.Cluster{Workers: 1}, func(j *job) {
		r := rdd.FromSlice(j.rc, []int{1}, 1)
		if j.rc.Driver() != nil {
			r = rdd.Map(r, func(n int) int { return n })
		} else {
			r = rdd.Filter(r, func(int) bool { return false })
		}
		mentions(errorOf(rdd.Collect(j.ctx, r)), "differs from the driver's", "filter at recovery_test.go:")
	})
}

func TestWorkerThatEndsEarlyIsAnError(t *testing.T) {
	run(t, &rddtest.Cluster{Workers: 1}, func(j *job) {
		if j.rc.Driver() == nil {
			check(os.ErrNotExist)
		}
		mentions(errorOf(rdd.Count(j.ctx, rdd.Range(j.rc, 0, 1, 1))), "ended early on worker", os.ErrNotExist.Error())
	})
}

func TestPanicNamesItsLine(t *testing.T) {
	everywhere(t, 0, func(j *job) {
		zero := rdd.FromSlice(j.rc, []int{0}, 1)
		mentions(errorOf(rdd.Collect(j.ctx, rdd.Map(zero, func(n int) int { return 1 / n }))), "recovery_test.go:", "divide by zero")
		mentions(errorOf(rdd.Collect(j.ctx, rdd.Map(zero, func(n int) string { return strings.Repeat("a", n-1) }))), "recovery_test.go:", "negative")
	})
}

type passing struct{ error }

func (passing) Retryable() bool { return true }

func TestOnlyPassingFailuresAreRetried(t *testing.T) {
	everywhere(t, 0, func(j *job) {
		failing := func(failure error) (int, error) {
			failed := false
			return rdd.First(j.ctx, rdd.New(j.rc, "flaky", 1, func(_ *rdd.Task, _ int, emit rdd.Emit[int]) error {
				if !failed {
					failed = true
					return failure
				}
				return emit.One(7)
			}))
		}
		same(must(failing(passing{os.ErrClosed})), 7)
		mentions(errorOf(failing(os.ErrClosed)), os.ErrClosed.Error())
	})
}

func TestTaskThatKeepsKillingWorkersEndsTheJob(t *testing.T) {
	c := &rddtest.Cluster{Workers: 1}
	run(t, c, func(j *job) {
		mentions(errorOf(rdd.Collect(j.ctx, rdd.Map(rdd.Range(j.rc, 0, 1, 1), func(int) string { return c.Add() + c.Lose(0) }))),
			"workers died while running partition 0")
	})
}

func TestCancellingEndsTheTasks(t *testing.T) {
	for workers := range 2 {
		running, cancel := context.WithCancel(t.Context())
		run(t, &rddtest.Cluster{Workers: workers}, func(j *job) {
			endless := rdd.Filter(rdd.Range(j.rc, 0, 1<<62, 2), func(int) bool { cancel(); return false })
			mentions(errorOf(rdd.Count(running, endless)), context.Canceled.Error())
			same(must(rdd.Count(j.ctx, rdd.Range(j.rc, 0, 9, 4))), 9)
		})
		cancel()
	}
}

func TestStragglerIsOvertaken(t *testing.T) {
	var attempts atomic.Int64
	run(t, &rddtest.Cluster{Workers: 2}, func(j *job) {
		counter := rdd.NewCounter(j.rc)
		slow := rdd.MapPartitionsWithIndex(rdd.Range(j.rc, 0, 4, 4), func(t *rdd.Task, p int, in rdd.Partition[int], emit rdd.Emit[int]) error {
			if counter.Add(t, 1); p == 1 && attempts.Add(1) == 1 {
				<-t.Context().Done()
			}
			return in(emit)
		})
		same(rows(j, byParity(slow)), []int{0, 2, 1, 3})
		same(must(counter.Value()), 4)
	})
}

func TestAccumulatorCountsARerunOnce(t *testing.T) {
	c := &rddtest.Cluster{Workers: 2}
	var computed atomic.Int64
	run(t, c, func(j *job) {
		total := rdd.NewCounter(j.rc)
		counted := rdd.MapPartitions(counting(rdd.Range(j.rc, 0, 100, 4), &computed), func(t *rdd.Task, in rdd.Partition[int], emit rdd.Emit[int]) error {
			return rdd.Expand(t, in, emit, func(n int, emit func(int)) {
				total.Add(t, n)
				emit(n)
			})
		}).Persist(rdd.InMemory)
		rows(j, byParity(counted))
		replace(j, c, 0)
		rows(j, counted)
		same(must(total.Value()), 4950)
	})
	if computed.Load() != 150 {
		t.Errorf("%d rows were computed", computed.Load())
	}
}

func TestDamagedSpillIsComputedAgain(t *testing.T) {
	everywhere(t, tinyMemory, func(j *job) {
		cached, shuffled := rdd.Range(j.rc, 0, 50_000, 2).Persist(rdd.OnDisk), rdd.Repartition(rdd.Range(j.rc, 0, 50_000, 2), 2)
		both := rdd.Union(cached, shuffled)
		want := rows(j, both)
		for _, name := range must(filepath.Glob(must(j.rc.Memory().Folder()) + "/[0-9]*")) {
			if err := os.WriteFile(name, []byte(fmt.Sprintf("%99999d", 0)), 0o600); !errors.Is(err, os.ErrNotExist) {
				check(err)
			}
		}
		same(rows(j, both), want)
	})
}
