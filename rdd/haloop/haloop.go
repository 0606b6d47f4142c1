// Package haloop iterates a MapReduce until its output settles. Each iteration's input is the
// output of the one before, joined with data that never changes.
//
// That data is partitioned and cached once, and each output is cached beside it. So an
// iteration shuffles only what its mappers emit: neither the join nor the comparison of two
// outputs moves a row.
package haloop

import (
	"context"
	"errors"

	"github.com/streamd/streamd/rdd"
)

// Loop has invariant values of type I, values of type V that change, and intermediate ones of type M.
type Loop[K comparable, I, V, M any] struct {
	// Invariant may be nil.
	Invariant *rdd.RDD[rdd.Pair[K, I]]
	// Map is called for each row of the last output, with the invariant values of its key.
	Map func(key K, value V, invariant []I, emit func(K, M))
	// Combine, if set, makes one intermediate value of two, before and after the shuffle.
	Combine func(a, b M) M
	// Reduce is called for each key that was emitted or was in the last output. It returns the
	// key's next value, or false to leave the key out.
	Reduce func(key K, last rdd.Maybe[V], emitted []M) (V, bool)

	// Distance says how far a key has moved in an iteration. The loop has converged once the sum
	// over all keys is no more than Threshold.
	Distance  func(last, next rdd.Maybe[V]) float64
	Threshold float64
	// MaxIterations ends the loop even if it has not converged. Either MaxIterations or Distance must be set.
	MaxIterations int
	// CheckpointEvery is the number of iterations between checkpoints, or 0 for none. A checkpoint frees the earlier iterations' shuffles.
	CheckpointEvery int
}

// Result is how a loop ended.
type Result[K comparable, V any] struct {
	Output     *rdd.RDD[rdd.Pair[K, V]] // cached
	Iterations int
	Converged  bool
}

// moved is a key's value after an iteration, and its distance from the previous value.
type moved[V any] struct {
	next     rdd.Maybe[V]
	distance float64
}

// Run starts from an input with one row for each key.
func (l Loop[K, I, V, M]) Run(ctx context.Context, input *rdd.RDD[rdd.Pair[K, V]]) (result Result[K, V], err error) {
	if l.Distance == nil && l.MaxIterations <= 0 {
		return result, errors.New("the loop would never end: it needs Distance or MaxIterations")
	}
	if l.Invariant == nil {
		l.Invariant = rdd.FromSlice(input.Context(), []rdd.Pair[K, I]{}, 1)
	}
	invariant := rdd.GroupByKey(l.Invariant).Persist(rdd.MemoryThenDisk).Prioritize(1)
	defer invariant.Unpersist()
	result.Output = rdd.PartitionBy(input, rdd.PartitionerOf(invariant))
	release := func() {}
	for !result.Converged && (l.MaxIterations <= 0 || result.Iterations < l.MaxIterations) {
		step := l.iterate(result.Output, invariant).Persist(rdd.MemoryThenDisk)
		result.Iterations++
		if l.CheckpointEvery > 0 && result.Iterations%l.CheckpointEvery == 0 {
			step.Checkpoint()
		}
		distance, err := rdd.Fold(ctx, rdd.Map(step, func(row rdd.Pair[K, moved[V]]) float64 { return row.Value.distance }), 0,
			func(a, b float64) float64 { return a + b })
		if err != nil {
			return result, err
		}
		release()
		release = step.Unpersist
		present := rdd.Filter(step, func(row rdd.Pair[K, moved[V]]) bool { return row.Value.next.OK })
		result.Output = rdd.MapValues(present, func(m moved[V]) V { return m.next.Value })
		result.Converged = l.Distance != nil && distance <= l.Threshold
	}
	return result, nil
}

func (l Loop[K, I, V, M]) iterate(last *rdd.RDD[rdd.Pair[K, V]], invariant *rdd.RDD[rdd.Pair[K, []I]]) *rdd.RDD[rdd.Pair[K, moved[V]]] {
	type input = rdd.Pair[K, rdd.Joined[rdd.Maybe[[]I], V]]
	mapped := rdd.Transform(rdd.RightJoin(invariant, last), "map", func(t *rdd.Task, in rdd.Partition[input], out rdd.Emit[rdd.Pair[K, M]]) error {
		var emit func(K, M)
		return rdd.Expand(t, in, out, func(row input, add func(rdd.Pair[K, M])) {
			if emit == nil {
				emit = func(key K, value M) { add(rdd.KV(key, value)) }
			}
			l.Map(row.Key, row.Value.Right, row.Value.Left.Value, emit)
		})
	})
	by := rdd.PartitionerOf(last)
	if l.Combine != nil {
		mapped = rdd.ReduceByKey(mapped, l.Combine, by)
	}
	return rdd.Partitioned(rdd.Map(rdd.Cogroup(last, mapped, by), func(row rdd.Pair[K, rdd.Joined[[]V, []M]]) rdd.Pair[K, moved[V]] {
		var was rdd.Maybe[V]
		var m moved[V]
		was.OK = len(row.Value.Left) > 0
		if was.OK {
			was.Value = row.Value.Left[0]
		}
		m.next.Value, m.next.OK = l.Reduce(row.Key, was, row.Value.Right)
		if l.Distance != nil {
			m.distance = l.Distance(was, m.next)
		}
		return rdd.KV(row.Key, m)
	}), by)
}
