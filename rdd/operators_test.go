package rdd_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/rddtest"
)

func TestActions(t *testing.T) {
	everywhere(t, 0, func(j *job) {
		numbers, none := rdd.Range(j.rc, -3, 97, 20), rdd.Range(j.rc, 5, 0, 3)
		text := rdd.Map(rdd.Range(j.rc, 0, 5, 7), func(n int) string { return fmt.Sprint(n) })
		same(must(rdd.Count(j.ctx, numbers)), 100)
		same(must(rdd.Reduce(j.ctx, text, func(a, b string) string { return a + b })), "01234")
		same(must(rdd.Fold(j.ctx, numbers, 0, sum)), 4650)
		same(must(rdd.Aggregate(j.ctx, numbers, make([]int, 2), func(s []int, n int) []int { s[n&1]++; return s },
			func(a, b []int) []int { return []int{a[0] + b[0], a[1] + b[1]} })), []int{50, 50})
		same(must(rdd.TakeOrdered(j.ctx, numbers, 4, func(a, b int) int { return cmp.Compare(b%10, a%10) })), []int{9, 19, 29, 39})
		same(must(rdd.TakeOrdered(j.ctx, numbers, 0, cmp.Compare[int])), nil)
		same(must(rdd.CountByKey(j.ctx, modulo(j, 10, 3, 2))), map[int]int{0: 4, 1: 3, 2: 3})
		same(must(rdd.Take(j.ctx, text, 9)), []string{"0", "1", "2", "3", "4"})
		mentions(errorOf(rdd.Reduce(j.ctx, none, sum)), rdd.ErrEmpty.Error())
		same(errors.Is(errorOf(rdd.First(j.ctx, none)), rdd.ErrEmpty), true)

		seen := rdd.NewAccumulator(j.rc, func(all, more []int) []int { return append(all, more...) })
		check(rdd.Foreach(j.ctx, rdd.Range(j.rc, 0, 5, 3), func(t *rdd.Task, n int) error { seen.Add(t, []int{n}); return nil }))
		same(must(seen.Value()), []int{0, 1, 2, 3, 4})
	})
}

func TestActionsComputeOnlyWhatTheyNeed(t *testing.T) {
	everywhere(t, 0, func(j *job) {
		same(tasksOf(j, func() { same(must(rdd.First(j.ctx, rdd.Range(j.rc, 4, 1<<62, 100))), 4) }), 1)
		same(tasksOf(j, func() { same(len(must(rdd.Take(j.ctx, rdd.Range(j.rc, 0, 1000, 100), 35))), 35) }), 1+4)

		var placed *rdd.RDD[pair]
		same(tasksOf(j, func() {
			placed = rdd.PartitionBy(modulo(j, 30, 10, 3), rdd.ByHash[int](8))
			same(must(rdd.Lookup(j.ctx, placed, 7)), []int{7, 17, 27})
		}), 3+1)
		same(tasksOf(j, func() { same(must(rdd.Lookup(j.ctx, placed.In(j.rc), 11)), nil) }), 1)
		same(must(rdd.Lookup(j.ctx, modulo(j, 30, 10, 3), 7)), []int{7, 17, 27})

		// One task of the index, and the one that looks into it, however it treats the first error.
		index := rdd.NewIndex(placed)
		same(tasksOf(j, func() {
			same(rows(j, rdd.MapPartitions(rdd.Range(j.rc, 0, 1, 1), func(t *rdd.Task, _ rdd.Partition[int], emit rdd.Emit[int]) error {
				values, _ := index.Lookup(t, 3)
				return emit(values)
			})), []int{3, 13, 23})
		}), 1+1)
	})
}

func TestSamplesAreSeededAndEven(t *testing.T) {
	everywhere(t, 0, func(j *job) {
		numbers := rdd.Union(rdd.Range(j.rc, 0, 9000, 1), rdd.Range(j.rc, 9000, 10_000, 3))
		about := func(got []int, size int) {
			late := len(slices.DeleteFunc(slices.Clone(got), func(n int) bool { return n < 9000 }))
			if math.Abs(float64(len(got)-size)) > 0.1*float64(size) || math.Abs(float64(10*late-size)) > 0.3*float64(size) {
				panic(fmt.Sprintf("%d rows, %d from the last tenth; want about %d", len(got), late, size))
			}
		}
		for size, draw := range []func(seed uint64) []int{
			func(seed uint64) []int { return must(rdd.TakeSample(j.ctx, numbers, 1000, seed)) },
			func(seed uint64) []int { return rows(j, rdd.Sample(numbers, 0.2, seed)) },
			func(seed uint64) []int { return rows(j, rdd.SampleWithReplacement(numbers, 0.3, seed)) },
		} {
			got := draw(1)
			about(got, 1000*(size+1))
			same([]bool{slices.Equal(got, draw(1)), slices.Equal(got, draw(2))}, []bool{true, false})
			same(len(slices.Compact(slices.Sorted(slices.Values(got)))) < len(got), size == 2)
		}
		same(len(must(rdd.TakeSample(j.ctx, rdd.Range(j.rc, 0, 5, 2), 9, 1))), 5)
	})
}

func sizes[T any](j *job, r *rdd.RDD[T]) []int {
	return rows(j, rdd.MapPartitions(r, func(_ *rdd.Task, in rdd.Partition[T], emit rdd.Emit[int]) error {
		return emit.One(len(must(in.Rows())))
	}))
}

func TestPartitionsAreEven(t *testing.T) {
	everywhere(t, 0, func(j *job) {
		lopsided := rdd.Map(rdd.Union(rdd.Range(j.rc, 0, 39_000, 1), rdd.Range(j.rc, 39_000, 40_000, 5)), func(n int) pair { return rdd.KV(n<<20, n) })
		for _, r := range []*rdd.RDD[pair]{must(rdd.SortByKey(j.ctx, lopsided, 4)), rdd.PartitionBy(lopsided, rdd.ByHash[int](4)), rdd.Repartition(lopsided, 4)} {
			if got := sizes(j, r); len(got) != 4 || slices.Min(got) < 8000 {
				panic(fmt.Sprint(got, r.Lineage()))
			}
		}
		same(sizes(j, rdd.Coalesce(lopsided, 2)), []int{39_400, 600})
	})
}

func TestCoPartitionedRDDsAreNotShuffled(t *testing.T) {
	everywhere(t, 0, func(j *job) {
		for _, p := range []rdd.Partitioner[int]{rdd.ByHash[int](3), byRemainder(3), must(rdd.ByRange(j.ctx, modulo(j, 99, 9, 2), 3))} {
			a := rdd.PartitionBy(modulo(j, 99, 9, 2), p)
			b := rdd.ReduceByKey(modulo(j, 9, 9, 2), sum, rdd.PartitionerOf(a))
			rows(j, rdd.Union(a, b))
			_, shuffled := outcomeOf(j, func() {
				kept := rdd.Filter(rdd.MapValues(rdd.Union(a.In(j.rc), b), func(n int) int { return n }), func(pair) bool { return true })
				joined := rdd.GroupByKey(rdd.Join(kept, b))
				same(must(rdd.Count(j.ctx, joined)), 9)
				same(rdd.PartitionerOf(joined) == p, true)
			})
			same(shuffled, false)
			same(rdd.PartitionerOf(rdd.Map(a, func(row pair) pair { return row })), nil)
		}
	})
}

func sortsAsSlicesDoes[K cmp.Ordered](t *testing.T, keys *rapid.Generator[K]) {
	rapid.Check(t, func(rt *rapid.T) {
		var input []rdd.Pair[K, int]
		pool, size := rapid.SliceOfN(keys, 1, 200).Draw(rt, "keys"), rapid.SampledFrom([]int{0, 30, 30, 300, 300, 300, 3000}).Draw(rt, "rows")
		for i := range size {
			input = append(input, rdd.KV(pool[i*7919%len(pool)], i))
		}
		compare := func(a, b rdd.Pair[K, int]) int { return cmp.Compare(a.Key, b.Key) }
		want, how := slices.SortedStableFunc(slices.Values(input), compare), rapid.IntRange(0, 2).Draw(rt, "how")
		run(t, &rddtest.Cluster{Memory: tinyMemory, Checkpoints: "unused"}, func(j *job) {
			r := rdd.FromSlice(j.rc, input, 3)
			switch how {
			case 0:
				r = must(rdd.SortByKey(j.ctx, r, 2))
			case 1:
				r = must(rdd.SortBy(j.ctx, r, func(row rdd.Pair[K, int]) K { return row.Key }, 3))
			default:
				r = must(rdd.SortFunc(j.ctx, r, compare, 1))
			}
			if got := rows(j, r); !slices.EqualFunc(got, want, func(a, b rdd.Pair[K, int]) bool { return a.Value == b.Value }) {
				same(got, want)
			}
		})
	})
}

func TestSortsAreStableForEveryKindOfKey(t *testing.T) {
	sortsAsSlicesDoes(t, rapid.Int())
	sortsAsSlicesDoes(t, rapid.Int8())
	sortsAsSlicesDoes(t, rapid.Uint32())
	sortsAsSlicesDoes(t, rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{math.NaN(), math.Inf(-1), math.Copysign(0, -1), 0})))
	sortsAsSlicesDoes(t, rapid.StringMatching(`(aaaaaaa){0,2}[ab\x00é]{0,9}`))
}

func TestKeysAreEqualByValue(t *testing.T) {
	type key struct {
		X    float64
		At   time.Time
		Name *string
	}
	everywhere(t, 0, func(j *job) {
		noon := time.Unix(43200, 0)
		keys := []key{{0, noon, new("a")}, {math.Copysign(0, -1), noon.In(time.FixedZone("", 60)), new("a")}, {X: math.NaN()}, {X: -math.NaN()}, {X: 1}}
		same(must(rdd.Count(j.ctx, rdd.Distinct(rdd.FromSlice(j.rc, keys, 5)))), 3)
		same(must(rdd.Count(j.ctx, rdd.Distinct(rdd.FromSlice(j.rc, []rdd.Pair[string, string]{{"a", "bc"}, {"ab", "c"}, {"a", "bc"}, {}}, 2)))), 3)
		same(must(rdd.Count(j.ctx, rdd.Distinct(rdd.FromSlice(j.rc, []string{"", "a", "", "a"}, 2)))), 2)
	})
}

func TestOneHugeKeyAmongManySpills(t *testing.T) {
	everywhere(t, tinyMemory, func(j *job) {
		skewed := rdd.Map(rdd.Range(j.rc, 0, 20_000, 2), func(n int) rdd.Pair[string, int] { return rdd.KV(fmt.Sprint(n%2*n), n) })
		groups := rdd.GroupByKey(skewed)
		huge := must(rdd.Lookup(j.ctx, groups, "0"))[0]
		same([]bool{len(huge) == 10_000, slices.IsSorted(huge), must(rdd.Count(j.ctx, groups)) == 10_001}, []bool{true, true, true})
	})
}

func TestConcurrentJobs(t *testing.T) {
	everywhere(t, 0, func(j *job) {
		j.rc.Share(rdd.Fair)
		shared := rdd.ReduceByKey(modulo(j, 1000, 10, 8), sum).Persist(rdd.InMemory)
		var totals [3]int
		adding := func(i int) func(*rdd.Context) error {
			return func(rc *rdd.Context) (err error) {
				for round := 0; round <= i && err == nil; round++ {
					before := totals[i] // a copy, since the other jobs change the array while this one runs
					totals[i], err = rdd.Reduce(j.ctx, rdd.Map(shared.In(rc), func(row pair) int { return row.Value + before }), sum)
				}
				return err
			}
		}
		same(tasksOf(j, func() { check(rdd.Concurrently(j.rc, adding(0), adding(1), adding(2))) }), 8+6*2)
		same(totals, [3]int{499_500, 11 * 499_500, 111 * 499_500})
		mentions(rdd.Concurrently(j.rc, func(*rdd.Context) error { return errorOf(rdd.Count(j.ctx, shared)) }), "r.In(rc)")
	})
}

func TestMistakesAreErrorsWithTheirLine(t *testing.T) {
	everywhere(t, 0, func(j *job) {
		pairs := func() *rdd.RDD[pair] { return rdd.FromSlice(j.rc, []pair{{1, 2}}, 2) }
		channels := func() *rdd.RDD[chan int] { return rdd.FromSlice(j.rc, []chan int{nil}, 1) }
		const here = "operators_test.go:"
		mentions(errorOf(rdd.Collect(j.ctx, channels())), "chan int")
		mentions(errorOf(rdd.Count(j.ctx, rdd.Repartition(channels(), 2))), "chan int", here)
		mentions(errorOf(rdd.Count(j.ctx, rdd.Distinct(channels()))), "chan int", here)
		mentions(errorOf(rdd.Count(j.ctx, channels().Persist(rdd.InMemory))), "chan int", here)
		mentions(errorOf(rdd.Count(j.ctx, pairs().Persist(rdd.Replicated))), "not a storage level", here)
		mentions(errorOf(rdd.Count(j.ctx, pairs().Persist(rdd.OnDisk).Persist(rdd.Encoded))), "already persisted", here)
		mentions(errorOf(rdd.Count(j.ctx, rdd.Sample(pairs(), math.NaN(), 0))), "not from 0 to 1", here)
		mentions(errorOf(rdd.Count(j.ctx, rdd.Range(j.rc, 0, 9, -1))), "-1 partitions", here)
		mentions(errorOf(rdd.Count(j.ctx, rdd.GroupByKey(pairs(), rdd.ByHash[int](0)))), "at least one partition", here)
		mentions(errorOf(rdd.SortByKey(j.ctx, pairs(), -2)), "-2 partitions", here)
		mentions(errorOf(rdd.Count(j.ctx, rdd.PartitionBy(rdd.FromSlice(j.rc, []pair{{-1, 0}}, 1), byRemainder(2)))), "key -1 in partition -1 of 2")
	})
}

var update = flag.Bool("update", false, "rewrite the golden files")

// Spark 4.3 runs this job as stages of 3 and 4 tasks, then one of 3, which alone runs the second time.
func TestStagesAreSparks(t *testing.T) {
	everywhere(t, 0, func(j *job) {
		grouped := rdd.GroupByKey(rdd.FromSlice(j.rc, []pair{{1, 1}}, 3), rdd.ByHash[int](3)).Persist(rdd.InMemory)
		union := rdd.Union(modulo(j, 2, 2, 2), rdd.FromSlice(j.rc, []pair{{1, 2}}, 2))
		joined := rdd.Join(grouped, union)
		got := strings.Join([]string{joined.Stages(), joined.Lineage(), joined.Graphviz()}, "\n")
		if *update && j.rc.Driver() != nil {
			check(os.WriteFile("testdata/stages.txt", []byte(got), 0o666))
		}
		same(got, onDriver(j, func() string { return string(must(os.ReadFile("testdata/stages.txt"))) }))
		same(tasksOf(j, func() { rows(j, joined.In(j.rc)) }), 3+4+3)
		same(tasksOf(j, func() { rows(j, joined.In(j.rc)) }), 3)
	})
}
