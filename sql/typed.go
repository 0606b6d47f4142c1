package sql

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/exec"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/optimize"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
)

// FromRDD returns Go values as rows, with the columns that [record.Mapping] describes.
func FromRDD[T any](s *Session, values *rdd.RDD[T]) DataFrame {
	mapping, err := record.MappingOf[T]()
	if err != nil {
		return DataFrame{session: s, err: err}
	}
	s.rdds++
	all := signed(mapping.Schema())
	rows := rdd.Transform(values, "rows", func(_ *rdd.Task, in rdd.Partition[T], emit rdd.Emit[*record.Batch]) error {
		b := record.NewBatch(all)
		return in(func(values []T) error {
			for chunk := range slices.Chunk(values, record.BatchRows) {
				if err := mapping.Fill(b, chunk); err != nil {
					return err
				}
				if err := emit.One(b); err != nil {
					return err
				}
			}
			return nil
		})
	})
	return s.frameOf(&plan.Table{Name: fmt.Sprint("rdd", s.rdds), Columns: all, Rows: rows})
}

// frameOf reads a table that is not in the session's catalog.
func (s *Session) frameOf(t *plan.Table) DataFrame {
	t.Source = func(bool) (connector.Source, error) {
		return nil, fmt.Errorf("%s comes from Go, and takes no WATERMARK; read it with stream.FromTimed", t.Name)
	}
	return DataFrame{session: s}.bind(only{t}, syntax.Script{File: t.Name}, func() syntax.Relation {
		return &syntax.Table{Ident: syntax.Ident{Name: t.Name}, Stream: t.Flow != nil}
	})
}

// only is a catalog of one table.
type only struct{ table *plan.Table }

func (only) Function(string) *syntax.CreateFunction { return nil }
func (only) Variable(string) *expr.Literal          { return nil }

func (o only) Find(string) (*plan.Table, syntax.Relation, error) { return o.table, nil, nil }
func (only) Names() []string                                     { return nil }

// ToRDD returns the rows as Go values. Each field of T takes the column of its name, converted
// as by INSERT; any other T takes the only column. It computes the sides of joins as far as it
// must to learn whether they are small, and the input of a sort. The RDD can be used until the session is closed.
func ToRDD[T any](ctx context.Context, d DataFrame) (*rdd.RDD[T], error) {
	mapping, n, err := batchOf[T](d)
	if err != nil {
		return nil, err
	}
	q, err := exec.NewQuery(ctx, d.session.rc)
	if err != nil {
		return nil, err
	}
	d.session.lent = append(d.session.lent, q)
	rows, err := q.Build(ctx, n)
	if err != nil {
		return nil, err
	}
	return rdd.Transform(rows, "values", func(_ *rdd.Task, in rdd.Partition[*record.Batch], emit rdd.Emit[T]) error {
		var values []T
		return in.Each(func(b *record.Batch) (err error) {
			values, _, err = mapping.Rows(values[:0], b, record.Failed)
			if err != nil {
				return err
			}
			return emit(values)
		})
	}), nil
}

// Collect runs the query and gives every process its rows, in order, converted as by [ToRDD].
func Collect[T any](ctx context.Context, d DataFrame) (values []T, err error) {
	mapping, n, err := batchOf[T](d)
	if err != nil {
		return nil, err
	}
	err = d.session.execute(ctx, func(q *exec.Query) error {
		return q.Each(ctx, n, func(b *record.Batch) (err error) {
			values, _, err = mapping.Rows(values, b, record.Failed)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

func batchOf[T any](d DataFrame) (*record.Mapping[T], plan.Node, error) {
	mapping, n, err := conform[T](d)
	if err == nil {
		n, err = d.session.prepare(0, n)
	}
	return mapping, n, err
}

// conform returns the frame's plan with the columns of T.
func conform[T any](d DataFrame) (*record.Mapping[T], plan.Node, error) {
	if d.err != nil {
		return nil, nil, d.err
	}
	mapping, err := readable[T]()
	if err != nil {
		return nil, nil, err
	}
	p := &plan.Project{Input: d.plan, Out: expr.NewColumns(mapping.Schema())}
	for _, field := range p.Out {
		e, err := columnFor(field, d.plan.Columns(), len(p.Out) == 1)
		if err != nil {
			return nil, nil, fmt.Errorf("reading rows as %v: %w", reflect.TypeFor[T](), err)
		}
		p.Exprs = append(p.Exprs, e)
	}
	return mapping, p, nil
}

func columnFor(field *expr.Column, columns []*expr.Column, alone bool) (expr.Expr, error) {
	given := expr.Schema(columns)
	at := given.Index(field.Name)
	switch {
	case alone && field.Name == "value" && len(columns) == 1:
		at = 0
	case at < 0:
		return nil, fmt.Errorf("there is no column %q%s", field.Name, suggest.Hint(field.Name, given.Names()))
	case slices.Contains(given[at+1:].Names(), given[at].Name) || given[at].Name != field.Name && given.HasTwin(given[at].Name):
		return nil, fmt.Errorf("two columns are named %q", field.Name)
	}
	from := columns[at]
	if !function.Assignable(from.T, field.T) {
		return nil, fmt.Errorf("column %q is %s, which cannot become %s", from.Name, from.T, field.T)
	}
	if !inOrder(from.T, field.T) {
		return nil, fmt.Errorf("column %q is %s, whose fields are in another order than those of %s", from.Name, from.T, field.T)
	}
	return function.Coerce(from, field.T)
}

// inOrder reports whether a cast, which matches the fields of structs by position, would keep their names.
func inOrder(from, to record.Type) bool {
	for i, f := range to.Fields[:min(len(from.Fields), len(to.Fields))] {
		if at := from.Fields.Index(f.Name); at >= 0 && at != i || !inOrder(from.Fields[i].Type, f.Type) {
			return false
		}
	}
	return true
}

// readable returns the mapping of T. It refuses a T with unsigned integers, which could not hold every value of their columns.
func readable[T any]() (*record.Mapping[T], error) {
	mapping, err := record.MappingOf[T]()
	if err == nil && hasUnsigned(mapping.Schema()) {
		return nil, fmt.Errorf("%v has an unsigned integer, which SQL does not; use a signed one", reflect.TypeFor[T]())
	}
	return mapping, err
}

func hasUnsigned(s record.Schema) bool {
	return slices.ContainsFunc(s, func(f record.Field) bool { return f.Type.Unsigned != 0 || hasUnsigned(f.Type.Fields) })
}

// signed returns the columns without the marks that say which came from Go's unsigned integers.
func signed(s record.Schema) record.Schema {
	s = slices.Clone(s)
	for i := range s {
		s[i].Type.Unsigned, s[i].Type.Fields = 0, signed(s[i].Type.Fields)
	}
	return s
}

// SessionOf returns a session for declaring a pipeline, whose DataFrames may be streams.
func SessionOf(p *stream.Pipeline, cfg Config) *Session {
	s := NewSession(p.Context(), cfg)
	s.catalog.pipeline = p
	return s
}

// FromStream returns a stream of Go values as rows. If they have event times, those are one
// more column, [stream.EventTimeColumn], which follows the stream's watermark. State that
// descends from the rows is known to the checkpoint by the name.
func FromStream[T any](s *Session, name string, values stream.Stream[T]) DataFrame {
	flow, columns, timed, err := stream.Rows(values)
	if err != nil {
		return DataFrame{session: s, err: fmt.Errorf("%s: %w", name, err)}
	}
	return s.frameOf(&plan.Table{Name: name, Columns: signed(columns), Flow: flow, Timed: timed})
}

// ToStream declares a frame that reads a stream, and returns its rows converted as by [ToRDD].
// They are those that INSERT would write, and have no event times. The name identifies the
// query's state in the checkpoint, as a sink's does. The session must come from [SessionOf].
func ToStream[T any](d DataFrame, name string) (stream.Stream[T], error) {
	flow, mapping, err := flowOf[T](d, name, false)
	if err != nil {
		return stream.Stream[T]{}, err
	}
	return stream.FromRows(flow, mapping), nil
}

// FromChanging is [FromStream] for a changing table.
func FromChanging[T any](s *Session, name string, table stream.Changing[T]) DataFrame {
	flow, columns, err := stream.ChangingRows(table)
	if err != nil {
		return DataFrame{session: s, err: fmt.Errorf("%s: %w", name, err)}
	}
	return s.frameOf(&plan.Table{Name: name, Columns: signed(columns), Flow: flow, Weighted: true})
}

// ToChanging is [ToStream] for a result whose rows may change or go.
func ToChanging[T any](d DataFrame, name string) (stream.Changing[T], error) {
	flow, mapping, err := flowOf[T](d, name, true)
	if err != nil {
		return stream.Changing[T]{}, err
	}
	return stream.FromChangingRows(flow, mapping), nil
}

func flowOf[T any](d DataFrame, name string, changes bool) (*engine.Flow[*record.Batch], *record.Mapping[T], error) {
	mapping, n, err := conform[T](d)
	if err != nil {
		return nil, nil, err
	}
	p := d.session.catalog.pipeline
	if p == nil {
		return nil, nil, errors.New("a stream needs a session from sql.SessionOf")
	}
	if d.session.flows == nil {
		d.session.flows = exec.NewFlows(p)
	}
	flow, err := d.session.flows.Declare(exec.Output{Name: name, Plan: optimize.Stream(n)}, changes)
	return flow, mapping, err
}
