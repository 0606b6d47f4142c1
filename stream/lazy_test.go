package stream_test

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

func TestDamageThatABatchComesUponIsPassedAtTheNextStart(t *testing.T) {
	for _, workers := range []int{0, 2} {
		r := newRig(t, 1, 0)
		r.options.History, r.latest, r.cluster.Partitions, r.cluster.Workers = time.Hour, true, 1, workers
		var records []string
		var want []sum
		for i := range 500 {
			records, want = append(records, at(1, fmt.Sprint(i), 1)), append(want, sum{0, fmt.Sprint(i), 3})
		}
		r.feed(records...)
		r.now = r.now.Add(time.Minute)
		r.feed(records...)
		newest := r.options.Checkpoint.Path("state/" + slices.Max(r.files("state")))
		contents, err := os.ReadFile(newest)
		if err != nil {
			t.Fatal(err)
		}
		contents[5] ^= 1 // in the first block
		if err := os.WriteFile(newest, contents, 0o600); err != nil {
			t.Fatal(err)
		}

		r.cluster.Memory = 16 << 10 // too little to read the state at the start
		r.topic.Append(0, records...)
		r.fails("damaged")
		r.feed()
		r.want(want...)
	}
}
