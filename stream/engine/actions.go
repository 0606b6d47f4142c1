package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/streamd/streamd/rdd"
)

// Reshape returns a flow whose RDD in each batch is made by the program's function f, from the unpacked values of in. Unlike
// the function of [Derive], f may run actions.
func Reshape[C, T, U any](in *Flow[C], unpack func(C) []T, f func(context.Context, *Batch, *rdd.RDD[T]) (*rdd.RDD[U], error)) *Flow[U] {
	flow := Derive(in, func(b *Batch, r *rdd.RDD[C]) *rdd.RDD[U] {
		values, read := valuesOf(b, r, "transform", unpack)
		b.reads = append(b.reads, read)
		rows := rdd.New[U](b.rc, "transform", 0, nil, values.OneToOne())
		if !b.shown {
			made, err := f(b.ctx, b, values)
			b.err = cmp.Or(b.err, err)
			if err == nil {
				rows = made
			}
		}
		return rows
	})
	flow.reshaped = true
	return flow
}

// ForEach ends a flow in a program's own actions on the values in its chunks, in place of a sink.
func ForEach[C, T any](in *Flow[C], name string, unpack func(C) []T, f func(context.Context, *Batch, *rdd.RDD[T]) error) {
	p := in.pipeline
	p.addOutput(&output{name: name, ancestry: in.ancestry, action: func(b *Batch) *rdd.Action[written] {
		values, read := valuesOf(b, in.at(b), name, unpack)
		if !b.shown && !b.published && b.err == nil && p.options.Redirect == nil {
			if err := f(b.ctx, b, values); err != nil {
				b.err = fmt.Errorf("%s: %w", name, err)
			}
		}
		return read
	}})
}

// valuesOf returns the values of a batch for a program's own use, and an action that reads them all. The driver needs that
// action to count every record, even if the program reads only some.
func valuesOf[C, T any](b *Batch, r *rdd.RDD[C], name string, unpack func(C) []T) (*rdd.RDD[T], *rdd.Action[written]) {
	values := rdd.Transform(r, "values", func(_ *rdd.Task, in rdd.Partition[C], emit rdd.Emit[T]) error {
		return in.Each(func(c C) error { return emit(unpack(c)) })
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
