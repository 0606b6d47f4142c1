// Package analyze binds a query's names and types, and so turns its syntax tree
// into a plan. Subqueries, set operations and DISTINCT become joins and aggregates.
package analyze

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// These limit the size of a query after its views and aliases have been inlined.
const (
	MaxOperators    = 5000
	MaxExprParts    = 100_000
	MaxPivotColumns = 1000
)

// Catalog is the tables, views and functions that a query may name.
type Catalog interface {
	// Find returns a table, or else a view's query, or neither if the name is unknown.
	Find(name string) (*plan.Table, syntax.Relation, error)
	Names() []string
	// Function returns the CREATE FUNCTION with this name, or nil.
	Function(name string) *syntax.CreateFunction
	// Variable returns the value that DECLARE gave this name, or nil.
	Variable(name string) *expr.Literal
}

// Query binds a query. The plan's columns have the names that the query gives them.
// Its error is a [*syntax.Error].
func Query(q syntax.Relation, catalog Catalog) (n plan.Node, err error) {
	defer syntax.Catch(&err)
	r := analyzer{shared: &shared{catalog: catalog}}.relation(q)
	columns, names := r.visible()
	if slices.Equal(columns, r.node.Columns()) && slices.Equal(names, expr.Schema(columns).Names()) {
		return r.node, nil
	}
	return project(r.node, expr.Of(columns), names).node, nil
}

// analyzer is what is in scope at one place in a query. It is passed by value.
type analyzer struct {
	*shared
	with       *commonTable              // the innermost common table expression
	outer      *block                    // the SELECT that this is a subquery of
	within     []string                  // the views and functions that are being inlined, such as "view v"
	windows    map[string]*syntax.Window // of the WINDOW clauses of this query and those around it
	substitute *substitute
	named      string // the innermost view or common table expression
}

type shared struct {
	catalog    Catalog
	relations  int
	expansions int // of views and functions
}

type commonTable struct {
	syntax.CreateView
	scope    analyzer
	identity *plan.Identity
}

// use binds one reference to the common table expression. If that calls rand or uuid, all references share the same values.
func (c *commonTable) use(t *syntax.Table) relation {
	r := c.scope.view(t, c.Query)
	if plan.Any(r.node, drawsValues) && len(outerColumns(r.node)) == 0 {
		r.node = &plan.Shared{Identity: c.identity, Input: r.node}
	}
	return r
}

// A relation is a plan with the names by which its columns are known.
type relation struct {
	node   plan.Node
	fields []field
}

type field struct {
	table, name  string
	column       *expr.Column
	hidden       bool      // it was merged by USING or replaced by a pipe operator, and needs its table's name
	selectedFrom string    // the table that a select list took it from unchanged
	argument     expr.Expr // if the field is a function's parameter, the argument that replaces it
}

func (f field) value() expr.Expr {
	if f.argument != nil {
		return f.argument
	}
	return f.column
}

// isIn reports whether table.name refers to the field. For the table "", it reports whether the bare name does.
func (f field) isIn(table string) bool {
	if table == "" {
		return !f.hidden
	}
	own, written := "."+strings.ToLower(f.table), "."+strings.ToLower(table) // either may have a database before it
	return strings.HasSuffix(own, written) || strings.HasSuffix(written, own)
}

func (r relation) visible() (columns []*expr.Column, names []string) {
	for _, f := range r.fields {
		if !f.hidden {
			columns, names = append(columns, f.column), append(names, f.name)
		}
	}
	return columns, names
}

func fieldsOf(table string, columns []*expr.Column) []field {
	fields := make([]field, len(columns))
	for i, c := range columns {
		fields[i] = field{table: table, name: c.Name, column: c}
	}
	return fields
}

func project(input plan.Node, exprs []expr.Expr, names []string) relation {
	p := &plan.Project{Input: input, Exprs: exprs}
	for i, e := range exprs {
		p.Out = append(p.Out, &expr.Column{Name: names[i], T: e.Type()})
	}
	return relation{p, fieldsOf("", p.Out)}
}

func check(at syntax.Pos, err error) {
	if err != nil {
		syntax.Failf(at, "%w", err)
	}
}

// try returns the error with which f fails, if it does.
func try(f func()) (err error) {
	defer syntax.Catch(&err)
	f()
	return nil
}

func coerce(at syntax.Pos, e expr.Expr, to record.Type) expr.Expr {
	e, err := function.Coerce(e, to)
	check(at, err)
	return e
}

func apply(at syntax.Pos, name string, args ...expr.Expr) expr.Expr {
	e, err := function.Apply(name, args...)
	check(at, err)
	return e
}

func checkSize(at syntax.Pos, n plan.Node, soFar int) {
	count := 0
	if soFar > 2*MaxOperators || plan.Any(n, func(plan.Node) bool { count++; return count > MaxOperators }) {
		syntax.Failf(at, "the query has more than the limit of %d operators", MaxOperators)
	}
}

func (a analyzer) table(t *syntax.Table) relation {
	known := a.catalog.Names()
	for c := a.with; c != nil; c = c.scope.with {
		known = append(known, c.Name)
		if strings.EqualFold(c.Name, t.Name) {
			return c.use(t)
		}
	}
	table, view, err := a.catalog.Find(t.Name)
	check(t.Pos, err)
	switch {
	case view != nil:
		var r relation
		a.stored(t.Pos, "view", t.Name, func(a analyzer) { r = a.view(t, view) })
		return r
	case table == nil:
		syntax.Failf(t.Pos, "unknown table %q%s", t.Name, suggest.Hint(t.Name, known))
	}
	scan := &plan.Scan{Pos: t.Pos, Table: table, Out: expr.NewColumns(table.Columns), Stream: t.Stream}
	if table.Changes != nil {
		scan.Changes, err = table.Changes(t.Stream)
		check(t.Pos, err)
	}
	return relation{scan, fieldsOf(t.Name, scan.Out)}
}

// stored binds a view or function in a scope of its own. An error points at the use and not at the definition, which may be in an earlier script.
func (a analyzer) stored(at syntax.Pos, kind, name string, bind func(analyzer)) {
	key := kind + " " + strings.ToLower(name)
	if slices.Contains(a.within, key) {
		syntax.Failf(at, "it is defined in terms of itself")
	}
	a.expansions++
	if a.expansions > MaxExprParts {
		syntax.Failf(at, "the query has more than the limit of %d calls of functions", MaxExprParts)
	}
	err := try(func() { bind(analyzer{shared: a.shared, within: append(slices.Clip(a.within), key), named: a.named}) })
	if err != nil && len(a.within) == 0 {
		err = fmt.Errorf("in the %s %s: %w", kind, name, err)
	}
	check(at, err)
}

func (a analyzer) view(t *syntax.Table, query syntax.Relation) relation {
	a.named = strings.ToLower(t.Name)
	r := a.relation(query)
	if t.Stream && !plan.IsStream(r.node) {
		syntax.Failf(t.Pos, "%s is a query, not a table; put STREAM before the table that it reads", t.Name)
	}
	return r
}
