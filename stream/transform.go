package stream

import (
	"cmp"
	"context"
	"fmt"

	"github.com/streamd/streamd/rdd"
)

// Transform gives, in each batch, the rows of any RDD that f makes of the stream's values.
// Every process calls f, under the rules of a job function: it may run actions, and takes
// anything else through rdd.Outside. The rows have no event times.
func Transform[T, U any](s Stream[T], f func(ctx context.Context, b *Batch, values *rdd.RDD[T]) (*rdd.RDD[U], error)) Stream[U] {
	flow := Derive(s.flow, func(b *Batch, r *rdd.RDD[*chunk[T]]) *rdd.RDD[*chunk[U]] {
		values, read := valuesOf(b, r, "transform")
		b.reads = append(b.reads, read)
		rows := rdd.New[U](b.rc, "transform", 0, nil, values.OneToOne())
		if !b.shown {
			made, err := f(b.ctx, b, values)
			if b.err = cmp.Or(b.err, err); err == nil {
				rows = made
			}
		}
		return chunksOf(rows)
	})
	flow.reshaped = true
	return Stream[U]{flow, false}
}

func chunksOf[T any](r *rdd.RDD[T]) *rdd.RDD[*chunk[T]] {
	return rdd.Transform(r, "values", func(_ *rdd.Task, in rdd.Partition[T], emit rdd.Emit[*chunk[T]]) error {
		return in(func(rows []T) error { return emit.One(&chunk[T]{rows: rows}) })
	})
}

// ForEachRDD calls f with the values of each batch, as Transform does. After a crash the last
// batch comes again, with the same number and values: what f does is done at least once.
func ForEachRDD[T any](s Stream[T], name string, f func(ctx context.Context, b *Batch, values *rdd.RDD[T]) error) {
	p := s.flow.pipeline
	p.addOutput(&output{name: name, ancestry: s.flow.ancestry, action: func(b *Batch) *rdd.Action[written] {
		values, read := valuesOf(b, s.flow.at(b), name)
		if !b.shown && !b.published && b.err == nil && p.options.Redirect == nil {
			if err := f(b.ctx, b, values); err != nil {
				b.err = fmt.Errorf("%s: %w", name, err)
			}
		}
		return read
	}})
}

// valuesOf returns the values of a batch for a program's own use, and an action that reads
// them all, since the driver must hear of every record whatever the program reads.
func valuesOf[T any](b *Batch, r *rdd.RDD[*chunk[T]], name string) (*rdd.RDD[T], *rdd.Action[written]) {
	values := rdd.Transform(r, "values", func(_ *rdd.Task, in rdd.Partition[*chunk[T]], emit rdd.Emit[T]) error {
		return in.Each(func(c *chunk[T]) error {
			c.origin.MarkUsed()
			return emit(c.rows)
		})
	}).Persist(rdd.InMemory)
	b.transient = append(b.transient, values.Unpersist)
	return values, rdd.NewAction(values, name, func(_ *rdd.Task, in rdd.Partition[T]) (w written, err error) {
		err = in(func(rows []T) error {
			w.Rows += int64(len(rows))
			return nil
		})
		return w, err
	})
}
