package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/avro"

	"github.com/streamd/streamd/record"
)

// Writer encodes rows as records of one schema. It is not safe for concurrent use.
type Writer struct {
	fields    func(dst []byte, columns []*record.Vector, row int) []byte
	converter record.Converter
	err       error
}

// put appends a value, or notes in the Writer why it cannot.
type put func(dst []byte, v *record.Vector, row int) []byte

// NewWriter returns a writer of rows whose columns are all among the schema's fields.
func (s *Schema) NewWriter(columns record.Schema) (w *Writer, err error) {
	w = &Writer{}
	w.fields, err = w.record(s.root, columns)
	return w, err
}

// Append appends a row, or fails if one of its values does not fit its field.
func (w *Writer) Append(dst []byte, b *record.Batch, row int) ([]byte, error) {
	w.err = nil
	dst = w.fields(dst, b.Columns, row)
	return dst, w.err
}

func (w *Writer) record(n *node, columns record.Schema) (func([]byte, []*record.Vector, int) []byte, error) {
	type plan struct {
		name     string
		column   int
		put      put    // nil if no column holds the field
		fallback []byte // the field's encoded default, if no column holds the field
	}
	plans := make([]plan, len(n.Fields))
	for i, column := range columns {
		at := field(n, column.Name)
		if at < 0 || plans[at].put != nil {
			return nil, fmt.Errorf("the schema has no field %q", column.Name)
		}
		p, err := w.value(&n.Fields[at].Type, column.Type)
		if err != nil {
			return nil, &record.FieldError{Field: column.Name, Err: err}
		}
		plans[at] = plan{name: column.Name, column: i, put: p}
	}
	for i, f := range n.Fields {
		if plans[i].put == nil {
			var err error
			plans[i].fallback, err = defaultOf(f)
			if err != nil {
				return nil, err
			}
		}
	}
	return func(dst []byte, vectors []*record.Vector, row int) []byte {
		for i := range plans {
			if p := &plans[i]; p.put == nil {
				dst = append(dst, p.fallback...)
			} else if dst = p.put(dst, vectors[p.column], row); w.err != nil {
				w.err = &record.FieldError{Field: p.name, Err: w.err}
				break
			}
		}
		return dst
	}, nil
}

func defaultOf(f avro.SchemaField) ([]byte, error) {
	if !f.HasDefault && nullBranch(&f.Type) < 0 {
		return nil, fmt.Errorf("the schema's field %q has no default, and the output lacks it", f.Name)
	}
	schema, err := f.Type.Schema(anyNames)
	if err != nil {
		return nil, err
	}
	return schema.Encode(f.Default)
}

var errNull = errors.New("it is null, which the schema does not allow")

// value returns how to write a value that may be null. For a union, it picks the branch of the value's
// kind, or else the first branch that is not null.
func (w *Writer) value(n *node, t record.Type) (put, error) {
	null, chosen := nullBranch(n), -1
	if n.Branches != nil {
		chosen = slices.IndexFunc(n.Branches, func(b node) bool { own, _ := typeOf(&b); return own.Kind == t.Kind && t.Kind != record.Null })
		if chosen < 0 {
			chosen = slices.IndexFunc(n.Branches, func(b node) bool { return b.Type != "null" })
		}
		if chosen < 0 {
			return nil, errors.New("the schema allows it only to be null")
		}
		n = &n.Branches[chosen]
	}
	present, err := w.present(n, t)
	return func(dst []byte, v *record.Vector, row int) []byte {
		switch isNull := v.IsNull(row); {
		case isNull && null < 0:
			w.err = errNull
			return dst
		case isNull:
			return binary.AppendVarint(dst, int64(null))
		case chosen >= 0:
			dst = binary.AppendVarint(dst, int64(chosen))
		}
		return present(dst, v, row)
	}, err
}

// present returns how to write a value of a type that is not null.
func (w *Writer) present(n *node, t record.Type) (put, error) {
	own, err := typeOf(n)
	switch {
	case err != nil:
		return nil, err
	case own.Kind != t.Kind && (own.Kind.IsNested() || t.Kind.IsNested()), own.Kind == record.Null:
		return nil, fmt.Errorf("it is %s, and the schema has %s", t, own)
	case own.Kind == record.Struct:
		fields, err := w.record(n, t.Fields)
		return func(dst []byte, v *record.Vector, row int) []byte { return fields(dst, v.Children, row) }, err
	case own.Kind.IsNested():
		return w.list(n, t)
	case isLong(n):
		return w.long(n, own, t), nil
	case own.Holds(t):
		return w.scalar(n), nil
	}
	scratch, scalar := record.NewVector(own), w.scalar(n)
	return func(dst []byte, v *record.Vector, row int) []byte {
		scratch.Reset()
		if err := w.converter.Append(scratch, v, row); err != nil {
			w.err = err
			return dst
		}
		return scalar(dst, scratch, 0)
	}, nil
}

func (w *Writer) list(n *node, t record.Type) (put, error) {
	parts := []*node{n.Items}
	if n.Type == "map" {
		parts = []*node{{Type: "string"}, n.Values}
	}
	puts := make([]put, len(parts))
	for i, part := range parts {
		var err error
		puts[i], err = w.value(part, t.Fields[i].Type)
		if err != nil {
			return nil, err
		}
	}
	return func(dst []byte, v *record.Vector, row int) []byte {
		from, to := v.Span(row)
		if from < to {
			dst = binary.AppendVarint(dst, int64(to-from))
		}
		for ; from < to && w.err == nil; from++ {
			for i, p := range puts {
				dst = p(dst, v.Children[i], from)
			}
		}
		return append(dst, 0)
	}, nil
}

func (w *Writer) scalar(n *node) put {
	switch n.Type {
	case "boolean":
		return func(dst []byte, v *record.Vector, row int) []byte { return append(dst, byte(v.Ints[row])) }
	case "int", "long":
		return w.integer(times[n.LogicalType].perSecond)
	case "float":
		return func(dst []byte, v *record.Vector, row int) []byte {
			return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(v.Floats[row])))
		}
	case "double":
		return func(dst []byte, v *record.Vector, row int) []byte {
			return binary.LittleEndian.AppendUint64(dst, math.Float64bits(v.Floats[row]))
		}
	case "enum":
		return func(dst []byte, v *record.Vector, row int) []byte {
			i := slices.IndexFunc(n.Symbols, func(symbol string) bool { return symbol == string(v.Bytes(row)) })
			if i < 0 {
				w.err = fmt.Errorf("%.64q is not one of %v", v.Bytes(row), n.Symbols)
			}
			return binary.AppendVarint(dst, int64(i))
		}
	}
	return w.bytes(n)
}

func (w *Writer) integer(perSecond int64) put {
	return func(dst []byte, v *record.Vector, row int) []byte {
		x := v.Ints[row]
		switch perSecond {
		case 1e3:
			x = x/1e3 + (x%1e3)>>63 // rounded down
		case 1e9:
			x *= 1e3
			if x/1e3 != v.Ints[row] {
				w.err = errRange
			}
		}
		return binary.AppendVarint(dst, x)
	}
}

func (w *Writer) bytes(n *node) put {
	fixed := n.Type == "fixed"
	if n.LogicalType == "decimal" {
		return func(dst []byte, v *record.Vector, row int) []byte {
			b, size := v.Decimal(row).BigEndian()
			if !fixed {
				dst = binary.AppendVarint(dst, int64(size))
			}
			for range n.Size - size {
				dst = append(dst, byte(int8(b[0])>>7))
			}
			return append(dst, b[len(b)-size:]...)
		}
	}
	return func(dst []byte, v *record.Vector, row int) []byte {
		b := v.Bytes(row)
		if !fixed {
			dst = binary.AppendVarint(dst, int64(len(b)))
		} else if len(b) != n.Size {
			w.err = fmt.Errorf("it has %d bytes, and the schema takes %d", len(b), n.Size)
		}
		return append(dst, b...)
	}
}
