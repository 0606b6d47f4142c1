package function

import (
	"errors"
	"fmt"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
	"github.com/streamd/streamd/sql/internal/expr"
)

var (
	boolean   = record.Type{Kind: record.Boolean}
	bigint    = record.Type{Kind: record.BigInt}
	double    = record.Type{Kind: record.Double}
	text      = record.Type{Kind: record.String}
	timestamp = record.Type{Kind: record.Timestamp}

	timestampNTZ = record.Type{Kind: record.Timestamp, NoZone: true}
)

func isInteger(t record.Type) bool { return record.TinyInt <= t.Kind && t.Kind <= record.BigInt }
func isFloat(t record.Type) bool   { return t.Kind == record.Float || t.Kind == record.Double }
func isTime(t record.Type) bool    { return t.Kind == record.Date || t.Kind == record.Timestamp }
func isNested(t record.Type) bool  { return t.Kind.IsNested() }

// asDecimal returns the least decimal type that holds an integer or decimal type, and the one that Spark takes for a float.
func asDecimal(t record.Type) record.Type {
	switch {
	case isInteger(t):
		return record.DecimalOf([]int{3, 5, 10, 20}[t.Kind-record.TinyInt], 0)
	case t.Kind == record.Float:
		return record.DecimalOf(14, 7)
	case t.Kind == record.Double:
		return record.DecimalOf(30, 15)
	}
	return t
}

// Common returns the type to which values of a and b are both cast when they are compared or combined.
func Common(a, b record.Type) (record.Type, error) {
	t, ok := common(a, b)
	if !ok {
		return t, fmt.Errorf("%s and %s have no type in common; cast one of them", a, b)
	}
	return t, nil
}

func common(a, b record.Type) (record.Type, bool) {
	if a.Kind > b.Kind {
		a, b = b, a
	}
	switch {
	case a.Equal(b) || a.Kind == record.Null:
		return b, true
	case a.IsNumber() && b.Kind == record.String:
		if isInteger(a) {
			return bigint, true
		}
		return double, true
	case a.Kind == record.Boolean && b.Kind == record.String:
		return a, true
	case a.Kind == record.String:
		return b, b.Kind == record.Binary || isTime(b)
	case a.Kind == record.Timestamp && b.Kind == record.Timestamp:
		return timestamp, true
	case a.IsInterval() && a.Kind == b.Kind:
		return spanning(a, b), true
	case isInteger(a) && isInteger(b), isTime(a) && isTime(b):
		return b, true
	case a.IsNumber() && b.IsNumber():
		if isFloat(a) || isFloat(b) {
			return double, true
		}
		a = asDecimal(a)
		whole := max(a.Precision-a.Scale, b.Precision-b.Scale)
		scale := min(max(a.Scale, b.Scale), decimal.MaxPrecision-whole)
		return record.DecimalOf(whole+scale, scale), true
	case a.Kind != b.Kind || len(a.Fields) != len(b.Fields):
		return a, false
	}
	a.Fields = slices.Clone(a.Fields)
	for i, f := range b.Fields {
		var ok bool
		a.Fields[i].Type, ok = common(a.Fields[i].Type, f.Type)
		if !ok {
			return a, false
		}
	}
	return a, true
}

// unify casts expressions, in place, to their common type.
func unify(exprs []*expr.Expr) (t record.Type, err error) {
	// Strings come last, so that ('1', 2, 2.5) does not pass through BIGINT.
	for _, strings := range []bool{false, true} {
		for _, e := range exprs {
			if ((*e).Type().Kind == record.String) != strings {
				continue
			}
			t, err = Common(t, (*e).Type())
			if err != nil {
				return t, err
			}
		}
	}
	for _, e := range exprs {
		*e, err = Coerce(*e, t)
		if err != nil {
			return t, err
		}
	}
	return t, nil
}

// Assignable reports whether a value may be stored in a column of another type without a cast.
func Assignable(from, to record.Type) bool {
	switch {
	case from.Kind == record.Null || from.IsNumber() && to.IsNumber() || isTime(from) && isTime(to):
		return true
	case to.Kind == record.String:
		return !isNested(from)
	default:
		return from.Kind == to.Kind && slices.EqualFunc(from.Fields, to.Fields, func(a, b record.Field) bool { return Assignable(a.Type, b.Type) })
	}
}

// Coerce adds a cast that the user did not write. A literal is converted at
// once, so that a wrong one is found before the query runs.
func Coerce(e expr.Expr, to record.Type) (expr.Expr, error) {
	if e.Type().Equal(to) {
		return e, nil
	}
	c, err := Cast(e, to, false)
	if err != nil {
		return nil, err
	}
	c.Traits |= expr.Implicit
	if _, ok := c.Args[0].(*expr.Literal); ok {
		l, err := expr.Constant(c)
		if err != nil {
			return nil, errors.Unwrap(err) // without the expression, which a caret will point at
		}
		return l, nil
	}
	return c, nil
}

func coerceAll(args []expr.Expr, to record.Type) (err error) {
	for i := 0; i < len(args) && err == nil; i++ {
		args[i], err = Coerce(args[i], to)
	}
	return err
}
