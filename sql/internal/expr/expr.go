// Package expr holds bound, typed expressions and evaluates them a column at a
// time. Expressions are never changed once built, so tasks share them.
package expr

import (
	"slices"

	"github.com/streamd/streamd/record"
)

// Expr is a [*Column], [*Literal] or [*Call], or in the body of a lambda a [*Parameter].
type Expr interface {
	Type() record.Type
	String() string
}

// Column is one column of a plan. Its identity is its address, not its name.
type Column struct {
	Name string
	T    record.Type
}

// Literal is a constant.
type Literal struct {
	Value *record.Vector // of one row
	// Masked is set if the value came from a variable, and so may be a secret. It
	// is the SQL that plans, errors and the names of state show instead.
	Masked string
}

// Call applies a function to arguments.
type Call struct {
	Name   string
	Args   []Expr
	T      record.Type
	Traits Traits
	// Lambdas follow the other arguments. What they capture is at the end of Args.
	Lambdas []*Lambda
	// Kernel computes the result. It keeps what it needs between batches in the frame.
	Kernel func(*Frame)
	// Needs, if set, says whether a row's result depends on an argument, as one of
	// CASE's may not. A failure in an argument that is not needed is no failure.
	Needs func(f *Frame, arg, row int) bool
}

// Traits are the facts about a call that evaluation and planning rely on.
type Traits uint8

// The traits.
const (
	SeesNulls  Traits = 1 << iota // a null argument need not make the result null
	Total                         // it fails on no value
	Lenient                       // where it would fail, it gives null
	Volatile                      // it depends on the [Env]
	Random                        // it differs each time it is computed
	Implicit                      // a cast that the user did not write
	Constraint                    // a check of a column, which the user did not write and an error does not quote
)

// Has reports whether the call has a trait.
func (c *Call) Has(t Traits) bool { return c.Traits&t != 0 }

// Type returns the column's type.
func (c *Column) Type() record.Type { return c.T }

// Type returns the constant's type.
func (l *Literal) Type() record.Type { return l.Value.Type }

// Type returns the result's type.
func (c *Call) Type() record.Type { return c.T }

// Null returns the null of a type.
func Null(t record.Type) *Literal {
	v := record.NewVector(t)
	v.AppendNull()
	return &Literal{Value: v}
}

// Int returns a constant of a kind that is held in integers.
func Int(kind record.Kind, x int64) *Literal {
	v := record.NewVector(record.Type{Kind: kind})
	v.Ints = []int64{x}
	return &Literal{Value: v}
}

// Text returns a string constant.
func Text(s string) *Literal {
	v := record.NewVector(record.Type{Kind: record.String})
	v.AppendBytes([]byte(s))
	return &Literal{Value: v}
}

// The boolean constants.
var (
	True  = Int(record.Boolean, 1)
	False = Int(record.Boolean, 0)
)

// Schema returns the names and types of columns.
func Schema(columns []*Column) record.Schema {
	s := make(record.Schema, len(columns))
	for i, c := range columns {
		s[i] = record.Field{Name: c.Name, Type: c.T}
	}
	return s
}

// NewColumns returns a new column for each field.
func NewColumns(s record.Schema) []*Column {
	columns := make([]*Column, len(s))
	for i, f := range s {
		columns[i] = &Column{f.Name, f.Type}
	}
	return columns
}

// Of returns columns as expressions.
func Of(columns []*Column) []Expr {
	exprs := make([]Expr, len(columns))
	for i, c := range columns {
		exprs[i] = c
	}
	return exprs
}

// Equal reports whether two expressions are sure to give the same values.
func Equal(a, b Expr) bool {
	if a == b {
		return true
	}
	switch a := a.(type) {
	case *Literal:
		b, ok := b.(*Literal)
		return ok && a.Type().Equal(b.Type()) && record.Compare(a.Value, 0, b.Value, 0) == 0
	case *Call:
		b, ok := b.(*Call)
		return ok && !a.Has(Random) && a.Name == b.Name && a.T.Equal(b.T) && slices.EqualFunc(a.Args, b.Args, Equal) &&
			slices.EqualFunc(a.Lambdas, b.Lambdas, (*Lambda).equal)
	case *Parameter:
		b, ok := b.(*Parameter)
		return ok && a.Position == b.Position
	}
	return false
}
