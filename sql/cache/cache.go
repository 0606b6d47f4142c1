// Package cache holds a table as a persisted RDD of blocks of rows.
// Each column of a block is compressed by itself, so that a query decodes only the
// columns it reads, and has statistics by which a filter can skip the block.
package cache

import (
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
)

// Options says how a table is held.
type Options struct {
	// A block ends at Rows rows, or once it has Bytes before compression. Smaller
	// blocks compress less, and let filters skip more.
	Rows, Bytes int
	Compressed  bool
	Level       rdd.Level
}

// Defaults are the options of CACHE TABLE.
var Defaults = Options{Rows: 10_000, Bytes: 4 << 20, Compressed: true, Level: rdd.MemoryThenDisk}

// Block is some rows. It never changes.
type Block struct {
	rows    int
	columns []*column
	bounds  []record.Bounds
}

// Size returns about how many bytes the block takes.
func (b *Block) Size() (size int) {
	for _, c := range b.columns {
		size += c.size()
	}
	return size
}

// Blocks is a cached table.
type Blocks = rdd.RDD[*Block]

// Store returns rows as blocks that are kept once computed. One that is lost is computed again.
func Store(rows *rdd.RDD[*record.Batch], name string, schema record.Schema, o Options) *Blocks {
	return rdd.Transform(rows, "cache "+name, func(_ *rdd.Task, in rdd.Partition[*record.Batch], emit rdd.Emit[*Block]) error {
		pending := record.NewBatch(schema)
		flush := func() error {
			block := &Block{rows: pending.Len}
			for _, v := range pending.Columns {
				block.columns, block.bounds = append(block.columns, newColumn(v, o.Compressed)), append(block.bounds, record.BoundsOf(v))
			}
			pending.Reset()
			return emit.One(block)
		}
		err := in.Each(func(b *record.Batch) error {
			for from := 0; from < b.Len; {
				to, size := min(b.Len, from+o.Rows-pending.Len), 0
				for i, v := range pending.Columns {
					v.AppendRange(b.Columns[i], from, to)
					size += v.Size()
				}
				pending.Len, from = pending.Len+to-from, to
				if pending.Len == o.Rows || size >= o.Bytes {
					if err := flush(); err != nil {
						return err
					}
				}
			}
			return nil
		})
		if err != nil || pending.Len == 0 {
			return err
		}
		return flush()
	}).Persist(o.Level)
}

// Read gives the wanted columns of a cached table. all lists the table's columns. Read skips the blocks in which no
// row can meet the predicate. With coded, strings may come as dictionary-encoded vectors.
func Read(blocks *Blocks, name string, all, wanted []*expr.Column, predicate record.Predicate, coded bool) *rdd.RDD[*record.Batch] {
	return rdd.Transform(blocks, name, func(t *rdd.Task, in rdd.Partition[*Block], emit rdd.Emit[*record.Batch]) error {
		out := record.NewBatch(expr.Schema(wanted))
		var s scratch
		return in.Each(func(b *Block) error {
			if err := t.Context().Err(); err != nil || !predicate.MayHold(func(column int) record.Bounds { return b.bounds[column] }) {
				return err
			}
			out.Reset()
			out.Len = b.rows
			for i, c := range wanted {
				if stored, v := b.columns[slices.Index(all, c)], out.Columns[i]; !coded || !stored.code(v) {
					stored.decode(v, &s)
				}
			}
			return emit.One(out)
		})
	})
}
