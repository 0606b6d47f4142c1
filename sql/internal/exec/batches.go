package exec

import (
	"errors"
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
)

// positions returns where each of columns is in all, or -1.
func positions(columns, all []*expr.Column) []int32 {
	at := make([]int32, len(columns))
	for i, c := range columns {
		at[i] = int32(slices.Index(all, c))
	}
	return at
}

// picker builds batches from some rows and columns of one or more sources.
type picker struct {
	sources [][]int32 // for each source, the index in that source of each output column, or -1
	own     []*record.Vector
	index   []int32
	weights []int64
	out     record.Batch
}

func newPicker(columns []*expr.Column, sources ...[]*expr.Column) *picker {
	p := &picker{own: record.NewBatch(expr.Schema(columns)).Columns}
	p.out.Columns = slices.Clone(p.own)
	for _, source := range sources {
		p.sources = append(p.sources, positions(columns, source))
	}
	return p
}

// take copies rows of a source's columns.
func (p *picker) take(source int, columns []*record.Vector, rows []int32) {
	for i, at := range p.sources[source] {
		if at >= 0 {
			p.own[i].Reset()
			p.own[i].AppendRows(columns[at], rows)
			p.out.Columns[i] = p.own[i]
		}
	}
}

// borrow uses a source's columns without copying them, but decodes any that are dictionary-encoded.
func (p *picker) borrow(source int, columns []*record.Vector) {
	for i, at := range p.sources[source] {
		switch {
		case at < 0:
		case columns[at].Words != nil:
			p.own[i].Reset()
			p.own[i].AppendRows(columns[at].Words, columns[at].Codes)
			p.out.Columns[i] = p.own[i]
		default:
			p.out.Columns[i] = columns[at]
		}
	}
}

// widest estimates the most bytes that one row takes in the columns that are picked from a source.
func (p *picker) widest(source int, columns []*record.Vector) (bytes int) {
	for _, at := range p.sources[source] {
		if at >= 0 {
			bytes += columns[at].Widest()
		}
	}
	return bytes
}

// rowsWithin returns how many rows of width bytes fit in a batch of the given bytes, from 1 to record.BatchRows.
func rowsWithin(bytes, width int) int { return min(max(bytes/max(width, 1), 1), record.BatchRows) }

// finish returns the batch, whose rows came from the given rows of b.
func (p *picker) finish(b *record.Batch, rows []int32) *record.Batch {
	p.out.Len, p.out.Origin.Index = len(rows), p.index
	p.out.Origin.Take(b.Origin, rows)
	p.index, p.out.Weights = p.out.Origin.Index, nil
	if b.Weights != nil {
		p.weights = record.Gather(p.weights[:0], b.Weights, rows)
		p.out.Weights = p.weights
	}
	return &p.out
}

// pick returns some rows of b, which is the first source. They must be in order, each at most once.
func (p *picker) pick(b *record.Batch, rows []int32) *record.Batch {
	if len(rows) == b.Len {
		p.borrow(0, b.Columns)
		p.out.Len, p.out.Origin, p.out.Weights = b.Len, b.Origin, b.Weights
		return &p.out
	}
	p.take(0, b.Columns, rows)
	return p.finish(b, rows)
}

// trueRows lists the rows where a boolean vector is true, with no branch to mispredict.
func trueRows(buffer []int32, v *record.Vector) []int32 {
	rows, n := slices.Grow(buffer[:0], len(v.Ints))[:len(v.Ints)], 0
	for i, x := range v.Ints {
		rows[n] = int32(i)
		n += int(x & 1) // a null row may hold anything
	}
	if len(v.Nulls) > 0 {
		return slices.DeleteFunc(rows[:n], func(row int32) bool { return v.IsNull(int(row)) })
	}
	return rows[:n]
}

// sequence returns the numbers from up to to.
func sequence(buffer []int32, from, to int) []int32 {
	buffer = buffer[:0]
	for i := from; i < to; i++ {
		buffer = append(buffer, int32(i))
	}
	return buffer
}

func appendNulls(b *record.Batch) {
	for _, v := range b.Columns {
		v.AppendNull()
	}
	b.Len++
}

var errTooMuch = errors.New("one task has to hold more than the limit of 1 GiB in one column")

// appendRange adds some rows of src to dst, which may grow far past the size of a batch.
func appendRange(dst, src *record.Batch, from, to int) error {
	dst.Len += to - from
	for i, v := range dst.Columns {
		v.AppendRange(src.Columns[i], from, to)
		if tooLarge(v) {
			return errTooMuch
		}
	}
	return nil
}

func tooLarge(v *record.Vector) bool {
	return len(v.Data) > expr.MaxColumnBytes || v.Len() > expr.MaxColumnBytes || slices.ContainsFunc(v.Children, tooLarge)
}

// gather returns a whole partition as one batch.
func gather(in partition, columns []*expr.Column) (*record.Batch, error) {
	all := record.NewBatch(expr.Schema(columns))
	return all, in.Each(func(b *record.Batch) error { return appendRange(all, b, 0, b.Len) })
}

// pushRows passes on the given rows of a large batch, in batches of at most about the given bytes.
func pushRows(all *record.Batch, columns []*expr.Column, rows []int32, bytes int, next push) error {
	out := record.NewBatch(expr.Schema(columns))
	for chunk := range slices.Chunk(rows, rowsWithin(bytes, all.Size()/max(all.Len, 1))) {
		out.Take(all, chunk)
		if err := next(out); err != nil {
			return err
		}
	}
	return nil
}

// decoder returns a function that passes on each of a run of encoded batches.
func decoder(columns []*expr.Column, next push) func(run []byte) error {
	b := record.NewBatch(expr.Schema(columns))
	return func(run []byte) error { return record.EachBatch(b, run, next) }
}

// decoding returns the partition that some runs of encoded batches hold.
func decoding(columns []*expr.Column, runs ...[]byte) partition {
	return func(emit rdd.Emit[*record.Batch]) (err error) {
		decode := decoder(columns, pushTo(emit))
		for i := 0; i < len(runs) && err == nil; i++ {
			err = decode(runs[i])
		}
		return err
	}
}
