package analyze

import (
	"slices"
	"strings"

	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// substitute is a bound relation that takes the place of the relation written, when the analyzer reaches that.
type substitute struct {
	written syntax.Relation
	relation
}

// comma binds "a, b JOIN c" as a CROSS JOIN (b JOIN c). If that fails, as when the join's
// condition needs a's columns, it binds (a CROSS JOIN b) JOIN c.
func (a analyzer) comma(c *syntax.Comma) (r relation) {
	left := a.relation(c.Left)
	cross := func(right syntax.Relation) relation {
		return a.joinTo(left, &syntax.Join{Pos: c.Pos, Kind: syntax.Inner, Right: right})
	}
	if c.Right == c.First {
		return cross(c.First)
	}
	if _, lateral := c.First.(*syntax.Lateral); !lateral && try(func() { r = cross(c.Right) }) == nil {
		return r
	}
	a.substitute = &substitute{c.First, cross(c.First)}
	return a.relation(c.Right)
}

// joinTo binds a join whose left side has been bound.
func (a analyzer) joinTo(left relation, j *syntax.Join) relation {
	if lateral, ok := j.Right.(*syntax.Lateral); ok {
		return a.lateralJoin(j, left, lateral.Relation)
	}
	right := a.relation(j.Right)
	n := &plan.Join{Pos: j.Pos, View: a.named, Kind: j.Kind, Left: left.node, Right: right.node, Condition: expr.True}
	r := relation{n, slices.Concat(left.fields, right.fields)}
	switch {
	case j.On != nil:
		b := a.block(r)
		condition := b.condition(j.On, "ON")
		if j.Kind == syntax.Inner && !j.AsOf && b.subqueryReadsBothSides(n) {
			b.filter(condition)
			return b.relation
		}
		n.Condition = b.joinCondition(condition, n)
	case j.Natural:
		r = a.using(n, left, right, sharedNames(j.Pos, left, right), false)
	case j.Using != nil:
		r = a.using(n, left, right, j.Using, j.AsOf)
	}
	switch {
	case j.AsOf && r.node == n:
		r.node = asOf(n)
	case j.AsOf:
		r.node = plan.MapInputs(r.node, func(plan.Node) plan.Node { return asOf(n) })
	}
	if j.Kind == syntax.Semi || j.Kind == syntax.Anti {
		r.fields = slices.DeleteFunc(r.fields, func(f field) bool { return slices.Contains(n.Right.Columns(), f.column) })
	}
	return r
}

func sharedNames(at syntax.Pos, left, right relation) (names []syntax.Ident) {
	_, leftNames := left.visible()
	for _, name := range leftNames {
		if right.find("", name) != nil {
			names = append(names, syntax.Ident{Pos: at, Name: name})
		}
	}
	return names
}

// using joins on columns of the same name. Each pair is merged into one column, and the merged
// columns come first. In an as-of join, the last pair is compared by >=.
func (a analyzer) using(n *plan.Join, left, right relation, names []syntax.Ident, asOf bool) relation {
	a.outer = nil
	var conditions, merged []expr.Expr
	for i, name := range names {
		operator := "="
		if asOf && i == len(names)-1 {
			operator = ">="
		}
		written := &syntax.Name{Pos: name.Pos, Parts: []string{name.Name}}
		l, r := a.block(left).name(written), a.block(right).name(written)
		conditions = append(conditions, apply(name.Pos, operator, l, r))
		switch n.Kind {
		case syntax.Right:
			l = r
		case syntax.Full:
			l = apply(name.Pos, "coalesce", l, r)
		}
		merged = append(merged, l)
	}
	n.Condition = function.And(conditions...)
	node, columns := plan.Extend(n, merged...)
	r := relation{node: node}
	for i, name := range names {
		r.fields = append(r.fields, field{name: left.find("", name.Name)[0].name, column: columns[i]})
	}
	for _, f := range slices.Concat(left.fields, right.fields) {
		f.hidden = f.hidden || slices.ContainsFunc(names, func(name syntax.Ident) bool { return strings.EqualFold(name.Name, f.name) })
		r.fields = append(r.fields, f)
	}
	return r
}
