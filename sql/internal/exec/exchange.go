package exec

import (
	"context"
	"fmt"
	"math"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/stream/engine"
)

// exchange brings together the rows of n that have the same key. With no key that is all of them, in order.
func (q *Query) exchange(in *Rows, n plan.Node, by []expr.Expr) *Rows {
	columns, partitions := n.Columns(), q.partitions
	if len(by) == 0 {
		if partitions = 1; in.Partitions() == 1 {
			return in
		}
	}
	frames := rdd.ShuffleEach(in, fmt.Sprint("Exchange by ", by), partitions, func(_ *rdd.Task, in partition, out *shuffle.Output) error {
		k, rows, pending := newKeyer(by, columns, expr.Env{}), make([][]int32, partitions), make([]*record.Batch, partitions)
		for p := range pending {
			pending[p] = record.NewBatch(expr.Schema(columns))
		}
		var frame []byte
		flush := func(atLeast int) {
			for p, b := range pending {
				if b.Len >= atLeast {
					frame = record.AppendBatch(frame[:0], b)
					out.Add(p, frame)
					b.Reset()
				}
			}
		}
		defer flush(1)
		return in.Each(func(b *record.Batch) error {
			b, encoded, err := k.keys(b)
			if err != nil {
				return err
			}
			for row := range b.Len {
				// The middle of the hash, since a hash table that follows uses its ends.
				p := uint64(uint16(shuffle.Hash(encoded.Bytes(row))>>32)) * uint64(partitions) >> 16
				rows[p] = append(rows[p], int32(row))
			}
			for p, to := range pending {
				for i, v := range to.Columns {
					v.AppendRows(b.Columns[i], rows[p])
				}
				to.Len, rows[p] = to.Len+len(rows[p]), rows[p][:0]
			}
			flush(record.BatchRows)
			return nil
		})
	})
	return rdd.Transform(frames, "decode", func(_ *rdd.Task, in rdd.Partition[[]byte], emit rdd.Emit[*record.Batch]) error {
		return in.Each(decoder(columns, pushTo(emit)))
	})
}

// Each runs an optimised plan and calls f with its rows, in order.
func (q *Query) Each(ctx context.Context, n plan.Node, f func(*record.Batch) error) error {
	r, err := q.Build(ctx, n)
	if err != nil {
		return err
	}
	for part, err := range engine.Fetch(ctx, r, math.MaxInt) {
		if err == nil {
			err = decoding(n.Columns(), part).Each(f)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
