package engine

import (
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/operators"
)

// NetChanges returns the net changes of each batch. With together they are all in one partition.
func NetChanges[In, Out any](in *Flow[In], net *operators.Net[In, Out], together bool) *Flow[Out] {
	netted := Derive(in, func(b *Batch, changes *rdd.RDD[In]) *rdd.RDD[Out] {
		if together {
			return net.Batch(changes, 1)
		}
		return net.Batch(changes, b.Partitions())
	})
	netted.netted = true
	return netted
}

// Rejectable lets later operators and sinks reject single rows of some changes. They count as results of the last operator before them.
func Rejectable(changes *Flow[*record.Batch], columns record.Schema) *Flow[*record.Batch] {
	last := changes.operators[len(changes.operators)-1]
	return Derive(changes, func(b *Batch, r *rdd.RDD[*record.Batch]) *rdd.RDD[*record.Batch] {
		return rejectable(b, last, columns, r)
	})
}

// Snapshots returns the input of [operators.Differences]: in each partition, a lookup table as the batch has it.
// Rows calls add with each of a table's encoded rows.
func Snapshots[T any](p *Pipeline, l *Lookup[T], rows func(table T, add func(row []byte)) error) *Flow[operators.Snapshot] {
	l.followed = true
	return newFlow(p, ancestry{}, func(b *Batch) *rdd.RDD[operators.Snapshot] {
		return rdd.New(b.rc, "snapshot of "+l.name, b.Partitions(), func(t *rdd.Task, _ int, emit rdd.Emit[operators.Snapshot]) error {
			return emit.One(operators.Snapshot{Version: b.plan.Tables[l.name], Rows: func(add func([]byte)) error {
				table, err := l.At(t, b)
				if err != nil {
					return err
				}
				return rows(table, add)
			}})
		})
	})
}
