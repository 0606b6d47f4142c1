package iceberg

import (
	"cmp"
	"context"
	"slices"

	"github.com/streamd/streamd/record"
)

const (
	// targetFileBytes is the size at which a data file ends.
	targetFileBytes = 128 << 20
	// These bound a fanout's memory, whatever the number of partitions.
	maxHeldBytes, maxOpenFiles = 32 << 20, 4
)

// fanout writes rows to the data files of their partitions. It buffers rows, and when the buffers are full it writes out the
// largest, so that many partitions do not lead to many small files.
type fanout struct {
	ctx    context.Context
	layout *layout
	fields []partitionField

	byName  map[partition]*partitionWriter
	all     []*partitionWriter
	open    []*partitionWriter // those that have a file, the oldest first
	held    int
	written []*dataFile

	picked []*partitionWriter // those that have rows in the batch at hand
	some   *record.Batch
	name   []byte
}

type partitionWriter struct {
	name partition
	rows []int32 // of the batch at hand
	held []byte  // encoded batches
	file *fileWriter
}

func newFanout(ctx context.Context, l *layout) (*fanout, error) {
	fields, err := newPartitionFields(l.table, l.columns)
	return &fanout{ctx: ctx, layout: l, fields: fields, byName: map[partition]*partitionWriter{}}, err
}

func (f *fanout) write(b *record.Batch) error {
	if f.some == nil {
		f.some = emptyLike(b)
	}
	if len(f.fields) == 0 && len(f.all) > 0 && b.Len > 0 { // the table has only one partition
		return f.writeTo(f.all[0], b)
	}
	if err := f.deal(b); err != nil {
		return err
	}
	for _, p := range f.picked {
		rows := b
		if len(p.rows) < b.Len {
			rows = f.some
			rows.Take(b, p.rows)
		}
		p.rows = p.rows[:0]
		if p.file == nil && len(f.all) > 1 {
			before := len(p.held)
			p.held = record.AppendBatch(p.held, rows)
			f.held += len(p.held) - before
		} else if err := f.writeTo(p, rows); err != nil {
			return err
		}
	}
	for f.held > maxHeldBytes {
		if err := f.release(slices.MaxFunc(f.all, func(a, b *partitionWriter) int { return cmp.Compare(len(a.held), len(b.held)) })); err != nil {
			return err
		}
	}
	return nil
}

// deal assigns each row of a batch to its partition.
func (f *fanout) deal(b *record.Batch) (err error) {
	f.picked = f.picked[:0]
	var p *partitionWriter
	for row := range b.Len {
		f.name = f.name[:0]
		for i := range f.fields {
			f.name, err = f.fields[i].append(f.name, b, row)
			if err != nil {
				return err
			}
		}
		if p == nil || string(p.name) != string(f.name) {
			p = f.byName[partition(f.name)]
		}
		if p == nil {
			p = &partitionWriter{name: partition(f.name)}
			f.byName[p.name], f.all = p, append(f.all, p)
		}
		if len(p.rows) == 0 {
			f.picked = append(f.picked, p)
		}
		p.rows = append(p.rows, int32(row))
	}
	return nil
}

// release moves the rows that are held for a partition to its file.
func (f *fanout) release(p *partitionWriter) error {
	held := p.held
	f.held, p.held = f.held-len(held), nil
	return record.EachBatch(f.some, held, func(b *record.Batch) error { return f.writeTo(p, b) })
}

func (f *fanout) writeTo(p *partitionWriter, b *record.Batch) error {
	if p.file == nil {
		if len(f.open) == maxOpenFiles {
			if err := f.closeFile(f.open[0]); err != nil {
				return err
			}
		}
		p.file, f.open = newFileWriter(f.ctx, f.layout), append(f.open, p)
		p.file.Partition = []byte(p.name)
	}
	err := p.file.write(b)
	if err != nil || p.file.parquet.Size() < targetFileBytes {
		return err
	}
	return f.closeFile(p)
}

func (f *fanout) closeFile(p *partitionWriter) error {
	file, err := p.file.close()
	p.file, f.open = nil, slices.DeleteFunc(f.open, func(other *partitionWriter) bool { return other == p })
	if err == nil {
		f.written = append(f.written, file)
	}
	return err
}

// close returns all the files. If it fails, abort must follow.
func (f *fanout) close() (_ []*dataFile, err error) {
	for _, p := range f.all {
		if err == nil {
			err = f.release(p)
		}
		if err == nil && p.file != nil {
			err = f.closeFile(p)
		}
	}
	return f.written, err
}

// abort removes what has been written.
func (f *fanout) abort() {
	for _, p := range f.open {
		p.file.abort()
	}
	for _, file := range f.written {
		_ = f.layout.table.remove(f.ctx, file.Location) // at worst it stays as an orphan
	}
	f.open, f.written = nil, nil
}
