package stream

import (
	"fmt"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/json"
)

// traceable is a chunk of an operator's results that can stand for the records it came from.
type traceable interface {
	// trace gives each row an origin in raw, and has raw spell them.
	trace(raw *record.Raw, index func(n int) []int32)
}

func (c *chunk[T]) trace(raw *record.Raw, index func(int) []int32) {
	raw.Values, raw.Spell = blank(len(c.rows)), func(i int) []byte { return []byte(asText(c.rows[i])) }
	c.origin = record.Origin{Raw: raw, Index: index(len(c.rows))}
}

type tracedBatch struct {
	*record.Batch
	columns record.Schema
}

func (b tracedBatch) trace(raw *record.Raw, index func(int) []int32) {
	raw.Values, raw.Spell = blank(b.Len), func(i int) []byte { return json.NewEncoder(b.columns).Append(nil, b.Batch, i) }
	b.Origin = record.Origin{Raw: raw, Index: index(b.Len)}
}

// rejectable lets later operators and sinks reject single results of an operator, as they do
// records, so that one bad key does not stop the pipeline.
func rejectable[C any](b *Batch, op *operator, columns record.Schema, r *rdd.RDD[C]) *rdd.RDD[C] {
	book := b.notebook()
	return rdd.New(r.Context(), "trace", r.Partitions(), func(t *rdd.Task, p int, emit rdd.Emit[C]) error {
		rejects := newRejects(b, t, op.id, -book.N, p)
		raw := record.Raw{Locate: func(i int) string { return fmt.Sprintf("result %d of partition %d", rejects.Read+int64(i)+1, p) }}
		var spare []int32
		index := func(n int) []int32 {
			for spare = spare[:0]; len(spare) < n; {
				spare = append(spare, int32(len(spare)))
			}
			return spare
		}
		err := r.Partition(t, p).Each(func(c C) error {
			rows, ok := any(c).(traceable)
			if batch, isBatch := any(c).(*record.Batch); isBatch && columns != nil {
				rows = tracedBatch{batch, columns}
			} else if !ok {
				return emit.One(c)
			}
			rows.trace(&raw, index)
			if err := emit.One(c); err != nil {
				return err
			}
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
