package sql

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/analyze"
	"github.com/streamd/streamd/sql/internal/exec"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// Variable implements analyze.Catalog.
func (c *catalog) Variable(name string) *expr.Literal { return c.variables[strings.ToLower(name)] }

func (c *catalog) declareVariable(s *syntax.Declare, compute func(syntax.Expr) (*expr.Literal, error)) error {
	if c.Variable(s.Name) != nil && !s.Replace {
		return errorAt(s.Pos, "the variable %s already exists; use DECLARE OR REPLACE, or another name", s.Name)
	}
	written := s.Default
	if written == nil {
		written = &syntax.Literal{Pos: s.Pos, Kind: record.Null}
	}
	value, err := compute(written)
	if err == nil && s.Type != nil {
		value, err = converted(written.Position(), value, *s.Type)
	}
	if err == nil {
		c.variables[strings.ToLower(s.Name)] = value
	}
	return err
}

func converted(at syntax.Pos, value *expr.Literal, to record.Type) (*expr.Literal, error) {
	cast, err := function.Coerce(value, to)
	if err == nil {
		value, err = expr.Constant(cast)
	}
	if err != nil {
		return nil, errorAt(at, "%w", err)
	}
	return value, nil
}

func (c *catalog) unknownVariable(name syntax.Ident) error {
	return errorAt(name.Pos, "no DECLARE has defined %q%s", name.Name, suggest.Hint(name.Name, slices.Sorted(maps.Keys(c.variables))))
}

func (c *catalog) dropVariable(s *syntax.DropVariable) error {
	if c.Variable(s.Name) == nil && !s.IfExists {
		return c.unknownVariable(s.Ident)
	}
	delete(c.variables, strings.ToLower(s.Name))
	return nil
}

// setVariables runs SET VARIABLE. If any value fails, no variable changes.
func (s *Session) setVariables(ctx context.Context, set *syntax.SetVariables) error {
	values, err := s.onlyRow(ctx, set.Query)
	if err != nil {
		return err
	}
	if len(values) != len(set.Names) {
		return errorAt(set.Pos, "there are %d values for %d variables", len(values), len(set.Names))
	}
	changed := map[string]*expr.Literal{}
	for i, name := range set.Names {
		old := s.catalog.Variable(name.Name)
		if old == nil {
			return s.catalog.unknownVariable(name)
		}
		changed[strings.ToLower(name.Name)], err = converted(name.Pos, values[i], old.Type())
		if err != nil {
			return err
		}
	}
	maps.Copy(s.catalog.variables, changed)
	return nil
}

func (s *Session) valueOf(ctx context.Context, e syntax.Expr) (*expr.Literal, error) {
	values, err := s.onlyRow(ctx, syntax.SelectOf(e.Position(), e))
	if err != nil {
		return nil, err
	}
	return values[0], nil
}

// onlyRow runs a query of at most one row, and returns nulls if there is none. If the query uses a secret, every value is treated as a secret.
func (s *Session) onlyRow(ctx context.Context, query *syntax.Query) ([]*expr.Literal, error) {
	n, err := analyze.Query(query, s.catalog)
	if err != nil {
		return nil, err
	}
	secret := plan.Any(n, func(n plan.Node) bool { return slices.ContainsFunc(plan.Reads(n), expr.IsSecret) })
	n, err = s.prepare(query.Pos, &plan.Limit{Pos: query.Pos, Input: n, Count: 2})
	if err != nil {
		return nil, err
	}
	var values []*expr.Literal
	for _, column := range n.Columns() {
		value := expr.Null(column.T)
		if secret {
			value.Masked = column.Name
		}
		values = append(values, value)
	}
	rows := 0
	err = s.execute(ctx, func(q *exec.Query) error {
		return q.Each(ctx, n, func(b *record.Batch) error {
			rows += b.Len
			for i := 0; i < len(values) && b.Len > 0; i++ {
				values[i].Value.Reset()
				values[i].Value.AppendRange(b.Columns[i], 0, 1)
			}
			return nil
		})
	})
	if err == nil && rows > 1 {
		err = errorAt(query.Pos, "the query that sets variables gave more than one row")
	}
	return values, err
}
