package exec

import (
	"github.com/streamd/streamd/internal/spill"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
)

// sortTask sorts a partition, and keeps rows that tie in their input order. If the rows do not fit in memory, it spills sorted runs and merges them.
func sortTask(order []plan.Order, columns []*expr.Column) task {
	o := newOrdering(order, columns)
	return func(t *rdd.Task, _ expr.Env, in partition, next push) error {
		held, s := record.NewBatch(expr.Schema(columns)), new(sorter)
		disk := spill.NewRuns(&runFormat{ordering: o, columns: columns}, &t.Memory().Scratch)
		defer disk.Free()
		run := func(emit push) error {
			defer held.Reset()
			return pushRows(held, columns, s.sort(held, o), spill.FrameBytes, emit)
		}
		err := in.Each(func(b *record.Batch) error {
			err := appendRange(held, b, 0, b.Len)
			if err != nil || held.Size()+sortBytesPerRow*held.Len < allowanceOf(t) {
				return err
			}
			return disk.Add(run)
		})
		switch {
		case err != nil:
			return err
		case disk.Len() == 0:
			return pushRows(held, columns, s.sort(held, o), record.BatchBytes, next)
		}
		if err := disk.Add(run); err != nil {
			return err
		}
		held, s = nil, nil
		return disk.Merge(allowanceOf(t), next)
	}
}

// runFormat implements spill.Format, with a frame for each batch.
type runFormat struct {
	ordering
	columns []*expr.Column
	encoded []byte
}

func (f *runFormat) New() *record.Batch    { return record.NewBatch(expr.Schema(f.columns)) }
func (*runFormat) Len(b *record.Batch) int { return b.Len }
func (*runFormat) Reset(b *record.Batch)   { b.Reset() }

func (*runFormat) Append(to, from *record.Batch, row int) (full bool) {
	to.Len++
	for i, v := range to.Columns {
		v.AppendRange(from.Columns[i], row, row+1)
	}
	const rowsBetweenChecks = 4
	return to.Len == record.BatchRows || to.Len%rowsBetweenChecks == 1 && to.Size() >= spill.FrameBytes
}

func (f *runFormat) Compare(a *record.Batch, i int, b *record.Batch, j int) int {
	order, _ := f.compare(a, i, b, j)
	return order
}

func (f *runFormat) Encode(b *record.Batch, add func(frame []byte)) {
	f.encoded = record.AppendBatch(f.encoded[:0], b)
	add(f.encoded)
}

func (*runFormat) Decode(b *record.Batch, frame []byte) error {
	_, err := record.DecodeBatch(b, frame)
	return err
}
