package main

import (
	"fmt"
	"slices"
	"testing"

	"github.com/streamd/streamd/rdd/rddtest"
)

func TestAgreesWithBellmanFord(t *testing.T) {
	const towns, far = 5000, 1 << 40
	distances := slices.Repeat([]int{far}, towns)
	distances[0] = 0
	for before := []int(nil); !slices.Equal(before, distances); {
		before = slices.Clone(distances)
		for n := range 2 * towns {
			r := madeUp(n, towns)
			distances[r.a], distances[r.b] = min(distances[r.a], distances[r.b]+r.length), min(distances[r.b], distances[r.a]+r.length)
		}
	}
	total, want := 0, ""
	for _, d := range distances {
		total += d
	}
	for range 5 {
		farthest := slices.Index(distances, slices.Max(distances))
		want += fmt.Sprintf("town %d is %d away\n", farthest, distances[farthest])
		distances[farthest] = 0
	}
	if got := rddtest.Output(t, run, nil); got != want+fmt.Sprintf("the distances add up to %d\n", total) {
		t.Errorf("got\n%swant\n%sand %d", got, want, total)
	}
}
