package sql

import (
	"fmt"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
)

// Define makes f a scalar function of all the SQL that this process runs. Call it before
// cli.Main, or from init, so that workers have it too. It hides a built-in function of that name. It panics if the program
// or SQL's grammar has taken the name, or a type has no column type.
//
// A is the one argument, or a struct with a field for each, and [record.Mapping] gives
// their types. A null is a nil pointer; where the argument is no pointer, f is not
// called and the result is null. An error or a panic fails the row, as a bad cast does.
//
// Tasks call f concurrently, again after a failure, and also for rows whose result is not
// needed. So it must give the same result for the same argument, and change nothing.
func Define[A, R any](name string, f func(A) (R, error)) {
	if err := define(name, f); err != nil {
		panic(fmt.Errorf("sql.Define(%q): %w", name, err))
	}
}

// result wraps a function's result, so that a struct maps to one column and not to a column for each field.
type result[R any] struct{ Result R }

type goFunction[A, R any] struct {
	f        func(A) (R, error)
	args     *record.Mapping[A]
	results  *record.Mapping[result[R]]
	required []int // the arguments that are not pointers
}

func define[A, R any](name string, f func(A) (R, error)) (err error) {
	g := &goFunction[A, R]{f: f}
	g.args, err = readable[A]()
	if err != nil {
		return err
	}
	g.results, err = record.MappingOf[result[R]]()
	if err != nil {
		return err
	}
	for i := range g.args.Schema() {
		if !g.args.IsPointer(i) {
			g.required = append(g.required, i)
		}
	}
	return function.Define(name, g.args.Schema(), signed(g.results.Schema())[0].Type, g.kernel, f)
}

func (g *goFunction[A, R]) kernel(f *expr.Frame) {
	s := expr.State[struct {
		args   []A
		result [1]result[R]
		row    *record.Batch
	}](f)
	if s.row == nil {
		s.row = record.NewBatch(g.results.Schema())
	}
	args := &record.Batch{Len: f.N, Columns: f.Args}
	s.args = g.args.Lenient(s.args[:0], args)
	f.EachRow(func(f *expr.Frame, row int) (err error) {
		if slices.ContainsFunc(g.required, func(arg int) bool { return f.Args[arg].IsNull(row) }) {
			f.Out.AppendNull()
			return nil
		}
		if err := g.args.Refusal(args, row); err != nil {
			return err
		}
		s.result[0].Result, err = g.call(s.args[row])
		if err == nil {
			err = g.results.Fill(s.row, s.result[:])
		}
		if err == nil {
			f.Out.AppendRange(s.row.Columns[0], 0, 1)
		}
		return err
	})
}

// call turns a panic into an error for the row. The query may never use this row's result, as in CASE WHEN x > 0 THEN f(x) END.
func (g *goFunction[A, R]) call(arg A) (_ R, err error) {
	defer func() {
		if caught := recover(); caught != nil {
			err = fmt.Errorf("panic: %v", caught)
		}
	}()
	return g.f(arg)
}
