package record

import "slices"

// BatchRows is how many rows a batch usually holds: enough to spread the cost
// of a call, and few enough to stay in the processor's cache.
const BatchRows = 1024

// Batch is some rows of a table, held by column.
type Batch struct {
	Len     int
	Columns []*Vector
	Origin  Origin
	// Weights is set if the rows are changes to a table. It says how many copies of each are
	// added, or are retracted if it is negative. Nil stands for all ones.
	Weights []int64
}

// Weight returns a row's weight, which is 1 if the batch has no weights.
func (b *Batch) Weight(row int) int64 {
	if b.Weights == nil {
		return 1
	}
	return b.Weights[row]
}

// NewBatch returns an empty batch.
func NewBatch(s Schema) *Batch {
	b := &Batch{Columns: make([]*Vector, len(s))}
	for i, f := range s {
		b.Columns[i] = NewVector(f.Type)
	}
	return b
}

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() {
	b.Len, b.Weights = 0, nil
	b.Origin = Origin{Index: b.Origin.Index[:0]}
	for _, c := range b.Columns {
		c.Reset()
	}
}

// Take makes b the given rows of src, another batch with the same schema.
func (b *Batch) Take(src *Batch, rows []int32) {
	b.Reset()
	b.Len = len(rows)
	b.Origin.Take(src.Origin, rows)
	if src.Weights != nil {
		b.Weights = Gather(nil, src.Weights, rows)
	}
	for i, c := range b.Columns {
		c.AppendRows(src.Columns[i], rows)
	}
}

// Sequence is a reusable list of the row numbers 0, 1, 2 and so on.
type Sequence []int32

// First returns the numbers from 0 up to n. They must not be changed.
func (s *Sequence) First(n int) []int32 {
	for len(*s) < n {
		*s = append(*s, int32(len(*s)))
	}
	return (*s)[:n:n]
}

// Clone returns a copy that shares no memory with b, and so has no origin.
func (b *Batch) Clone() *Batch {
	c := &Batch{Len: b.Len, Columns: make([]*Vector, len(b.Columns)), Weights: slices.Clone(b.Weights)}
	for i, v := range b.Columns {
		c.Columns[i] = v.Clone()
	}
	return c
}
