package exec

import (
	"bytes"
	"errors"
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
)

// maxTopRows is the largest LIMIT for which a sort keeps only the first rows as it reads. With a larger LIMIT it sorts all the rows.
const maxTopRows = 20_000

// topTask gives the first n.Top rows of a partition, in order. Whenever it holds twice that many, it sorts them and drops
// the second half. From then on it takes only rows that sort before the last row that it kept.
func topTask(n *plan.Sort) task {
	columns := n.Columns()
	o, top := newOrdering(n.Order, columns), int(n.Top)
	return func(_ *rdd.Task, _ expr.Env, in partition, next push) error {
		held, spare := record.NewBatch(expr.Schema(columns)), record.NewBatch(expr.Schema(columns))
		var s sorter
		var bar, key []byte
		var rows []int32
		err := in.Each(func(b *record.Batch) error {
			if bar != nil {
				rows = slices.DeleteFunc(sequence(rows, 0, b.Len), func(row int32) bool {
					key = o.appendKey(key[:0], b, int(row))
					return bytes.Compare(key, bar) >= 0
				})
				spare.Take(b, rows)
				b = spare
			}
			if err := appendRange(held, b, 0, b.Len); err != nil || held.Len/2 < max(top, 1) {
				return err
			}
			spare.Take(held, s.sort(held, o)[:max(top, 1)])
			held, spare = spare, held
			bar = o.appendKey(bar[:0], held, held.Len-1)
			return nil
		})
		if err != nil {
			return err
		}
		return pushRows(held, columns, s.sort(held, o)[:min(top, held.Len)], record.BatchBytes, next)
	}
}

// limitTask skips offset rows of a partition, gives the next count rows, and reads no further.
func limitTask(columns []*expr.Column, offset, count int64) task {
	return func(_ *rdd.Task, _ expr.Env, in partition, next push) error {
		if count == 0 {
			return nil
		}
		enough, out, seen := errors.New("enough rows"), newPicker(columns, columns), int64(0)
		var rows []int32
		err := in.Each(func(b *record.Batch) error {
			rows = sequence(rows, int(offset-min(offset, seen)), int(min(offset+count-seen, int64(b.Len))))
			if err := next(out.pick(b, rows)); err != nil {
				return err
			}
			seen += int64(b.Len)
			if seen >= offset+count {
				return enough
			}
			return nil
		})
		if errors.Is(err, enough) {
			return nil
		}
		return err
	}
}
