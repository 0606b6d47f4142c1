package exec

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/sql/expr"
	"github.com/streamd/streamd/sql/plan"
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

// fetch gives every process the partitions of r as encoded batches, computing a
// few at a time. A partition is cut short once it has more than limit bytes.
func fetch(ctx context.Context, r *Rows, limit int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		action := rdd.NewAction(r, "collect", func(_ *rdd.Task, in partition) (encoded []byte, err error) {
			full := errors.New("past the limit")
			err = in.Each(func(b *record.Batch) error {
				if encoded = record.AppendBatch(encoded, b); len(encoded) > limit {
					return full
				}
				return nil
			})
			if errors.Is(err, full) {
				err = nil
			}
			return encoded, err
		})
		for wave := range slices.Chunk(r.Node().AllPartitions(), r.Context().Partitions()) {
			parts, err := action.Run(ctx, wave...)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, part := range parts {
				if !yield(part, nil) {
					return
				}
			}
		}
	}
}

// collect returns all of r as encoded batches, unless those are more than limit bytes.
func collect(ctx context.Context, r *Rows, limit int) (encoded []byte, whole bool, err error) {
	for part, err := range fetch(ctx, r, limit) {
		if err != nil || len(encoded)+len(part) > limit {
			return nil, false, err
		}
		encoded = append(encoded, part...)
	}
	return encoded, true, nil
}

// Each runs an optimised plan and calls f with its rows, in order.
func (q *Query) Each(ctx context.Context, n plan.Node, f func(*record.Batch) error) error {
	r, err := q.Build(ctx, n)
	if err != nil {
		return err
	}
	for part, err := range fetch(ctx, r, math.MaxInt) {
		if err == nil {
			err = decoding(n.Columns(), part).Each(f)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
