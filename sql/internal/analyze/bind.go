package analyze

import (
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/syntax"
)

func (b *block) bindIn(p place, written syntax.Expr) expr.Expr {
	defer func(outer place) { b.place = outer }(b.place)
	b.place = p
	return b.bind(written)
}

// plain binds an expression of one row: it has no aggregate or window function.
func (b *block) plain(e syntax.Expr, clause string) expr.Expr {
	return b.bindIn(place{clause: clause}, e)
}

func (b *block) condition(e syntax.Expr, clause string) expr.Expr {
	return asCondition(e.Position(), b.plain(e, clause))
}

func asCondition(at syntax.Pos, e expr.Expr) expr.Expr {
	e, err := function.Condition(e)
	check(at, err)
	return e
}

func (b *block) bind(written syntax.Expr) (e expr.Expr) {
	var err error
	switch written := written.(type) {
	case *syntax.Literal:
		e, err = function.Literal(written)
	case *syntax.Name:
		e = b.name(written)
	case *syntax.Field:
		e, err = function.Field(b.bind(written.Of), written.Name)
	case *syntax.Cast:
		e, err = function.Cast(b.bind(written.Of), written.To, written.Try)
	case *syntax.Call:
		if f := b.catalog.Function(written.Name); f != nil {
			e = b.scalarCall(f, written)
		} else {
			e = b.call(written)
		}
	case *syntax.Subquery:
		if len(b.lambdas.params) > 0 {
			syntax.Failf(written.Pos, "a lambda cannot hold a subquery; compute it in a query beneath")
		}
		e = b.subquery(written)
	case *syntax.Star:
		syntax.Failf(written.Pos, "* cannot be used here")
	}
	check(written.Position(), err)
	if expr.Larger(e, MaxExprParts) || partsLeft(e.Type(), MaxExprParts) < 0 {
		syntax.Failf(written.Position(), "this expression has more than the limit of %d parts", MaxExprParts)
	}
	return e
}

// partsLeft subtracts the number of a type's nested fields from a budget. It stops counting once the result is negative.
func partsLeft(t record.Type, budget int) int {
	for i := 0; i < len(t.Fields) && budget >= 0; i++ {
		budget = partsLeft(t.Fields[i].Type, budget-1)
	}
	return budget
}

func classOf(c *syntax.Call) function.Class {
	switch {
	case isGroupingCall(c) || function.IsDefined(c.Name):
		return function.Scalar
	case c.Name == "->" || c.Name == "=>":
		syntax.Failf(c.Pos, "%s cannot be used here", c.Name)
	}
	class, err := function.ClassOf(c.Name)
	if err != nil && c.FromFlink() != "" {
		syntax.Failf(c.Pos, "%s", c.FromFlink())
	}
	if err != nil && strings.HasPrefix(c.Name, "input_file_") {
		syntax.Failf(c.Pos, "%w; %s", err, noFileName)
	}
	check(c.Pos, err)
	return class
}

func (b *block) args(c *syntax.Call) []expr.Expr {
	var args []expr.Expr
	for _, arg := range inPositions(c) {
		switch star, isStar := arg.(*syntax.Star); {
		case operands(arg, "->") != nil:
			args = append(args, b.lambda(operands(arg, "->")))
		case isStar && c.Name == "count" && star.Of == nil && !c.Distinct:
			args = append(args, expr.Int(record.Int, 1))
		case isStar:
			for _, it := range b.star(star) {
				args = append(args, it.value)
			}
		default:
			args = append(args, b.bind(arg))
		}
	}
	return args
}

func (b *block) call(c *syntax.Call) expr.Expr {
	class := classOf(c)
	if class != function.Scalar && class != function.Record {
		defer b.lambdas.outOfReach()()
	}
	switch {
	case c.Bare && b.find("", c.Name) != nil:
		return b.name(&syntax.Name{Pos: c.Pos, Parts: []string{c.Name}})
	case isGroupingCall(c):
		return b.groupingCall(c)
	case class != function.Aggregate && (c.Distinct || c.Filter != nil || c.WithinGroup != nil):
		syntax.Failf(c.Pos, "%s is not an aggregate, so it takes no DISTINCT, FILTER or WITHIN GROUP", c.Name)
	case c.Name == "monotonically_increasing_id" && class == function.Analytic:
		return b.rowID(c)
	case c.Over != nil && (class == function.Aggregate || class == function.Analytic):
		return b.over(c)
	case c.Over != nil:
		syntax.Failf(c.Pos, "%s is not an aggregate or window function, so it takes no OVER", c.Name)
	case class == function.Aggregate:
		return b.measure(c)
	case class == function.Analytic:
		syntax.Failf(c.Pos, "%s needs OVER (ORDER BY ...)", c.Name)
	case class == function.Generator:
		syntax.Failf(c.Pos, "%s must stand alone in a select list, or in LATERAL VIEW", c.Name)
	case class == function.Grouping:
		return b.window(c)
	case c.IgnoreNulls:
		syntax.Failf(c.Pos, "%s takes no IGNORE NULLS", c.Name)
	case function.IsDefined(c.Name):
		e, err := function.ApplyDefined(c.Name, b.args(c))
		check(c.Pos, err)
		return e
	case class == function.Record:
		return b.structOf(c)
	case c.Name == "arrays_zip":
		return b.zipped(c)
	}
	return b.sameDraw(c, apply(c.Pos, c.Name, b.args(c)...))
}

// sameDraw returns one expression for a call of rand or uuid however often the call is bound, so that it has one
// value for a row. For example, CASE rand() WHEN ... binds the call once for each WHEN.
func (b *block) sameDraw(written *syntax.Call, e expr.Expr) expr.Expr {
	if c, ok := e.(*expr.Call); !ok || !c.Has(expr.Random) {
		return e
	}
	if b.draws[written] == nil {
		b.draws[written] = e
	}
	return b.draws[written]
}

// structOf names each field as the query names its column.
func (b *block) structOf(c *syntax.Call) expr.Expr {
	var args []expr.Expr
	for _, arg := range c.Args {
		star, ok := arg.(*syntax.Star)
		if !ok {
			value := arg
			if aliased := operands(arg, "=>"); aliased != nil {
				arg, value = aliased[0], aliased[1]
			}
			args = append(args, expr.Text(syntax.FieldName(arg, len(args)/2)), b.bind(value))
			continue
		}
		for _, it := range b.star(star) {
			args = append(args, expr.Text(it.name), it.value)
		}
	}
	return apply(c.Pos, "named_struct", args...)
}

// zipped binds arrays_zip. If an argument is a column, the result's field takes that column's name.
func (b *block) zipped(c *syntax.Call) expr.Expr {
	e := apply(c.Pos, c.Name, b.args(c)...)
	fields := e.Type().Fields[0].Type.Fields
	for i, arg := range c.Args[:min(len(c.Args), len(fields))] {
		if _, ok := arg.(*syntax.Name); ok {
			fields[i].Name = syntax.FieldName(arg, i)
		}
	}
	return e
}

func fieldOf(at syntax.Pos, of expr.Expr, name string) expr.Expr {
	e, err := function.Field(of, name)
	check(at, err)
	return e
}

func (r relation) find(table, name string) (found []field) {
	for _, f := range r.fields {
		if strings.EqualFold(f.name, name) && f.isIn(table) {
			found = append(found, f)
		}
	}
	// Among the columns of one table, letter case decides.
	return slices.DeleteFunc(slices.Clone(found), func(f field) bool {
		return f.name != name && slices.ContainsFunc(found, func(twin field) bool { return twin.table == f.table && twin.name == name })
	})
}

// name resolves a name. It tries, in order, the parameters of lambdas, the block's tables, its select list, the enclosing blocks and the variables.
func (b *block) name(n *syntax.Name) expr.Expr {
	lookups := []func(*syntax.Name) (expr.Expr, int){b.column, b.alias}
	if b.aliasesFirst && (b.clause != "HAVING" || !b.namesGroupKey(n)) {
		slices.Reverse(lookups)
	}
	lookups = slices.Insert(lookups, 0, b.lambdas.parameter)
	for outer := b.outer; outer != nil; outer = outer.outer {
		lookups = append(lookups, outer.column)
		if outer.clause == "HAVING" {
			lookups = append(lookups, outer.alias)
		}
	}
	for _, lookup := range append(lookups, b.groupingID, b.variable) {
		if e, parts := lookup(n); e != nil {
			for _, part := range n.Parts[parts:] {
				e = fieldOf(n.Pos, e, part)
			}
			return e
		}
	}
	b.unknownColumn(n.Pos, n.Parts)
	return nil
}

func (b *block) variable(n *syntax.Name) (expr.Expr, int) {
	at := syntax.VariableAt(n.Parts)
	if value := b.catalog.Variable(n.Parts[at]); value != nil {
		return value, at + 1
	}
	return nil, 0
}

// namesGroupKey reports whether a name starts with a column that is a key of GROUP BY, or that has a field which is a key.
func (b *block) namesGroupKey(n *syntax.Name) bool {
	return slices.ContainsFunc(b.groupKeys, func(key expr.Expr) bool {
		for len(n.Parts) > 1 && isField(key) {
			key = key.(*expr.Call).Args[0]
		}
		if w := b.timeWindow; w != nil && key == w.Out {
			return strings.EqualFold(n.Parts[0], w.Out.Name)
		}
		return slices.ContainsFunc(b.find("", n.Parts[0]), func(f field) bool { return f.column == key })
	})
}

func isField(e expr.Expr) bool {
	c, ok := e.(*expr.Call)
	return ok && c.Name == "."
}

// column returns the column that a dotted name starts with, and the number of the name's parts that identify the column.
func (b *block) column(n *syntax.Name) (expr.Expr, int) {
	if w := b.timeWindow; w != nil && strings.EqualFold(n.Parts[0], w.Out.Name) {
		return w.Out, 1
	}
	found, parts := b.find("", n.Parts[0]), 1
	for i := min(len(n.Parts)-1, 3); i > 0; i-- { // a table may follow its catalog and its database
		if qualified := b.find(strings.Join(n.Parts[:i], "."), n.Parts[i]); qualified != nil && (i == 1 || found == nil) {
			found, parts = qualified, i+1
		}
	}
	if found == nil {
		return nil, 0
	}
	if other := slices.IndexFunc(found, func(f field) bool { return f.column != found[0].column }); other >= 0 {
		syntax.Failf(n.Pos, "%q is ambiguous: it could be %s or %s", found[0].name, found[0], found[other])
	}
	b.used[found[0].column] = n.Pos
	return found[0].value(), parts
}

func (f field) String() string { return strings.TrimPrefix(f.table+"."+f.name, ".") }

func (b *block) alias(n *syntax.Name) (value expr.Expr, parts int) {
	named := itemsNamed(b.items, n.Parts[0])
	for _, it := range b.items {
		if !named(it) || len(n.Parts) > 1 && it.value.Type().Fields == nil {
			continue
		}
		if value != nil && !expr.Equal(value, it.value) {
			syntax.Failf(n.Pos, "%q is ambiguous: the select list has it twice", it.name)
		}
		value = it.value
	}
	if value != nil {
		b.checkAllowed(n.Pos, value)
	}
	return value, 1
}

// itemsNamed returns a test for the items that a name refers to. Items with the same letter case win over items with another.
func itemsNamed(items []item, name string) func(item) bool {
	exact := func(it item) bool { return it.name == name }
	if slices.ContainsFunc(items, exact) {
		return exact
	}
	return func(it item) bool { return strings.EqualFold(it.name, name) }
}

// checkAllowed refuses a reference to an entry of the select list, by alias or position, in a clause
// that does not allow the entry's aggregates, window functions or generators.
func (b *block) checkAllowed(at syntax.Pos, e expr.Expr) {
	for _, c := range b.waitsFor(e) {
		switch {
		case !b.aggregates && b.isMeasure(c):
			syntax.Failf(at, "%s is an aggregate, which cannot be used in %s", c, b.clause)
		case !b.analytics && b.overOf(c) != nil:
			syntax.Failf(at, "%s is a window function, which cannot be used in %s", c, b.clause)
		case b.isGenerated(c) && b.clause != "ORDER BY" && !b.selects():
			syntax.Failf(at, "the result of a generator such as explode cannot be used in %s; use LATERAL VIEW", b.clause)
		}
	}
}

// waitsFor returns the columns that e reads, also through its subqueries.
func (b *block) waitsFor(e expr.Expr) []*expr.Column {
	columns := expr.Columns(e)
	for i := 0; i < len(columns); i++ {
		if s := b.subqueries[columns[i]]; s != nil {
			columns = slices.Concat(columns, expr.Columns(s.values...), s.outer)
		}
	}
	return columns
}

// noFileName answers a query that asks, as it would in Spark, for input_file_name() or _metadata.
const noFileName = "to read the name of a row's file, give the table an option such as file_name_column 'file', " +
	"and select that column"

func (b *block) unknownColumn(at syntax.Pos, parts []string) {
	var known []string
	for scope := b; scope != nil; scope = scope.outer {
		for _, f := range scope.fields {
			known = append(known, f.name, f.String())
		}
	}
	for _, it := range b.items {
		known = append(known, it.name)
	}
	name := strings.Join(parts[:min(len(parts), 2)], ".")
	hint := suggest.Hint(name, known)
	if strings.EqualFold(parts[0], "_metadata") {
		hint = "; " + noFileName
	}
	if len(parts) > 1 && strings.EqualFold(parts[0], "window") {
		hint = "; a window's column is named after its function in GROUP BY, as in window.start or session_window.start"
	}
	if _, names := b.visible(); hint == "" && len(names) > 0 && len(names) <= 20 {
		hint = "; the columns are " + strings.Join(names, ", ")
	}
	syntax.Failf(at, "unknown column %q%s", name, hint)
}
