package analyze

import (
	"maps"
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// A function of CREATE FUNCTION is inlined at each call, so plans hold only built-in functions.

// Function checks a definition, and returns its result type. A table function's type is a struct of its columns. The error is a [*syntax.Error].
func Function(f *syntax.CreateFunction, catalog Catalog) (t record.Type, err error) {
	defer syntax.Catch(&err)
	if _, unknown := function.ClassOf(strings.ToLower(f.Name)); unknown == nil || syntax.IsSpecialCall(f.Name) {
		syntax.Failf(f.Pos, "%s is a built-in function; choose another name", f.Name)
	}
	a := analyzer{shared: &shared{catalog: catalog}, within: []string{"function " + strings.ToLower(f.Name)}}
	var args []expr.Expr
	for _, p := range f.Parameters {
		args = append(args, &expr.Column{Name: p.Name, T: p.Type})
		if p.Default != nil {
			a.defaultOf(p)
		}
	}
	scope := a.parameters(f, args)
	if f.Query == nil {
		return scope.scalarBody(f).Type(), nil
	}
	columns, names := scope.tableBody(f).visible()
	schema := expr.Schema(columns)
	for i, name := range names {
		schema[i].Name = name
	}
	return record.StructOf(schema), nil
}

// isBuiltIn reports whether a call is of a built-in function of this class.
func (a analyzer) isBuiltIn(c *syntax.Call, class function.Class) bool {
	return a.catalog.Function(c.Name) == nil && classOf(c) == class
}

// parameters returns a block in which the names of a function's parameters stand for their arguments.
func (a analyzer) parameters(f *syntax.CreateFunction, args []expr.Expr) *block {
	var r relation
	for i, p := range f.Parameters {
		r.fields = append(r.fields, field{table: f.Name, name: p.Name, column: &expr.Column{Name: p.Name, T: p.Type}, argument: args[i]})
	}
	return a.block(r)
}

func (b *block) scalarBody(f *syntax.CreateFunction) expr.Expr {
	body := b.plain(f.Body, "a function's body")
	if f.Returns == nil {
		return body
	}
	return castTo(f.Body.Position(), body, *f.Returns)
}

func (b *block) tableBody(f *syntax.CreateFunction) relation {
	inner := b.analyzer
	inner.outer = b
	r := inner.relation(f.Query)
	columns, names := r.visible()
	if f.Returns == nil {
		return relation{r.node, renamed(f.Pos, "", columns, names, nil)}
	}
	declared := f.Returns.Fields
	if len(declared) != len(columns) {
		syntax.Failf(f.Query.Pos, "%s returns %d columns, but this query gives %d", f.Name, len(declared), len(columns))
	}
	values := expr.Of(columns)
	for i, value := range values {
		values[i] = castTo(f.Query.Pos, value, declared[i].Type)
	}
	return project(r.node, values, declared.Names())
}

func castTo(at syntax.Pos, e expr.Expr, to record.Type) expr.Expr {
	if e.Type().Equal(to) {
		return e
	}
	cast, err := function.Cast(e, to, false)
	check(at, err)
	return cast
}

func (a analyzer) defaultOf(p syntax.Parameter) expr.Expr {
	a.outer = nil
	at, value := p.Default.Position(), a.block(oneRow()).plain(p.Default, "DEFAULT")
	if !expr.Within(value, nil) {
		syntax.Failf(at, "a DEFAULT cannot hold a subquery")
	}
	return castTo(at, value, p.Type)
}

// arguments returns the value of each parameter in a call.
func (b *block) arguments(f *syntax.CreateFunction, c *syntax.Call) []expr.Expr {
	if c.Distinct || c.Filter != nil || c.Over != nil || c.WithinGroup != nil || c.IgnoreNulls {
		syntax.Failf(c.Pos, "%s is not an aggregate or window function, so it takes nothing but its arguments", f.Name)
	}
	var names []string
	for _, p := range f.Parameters {
		names = append(names, p.Name)
	}
	written := byPosition(c, names)
	if len(written) > len(names) {
		syntax.Failf(c.Pos, "%s has %d parameters, but is given %d arguments", f.Name, len(names), len(written))
	}
	args := make([]expr.Expr, len(names))
	for i, p := range f.Parameters {
		switch {
		case i < len(written) && written[i] != nil:
			args[i] = castTo(written[i].Position(), b.bind(written[i]), p.Type)
		case p.Default != nil:
			b.stored(c.Pos, "function", f.Name, func(a analyzer) { args[i] = a.defaultOf(p) })
		default:
			syntax.Failf(c.Pos, "%s needs its argument %s", f.Name, p.Name)
		}
	}
	return args
}

func (b *block) scalarCall(f *syntax.CreateFunction, c *syntax.Call) (body expr.Expr) {
	if f.Query != nil {
		syntax.Failf(c.Pos, "%s gives a table, so it goes in FROM", f.Name)
	}
	if b.draws[c] != nil {
		return b.draws[c]
	}
	args := b.arguments(f, c)
	b.stored(c.Pos, "function", f.Name, func(a analyzer) {
		scope := a.parameters(f, args)
		body = scope.scalarBody(f)
		if len(scope.subqueries) > 0 {
			b.checkQueryArguments(c, args)
		}
		for _, s := range scope.subqueries {
			s.Pos = c.Pos
		}
		maps.Copy(b.subqueries, scope.subqueries)
	})
	if expr.IsRandom(body) {
		b.draws[c] = body
	}
	if !slices.Contains(args, body) {
		b.titles[body] = b.title(&expr.Call{Name: c.Name, Args: args})
	}
	return body
}

// checkQueryArguments refuses a call that cannot be inlined because the function's body holds a query.
func (b *block) checkQueryArguments(c *syntax.Call, args []expr.Expr) {
	if len(b.lambdas.params) > 0 {
		syntax.Failf(c.Pos, "the function's body holds a query, so a lambda cannot call it")
	}
	if slices.ContainsFunc(args, expr.IsRandom) {
		syntax.Failf(c.Pos, "the function's body holds a query, so its arguments cannot be random; compute the value in a subquery first")
	}
}

func (a analyzer) tableCall(f *syntax.CreateFunction, c *syntax.Call) (r relation) {
	if f.Query == nil {
		syntax.Failf(c.Pos, "%s gives a value, not rows; use it in a select list", f.Name)
	}
	b := a.block(oneRow())
	args := b.arguments(f, c)
	if len(b.subqueries) > 0 {
		syntax.Failf(c.Pos, "an argument of %s cannot be a subquery; select its value in FROM, and put LATERAL before the call", f.Name)
	}
	a.stored(c.Pos, "function", f.Name, func(a analyzer) {
		b.checkQueryArguments(c, args)
		r = a.parameters(f, args).tableBody(f)
	})
	return r
}

// provide makes sure that the block's plan has the given columns. A function's argument may carry the placeholder
// of a window function or a subquery into another subquery, before the plan computes it.
func (b *block) provide(columns []*expr.Column) {
	for _, c := range columns {
		b.stackOver(c)
		if s := b.subqueries[c]; s != nil && !slices.Contains(b.node.Columns(), c) {
			value := b.subqueryValue(s)
			b.node = passing(&plan.Project{Out: []*expr.Column{c}, Exprs: []expr.Expr{value}}, b.node, b.node.Columns())
		}
	}
}
