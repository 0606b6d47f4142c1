package stream

import (
	"fmt"
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/engine"
)

// EventTimeColumn is the column in which [Rows] gives event times.
const EventTimeColumn = "event_time"

// Rows returns a stream as batches of the columns that [record.Mapping] describes. If it
// has event times, they are the last column. Its values must be final, not revised.
func Rows[T any](s Stream[T]) (_ *engine.Flow[*record.Batch], columns record.Schema, timed bool, err error) {
	mapping, err := record.MappingOf[T]()
	if err == nil {
		err = s.needFinal()
	}
	if err != nil {
		return nil, nil, false, err
	}
	columns = mapping.Schema()
	if s.timed {
		if columns.Index(EventTimeColumn) >= 0 {
			return nil, nil, false, fmt.Errorf("the column %s is for the stream's event times; give the field another name", EventTimeColumn)
		}
		columns = append(columns, record.Field{Name: EventTimeColumn, Type: record.Type{Kind: record.Timestamp}})
	}
	return batchesOf(s, mapping, s.timed), columns, s.timed, nil
}

// batchesOf gives the values as rows. If timed is set, their event times are one more column.
func batchesOf[T any](s Stream[T], mapping *record.Mapping[T], timed bool) *engine.Flow[*record.Batch] {
	return engine.Derive(s.flow, func(_ *Batch, r *rdd.RDD[*chunk[T]]) *rdd.RDD[*record.Batch] {
		return rdd.Transform(r, "rows", func(_ *rdd.Task, in rdd.Partition[*chunk[T]], emit rdd.Emit[*record.Batch]) error {
			fields, times := record.NewBatch(mapping.Schema()), record.NewVector(record.Type{Kind: record.Timestamp})
			columns := slices.Clip(fields.Columns)
			if timed {
				columns = append(columns, times)
			}
			return in.Each(func(c *chunk[T]) error {
				if err := mapping.Fill(fields, c.rows); err != nil {
					return err
				}
				times.Ints = c.times
				return emit.One(&record.Batch{Len: fields.Len, Columns: columns, Origin: c.origin})
			})
		})
	})
}

// FromRows returns batches that have a mapping's columns as a stream with no event times.
func FromRows[T any](rows *engine.Flow[*record.Batch], mapping *record.Mapping[T]) Stream[T] {
	return Stream[T]{engine.Derive(rows, func(_ *Batch, r *rdd.RDD[*record.Batch]) *rdd.RDD[*chunk[T]] {
		return rdd.Transform(r, "values", func(_ *rdd.Task, in rdd.Partition[*record.Batch], emit rdd.Emit[*chunk[T]]) error {
			var c chunk[T]
			return in.Each(func(b *record.Batch) (err error) {
				c.rows, c.origin, err = mapping.Rows(c.rows[:0], b, record.Failed)
				if err != nil {
					return err
				}
				return emit.One(&c)
			})
		})
	}), false}
}

// ChangingRows returns a changing table as batches with weights, of the columns that [record.Mapping] describes.
func ChangingRows[T any](c Changing[T]) (*engine.Flow[*record.Batch], record.Schema, error) {
	mapping, err := record.MappingOf[T]()
	if err != nil {
		return nil, nil, err
	}
	return changeBatchesOf(c, mapping), mapping.Schema(), nil
}

func changeBatchesOf[T any](c Changing[T], mapping *record.Mapping[T]) *engine.Flow[*record.Batch] {
	return engine.Derive(c.changes.flow, func(_ *Batch, r *rdd.RDD[*chunk[change[T]]]) *rdd.RDD[*record.Batch] {
		return rdd.Transform(r, "rows", func(_ *rdd.Task, in rdd.Partition[*chunk[change[T]]], emit rdd.Emit[*record.Batch]) error {
			b := record.NewBatch(mapping.Schema())
			var values []T
			var weights []int64
			return in.Each(func(c *chunk[change[T]]) error {
				values, weights = values[:0], weights[:0]
				for _, x := range c.rows {
					values, weights = append(values, x.Value), append(weights, x.Weight)
				}
				if err := mapping.Fill(b, values); err != nil {
					return err
				}
				return emit.One(&record.Batch{Len: b.Len, Columns: b.Columns, Origin: c.origin, Weights: weights})
			})
		})
	})
}

// FromChangingRows returns batches with weights, which have a mapping's columns, as a changing table.
func FromChangingRows[T any](rows *engine.Flow[*record.Batch], mapping *record.Mapping[T]) Changing[T] {
	return changingOf(engine.Derive(rows, func(_ *Batch, r *rdd.RDD[*record.Batch]) *rdd.RDD[*chunk[change[T]]] {
		return rdd.Transform(r, "values", func(_ *rdd.Task, in rdd.Partition[*record.Batch], emit rdd.Emit[*chunk[change[T]]]) error {
			var c chunk[change[T]]
			var values []T
			return in.Each(func(b *record.Batch) (err error) {
				values, c.origin, err = mapping.Rows(values[:0], b, record.Failed)
				if err != nil {
					return err
				}
				c.rows = c.rows[:0]
				for row := range b.Len {
					if len(values) == b.Len || mapping.Refusal(b, row) == nil {
						c.rows = append(c.rows, change[T]{values[len(c.rows)], b.Weight(row)})
					}
				}
				return emit.One(&c)
			})
		})
	}))
}
