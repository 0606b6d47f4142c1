package record

import (
	"bytes"
	"errors"
	"fmt"
)

// Holds reports whether a vector of type u can serve as one of type t with no conversion, as an INT can serve as a BIGINT.
func (t Type) Holds(u Type) bool {
	switch {
	case t.Unsigned > 0:
		return false
	case TinyInt <= u.Kind && u.Kind <= t.Kind && t.Kind <= BigInt, t.Kind == Binary && u.Kind == String:
		return true
	case t.Kind == u.Kind && (t.Kind == Timestamp || t.IsInterval()):
		return u.Step()%t.Step() == 0
	case t.Kind == Decimal && u.Kind == Decimal:
		return t.Scale == u.Scale && t.Precision >= u.Precision && t.Layout() == u.Layout()
	}
	return t.Equal(u)
}

// A Converter converts values from the types that a file or message gives them to the types that a table declares. A scalar is
// converted as if its text had been read from JSON or CSV, and a struct's fields are matched by name.
type Converter struct {
	Notation Notation
	// Exact refuses a number with more places than its decimal column has, which is otherwise rounded.
	Exact bool
	// Inferred, if set, is told of each value in a field that the table's struct lacks, and may refuse it. Otherwise the value is dropped.
	Inferred *InferredRead

	text []byte
}

// Append adds a row of src to dst. After an error, dst must be truncated.
func (c *Converter) Append(dst, src *Vector, row int) error {
	switch to, from := dst.Type.Kind, src.Type.Kind; {
	case src.IsNull(row):
		dst.AppendNull()
	case to == Binary && src.Layout == InBytes:
		dst.AppendBytes(src.Bytes(row))
	case !to.IsNested() && src.Layout == InBytes:
		return c.appendText(dst, src.Bytes(row), c.Notation)
	case to == Double && from == Float:
		dst.Floats = append(dst.Floats, src.Floats[row])
	case !to.IsNested() && !from.IsNested():
		notation := c.Notation
		if from == Date || from == Timestamp { // AppendText writes these in the usual form, not in the table's pattern
			notation.Times = nil
		}
		c.text = AppendText(c.text[:0], src, row)
		return c.appendText(dst, c.text, notation)
	case to != from:
		return fmt.Errorf("expected %s, found %s", dst.Type, src.Type)
	case to == Struct:
		if err := c.checkExtras(dst.Type.Fields, src, row); err != nil {
			return err
		}
		for i, f := range dst.Type.Fields {
			if at := src.Type.Fields.IndexFor(dst.Type.Fields, f.Name); at < 0 {
				dst.Children[i].AppendNull()
			} else if err := c.Append(dst.Children[i], src.Children[at], row); err != nil {
				return &FieldError{Field: f.Name, Err: err}
			}
		}
		dst.EndStructs(1)
	default:
		for at, end := src.Span(row); at < end; at++ {
			for i, child := range dst.Children {
				if err := c.Append(child, src.Children[i], at); err != nil {
					return err
				}
			}
		}
		dst.EndList()
	}
	return nil
}

func (c *Converter) checkExtras(kept Schema, src *Vector, row int) error {
	if c.Inferred == nil {
		return nil
	}
	for i, f := range src.Type.Fields {
		if kept.Index(f.Name) < 0 && !src.Children[i].IsNull(row) {
			return c.Inferred.Extra(f.Name)
		}
	}
	return nil
}

func (c *Converter) appendText(dst *Vector, text []byte, notation Notation) error {
	if c.Exact && dst.Type.Kind == Decimal {
		_, places, _ := bytes.Cut(text, []byte("."))
		if len(bytes.TrimRight(places, "0")) > dst.Type.Scale {
			return valueError(text, dst.Type, errPlaces)
		}
	}
	return dst.AppendField(text, notation)
}

var errPlaces = errors.New("it has too many places; declare the column with another type, such as DOUBLE or STRING")
