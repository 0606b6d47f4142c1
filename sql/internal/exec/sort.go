package exec

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
)

// ordering turns rows into keys that sort as bytes.
type ordering struct {
	order []plan.Order
	at    []int32
}

func newOrdering(order []plan.Order, columns []*expr.Column) ordering {
	o := ordering{order: order}
	for _, key := range order {
		o.at = append(o.at, int32(slices.Index(columns, key.Column)))
	}
	return o
}

func (o ordering) appendKey(dst []byte, b *record.Batch, row int) []byte {
	for i, key := range o.order {
		dst = key.Append(dst, b.Columns[o.at[i]], row)
	}
	return dst
}

// sort returns the rows of b in order, and those that tie in the order they have.
func (o ordering) sort(b *record.Batch) []int32 {
	// Most comparisons are settled by the start of the key, without leaving the entry.
	type entry struct {
		head [2]uint64
		row  int32
	}
	const headSize = 16
	entries, tails, ends := make([]entry, b.Len), []byte(nil), make([]int, b.Len+1)
	var key []byte
	for row := range entries {
		key = o.appendKey(key[:0], b, row)
		var head [headSize]byte
		tails = append(tails, key[copy(head[:], key):]...)
		entries[row] = entry{[2]uint64{binary.BigEndian.Uint64(head[:]), binary.BigEndian.Uint64(head[8:])}, int32(row)}
		ends[row+1] = len(tails)
	}
	slices.SortFunc(entries, func(a, b entry) int {
		if a.head[0] != b.head[0] {
			return cmp.Compare(a.head[0], b.head[0])
		}
		if a.head[1] != b.head[1] {
			return cmp.Compare(a.head[1], b.head[1])
		}
		return cmp.Or(bytes.Compare(tails[ends[a.row]:ends[a.row+1]], tails[ends[b.row]:ends[b.row+1]]), cmp.Compare(a.row, b.row))
	})
	rows := make([]int32, b.Len)
	for i, e := range entries {
		rows[i] = e.row
	}
	return rows
}

// sortTask sorts a partition. Once it has seen the top so many rows twice over it
// drops the rest, and then takes only rows that beat the last that it kept.
func sortTask(n *plan.Sort) task {
	columns := n.Columns()
	o, top := newOrdering(n.Order, columns), int(n.Top)
	return func(_ *rdd.Task, _ expr.Env, in partition, next push) error {
		held, spare := record.NewBatch(expr.Schema(columns)), record.NewBatch(expr.Schema(columns))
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
			spare.Take(held, o.sort(held)[:max(top, 1)])
			held, spare = spare, held
			bar = o.appendKey(bar[:0], held, held.Len-1)
			return nil
		})
		if err != nil {
			return err
		}
		return pushRows(held, columns, o.sort(held)[:min(top, held.Len)], next)
	}
}

// limitTask skips and takes so many rows of a partition, and reads no further.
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
			if seen += int64(b.Len); seen >= offset+count {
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
