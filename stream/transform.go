package stream

import (
	"context"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/stream/engine"
)

// Transform calls f in each batch with an RDD of the stream's values, and gives the rows of the RDD that f returns. Every
// process calls f, under the rules of a job function: f may run actions, and must take anything else from outside through
// rdd.Outside. The rows have no event times.
func Transform[T, U any](s Stream[T], f func(ctx context.Context, b *Batch, values *rdd.RDD[T]) (*rdd.RDD[U], error)) Stream[U] {
	rows := engine.Reshape(s.flow, (*chunk[T]).use, func(ctx context.Context, b *Batch, values *rdd.RDD[T]) (*rdd.RDD[U], error) {
		made, err := f(ctx, b, values)
		if err != nil {
			return nil, err
		}
		return made, made.CheckCaptured()
	})
	return Stream[U]{engine.Derive(rows, func(_ *Batch, r *rdd.RDD[U]) *rdd.RDD[*chunk[U]] { return chunksOf(r) }), false}
}

func (c *chunk[T]) use() []T {
	c.origin.MarkUsed()
	return c.rows
}

func chunksOf[T any](r *rdd.RDD[T]) *rdd.RDD[*chunk[T]] {
	return rdd.Transform(r, "values", func(_ *rdd.Task, in rdd.Partition[T], emit rdd.Emit[*chunk[T]]) error {
		return in(func(rows []T) error { return emit.One(&chunk[T]{rows: rows}) })
	})
}

// ForEachRDD calls f with the values of each batch, as Transform does. After a crash, f is called again for the last batch,
// with the same number and values. So the effects of f happen at least once.
func ForEachRDD[T any](s Stream[T], name string, f func(ctx context.Context, b *Batch, values *rdd.RDD[T]) error) {
	engine.ForEach(s.flow, name, (*chunk[T]).use, f)
}
