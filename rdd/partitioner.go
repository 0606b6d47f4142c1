package rdd

import (
	"cmp"
	"context"
	"reflect"
	"slices"
)

// Partitioner places keys in partitions. RDDs whose partitioners are equal, by ==, are
// joined and grouped without a shuffle.
type Partitioner[K comparable] interface {
	Partitions() int
	// Partition returns a number from 0 up to Partitions, which depends on the key alone.
	Partition(key K) int
}

// PartitionerOf returns how r is partitioned, or nil if that is not known.
func PartitionerOf[K comparable, V any](r *RDD[Pair[K, V]]) Partitioner[K] {
	p, _ := r.partitioner.(Partitioner[K])
	return p
}

// Partitioned declares that a new RDD's rows are already where p would put them, as after a
// MapPartitions that keeps their keys.
func Partitioned[K comparable, V any](r *RDD[Pair[K, V]], p Partitioner[K]) *RDD[Pair[K, V]] {
	if p != nil && p.Partitions() != r.Partitions() {
		r.fail("it has %d partitions, and its partitioner %d", r.Partitions(), p.Partitions())
	}
	return r.partitionedBy(p)
}

func (r *RDD[T]) partitionedBy(p any) *RDD[T] {
	r.partitioner = p
	return r
}

func samePartitioner(a, b any) bool { return a != nil && reflect.ValueOf(a).Comparable() && a == b }

// partitionerFor returns the partitioner that the user gave, if any. Otherwise it returns the parents'
// partitioner with the most partitions, or else ByHash.
func partitionerFor[K comparable](c *Context, given []Partitioner[K], parents ...Partitioner[K]) Partitioner[K] {
	if len(given) > 0 && given[0] != nil {
		return given[0]
	}
	parents = slices.DeleteFunc(parents, func(p Partitioner[K]) bool { return p == nil })
	if len(parents) > 0 {
		return slices.MaxFunc(parents, func(a, b Partitioner[K]) int { return a.Partitions() - b.Partitions() })
	}
	return ByHash[K](c.partitions)
}

// ByHash spreads keys evenly over so many partitions.
func ByHash[K comparable](partitions int) Partitioner[K] { return byHash[K](partitions) }

type byHash[K comparable] int

func (p byHash[K]) Partitions() int { return int(p) }

func (p byHash[K]) Partition(key K) int {
	k, err := newKeyer[K]()
	if err != nil {
		panic(err) // an RDD of such keys fails before it runs
	}
	return scale(k.hash(&key), int(p))
}

// scale maps a hash to a partition. It uses the high half of the hash, and leaves the low half to hash tables.
func scale(hash uint64, partitions int) int { return int(hash >> 32 * uint64(partitions) >> 32) }

// ByRange cuts the keys of r into so many ranges of about equal size, in order. It computes
// r to sample them.
func ByRange[K cmp.Ordered, V any](ctx context.Context, r *RDD[Pair[K, V]], partitions int) (Partitioner[K], error) {
	bounds, err := boundsOf(ctx, r, partitions, func(row *Pair[K, V]) K { return row.Key }, cmp.Compare[K])
	return &byRange[K]{bounds}, err
}

// byRange has the least key of each partition but the first.
type byRange[K cmp.Ordered] struct{ bounds []K }

func (p *byRange[K]) Partitions() int { return len(p.bounds) + 1 }

func (p *byRange[K]) Partition(key K) int {
	at, found := slices.BinarySearch(p.bounds, key)
	if found {
		at++
	}
	return at
}

// samplesPerRange keeps the ranges within about a tenth of each other.
const samplesPerRange = 300

// boundsOf returns the distinct keys that cut r into at most so many even ranges.
func boundsOf[T, K any](ctx context.Context, r *RDD[T], partitions int, key func(*T) K, compare func(a, b K) int, watched ...any) ([]K, error) {
	type weighted struct {
		Key  K
		Rows float64 // how many rows this sampled key stands for
	}
	partitions = cmp.Or(partitions, r.ctx.partitions)
	if partitions < 0 {
		r = Coalesce(r, partitions) // reports the negative count as an error
	}
	size := max(20, 3*samplesPerRange*partitions/max(1, r.Partitions()))
	return compute(ctx, r, "sample keys", nil, func(t *Task, in Partition[T]) (sample []weighted, err error) {
		drawn, rows, err := draw(in, size, seeded(0, t.Partition()))
		for i := range drawn {
			sample = append(sample, weighted{key(&drawn[i].Value), float64(rows) / float64(len(drawn))})
		}
		return sample, err
	}, func(samples [][]weighted) (bounds []K, _ error) {
		all, total, passed := slices.Concat(samples...), 0.0, 0.0
		slices.SortStableFunc(all, func(a, b weighted) int { return compare(a.Key, b.Key) })
		for _, w := range all {
			total += w.Rows
		}
		for i, w := range all {
			if due := total * float64(len(bounds)+1) / float64(partitions); passed >= due && len(bounds)+1 < partitions && compare(all[i-1].Key, w.Key) != 0 {
				bounds = append(bounds, w.Key)
			}
			passed += w.Rows
		}
		return bounds, nil
	}, watched...)
}
