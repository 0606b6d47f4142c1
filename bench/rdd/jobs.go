package main

import (
	"bufio"
	"context"
	"errors"
	"math"
	"os"
	"strings"

	"github.com/streamd/streamd/rdd"
)

// A job returns a number that depends on all of its result. Jobs.java has the same ones.
type job struct {
	name, unit string
	size       int
	run        func(ctx context.Context, rc *rdd.Context, in input) (float64, error)
}

type input struct {
	size, partitions int
	text             string // a file with that many words
}

var jobs = []job{
	{"wordcount", "words", 20_000_000, wordCount},
	{"sort", "rows", 4_000_000, sortRows},
	{"logreg", "points", 2_000_000, logisticRegression},
	{"pagerank", "pages", 200_000, pageRank},
}

// random is the n-th output of SplitMix64.
func random(n int) uint64 {
	z := uint64(n+1) * 0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// uniform is from 0 up to 1.
func uniform(n int) float64 { return float64(random(n)>>11) / (1 << 53) }

func plus[T int | float64](a, b T) T { return a + b }

// writeText writes lines of ten words, drawn by Zipf's law from 200,000.
func writeText(path string, words int) error {
	vocabulary := make([]string, 200_000)
	for i := range vocabulary {
		letters := random(i)
		for range 2 + int(math.Log(float64(i+1))/3) + int(letters>>62) {
			vocabulary[i], letters = vocabulary[i]+string(rune('a'+letters%26)), letters/26
		}
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(f)
	for n := range words {
		_, _ = w.WriteString(vocabulary[int(math.Pow(float64(len(vocabulary)), uniform(n)))-1]) // Flush reports a failure
		_ = w.WriteByte("         \n"[n%10])
	}
	return errors.Join(w.Flush(), f.Close())
}

func wordCount(ctx context.Context, rc *rdd.Context, in input) (float64, error) {
	lines, err := rdd.TextFile(ctx, rc, in.text, in.partitions)
	if err != nil {
		return 0, err
	}
	words := rdd.FlatMap(lines, func(line string, emit func(rdd.Pair[string, int])) {
		for word := range strings.SplitSeq(line, " ") {
			emit(rdd.KV(word, 1))
		}
	})
	counts := rdd.ReduceByKey(words, plus[int], rdd.ByHash[string](in.partitions))
	return rdd.Fold(ctx, rdd.Map(counts, func(c rdd.Pair[string, int]) float64 { return math.Sqrt(float64(c.Value * len(c.Key))) }), 0, plus)
}

// stretch sums up some consecutive rows, with each value weighted by its place.
type stretch struct{ rows, sum, weighted int }

func sortRows(ctx context.Context, rc *rdd.Context, in input) (float64, error) {
	rows := rdd.Map(rdd.Range(rc, 0, in.size, in.partitions), func(n int) rdd.Pair[int64, int] { return rdd.KV(int64(random(n)), n) })
	sorted, err := rdd.SortByKey(ctx, rows, in.partitions)
	if err != nil {
		return 0, err
	}
	all, err := rdd.Aggregate(ctx, sorted, stretch{},
		func(s stretch, row rdd.Pair[int64, int]) stretch {
			return stretch{s.rows + 1, s.sum + row.Value, s.weighted + s.rows*row.Value}
		},
		func(a, b stretch) stretch {
			return stretch{a.rows + b.rows, a.sum + b.sum, a.weighted + b.weighted + a.rows*b.sum}
		})
	return float64(uint64(all.weighted) % 1_000_003), err
}

const dimensions, descents = 10, 20

type point struct {
	x     []float64
	label float64
}

func dot(a, b []float64) (sum float64) {
	for i, x := range a {
		sum += x * b[i]
	}
	return sum
}

func addTo(sum []float64, scale float64, v []float64) []float64 {
	for i, x := range v {
		sum[i] += scale * x
	}
	return sum
}

func logisticRegression(ctx context.Context, rc *rdd.Context, in input) (float64, error) {
	points := rdd.Map(rdd.Range(rc, 0, in.size, in.partitions), func(n int) point {
		p := point{make([]float64, dimensions), float64(n % 2)}
		for i := range p.x {
			p.x[i] = uniform(n*dimensions+i) - 0.6 + 0.2*p.label
		}
		return p
	}).Persist(rdd.InMemory)
	defer points.Unpersist()
	weights := make([]float64, dimensions)
	for range descents {
		gradient, err := rdd.Aggregate(ctx, points, make([]float64, dimensions),
			func(sum []float64, p point) []float64 {
				return addTo(sum, 1/(1+math.Exp(-dot(weights, p.x)))-p.label, p.x)
			},
			func(a, b []float64) []float64 { return addTo(a, 1, b) })
		if err != nil {
			return 0, err
		}
		addTo(weights, -1/float64(in.size), gradient)
	}
	return dot(weights, weights), nil
}

const linksPerPage, rankings = 8, 10

func pageRank(ctx context.Context, rc *rdd.Context, in input) (float64, error) {
	type rank = rdd.Pair[int, float64]
	by := rdd.ByHash[int](in.partitions)
	links := rdd.PartitionBy(rdd.Map(rdd.Range(rc, 0, in.size, in.partitions), func(page int) rdd.Pair[int, []int] {
		targets := make([]int, linksPerPage)
		targets[0] = (page + 1) % in.size
		for i := 1; i < linksPerPage; i++ {
			u := uniform(page*linksPerPage + i)
			targets[i] = int(u * u * float64(in.size))
		}
		return rdd.KV(page, targets)
	}), by).Persist(rdd.InMemory)
	defer links.Unpersist()
	ranks := rdd.MapValues(links, func([]int) float64 { return 1 })
	for range rankings {
		contributions := rdd.FlatMap(rdd.Join(links, ranks), func(page rdd.Pair[int, rdd.Joined[[]int, float64]], emit func(rank)) {
			share := page.Value.Right / float64(len(page.Value.Left))
			for _, target := range page.Value.Left {
				emit(rdd.KV(target, share))
			}
		})
		ranks = rdd.MapValues(rdd.ReduceByKey(contributions, plus[float64], by), func(sum float64) float64 { return 0.15 + 0.85*sum })
	}
	return rdd.Fold(ctx, rdd.Map(ranks, func(r rank) float64 { return r.Value * float64(r.Key%1000) }), 0, plus)
}
