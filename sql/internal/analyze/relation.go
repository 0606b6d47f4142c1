package analyze

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

func (a analyzer) relation(from syntax.Relation) (r relation) {
	if s := a.substitute; s != nil && s.written == from {
		return s.relation
	}
	a.relations++
	switch from := from.(type) {
	case *syntax.Query:
		r = a.query(from)
	case *syntax.Select:
		r = a.selectBlock(from, nil)
	case *syntax.SetOp:
		r = a.setOp(from)
	case *syntax.Table:
		r = a.table(from)
	case *syntax.Values:
		r = a.values(from)
	case *syntax.TableFunc:
		r = a.tableFunc(from.Call)
	case *syntax.Alias:
		r = a.relation(from.Of)
		columns, names := r.visible()
		r.fields = renamed(from.Pos, from.Name, columns, names, from.Columns)
	case *syntax.Watermark:
		r = a.watermark(from)
	case *syntax.Join:
		r = a.joinTo(a.relation(from.Left), from)
	case *syntax.Comma:
		r = a.comma(from)
	case *syntax.Lateral: // with nothing before it
		r = a.relation(from.Relation)
	case *syntax.Pivot:
		r = a.pivot(from)
	case *syntax.Unpivot:
		r = a.unpivot(from)
	case *syntax.Piped:
		r = piped(a.relation(from.Relation))
	case *syntax.Extend:
		r = a.extend(a.relation(from.Relation), from.Items, "EXTEND")
	case *syntax.Assign:
		r = a.assign(from)
	case *syntax.DropColumns:
		r = a.dropColumns(from)
	case *syntax.Match:
		r = a.match(from)
	case *Step:
		r = a.step(from)
	case *syntax.Filter:
		r = a.filtered(a.relation(from.Relation), from.Condition, "a filter")
	case *syntax.LateralView:
		r = a.lateralView(a.relation(from.Of), from)
	}
	checkSize(from.Position(), r.node, a.relations)
	return r
}

func renamed(at syntax.Pos, table string, columns []*expr.Column, names []string, aliases []syntax.Ident) []field {
	if aliases != nil && len(aliases) != len(columns) {
		syntax.Failf(at, "there are %d names for %d columns", len(aliases), len(columns))
	}
	fields := fieldsOf(table, columns)
	for i := range fields {
		fields[i].name = names[i]
		if aliases != nil {
			fields[i].name = aliases[i].Name
		}
	}
	return fields
}

func (a analyzer) query(q *syntax.Query) (r relation) {
	for _, c := range q.With {
		a.with = &commonTable{c, a, &plan.Identity{Name: c.Name}}
	}
	s, isSelect := q.Body.(*syntax.Select)
	inner, _ := q.Body.(*syntax.Query)
	_, isPiped := q.Body.(*syntax.Piped)
	switch {
	case isSelect:
		r = a.selectBlock(s, q.OrderBy)
	case q.OrderBy != nil && isPiped:
		r = a.sorted(a.relation(q.Body), q.OrderBy)
	case q.OrderBy != nil && inner != nil && inner.OrderBy == nil && inner.Limit == nil && inner.Offset == nil:
		r = a.query(&syntax.Query{Pos: inner.Pos, With: inner.With, Body: inner.Body, OrderBy: q.OrderBy}) // the parentheses hide no column
	case q.OrderBy != nil:
		r = a.selectBlock(&syntax.Select{Pos: q.Pos, Items: []syntax.Item{{Expr: &syntax.Star{Pos: q.Pos}}}, From: q.Body}, q.OrderBy)
	default:
		r = a.relation(q.Body)
	}
	if q.Limit == nil && q.Offset == nil {
		return r
	}
	limit := &plan.Limit{Input: r.node, Count: plan.Unlimited}
	if q.Offset != nil {
		limit.Pos, limit.Offset = q.Offset.Position(), a.count(q.Offset, "OFFSET")
	}
	if q.Limit != nil {
		limit.Pos, limit.Count = q.Limit.Position(), a.count(q.Limit, "LIMIT")
	}
	return relation{limit, r.fields}
}

// oneRow is what a SELECT without FROM reads.
func oneRow() relation { return relation{node: &plan.Values{Rows: make([][]expr.Expr, 1)}} }

// constant computes an expression that reads no column.
func (a analyzer) constant(e syntax.Expr, clause string) *expr.Literal {
	value := a.block(oneRow()).plain(e, clause)
	if !expr.Within(value, nil) || expr.IsVolatile(value) {
		syntax.Failf(e.Position(), "%s takes constants", clause)
	}
	return constantAs(e.Position(), value, value.Type())
}

// Constant computes an expression that reads no table, and depends on neither the clock nor chance. Its error is a [*syntax.Error].
func Constant(e syntax.Expr, clause string, catalog Catalog) (l *expr.Literal, err error) {
	defer syntax.Catch(&err)
	return analyzer{shared: &shared{catalog: catalog}}.constant(e, clause), nil
}

func constantAs(at syntax.Pos, e expr.Expr, to record.Type) *expr.Literal {
	l, err := expr.Constant(castTo(at, e, to))
	check(at, err)
	return l
}

func (a analyzer) integer(e syntax.Expr, clause string) int64 {
	l, err := expr.Constant(a.block(oneRow()).plain(e, clause))
	if err != nil || l.Type().Kind < record.TinyInt || l.Type().Kind > record.BigInt || l.Value.IsNull(0) {
		syntax.Failf(e.Position(), "%s takes a constant whole number", clause)
	}
	return l.Value.Ints[0]
}

func (a analyzer) count(e syntax.Expr, clause string) int64 {
	n := a.integer(e, clause)
	if n < 0 {
		syntax.Failf(e.Position(), "%s cannot be negative", clause)
	}
	return min(n, plan.Unlimited-1)
}

func (a analyzer) values(v *syntax.Values) relation {
	a.outer = nil
	b, n := a.block(oneRow()), &plan.Values{}
	for i := range v.Rows[0] {
		n.Out = append(n.Out, &expr.Column{Name: fmt.Sprint("col", i+1)})
	}
	for _, written := range v.Rows {
		if len(written) != len(n.Out) {
			syntax.Failf(written[0].Position(), "this row has %d values, but the first has %d", len(written), len(n.Out))
		}
		row := make([]expr.Expr, len(written))
		for i, e := range written {
			row[i] = b.plain(e, "VALUES")
			if !expr.Within(row[i], nil) {
				syntax.Failf(e.Position(), "VALUES cannot hold a subquery; use SELECT")
			}
			n.Out[i].T = commonType(e.Position(), n.Out[i].T, row[i].Type())
		}
		n.Rows = append(n.Rows, row)
	}
	for r, row := range n.Rows {
		for i, e := range row {
			row[i] = coerce(v.Rows[r][i].Position(), e, n.Out[i].T)
		}
	}
	return relation{n, fieldsOf("", n.Out)}
}

func commonType(at syntax.Pos, a, b record.Type) record.Type {
	t, err := function.Common(a, b)
	check(at, err)
	return t
}

func (a analyzer) tableFunc(c *syntax.Call) relation {
	if f := a.catalog.Function(c.Name); f != nil {
		return a.tableCall(f, c)
	}
	if c.Name != "range" {
		b := a.block(oneRow())
		made := b.generate(c, false)
		b.finishGenerators()
		return relation{b.node, fieldsOf("", made)}
	}
	if len(c.Args) < 1 || len(c.Args) > 4 {
		syntax.Failf(c.Pos, "range takes (end), (start, end) or (start, end, step)")
	}
	n := &plan.Range{Out: []*expr.Column{{Name: "id", T: record.Type{Kind: record.BigInt}}}, Step: 1}
	places := []*int64{&n.Start, &n.End, &n.Step, new(int64)} // the last is Spark's number of partitions
	if len(c.Args) == 1 {
		places = places[1:]
	}
	for i, arg := range c.Args {
		bound := constantAs(arg.Position(), a.constant(arg, "range"), n.Out[0].T).Value
		if bound.IsNull(0) {
			syntax.Failf(arg.Position(), "range takes no null")
		}
		*places[i] = bound.Ints[0]
	}
	if n.Step == 0 {
		syntax.Failf(c.Pos, "the step of a range cannot be 0")
	}
	return relation{n, fieldsOf("", n.Out)}
}

func (a analyzer) watermark(w *syntax.Watermark) relation {
	b := a.block(a.relation(w.Of))
	at, eventTime := w.Time.Expr.Position(), b.plain(w.Time.Expr, "WATERMARK")
	if eventTime.Type().Kind != record.Timestamp {
		syntax.Failf(at, "an event time must be a TIMESTAMP, not %s; convert it, as in WATERMARK timestamp_millis(ms) AS ts", eventTime.Type())
	}
	delay := b.length(w.Delay, "WATERMARK")
	column := b.columns(eventTime)[0]
	if w.Time.Aliases != nil {
		named := field{table: b.fields[0].table, name: w.Time.Aliases[0].Name, column: column}
		b.fields = append(slices.DeleteFunc(slices.Clone(b.fields), func(f field) bool { return strings.EqualFold(f.name, named.name) }), named)
	}
	if plan.IsStream(b.node) {
		b.node = onEachPart(&plan.Watermark{Pos: w.Pos, Input: b.node, Time: column, Delay: delay})
	}
	return b.relation
}

// onEachPart moves a watermark, and the stateless nodes beneath it, into each part of a union. Each source then has its own.
func onEachPart(n plan.Node) plan.Node {
	switch n.(type) {
	case *plan.Watermark, *plan.Project, *plan.Filter, *plan.Generate:
	default:
		return n
	}
	union, ok := onEachPart(plan.Inputs(n)[0]).(*plan.Union)
	if !ok {
		return n
	}
	moved := &plan.Union{Pos: union.Pos, Out: n.Columns()}
	for _, part := range union.Parts {
		if !plan.IsStream(part) {
			syntax.Failf(union.Pos, "WATERMARK needs a stream in every part of this union; to read history first, put STREAM before its table too")
		}
		renamed := &plan.Project{Input: part, Out: union.Out, Exprs: expr.Of(part.Columns())}
		moved.Parts = append(moved.Parts, onEachPart(plan.MapInputs(n, func(plan.Node) plan.Node { return renamed })))
	}
	return moved
}

func (b *block) length(e syntax.Expr, clause string) time.Duration {
	length, err := function.Length(b.plain(e, clause))
	check(e.Position(), err)
	return length
}

func (a analyzer) setOp(s *syntax.SetOp) relation {
	left, right := a.relation(s.Left), a.relation(s.Right)
	l, names := left.visible()
	r, _ := right.visible()
	if len(l) != len(r) {
		syntax.Failf(s.Pos, "the queries of this %s have %d and %d columns", s.Op, len(l), len(r))
	}
	lefts, rights, out := expr.Of(l), expr.Of(r), make([]*expr.Column, len(l))
	for i := range l {
		out[i] = &expr.Column{Name: names[i], T: commonType(s.Pos, l[i].T, r[i].T)}
		lefts[i], rights[i] = coerce(s.Pos, l[i], out[i].T), coerce(s.Pos, r[i], out[i].T)
	}
	first, second := project(left.node, lefts, names).node, project(right.node, rights, names).node
	var n plan.Node = &plan.Union{Pos: s.Pos, Parts: []plan.Node{first, second}, Out: out}
	if s.Op != "UNION" {
		out = first.Columns()
		if s.All {
			// Numbering the copies of each row makes them different rows.
			first, _ = numbered(s.Pos, first, first.Columns(), nil)
			second, _ = numbered(s.Pos, second, second.Columns(), nil)
		}
		kind := map[string]syntax.JoinKind{"INTERSECT": syntax.Semi, "EXCEPT": syntax.Anti}[s.Op]
		n = &plan.Join{Pos: s.Pos, Kind: kind, Left: first, Right: second, Condition: allSame(first.Columns(), second.Columns())}
	}
	if !s.All {
		n = &plan.Aggregate{Pos: s.Pos, View: a.named, Input: n, Keys: out}
	}
	return relation{n, fieldsOf("", out)}
}

// numbered adds row_number to n.
func numbered(at syntax.Pos, n plan.Node, partition []*expr.Column, order []plan.Order) (plan.Node, *expr.Column) {
	number := measureOf("row_number")
	return &plan.Over{Pos: at, Input: n, Partition: partition, Order: order, Measures: []plan.Measure{number}}, number.Out
}

func allSame(a, b []*expr.Column) expr.Expr {
	conditions := make([]expr.Expr, len(a))
	for i := range a {
		conditions[i] = function.Must("<=>", a[i], b[i])
	}
	return function.And(conditions...)
}
