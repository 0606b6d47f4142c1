package engine

import (
	"context"
	"fmt"
	"path"
	"runtime"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/scheduler"
)

// tap exposes the rows of one flow's RDD in a replayed batch.
type tap struct {
	node    *scheduler.Node
	site    string
	columns record.Schema
	rows    *rdd.RDD[*record.Batch] // nil if its chunks cannot be shown
}

// valueRow shows one value of the Go API, as JSON.
type valueRow struct {
	Value string `json:"value"`
}

func show(values Values) []valueRow {
	rows := make([]valueRow, values.Len())
	for i := range rows {
		rows[i].Value = values.Text(i)
	}
	return rows
}

func tapOf[C any](f *Flow[C], r *rdd.RDD[C]) tap {
	t := tap{node: r.Node(), site: f.site, columns: f.columns}
	aside := r.In(r.Context().Scope(fmt.Sprint("tap ", t.node.ID.N))) // leaves the batch's own ids as they were
	var none C
	if rows, ok := any(aside).(*rdd.RDD[*record.Batch]); ok && f.columns != nil {
		t.rows = rows
	} else if _, ok := any(none).(Values); ok {
		columns, batches := batchesOf[valueRow]()
		t.columns, t.rows = columns, rdd.Transform(aside, "show", func(_ *rdd.Task, in rdd.Partition[C], emit rdd.Emit[*record.Batch]) error {
			return in.Each(func(c C) error { return batches(show(any(c).(Values)), emit) })
		})
	}
	return t
}

// programSite returns the line that called into this module, unless SQL did.
func programSite() string {
	var callers [12]uintptr
	for frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])]); ; {
		switch f, more := frames.Next(); {
		case !more || strings.Contains(f.Function, "/streamd/sql"):
			return ""
		case !strings.Contains(f.Function, "/streamd/stream.") && !strings.Contains(f.Function, "/streamd/stream/engine."):
			return fmt.Sprintf(" at %s:%d", path.Base(f.File), f.Line)
		}
	}
}

func (t tap) checksums(ctx context.Context) ([]uint64, error) {
	if t.rows == nil {
		return nil, nil
	}
	return rdd.NewAction(t.rows, "checksum", func(_ *rdd.Task, in rdd.Partition[*record.Batch]) (sum uint64, err error) {
		var text []byte
		err = in.Each(func(b *record.Batch) error {
			for row := range b.Len {
				for _, column := range b.Columns {
					text = text[:0]
					if !column.IsNull(row) {
						text = record.AppendText(append(text, 1), column, row)
					}
					sum = xxh3.HashSeed(text, sum)
				}
			}
			return nil
		})
		return sum, err
	}).Run(ctx)
}

func (t tap) table(store storage.Store, only int) OwnTable {
	action := rdd.NewAction(t.rows, "collect", func(_ *rdd.Task, in rdd.Partition[*record.Batch]) (encoded []byte, err error) {
		err = in.Each(func(b *record.Batch) error {
			encoded = record.AppendBatch(encoded, b)
			return nil
		})
		return encoded, err
	})
	parts := func(context.Context, storage.Store) ([]int, error) {
		if only >= t.node.Partitions {
			return nil, fmt.Errorf("it has %d partitions, numbered from 0", t.node.Partitions)
		} else if only >= 0 {
			return []int{only}, nil
		}
		return t.node.AllPartitions(), nil
	}
	read := func(ctx context.Context, partition int, emit rdd.Emit[*record.Batch]) error {
		values, _, err := action.Submit(ctx, scheduler.Job{Partitions: []int{partition}})
		if err != nil {
			return err
		}
		return record.EachBatch(record.NewBatch(t.columns), values[0], emit.One)
	}
	return OwnTable{fmt.Sprint("rdd_", t.node.ID.N), t.columns, storedTable[int]{store, t.columns, parts, read}}
}
