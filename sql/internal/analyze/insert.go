package analyze

import (
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// Insert binds the query of an INSERT, and gives it the columns of its table.
// A table that has none takes the query's. The columns that the INSERT leaves out get their defaults, or null.
func Insert(insert *syntax.Insert, into record.Schema, table *syntax.CreateTable, catalog Catalog) (n plan.Node, err error) {
	defer syntax.Catch(&err)
	a := analyzer{shared: &shared{catalog: catalog}}
	names := insert.Columns
	if names == nil && into != nil && !insert.ByName {
		names = notConstant(insert, into)
	}
	n, err = Query(withDefaults(insert.Query, names, table), catalog)
	if err != nil {
		return nil, err
	}
	given := n.Columns()
	if insert.Columns == nil && (into == nil || insert.ByName) {
		names = notConstant(insert, expr.Schema(given))
	}
	if len(names) != len(given) {
		syntax.Failf(insert.Pos, "%s takes %d columns, but the query gives %d", insert.Name, len(names), len(given))
	}
	values := expr.Of(given)
	for _, c := range insert.Constants {
		value := a.constant(c.Value, "PARTITION")
		if at := into.Index(c.Name); at >= 0 {
			value = constantAs(c.Pos, value, into[at].Type)
		}
		names, values = append(slices.Clip(names), c.Ident), append(values, value)
	}
	if into == nil {
		for i, name := range names {
			into = append(into, record.Field{Name: name.Name, Type: values[i].Type()})
		}
	}
	p := &plan.Project{Input: n, Out: expr.NewColumns(into), Exprs: make([]expr.Expr, len(into))}
	for i, name := range names {
		switch at := into.Index(name.Name); {
		case at < 0:
			syntax.Failf(name.Pos, "%s has no column %q%s", insert.Name, name.Name, suggest.Hint(name.Name, into.Names()))
		case p.Exprs[at] != nil:
			syntax.Failf(name.Pos, "two columns are named %q; give one another name with AS", name.Name)
		case !function.Assignable(values[i].Type(), into[at].Type):
			syntax.Failf(name.Pos, "column %q of %s is %s, but the query gives %s, which is %s; columns are matched by position",
				name.Name, insert.Name, into[at].Type, given[i].Name, given[i].T)
		default:
			p.Exprs[at] = coerce(name.Pos, values[i], into[at].Type)
		}
	}
	for i, column := range into {
		if p.Exprs[i] == nil {
			p.Exprs[i] = a.defaultValue(column, defaultOf(table, column.Name, insert.Pos))
		}
		if slices.Contains(table.NotNull, column.Name) {
			p.Exprs[i] = refusingNull(insert, column.Name, p.Exprs[i])
		}
	}
	return p, nil
}

// refusingNull returns an expression that fails where the value for a column is null.
func refusingNull(insert *syntax.Insert, column string, value expr.Expr) expr.Expr {
	l, isLiteral := value.(*expr.Literal)
	if !isLiteral {
		return function.NotNull(value, column)
	}
	if l.Value.IsNull(0) {
		syntax.Failf(insert.Pos, "column %q of %s is NOT NULL, and this INSERT gives it no value", column, insert.Name)
	}
	return value
}

// notConstant returns the names of the columns to which the INSERT's PARTITION clause gives no constant.
func notConstant(insert *syntax.Insert, columns record.Schema) (names []syntax.Ident) {
	for _, f := range columns {
		if !slices.ContainsFunc(insert.Constants, func(c syntax.Assignment) bool { return strings.EqualFold(c.Name, f.Name) }) {
			names = append(names, syntax.Ident{Pos: insert.Query.Pos, Name: f.Name})
		}
	}
	return names
}

// CheckDefaults checks that each DEFAULT of a table fits its column. The error is a [*syntax.Error].
func CheckDefaults(t *syntax.CreateTable, catalog Catalog) (err error) {
	defer syntax.Catch(&err)
	for _, d := range t.Defaults {
		analyzer{shared: &shared{catalog: catalog}}.defaultValue(t.Columns[t.Columns.Index(d.Name)], d.Value)
	}
	return nil
}

// defaultOf returns a column's default, cast to its type, or NULL.
func defaultOf(t *syntax.CreateTable, column string, at syntax.Pos) syntax.Expr {
	for _, d := range t.Defaults {
		if i := t.Columns.Index(d.Name); i == t.Columns.Index(column) {
			return &syntax.Cast{Pos: at, Of: d.Value, To: t.Columns[i].Type}
		}
	}
	return &syntax.Literal{Pos: at, Kind: record.Null}
}

func (a analyzer) defaultValue(column record.Field, written syntax.Expr) expr.Expr {
	value := a.block(oneRow()).plain(written, "DEFAULT")
	switch {
	case !expr.Within(value, nil):
		syntax.Failf(written.Position(), "DEFAULT cannot hold a subquery")
	case value.Type().Kind == record.Null && !expr.CanFail(value):
		return expr.Null(column.Type)
	case !function.Assignable(value.Type(), column.Type) && value.Type().Kind != record.String:
		syntax.Failf(written.Position(), "column %q is %s, but its default is %s", column.Name, column.Type, value.Type())
	}
	return coerce(written.Position(), value, column.Type)
}

// withDefaults replaces each word DEFAULT in INSERT ... VALUES by its column's default. columns names the table's column for each position in a row.
func withDefaults(q *syntax.Query, columns []syntax.Ident, table *syntax.CreateTable) *syntax.Query {
	values, ok := q.Body.(*syntax.Values)
	if !ok {
		return q
	}
	filled := &syntax.Values{Pos: values.Pos}
	for _, row := range values.Rows {
		row = slices.Clone(row)
		for i, e := range row[:min(len(row), len(columns))] {
			if name, ok := e.(*syntax.Name); ok && len(name.Parts) == 1 && strings.EqualFold(name.Parts[0], "default") {
				row[i] = defaultOf(table, columns[i].Name, name.Pos)
			}
		}
		filled.Rows = append(filled.Rows, row)
	}
	query := *q
	query.Body = filled
	return &query
}
