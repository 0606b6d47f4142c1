package record

import (
	"errors"
	"fmt"
	"slices"
)

// A null that silently became zero would look like a real amount, so a Go type must opt in to nulls.
var errNull = errors.New("it is null or missing, which its Go type cannot hold; make that a pointer, or tag the field omitempty to get the zero value")

func (b binding) orNil() binding {
	b.nullable = true
	return b
}

// mayRefuse is a quick check of whole columns. If it returns false, no row has a null that its Go type cannot hold.
func (fs fieldBindings) mayRefuse(columns []*Vector) bool {
	for i := range fs {
		if f, v := &fs[i], columns[i]; !f.nullable && slices.Contains(v.Nulls, true) || f.parts.mayRefuse(v.Children) {
			return true
		}
	}
	return false
}

func (fs fieldBindings) refusal(columns []*Vector, row int) error {
	for i := range fs {
		if err := fs[i].refusal(columns[i], row); err != nil {
			return &FieldError{fs[i].name, err}
		}
	}
	return nil
}

func (b *binding) refusal(v *Vector, row int) (err error) {
	switch {
	case v.IsNull(row) && b.nullable:
		return nil
	case v.IsNull(row):
		return errNull
	case b.typ.Kind != Array:
		return b.parts.refusal(v.Children, row)
	}
	for i, end := v.Span(row); i < end && err == nil; i++ {
		err = b.parts[0].refusal(v.Children[0], i)
		if err != nil {
			err = fmt.Errorf("an element: %w", err)
		}
	}
	return err
}
