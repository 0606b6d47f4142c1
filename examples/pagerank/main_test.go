package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/rddtest"
)

func TestAgreesWithPowerIteration(t *testing.T) {
	const pages = 10_000
	var links []link
	degree, ranks := make([]float64, pages), slices.Repeat([]float64{1}, pages)
	for page := range pages {
		madeUp(page, pages, func(l link) { links, degree[page] = append(links, l), degree[page]+1 })
	}
	for range 20 {
		next := slices.Repeat([]float64{0.15}, pages)
		for _, l := range links {
			next[l.Value] += 0.85 * ranks[l.Key] / degree[l.Key]
		}
		ranks = next
	}
	var want string
	for range 10 {
		best := slices.Index(ranks, slices.Max(ranks))
		want += fmt.Sprintf("page %d has rank %.4f\n", best, ranks[best])
		ranks[best] = 0
	}
	if got := rddtest.Output(t, run, nil); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestLinksAreShuffledOnce(t *testing.T) {
	stages := pagerank(rdd.FromSlice(rdd.Local(), []link{}, 0), 5).Stages()
	if strings.Count(stages, "groupByKey\n") != 1 || strings.Count(stages, "reduceByKey\n") != 5 || strings.Count(stages, "\n") != 1+5+1 {
		t.Errorf("the stages are\n%s", stages)
	}
}
