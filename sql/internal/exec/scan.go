package exec

import (
	"context"
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/estimate"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
)

// SizeOf asks a table's source how large it is. Whatever goes wrong is left for the scan to report.
func SizeOf(ctx context.Context, t *plan.Table) connector.Size {
	if t.Source == nil {
		return estimate.Unknown
	}
	source, err := t.Source(false)
	if err != nil {
		return estimate.Unknown
	}
	defer source.Close()
	measure := source.Properties().Size
	if measure == nil {
		return estimate.Unknown
	}
	size, err := measure(ctx)
	if err != nil {
		return estimate.Unknown
	}
	return size
}

func (q *Query) scan(ctx context.Context, n *plan.Scan, coded bool) (*Rows, error) {
	if n.Table.Rows != nil {
		return scanned(n, n.Table.Rows.In(q.rc)), nil
	}
	source, err := n.Table.Source(false)
	if err != nil {
		return nil, err
	}
	if coder, ok := source.(connector.Coder); ok && coded {
		coder.AllowCodes()
	}
	if skipper, ok := source.(connector.Skipper); ok {
		skipper.Skip(n.Table.Columns, n.Wanted)
	}
	q.sources = append(q.sources, source)
	return engine.Scan(ctx, q.rc, n.Table.Name, source, n.Schema())
}

// scanned picks a scan's columns from batches that have all the columns of its table.
func scanned(n *plan.Scan, all *Rows) *Rows {
	at := n.Table.Columns.Positions(expr.Schema(n.Out))
	return rdd.Map(all, func(b *record.Batch) *record.Batch {
		return &record.Batch{Len: b.Len, Columns: record.Gather(nil, b.Columns, at), Origin: b.Origin, Weights: b.Weights}
	})
}

func valuesTask(n *plan.Values) task {
	return func(_ *rdd.Task, env expr.Env, _ partition, next push) error {
		b := record.NewBatch(expr.Schema(n.Out))
		for rows := range slices.Chunk(n.Rows, record.BatchRows) {
			env.Seed += 1 << 32
			_, values, err := newComputer(slices.Concat(rows...), nil, env).compute(&record.Batch{Len: 1})
			if err != nil {
				return err
			}
			b.Reset()
			for i, v := range values {
				b.Columns[i%len(b.Columns)].AppendRange(v, 0, 1)
			}
			b.Len = len(rows)
			if err := next(b); err != nil {
				return err
			}
		}
		return nil
	}
}

func (q *Query) count(n *plan.Range) *Rows {
	var total uint64 // unsigned, since the ends may be further apart than an int64 holds
	if n.Step > 0 && n.End > n.Start {
		total = (uint64(n.End-n.Start)-1)/uint64(n.Step) + 1
	} else if n.Step < 0 && n.End < n.Start {
		total = (uint64(n.Start-n.End)-1)/uint64(-n.Step) + 1
	}
	const leastShare = 64 * record.BatchRows
	share := max(total/uint64(q.rc.Partitions())+1, leastShare)
	return rdd.New(q.rc, plan.Describe(n), int(total/share+1), func(t *rdd.Task, p int, emit rdd.Emit[*record.Batch]) error {
		b, next, first := record.NewBatch(expr.Schema(n.Out)), pushTo(emit), uint64(p)*share
		x, v := n.Start+int64(first)*n.Step, b.Columns[0]
		for left := min(share, total-first); left > 0 && t.Context().Err() == nil; left -= uint64(b.Len) {
			b.Len, v.Ints = int(min(left, record.BatchRows)), v.Ints[:0]
			for range b.Len {
				v.Ints, x = append(v.Ints, x), x+n.Step
			}
			if err := next(b); err != nil {
				return err
			}
		}
		return t.Context().Err()
	})
}
