package exec

import (
	"errors"
	"slices"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// rowFormat says how an operator that keeps whole rows takes them from its input.
type rowFormat struct {
	input  []*expr.Column
	keys   []expr.Expr
	time   expr.Expr      // may be nil
	strict []int          // the indexes, among the keys and then the time, at which a null makes the whole key null
	values []*expr.Column // in the order of their encoding
	// needsTime rejects the rows that an outer join has left without a time.
	needsTime bool
}

func (f *rowFormat) encoder() operators.Encoder[*record.Batch] { return f.newEncoder() }

func (f *rowFormat) newEncoder() *rowEncoder {
	exprs := slices.Clone(f.keys)
	if f.time != nil {
		exprs = append(exprs, f.time)
	}
	exprs = append(exprs, expr.Of(f.values)...)
	return &rowEncoder{rowFormat: f, computer: newComputer(exprs, f.input, expr.Env{}), encoded: record.NewVector(record.Type{Kind: record.Binary})}
}

type rowEncoder struct {
	*rowFormat
	computer *computer
	encoded  *record.Vector
	batch    *record.Batch // what is loaded, less the rows that were rejected
	loaded   []*record.Vector
	times    []int64
}

func (e *rowEncoder) Load(b *record.Batch) (operators.Rows, error) {
	b, columns, err := e.computer.compute(b)
	if err == nil && e.needsTime && slices.Contains(columns[len(e.keys)].Nulls, true) {
		b, columns, err = e.withoutTimeless(b, columns[len(e.keys)])
	}
	if err != nil {
		return operators.Rows{Keys: record.NewVector(e.encoded.Type)}, err
	}
	keys.Encode(e.encoded, columns[:len(e.keys)], b.Len)
	e.batch, e.loaded = b, columns[len(columns)-len(e.values):]
	for _, key := range e.strict {
		for row, null := range columns[key].Nulls {
			if null {
				e.encoded.SetNull(row)
			}
		}
	}
	rows := operators.Rows{Keys: e.encoded, Origin: b.Origin}
	if e.time != nil {
		rows.Times = e.timesOf(columns[len(e.keys)])
	}
	return rows, nil
}

var errNoTime = errors.New("the row has no event time, so it has no place in the order")

// withoutTimeless is compute for the rows that have a time. It rejects the others.
func (e *rowEncoder) withoutTimeless(b *record.Batch, times *record.Vector) (*record.Batch, []*record.Vector, error) {
	var timed []int32
	for row := range b.Len {
		if !times.IsNull(row) {
			timed = append(timed, int32(row))
		} else if err := b.Origin.RejectOrFail(row, record.Failed, errNoTime); err != nil {
			return nil, nil, err
		}
	}
	return e.computer.compute(newPicker(e.input, e.input).pick(b, timed))
}

// timesOf replaces each null time, which an outer join may leave, by a time that is never late.
func (e *rowEncoder) timesOf(v *record.Vector) []int64 {
	if len(v.Nulls) == 0 {
		return v.Ints
	}
	e.times = append(e.times[:0], v.Ints...)
	for row, null := range v.Nulls {
		if null {
			e.times[row] = windows.End
		}
	}
	return e.times
}

func (e *rowEncoder) Append(dst []byte, row int) []byte { return keys.AppendExact(dst, e.loaded, row) }

// rowDecoder builds batches from the encoded rows of one or more sides.
type rowDecoder struct {
	all   *record.Batch
	sides [][]*record.Vector
	out   record.Batch
}

// newRowDecoder gives the wanted columns, each of which one of the sides has.
func newRowDecoder(wanted []*expr.Column, sides ...[]*expr.Column) *rowDecoder {
	all := slices.Concat(sides...)
	d := &rowDecoder{all: record.NewBatch(expr.Schema(all))}
	d.out.Columns = record.Gather(nil, d.all.Columns, positions(wanted, all))
	rest := d.all.Columns
	for _, side := range sides {
		d.sides, rest = append(d.sides, rest[:len(side)]), rest[len(side):]
	}
	return d
}

// decode takes the same number of encoded rows for each side. A nil row decodes to nulls.
func (d *rowDecoder) decode(sides ...[][]byte) *record.Batch {
	d.all.Reset()
	for i, columns := range d.sides {
		keys.DecodeRows(columns, sides[i])
	}
	d.out.Len = len(sides[0])
	return &d.out
}
