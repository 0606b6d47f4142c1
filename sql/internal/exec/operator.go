// Package exec runs optimised plans: as a graph of RDDs for a batch query, and
// as flows for a stream. Both are made of the same vectorised operators. Each
// element of an RDD is one batch of rows, which is reused once it has been passed on.
package exec

import (
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
)

// Rows is a table, or one batch of a stream.
type Rows = rdd.RDD[*record.Batch]

type (
	partition = rdd.Partition[*record.Batch]
	push      = func(*record.Batch) error
)

// An operator makes, for one task, the function that takes batches and passes its results to next.
type operator func(env expr.Env, next push) push

// A task computes one partition from another.
type task func(t *rdd.Task, env expr.Env, in partition, next push) error

func (op operator) task(_ *rdd.Task, env expr.Env, in partition, next push) error {
	return in.Each(op(env, next))
}

func transform(in *Rows, name string, env expr.Env, run task) *Rows {
	return rdd.New(in.Context(), name, in.Partitions(), func(t *rdd.Task, p int, emit rdd.Emit[*record.Batch]) error {
		env := env
		env.Partition = p
		return run(t, env, in.Partition(t, p), untilCancelled(t, pushTo(emit)))
	}, in.OneToOne())
}

// untilCancelled makes next fail once the task is cancelled. An operator such as a join needs this, since one input batch may give very many.
func untilCancelled(t *rdd.Task, next push) push {
	return func(b *record.Batch) error {
		if err := t.Context().Err(); err != nil {
			return err
		}
		return next(b)
	}
}

// pushTo passes on the batches that have rows.
func pushTo(emit rdd.Emit[*record.Batch]) push {
	chunk := make([]*record.Batch, 1)
	return func(b *record.Batch) error {
		chunk[0] = b
		if b.Len == 0 {
			return nil
		}
		return emit(chunk)
	}
}

// rowwise returns the operator of a node that takes each row by itself, or nil.
func rowwise(n plan.Node) operator {
	switch n := n.(type) {
	case *plan.Filter:
		return filter(n)
	case *plan.Project:
		return project(n)
	case *plan.Generate:
		return generate(n)
	}
	return nil
}

// computer evaluates expressions, and drops the rows on which they fail.
type computer struct {
	*expr.Evaluator
	survivors [2]*picker // used alternately, since a random expression may fail again on the surviving rows
	input     []*expr.Column
	rows      []int32
}

func newComputer(exprs []expr.Expr, input []*expr.Column, env expr.Env) *computer {
	return &computer{Evaluator: expr.NewEvaluator(exprs, input, env), input: input}
}

// compute returns the rows of b on which nothing failed, and the values for them.
func (c *computer) compute(b *record.Batch) (*record.Batch, []*record.Vector, error) {
	for turn := 0; ; turn = 1 - turn {
		values, failures := c.Eval(b)
		if len(failures) == 0 {
			return b, values, nil
		}
		var err error
		b, err = c.reject(b, failures, turn)
		if err != nil {
			return nil, nil, err
		}
	}
}

// reject returns b without the rows that failed.
func (c *computer) reject(b *record.Batch, failures []expr.Failure, turn int) (*record.Batch, error) {
	c.rows = c.rows[:0]
	for row := range b.Len {
		if len(failures) == 0 || failures[0].Row != row {
			c.rows = append(c.rows, int32(row))
			continue
		}
		if err := b.Origin.RejectOrFail(row, record.Failed, failures[0].Err); err != nil {
			return nil, err
		}
		failures = failures[1:]
	}
	if c.survivors[turn] == nil {
		c.survivors[turn] = newPicker(c.input, c.input)
	}
	return c.survivors[turn].pick(b, c.rows), nil
}

func project(n *plan.Project) operator {
	input := n.Input.Columns()
	return func(env expr.Env, next push) push {
		c, out := newComputer(n.Exprs, input, env), new(record.Batch)
		var compute push
		compute = func(b *record.Batch) (err error) {
			for turn := 0; err == nil; turn = 1 - turn {
				values, failures, fewer := c.EvalOrDivide(b)
				switch {
				case fewer > 0:
					return inParts(b, input, fewer, compute)
				case len(failures) == 0:
					*out = record.Batch{Len: b.Len, Columns: values, Origin: b.Origin, Weights: b.Weights}
					return next(out)
				}
				b, err = c.reject(b, failures, turn)
			}
			return err
		}
		return compute
	}
}

// inParts passes on b in parts of at most rows rows. It copies the parts first, since next may reuse b's memory.
func inParts(b *record.Batch, columns []*expr.Column, rows int, next push) error {
	var parts []*record.Batch
	for chunk := range slices.Chunk(sequence(nil, 0, b.Len), rows) {
		parts = append(parts, newPicker(columns, columns).pick(b, chunk))
	}
	for _, part := range parts {
		if err := next(part); err != nil {
			return err
		}
	}
	return nil
}

func generate(n *plan.Generate) operator {
	input, output := n.Input.Columns(), n.Columns()
	list := positions([]*expr.Column{n.List}, input)[0]
	return func(_ expr.Env, next push) push {
		made, out := record.NewBatch(expr.Schema(n.Made())), newPicker(output, input, n.Made())
		entry := made.Columns[len(made.Columns)-len(n.Entry):]
		var rows []int32
		flush := func(b *record.Batch) error {
			out.take(0, b.Columns, rows)
			out.borrow(1, made.Columns)
			err := next(out.finish(b, rows))
			made.Reset()
			rows = rows[:0]
			return err
		}
		return func(b *record.Batch) error {
			v, most := b.Columns[list], rowsWithin(record.BatchBytes, out.widest(0, b.Columns))
			for row := range b.Len {
				from, to := v.Span(row)
				if v.IsNull(row) {
					to = from
				}
				for i := range to - from {
					rows = append(rows, int32(row))
					if n.Position != nil {
						made.Columns[0].Ints = append(made.Columns[0].Ints, int64(i))
					}
					for k, part := range entry {
						part.AppendRange(v.Children[k], from+i, from+i+1)
					}
					if len(rows) >= most {
						if err := flush(b); err != nil {
							return err
						}
					}
				}
				if from == to && n.Outer {
					rows = append(rows, int32(row))
					appendNulls(made)
				}
			}
			return flush(b)
		}
	}
}
