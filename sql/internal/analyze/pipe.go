package analyze

import (
	"cmp"
	"slices"

	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// piped lets the next pipe operator qualify a column by the table that it was selected from.
func piped(r relation) relation {
	markStarred(r.node, analyzer{}.block(r).columnsOf(0, ""))
	r.fields = slices.Clone(r.fields)
	for i, f := range r.fields {
		r.fields[i].table = cmp.Or(f.table, f.selectedFrom)
	}
	return r
}

// filtered keeps the rows that meet a condition, which may be nil.
func (a analyzer) filtered(r relation, condition syntax.Expr, clause string) relation {
	if condition == nil {
		return r
	}
	b := a.block(r)
	b.filter(b.condition(condition, clause))
	return b.relation
}

// sorted orders a relation and, unlike a SELECT, keeps the names of the tables in it.
func (a analyzer) sorted(r relation, orderBy []syntax.Order) relation {
	b := a.block(r)
	b.items = b.columnsOf(0, "")
	orderBy = b.expandAll(orderBy)
	var keys []expr.Expr
	for _, o := range orderBy {
		keys = append(keys, b.key(o.Expr, place{clause: "ORDER BY", analytics: true}))
	}
	order := orderOf(orderBy, b.columns(keys...))
	sort := &plan.Sort{Pos: orderBy[0].Expr.Position(), Input: b.node, Order: order, Top: plan.Unlimited}
	return relation{plan.Pick(sort, r.node.Columns()), r.fields}
}

// extend adds columns to a relation.
func (a analyzer) extend(r relation, items []syntax.Item, operator string) relation {
	b := a.block(r)
	for _, written := range items {
		b.item(written, place{clause: operator, analytics: true})
	}
	b.generateBeforeOvers()
	b.stackBackwardOvers()
	values, names := b.realizeItems()
	b.finishGenerators()
	added := project(b.node, values, names)
	return relation{passing(added.node.(*plan.Project), b.node, b.node.Columns()), slices.Concat(r.fields, added.fields)}
}

func (a analyzer) assign(s *syntax.Assign) relation {
	r := a.relation(s.Relation)
	at := a.block(r).position(s.Column)
	r = a.extend(r, []syntax.Item{{Expr: s.Value, Aliases: []syntax.Ident{{Name: r.fields[at].name}}}}, "SET")
	last := len(r.fields) - 1
	r.fields[at].hidden = true
	r.fields = slices.Insert(r.fields[:last:last], at, r.fields[last])
	return r
}

func (a analyzer) dropColumns(d *syntax.DropColumns) relation {
	b := a.block(a.relation(d.Relation))
	b.fields = slices.Clone(b.fields)
	for _, name := range d.Columns {
		b.fields[b.position(name)].hidden = true
	}
	if columns, _ := b.visible(); columns == nil {
		syntax.Failf(d.Columns[0].Pos, "DROP would leave no columns")
	}
	return b.relation
}

// position returns the index in b.fields of the column with a name, and fails unless there is exactly one.
func (b *block) position(name syntax.Ident) int {
	parts := []string{name.Name}
	column, _ := b.column(&syntax.Name{Pos: name.Pos, Parts: parts})
	if column == nil {
		b.unknownColumn(name.Pos, parts)
	}
	return slices.Index(b.fields, b.find("", name.Name)[0])
}

// ordinal returns the column of the input at a position.
func (b *block) ordinal(o *syntax.Ordinal) item {
	columns, names := b.visible()
	if o.N < 1 || o.N > len(columns) {
		syntax.Failf(o.Pos, "GROUP BY %d is not in the input, which has %d columns", o.N, len(columns))
	}
	return item{o.Pos, names[o.N-1], columns[o.N-1]}
}

// checkAggregates refuses an entry of AGGREGATE or PIVOT that has no aggregate function.
func (b *block) checkAggregates(items []item, clause string) {
	for _, it := range items {
		if !b.hasMeasure(it.value) {
			syntax.Failf(it.Pos, "%s takes aggregates, such as sum(x), and %s has none", clause, it.name)
		}
	}
}

func (b *block) hasMeasure(e expr.Expr) bool { return slices.ContainsFunc(b.waitsFor(e), b.isMeasure) }
