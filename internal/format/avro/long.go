package avro

import (
	"encoding/binary"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
)

// isLong reports whether a node is a decimal with more digits than a DECIMAL column can have.
func isLong(n *node) bool { return n.LogicalType == "decimal" && n.Precision > decimal.MaxPrecision }

// asBytes returns a decimal's node without its logical type.
func asBytes(n *node) *node { return &node{Type: n.Type, Size: n.Size} }

// long returns the step that appends such a decimal to a vector. It reads each value that fits the
// vector, however many digits the schema allows.
func (c *compiler) long(v *record.Vector, n *node, own record.Type) step {
	if v.Type.Kind == record.Binary || v.Type.Kind == record.Decimal && v.Type.Scale == n.Scale {
		return binaryOrDecimal(v, n)
	}
	raw, text := record.NewVector(record.Type{Kind: record.Binary}), record.NewVector(record.Type{Kind: record.String})
	read, converter := binaryOrDecimal(raw, n), record.Converter{Exact: v.Type.Equal(own)}
	return func(in *input) {
		raw.Reset()
		text.Reset()
		read(in)
		var sane bool
		text.Data, sane = decimal.AppendLong(text.Data, raw.Data, n.Scale)
		text.EndBytes()
		if !sane {
			in.fail(errRange)
		} else if err := converter.Append(v, text, 0); err != nil {
			in.fail(err)
		}
	}
}

// long returns how to write a value that is not null as such a decimal.
func (w *Writer) long(n *node, own, t record.Type) put {
	if t.Kind == record.Binary {
		return w.bytes(asBytes(n))
	}
	scratch, converter := record.NewVector(own), record.Converter{Exact: own.Scale < n.Scale}
	return func(dst []byte, v *record.Vector, row int) []byte {
		scratch.Reset()
		if err := converter.Append(scratch, v, row); err != nil {
			w.err = err
			return dst
		}
		b := scratch.Decimal(0).LongBigEndian(n.Scale-own.Scale, n.Size)
		if n.Type != "fixed" {
			dst = binary.AppendVarint(dst, int64(len(b)))
		}
		return append(dst, b...)
	}
}
