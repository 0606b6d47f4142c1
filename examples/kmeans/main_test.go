package main

import (
	"fmt"
	"testing"

	"github.com/streamd/streamd/rdd/rddtest"
)

// The clusters are far apart, so each centre is the mean of the points that were drawn round it.
func TestFindsTheMeanOfEachCluster(t *testing.T) {
	var want string
	for cluster := range truth {
		var x, y float64
		for n := cluster; n < 40_000; n += len(truth) {
			x, y = x+madeUp(n).x, y+madeUp(n).y
		}
		want += fmt.Sprintf("%.4f %.4f\n", x/10_000, y/10_000)
	}
	if got := rddtest.Output(t, run, nil); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
