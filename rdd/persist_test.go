package rdd_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/rddtest"
)

// tracked has partitions of 30,000 bytes, three of which fit in tinyMemory.
type tracked struct {
	*rdd.RDD[int]
	computed *atomic.Int64
}

func track(j *job, partitions int, level rdd.Level) tracked {
	computed := new(atomic.Int64)
	return tracked{counting(rdd.Range(j.rc, 0, 3750*partitions, partitions), computed).Persist(level), computed}
}

// scan returns how many partitions it had to compute.
func (r tracked) scan(j *job) int {
	same(must(rdd.Count(j.ctx, rdd.Coalesce(r.RDD, 1))), 3750*r.Partitions())
	return int(r.computed.Swap(0) / 3750)
}

func TestWhatDoesNotFitIsComputedAgainOrReadFromDisk(t *testing.T) {
	for level, again := range map[rdd.Level]int{rdd.InMemory: 2, rdd.Encoded: 2, rdd.OnDisk: 0, rdd.MemoryThenDisk: 0} {
		run(t, &rddtest.Cluster{Memory: tinyMemory}, func(j *job) {
			r := track(j, 5, level)
			same([]int{r.scan(j), r.scan(j), r.scan(j)}, []int{5, again, again})
			same(j.rc.Memory().Reserved() == 0, level == rdd.OnDisk)
			r.Unpersist()
			same([]int{r.scan(j), int(j.rc.Memory().Reserved())}, []int{5, 0})
		})
	}
}

func TestEvictionIsByPriorityAndThenByUse(t *testing.T) {
	run(t, &rddtest.Cluster{Memory: tinyMemory}, func(j *job) {
		dear, a, b, c := track(j, 1, rdd.InMemory), track(j, 1, rdd.InMemory), track(j, 1, rdd.InMemory), track(j, 1, rdd.InMemory)
		dear.Prioritize(1)
		same([]int{dear.scan(j), a.scan(j), b.scan(j), a.scan(j), c.scan(j)}, []int{1, 1, 1, 0, 1})
		same([]int{a.scan(j), c.scan(j), dear.scan(j), b.scan(j)}, []int{0, 0, 0, 1})
		spilling := track(j, 2, rdd.MemoryThenDisk)
		same([]int{spilling.scan(j), a.scan(j), b.scan(j), spilling.scan(j), dear.scan(j)}, []int{2, 1, 1, 0, 0})
	})
}

func TestReplicasSurviveOneLossAfterAnother(t *testing.T) {
	c := &rddtest.Cluster{Workers: 3}
	var computed atomic.Int64
	run(t, c, func(j *job) {
		r := counting(rdd.Range(j.rc, 0, 60, 6), &computed).Persist(rdd.Encoded | rdd.Replicated)
		for range 3 {
			same(must(rdd.Fold(j.ctx, r, 0, sum)), 1770)
			replace(j, c, 0)
		}
	})
	if computed.Load() != 60 {
		t.Errorf("%d rows were computed", computed.Load())
	}
}

func TestCachedPartitionsAreFetchedFromOtherWorkers(t *testing.T) {
	var computed atomic.Int64
	run(t, &rddtest.Cluster{Workers: 2}, func(j *job) {
		r := counting(rdd.Range(j.rc, 0, 200_000, 2), &computed).Persist(rdd.InMemory)
		same(must(rdd.Fold(j.ctx, r, 0, sum)), must(rdd.Fold(j.ctx, rdd.Coalesce(r, 1), 0, sum)))
	})
	if computed.Load() != 200_000 {
		t.Errorf("%d rows were computed", computed.Load())
	}
}

func TestWhatIsUnreachableIsFreed(t *testing.T) {
	folder := t.TempDir()
	run(t, &rddtest.Cluster{Memory: tinyMemory, Checkpoints: folder}, func(j *job) {
		m := j.rc.Memory()
		held := func() []bool {
			return []bool{m.Reserved() > 0, m.Output().Used() > 0, len(must(filepath.Glob(must(m.Folder())+"/[0-9]*"))) > 0, len(must(os.ReadDir(folder))) > 0}
		}
		func() {
			shuffled := rdd.Repartition(rdd.Range(j.rc, 0, 20_000, 2), 8)
			r := rdd.Filter(shuffled, func(int) bool { return true }).Checkpoint()
			rows(j, r)
			check(j.rc.AwaitCheckpoints(j.ctx))
			rows(j, r)
			same(held(), []bool{true, true, true, true})
			runtime.KeepAlive(r)
			runtime.KeepAlive(shuffled)
		}()
		for h := held(); h[0] || h[1] || h[2] || h[3]; h = held() {
			runtime.GC() // the test's time limit ends this if they never are
		}
	})
}

func TestCheckpointCutsTheLineage(t *testing.T) {
	c := &rddtest.Cluster{Workers: 2, Checkpoints: t.TempDir()}
	var computed atomic.Int64
	run(t, c, func(j *job) {
		r := rdd.ReduceByKey(counting(modulo(j, 1000, 10, 4), &computed), sum).Checkpoint()
		want := rows(j, r)
		check(j.rc.AwaitCheckpoints(j.ctx))
		same(strings.Count(r.Lineage(), "\n"), 1)
		replace(j, c, 0)
		replace(j, c, 0)
		same(rows(j, rdd.ReduceByKey(r, sum)), want)

		r.Unpersist()
		onDriver(j, func() bool { return os.Truncate(must(filepath.Glob(c.Checkpoints + "/*"))[0], 20) == nil })
		mentions(errorOf(rdd.Collect(j.ctx, r)), "is damaged", c.Checkpoints)
	})
	if left := must(os.ReadDir(c.Checkpoints)); computed.Load() != 1000 || len(left) > 0 {
		t.Errorf("%d rows were computed, and %v are left", computed.Load(), left)
	}
}

func TestCheckpointThatFailsKeepsTheLineage(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	check(os.WriteFile(file, nil, 0o600))
	run(t, &rddtest.Cluster{Checkpoints: file}, func(j *job) {
		r := modulo(j, 9, 9, 2).Checkpoint()
		rows(j, r)
		mentions(j.rc.AwaitCheckpoints(j.ctx), "checkpointing map", file)
		same(strings.Count(r.Lineage(), "\n"), 2)
	})
}

func TestAutomaticCheckpointsTakeTheSmallestThatWillDo(t *testing.T) {
	everywhere(t, 0, func(j *job) {
		cut := func(r *rdd.RDD[int]) bool { return strings.Count(r.Lineage(), "\n") == 1 }
		large := rdd.Map(rdd.Range(j.rc, 0, 10_000, 2), func(n int) int { return n }).Persist(rdd.InMemory)
		small := rdd.Filter(large, func(n int) bool { return n < 10 }).Persist(rdd.InMemory)
		for _, target := range []time.Duration{time.Hour, time.Nanosecond} {
			j.rc.CheckpointWithin(target)
			same(len(rows(j, small.In(j.rc))), 10)
			check(j.rc.AwaitCheckpoints(j.ctx))
			same([]bool{cut(large), cut(small)}, []bool{false, target == time.Nanosecond})
		}
	})
}
