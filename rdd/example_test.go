package rdd_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/rddtest"
	"github.com/streamd/streamd/scheduler"
)

func Example() {
	rc := rdd.Local()
	defer rc.Close()
	words := rdd.FlatMap(rdd.FromSlice(rc, []string{"to be or", "not to be"}, 0), func(line string, emit func(rdd.Pair[string, int])) {
		for word := range strings.FieldsSeq(line) {
			emit(rdd.KV(word, 1))
		}
	})
	sorted, err := rdd.SortByKey(context.Background(), rdd.ReduceByKey(words, func(a, b int) int { return a + b }), 0)
	if err == nil {
		fmt.Println(rdd.Collect(context.Background(), sorted))
	}
	// Output: [{be 2} {not 1} {or 1} {to 2}] <nil>
}

func TestUsersRDDRunsOnItsPreferredHosts(t *testing.T) {
	run(t, &rddtest.Cluster{Workers: 3}, func(j *job) {
		hosts, ran := []string{"worker 3", "worker 3", "worker 2"}, make([]string, 3)
		shards := rdd.New(j.rc, "shards", 3, func(_ *rdd.Task, p int, emit rdd.Emit[int]) error { return emit.One(p) }).
			Prefer(func(p int) []string { return hosts[p : p+1] })
		j.rc.Observe(func(o scheduler.Outcome) {
			for _, run := range o.Runs {
				ran[run.Partition] = run.Worker
			}
		})
		same(rows(j, rdd.Map(shards, func(p int) int { return -p })), []int{0, -1, -2})
		same(onDriver(j, func() []string { return ran }), hosts)
	})
}
