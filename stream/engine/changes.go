package engine

import (
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/operators"
)

// NetChanges returns the net changes of each batch. If together is set, they are all in one partition.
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

// Rejectable lets later operators and sinks reject single rows of a flow of changes. The rejected rows are stored as results of
// the flow's last operator.
func Rejectable(changes *Flow[*record.Batch], columns record.Schema) *Flow[*record.Batch] {
	last := changes.operators[len(changes.operators)-1]
	return Derive(changes, func(b *Batch, r *rdd.RDD[*record.Batch]) *rdd.RDD[*record.Batch] {
		return rejectable(b, last, columns, r)
	})
}

// Snapshots returns the input of [operators.Differences], in which every partition has the batch's version of a lookup table.
// The function rows must call add with each encoded row of the table.
func Snapshots[T any](p *Pipeline, l *Lookup[T], rows func(table T, add func(row []byte)) error) *Flow[operators.Snapshot] {
	l.followed, l.traced = true, true
	return newFlow(p, ancestry{lookups: []*lookup{l.lookup}}, func(b *Batch) *rdd.RDD[operators.Snapshot] {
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
