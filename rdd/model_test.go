package rdd_test

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/rddtest"
)

// modelled is an RDD with the rows that it should have, in any order.
type modelled struct {
	*rdd.RDD[pair]
	want []pair
}

func grouped(rows []pair) map[int][]int {
	groups := map[int][]int{}
	for _, row := range rows {
		groups[row.Key] = append(groups[row.Key], row.Value)
	}
	return groups
}

// digest stands for some values in any order.
func digest(values []int) (d int) {
	for _, v := range values {
		d += v*v%1009 + 1
	}
	return d
}

func perKey(a, b []pair, f func(left, right []int) []int) (rows []pair) {
	left, right := grouped(a), grouped(b)
	keys := maps.Clone(left)
	maps.Copy(keys, right)
	for key := range keys {
		for _, v := range f(left[key], right[key]) {
			rows = append(rows, rdd.KV(key, v))
		}
	}
	return rows
}

func joined(a, b []pair, keepLeft, keepRight bool) []pair {
	return perKey(a, b, func(left, right []int) (out []int) {
		if len(right) == 0 && keepLeft {
			right = []int{-1}
		} else if len(left) == 0 && keepRight {
			left = []int{-1}
		}
		for _, l := range left {
			for _, r := range right {
				out = append(out, pairUp(l, r))
			}
		}
		return out
	})
}

func pairUp(l, r int) int { return (3*l + r + 4) % 10007 }

func orNone(m rdd.Maybe[int]) int {
	if m.OK {
		return m.Value
	}
	return -1
}

func flatMapped(rows []pair, f func(pair, func(pair))) (out []pair) {
	for _, row := range rows {
		f(row, func(row pair) { out = append(out, row) })
	}
	return out
}

type byRemainder int

func (p byRemainder) Partitions() int       { return int(p) }
func (p byRemainder) Partition(key int) int { return key % int(p) }

type maybe = rdd.Maybe[int]

// operators make an RDD of a, perhaps b, and a number from 1 to 4.
var operators = map[string]func(j *job, a, b modelled, n int) modelled{
	"map": func(_ *job, a, _ modelled, n int) modelled {
		f := func(row pair) pair { return rdd.KV((row.Key*7+row.Value)%(n*n*n*30), row.Key) }
		return modelled{rdd.Map(a.RDD, f), flatMapped(a.want, func(row pair, emit func(pair)) { emit(f(row)) })}
	},
	"filter": func(_ *job, a, _ modelled, n int) modelled {
		drop := func(row pair) bool { return row.Value%(n+1) == 0 }
		return modelled{rdd.Filter(a.RDD, func(row pair) bool { return !drop(row) }), slices.DeleteFunc(slices.Clone(a.want), drop)}
	},
	"flatMap": func(_ *job, a, _ modelled, n int) modelled {
		f := func(row pair, emit func(pair)) {
			for i := range row.Value % (n + 1) {
				emit(rdd.KV(row.Key+i, row.Value))
			}
		}
		return modelled{rdd.FlatMap(a.RDD, f), flatMapped(a.want, f)}
	},
	"union": func(_ *job, a, b modelled, _ int) modelled {
		return modelled{rdd.Union(a.RDD, b.RDD), slices.Concat(a.want, b.want)}
	},
	"distinct": func(_ *job, a, _ modelled, _ int) modelled {
		return modelled{rdd.Distinct(a.RDD), slices.Compact(slices.SortedFunc(slices.Values(a.want), byKeyAndValue))}
	},
	"groupByKey": func(_ *job, a, _ modelled, _ int) modelled {
		return modelled{rdd.MapValues(rdd.GroupByKey(a.RDD), digest), perKey(a.want, nil, func(v, _ []int) []int { return []int{digest(v)} })}
	},
	"reduceByKey": func(_ *job, a, _ modelled, n int) modelled {
		reduced := rdd.ReduceByKey(a.RDD, func(a, b int) int { return max(a, b) }, rdd.ByHash[int](n))
		return modelled{reduced, perKey(a.want, nil, func(v, _ []int) []int { return []int{slices.Max(v)} })}
	},
	"combineByKey": func(_ *job, a, _ modelled, _ int) modelled {
		lists := rdd.CombineByKey(a.RDD, rdd.Combiner[int, []int]{
			Start: func(v int) []int { return []int{v} },
			Add:   func(list []int, v int) []int { return append(list, v) },
			Merge: func(a, b []int) []int { return append(a, b...) },
		})
		return modelled{rdd.MapValues(lists, digest), perKey(a.want, nil, func(v, _ []int) []int { return []int{digest(v)} })}
	},
	"cogroup": func(_ *job, a, b modelled, _ int) modelled {
		both := rdd.MapValues(rdd.Cogroup(a.RDD, b.RDD), func(v rdd.Joined[[]int, []int]) int { return pairUp(digest(v.Left), digest(v.Right)) })
		return modelled{both, perKey(a.want, b.want, func(l, r []int) []int { return []int{pairUp(digest(l), digest(r))} })}
	},
	"join": func(_ *job, a, b modelled, _ int) modelled {
		return modelled{rdd.MapValues(rdd.Join(a.RDD, b.RDD), func(v rdd.Joined[int, int]) int { return pairUp(v.Left, v.Right) }), joined(a.want, b.want, false, false)}
	},
	"leftJoin": func(_ *job, a, b modelled, _ int) modelled {
		return modelled{rdd.MapValues(rdd.LeftJoin(a.RDD, b.RDD), func(v rdd.Joined[int, maybe]) int { return pairUp(v.Left, orNone(v.Right)) }), joined(a.want, b.want, true, false)}
	},
	"rightJoin": func(_ *job, a, b modelled, _ int) modelled {
		return modelled{rdd.MapValues(rdd.RightJoin(a.RDD, b.RDD), func(v rdd.Joined[maybe, int]) int { return pairUp(orNone(v.Left), v.Right) }), joined(a.want, b.want, false, true)}
	},
	"fullJoin": func(_ *job, a, b modelled, n int) modelled {
		full := rdd.FullJoin(a.RDD, b.RDD, byRemainder(n))
		return modelled{rdd.MapValues(full, func(v rdd.Joined[maybe, maybe]) int { return pairUp(orNone(v.Left), orNone(v.Right)) }), joined(a.want, b.want, true, true)}
	},
	"cartesian": func(j *job, a, _ modelled, n int) modelled {
		crossed := rdd.Map(rdd.Cartesian(rdd.Range(j.rc, 0, n/2+1, 2), rdd.Coalesce(a.RDD, 3)), func(v rdd.Joined[int, pair]) pair { return rdd.KV(v.Right.Key+v.Left, v.Right.Value) })
		return modelled{crossed, flatMapped(a.want, func(row pair, emit func(pair)) {
			for i := range n/2 + 1 {
				emit(rdd.KV(row.Key+i, row.Value))
			}
		})}
	},
	"index": func(_ *job, a, b modelled, _ int) modelled {
		index, groups := rdd.NewIndex(b.RDD), grouped(b.want)
		found := rdd.MapPartitions(a.RDD, func(t *rdd.Task, in rdd.Partition[pair], emit rdd.Emit[pair]) error {
			return in.Each(func(row pair) error {
				values, err := index.Lookup(t, row.Key)
				if err != nil {
					return err
				}
				return emit.One(rdd.KV(row.Key, digest(values)))
			})
		})
		return modelled{found, flatMapped(a.want, func(row pair, emit func(pair)) { emit(rdd.KV(row.Key, digest(groups[row.Key]))) })}
	},
	"sort": func(j *job, a, _ modelled, n int) modelled {
		sorted := must(rdd.SortByKey(j.ctx, a.RDD, n))
		same(slices.IsSortedFunc(rows(j, sorted), func(a, b pair) int { return a.Key - b.Key }), true)
		return modelled{sorted, a.want}
	},
	"partitionBy": func(_ *job, a, _ modelled, n int) modelled {
		return modelled{rdd.PartitionBy(a.RDD, byRemainder(n)), a.want}
	},
	"coalesce":    func(_ *job, a, _ modelled, n int) modelled { return modelled{rdd.Coalesce(a.RDD, n), a.want} },
	"repartition": func(_ *job, a, _ modelled, n int) modelled { return modelled{rdd.Repartition(a.RDD, n), a.want} },
}

var levels = []rdd.Level{rdd.InMemory, rdd.Encoded, rdd.OnDisk, rdd.MemoryThenDisk, rdd.InMemory | rdd.Replicated, rdd.Encoded | rdd.OnDisk | rdd.Replicated}

// evictAll takes the memory of every cache in this process.
func evictAll(j *job) {
	if m := j.rc.Memory(); m.Reserve(m.Capacity()) {
		m.Release(m.Capacity())
	}
}

type step struct {
	Operator, Then string
	A, B, N        int
	Level          rdd.Level
}

var steps = rapid.Custom(func(t *rapid.T) step {
	return step{
		Operator: rapid.SampledFrom(slices.Sorted(maps.Keys(operators))).Draw(t, "operator"),
		Then:     rapid.SampledFrom([]string{"", "collect", "lose", "lose in a task", "evict", "unpersist", "checkpoint"}).Draw(t, "then"),
		A:        rapid.IntRange(0, 2).Draw(t, "a"), B: rapid.IntRange(0, 5).Draw(t, "b"), N: rapid.IntRange(1, 4).Draw(t, "n"),
		Level: rapid.SampledFrom(append(levels, 0, 0, 0)).Draw(t, "level"),
	}
})

// play builds a graph step by step. It returns the rows of each RDD that it checked against the model.
func play(j *job, c *rddtest.Cluster, size int, program []step, fuse *atomic.Int64) (results [][]pair) {
	source := modelled{rdd.Filter(modulo(j, size, size/2+1, 3), func(pair) bool { return true }), nil}
	for i := range size {
		source.want = append(source.want, rdd.KV(i%(size/2+1), i))
	}
	graph := []modelled{source}
	verify := func(m modelled) {
		results = append(results, rows(j, m.RDD))
		if got, want := slices.SortedFunc(slices.Values(results[len(results)-1]), byKeyAndValue), slices.SortedFunc(slices.Values(m.want), byKeyAndValue); !slices.Equal(got, want) {
			same(got, want)
		}
	}
	for _, s := range program {
		a, b := graph[max(0, len(graph)-1-s.A)], graph[max(0, len(graph)-1-s.B)]
		if len(a.want)+len(b.want)+len(perKey(a.want, b.want, func(l, r []int) []int { return make([]int, min(len(l)*len(r), 9999)) })) > 8000 {
			a, b = source, source
		}
		m := operators[s.Operator](j, a, b, s.N)
		m.RDD = rdd.Filter(m.RDD, func(pair) bool {
			if fuse.Add(-1) == 0 {
				c.Add()
				c.Lose(s.N)
			}
			return true
		})
		if graph = append(graph, m); s.Level != 0 {
			m.Persist(s.Level)
		}
		if s.Then == "checkpoint" {
			m.Checkpoint()
		}
		if s.Then != "" {
			verify(m)
		}
		switch {
		case s.Then == "checkpoint" && s.N > 1:
			check(j.rc.AwaitCheckpoints(j.ctx))
		case s.Then == "unpersist":
			a.Unpersist()
		case c.Workers == 0:
		case s.Then == "evict":
			evictAll(j)
		case s.Then == "lose":
			replace(j, c, s.N)
		case s.Then == "lose in a task":
			onDriver(j, func() int64 { return fuse.Swap(int64(s.N * size / 3)) })
		}
	}
	verify(graph[len(graph)-1])
	return results
}

func TestRandomGraphsAgreeWithAModelWhateverIsLost(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		size, program := rapid.SampledFrom([]int{0, 7, 100, 1500}).Draw(rt, "size"), rapid.SliceOfN(steps, 2, 8).Draw(rt, "program")
		memory := rapid.SampledFrom([]int64{tinyMemory, 1 << 30}).Draw(rt, "memory")
		var results [2]string
		for i, c := range []*rddtest.Cluster{{Memory: memory}, {Memory: memory, Workers: 3}} {
			var fuse atomic.Int64
			run(t, c, func(j *job) {
				if rows := play(j, c, size, program, &fuse); j.rc.Driver() != nil {
					results[i] = fmt.Sprint(rows)
				}
			})
		}
		if results[0] != results[1] {
			rt.Fatal("the order of the rows depends on what was lost")
		}
	})
}

func TestEveryOperatorAgreesWithTheModel(t *testing.T) {
	var program []step
	for i, name := range slices.Sorted(maps.Keys(operators)) {
		program = append(program, step{Operator: name, Then: []string{"collect", "checkpoint", "unpersist"}[i%3], A: i % 3, B: 1, N: 2 + i%3, Level: levels[i%len(levels)]})
	}
	everywhere(t, tinyMemory, func(j *job) { play(j, &rddtest.Cluster{}, 1200, program, new(atomic.Int64)) })
}
