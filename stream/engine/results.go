package engine

import (
	"fmt"
	"slices"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
)

// resultPosition starts the position of a rejected result.
const resultPosition = "result "

// tracedBatch is a batch as Values.
type tracedBatch struct {
	rows    *record.Batch
	columns record.Schema
}

func (b tracedBatch) Len() int                  { return b.rows.Len }
func (b tracedBatch) SetOrigin(o record.Origin) { b.rows.Origin = o }
func (b tracedBatch) Text(row int) string {
	return string(json.NewEncoder(b.columns).Append(nil, b.rows, row))
}

// rejectable lets later operators and sinks reject single results of an operator, as they do
// records, so that one bad key does not stop the pipeline.
func rejectable[C any](b *Batch, op *operator, columns record.Schema, r *rdd.RDD[C]) *rdd.RDD[C] {
	return rejectableAs(b, op.name, func(o *output) bool { return slices.Contains(o.operators, op) }, columns, r)
}

// rejectableAs is like rejectable, but stores the rejected rows under the given source name, and for the outputs that feeds
// selects.
func rejectableAs[C any](b *Batch, source string, feeds func(*output) bool, columns record.Schema, r *rdd.RDD[C]) *rdd.RDD[C] {
	book := b.notebook()
	return rdd.New(r.Context(), "trace", r.Partitions(), func(t *rdd.Task, p int, emit rdd.Emit[C]) error {
		rejects := newRejects(b, t, source, -book.N, p, feeds)
		raw := record.Raw{Locate: func(i int) string {
			return fmt.Sprintf("%s%d of partition %d", resultPosition, rejects.Read+int64(i)+1, p)
		}}
		var every record.Sequence
		var index []int32 // a copy, since the operator may reuse its chunk's
		err := r.Partition(t, p).Each(func(c C) error {
			rows, ok := any(c).(Values)
			var weights []int64
			if batch, isBatch := any(c).(*record.Batch); isBatch && columns != nil {
				rows, weights = tracedBatch{batch, columns}, batch.Weights
			} else if !ok {
				return emit.One(c)
			}
			raw.Values, raw.Spell = blank(rows.Len()), func(i int) []byte { return []byte(rows.Text(i)) }
			index = append(index[:0], every.First(rows.Len())...)
			rows.SetOrigin(record.Origin{Raw: &raw, Index: index})
			if err := emit.One(c); err != nil {
				return err
			}
			// If a retraction fails, so did the row that it retracts. That row is already stored as rejected.
			raw.Rejections = slices.DeleteFunc(raw.Rejections, func(r record.Rejection) bool { return weights != nil && weights[r.Index] < 0 })
			return rejects.collect(&raw)
		})
		if err == nil {
			err = rejects.flush()
		}
		if err == nil && rejects.Rejected != nil {
			book.write(t, t.Stage().N<<32|p, note{Results: &rejects.tally})
		}
		return err
	}, r.OneToOne())
}
