package expr

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/streamd/streamd/record"
)

// Env is all that a task's expressions may know besides their rows. A task that
// runs again gets the same Env, and so gives the same values.
type Env struct {
	Now       int64  // the time of the query or batch, in microseconds
	Seed      uint64 // differs between queries, batches and operators
	Batch     int64  // of a stream
	Partition int
}

// Failure is a row on which an expression failed.
type Failure struct {
	Row int
	Err error
}

// Frame is one call's working memory in one task.
type Frame struct {
	Call *Call
	Env  Env
	Site int // tells this call from the others of its evaluator

	N     int
	Args  []*record.Vector
	Out   *record.Vector // empty when the kernel starts, and N rows long when it ends
	State any            // the kernel's own

	result   *record.Vector // Out, or the part of an argument that stands in for it
	args     []*Frame       // nil for columns and constants
	skipped  []bool         // the rows that a null argument makes null; empty if none
	pattern  any
	failures []Failure
	appliers []*Applier // one for each lambda

	divisible bool // the evaluator's caller can pass fewer rows at a time
	fewer     int  // how many, once Out has outgrown roomyBytes; else 0
}

// skips reports whether a null argument makes a row null, whatever the kernel
// puts there. Its other arguments may hold anything.
func (f *Frame) skips(row int) bool { return row < len(f.skipped) && f.skipped[row] }

// Fail makes a row null and notes why. The kernel must still give it a place in Out.
func (f *Frame) Fail(row int, err error) {
	if f.skips(row) {
		return
	}
	f.Out.SetNull(row)
	if !f.Call.Has(Lenient) {
		f.failures = append(f.failures, Failure{row, &callError{f.Call, err}})
	}
}

// EachRow builds Out with a function that appends one row's value, or fails.
func (f *Frame) EachRow(value func(f *Frame, row int) error) {
	for row := range f.N {
		if f.skips(row) || f.fewer > 0 {
			f.Out.AppendNull()
			continue
		}
		err := value(f, row)
		if err == nil && (len(f.Out.Data) > roomyBytes || f.Out.Layout == record.InLists && f.Out.SizeOf(0, row+1) > roomyBytes) {
			err = f.outgrown(row, f.Out.SizeOf(0, row+1))
		}
		if err != nil {
			f.Out.Truncate(row)
			f.Out.AppendNull()
			f.Fail(row, err)
		}
	}
}

// GivePart makes a child of an argument the result, such as a field of a struct. It copies the
// child only if the child is not already null wherever the argument is.
func (f *Frame) GivePart(part *record.Vector) {
	fits := part.Len() == f.N
	for row, null := range f.skipped {
		fits = fits && (!null || part.IsNull(row))
	}
	if fits {
		f.result = part
	} else {
		f.Out.AppendRange(part, 0, f.N)
	}
}

// Ints gives Out its N integers, for the kernel to fill.
func (f *Frame) Ints() []int64 {
	f.Out.Ints = slices.Grow(f.Out.Ints, f.N)[:f.N]
	return f.Out.Ints
}

// Floats gives Out its N floats, for the kernel to fill.
func (f *Frame) Floats() []float64 {
	f.Out.Floats = slices.Grow(f.Out.Floats, f.N)[:f.N]
	return f.Out.Floats
}

// State returns the frame's state, which starts as the zero T.
func State[T any](f *Frame) *T {
	if f.State == nil {
		f.State = new(T)
	}
	return f.State.(*T)
}

// Pattern is a second [State], for what has been compiled from one of the arguments.
func Pattern[T any](f *Frame) *T {
	if f.pattern == nil {
		f.pattern = new(T)
	}
	return f.pattern.(*T)
}

func (f *Frame) run(n int, divisible bool) {
	f.N, f.failures, f.skipped = n, f.failures[:0], f.skipped[:0]
	f.divisible, f.fewer, f.result = divisible, 0, f.Out
	for i, arg := range f.args {
		if !f.Call.Has(SeesNulls) {
			f.skipped = union(f.skipped, f.Args[i].Nulls)
		}
		if arg == nil {
			continue
		}
		for _, failure := range arg.failures {
			if f.Call.Needs == nil || f.Call.Needs(f, i, failure.Row) {
				f.failures = append(f.failures, failure)
			}
		}
	}
	f.Out.Reset()
	for _, a := range f.appliers {
		a.start()
	}
	ofArguments := len(f.failures)
	f.Call.Kernel(f)
	for _, a := range slices.Backward(f.appliers) { // the kernel's own failures may follow from these
		f.failures = slices.Insert(f.failures, ofArguments, a.finish(nil)...)
	}
	f.Out.Nulls = union(f.Out.Nulls, f.skipped)
}

func union(dst, src []bool) []bool {
	shared := min(len(dst), len(src))
	for i, set := range src[:shared] {
		dst[i] = dst[i] || set
	}
	return append(dst, src[shared:]...)
}

// callError builds its message only when it is read, since CASE discards most failures.
type callError struct {
	call *Call
	err  error
}

func (e *callError) Error() string {
	if e.call.Has(Constraint) {
		return e.Unwrap().Error()
	}
	return fmt.Sprintf("%v, in %.200s", e.Unwrap(), e.call)
}

func (e *callError) Unwrap() error { return Redact(e.err, e.call) }

// errSecret stands in for an error that might quote a secret.
var errSecret = errors.New("a value is not valid (it is not shown, since it may come from a variable)")

// Redact returns err, unless it is about an expression that holds a secret.
func Redact(err error, about ...Expr) error {
	if err != nil && slices.ContainsFunc(about, IsSecret) {
		return errSecret
	}
	return err
}

// Evaluator computes some expressions over batches. Each task needs its own.
//
// Every part of an expression is computed for every row, with no branches. What
// makes CASE and AND conditional is that they drop the failures of the parts
// that they did not need.
type Evaluator struct {
	slots     []*record.Vector // the input columns, then each constant and call
	constants []constant
	calls     []step // arguments first
	results   []int
	roots     []*Frame

	out      []*record.Vector
	failures []Failure
}

type constant struct {
	value, repeated *record.Vector
	bytes           int // of the value
}

type step struct {
	*Frame
	slots []int // of its arguments
	slot  int
}

// NewEvaluator prepares exprs for batches that have the given columns.
func NewEvaluator(exprs []Expr, input []*Column, env Env) *Evaluator {
	return newEvaluator(exprs, input, env)
}

func newEvaluator[Input Expr](exprs []Expr, input []Input, env Env) *Evaluator {
	e := &Evaluator{slots: make([]*record.Vector, len(input)), out: make([]*record.Vector, len(exprs))}
	slots, frames := map[Expr]int{}, map[Expr]*Frame{}
	for i, c := range input {
		slots[c] = i
	}
	var place func(Expr) int
	place = func(x Expr) int {
		if slot, ok := slots[x]; ok {
			return slot
		}
		out := record.NewVector(x.Type())
		switch x := x.(type) {
		case *Column:
			panic("expr: the input has no column " + x.Name)
		case *Literal:
			e.constants = append(e.constants, constant{x.Value, out, x.Value.Size()})
		case *Call:
			s := step{Frame: &Frame{Call: x, Env: env, Out: out, Args: make([]*record.Vector, len(x.Args))}}
			for _, arg := range x.Args {
				s.slots = append(s.slots, place(arg))
				s.args = append(s.args, frames[arg])
			}
			s.Site, s.slot, frames[x] = len(e.calls), len(e.slots), s.Frame
			for _, l := range x.Lambdas {
				s.appliers = append(s.appliers, newApplier(s.Frame, l))
			}
			e.calls = append(e.calls, s)
		}
		slots[x], e.slots = len(e.slots), append(e.slots, out)
		return slots[x]
	}
	for _, x := range exprs {
		e.results = append(e.results, place(x))
		if frames[x] != nil {
			e.roots = append(e.roots, frames[x])
		}
	}
	return e
}

// Eval returns a vector for each expression, and the first failure of each row
// that has one, in order. They are valid until b changes or Eval is called again.
func (e *Evaluator) Eval(b *record.Batch) ([]*record.Vector, []Failure) {
	values, failures, _ := e.eval(b, false)
	return values, failures
}

// EvalOrDivide is Eval, but gives up if the results of the rows together would take much memory. It then returns
// only fewer, which is between 0 and b.Len: the number of rows to pass at a time instead.
func (e *Evaluator) EvalOrDivide(b *record.Batch) (values []*record.Vector, failures []Failure, fewer int) {
	return e.eval(b, b.Len > 1)
}

func (e *Evaluator) eval(b *record.Batch, divisible bool) ([]*record.Vector, []Failure, int) {
	copy(e.slots, b.Columns)
	for _, c := range e.constants {
		if divisible && c.bytes*b.Len > roomyBytes {
			return nil, nil, max(roomyBytes/c.bytes, 1)
		}
		c.resize(b.Len)
	}
	for _, s := range e.calls {
		for i, slot := range s.slots {
			s.Args[i] = e.slots[slot]
		}
		s.run(b.Len, divisible)
		if s.fewer > 0 {
			return nil, nil, s.fewer
		}
		e.slots[s.slot] = s.result
	}
	for i, slot := range e.results {
		e.out[i] = e.slots[slot]
	}
	e.failures = e.failures[:0]
	for _, root := range e.roots {
		e.failures = append(e.failures, root.failures...)
	}
	slices.SortStableFunc(e.failures, func(a, b Failure) int { return cmp.Compare(a.Row, b.Row) })
	return e.out, slices.CompactFunc(e.failures, func(a, b Failure) bool { return a.Row == b.Row }), 0
}

func (c constant) resize(n int) {
	v := c.repeated
	if v.Len() == 0 {
		v.AppendRange(c.value, 0, 1)
	}
	for v.Len() < n {
		v.AppendRange(v, 0, min(v.Len(), n-v.Len()))
	}
	v.Truncate(n)
}

// errNotConstant is what [Constant] says of an expression that reads a column,
// the clock or chance.
var errNotConstant = errors.New("this must be a constant")

// Constant computes an expression that is the same for all rows.
func Constant(e Expr) (*Literal, error) {
	if l, ok := e.(*Literal); ok {
		return l, nil
	}
	if !Within(e, nil) || IsVolatile(e) {
		return nil, errNotConstant
	}
	values, failures := NewEvaluator([]Expr{e}, nil, Env{}).Eval(&record.Batch{Len: 1})
	if len(failures) > 0 {
		return nil, failures[0].Err
	}
	l := &Literal{Value: values[0]}
	if IsSecret(e) {
		l.Masked = e.String()
	}
	return l, nil
}
