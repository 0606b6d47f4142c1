package analyze

import (
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

type generator struct {
	list   expr.Expr
	node   *plan.Generate
	fields []*expr.Column // of inline, which takes each struct apart
}

// made returns the columns that a query sees.
func (g *generator) made() []*expr.Column {
	if g.fields != nil {
		return g.fields
	}
	return g.node.Made()
}

// generate records a call of a generator for finishGenerators to add to the plan, and returns the columns that the call will make.
func (b *block) generate(c *syntax.Call, outer bool) []*expr.Column {
	if classOf(c) != function.Generator {
		syntax.Failf(c.Pos, "%s does not give rows; range and explode do", c.Name)
	}
	call := apply(c.Pos, c.Name, b.args(c)...).(*expr.Call)
	list := call.Args[0].Type()
	n := &plan.Generate{Outer: outer || strings.HasSuffix(call.Name, "_outer"), Entry: expr.NewColumns(list.Fields)}
	switch list.Kind {
	case record.Array:
		n.Entry[0].Name = "col"
	case record.Map:
	default:
		syntax.Failf(c.Pos, "%s takes an array or a map, not %s", c.Name, list)
	}
	g := &generator{list: call.Args[0], node: n}
	b.generators = append(b.generators, g)
	switch {
	case strings.HasPrefix(call.Name, "pos"):
		n.Position = &expr.Column{Name: "pos", T: record.Type{Kind: record.Int}}
	case strings.HasPrefix(call.Name, "inline"):
		g.fields = expr.NewColumns(n.Entry[0].T.Fields)
	}
	return g.made()
}

func (b *block) isGenerated(c *expr.Column) bool {
	return slices.ContainsFunc(b.generators, func(g *generator) bool { return slices.Contains(g.made(), c) })
}

// finishGenerators adds the recorded generators to the plan one after another, so several generators give the cross product of their rows.
func (b *block) finishGenerators() {
	for _, g := range b.generators {
		g.list = b.realize(g.list) // a window function in it must see each row once
	}
	for _, g := range b.generators {
		b.stackGenerator(g)
	}
	b.generators = nil
}

// generateBeforeOvers has the window functions of a select list see the rows that its generators make, as Spark
// does unless the block aggregates. A stream is refused, because its checkpoint may hold state computed in the other order.
func (b *block) generateBeforeOvers() {
	if len(b.generators) == 0 || len(b.overs) == 0 || b.grouped != nil {
		return
	}
	if plan.IsStream(b.node) {
		syntax.Failf(b.overs[0].Pos, "on a stream, a window function cannot share a SELECT with a generator such as explode; "+
			"compute the one that comes first in a subquery")
	}
	b.finishGenerators()
}

func (b *block) stackGenerator(g *generator) {
	input, list := plan.Extend(b.node, g.list)
	g.node.Input, g.node.List, b.node = input, list[0], g.node
	if g.fields == nil {
		return
	}
	kept := g.node.Input.Columns()
	p := &plan.Project{Input: g.node, Out: slices.Concat(kept, g.fields), Exprs: expr.Of(kept)}
	for k := range g.fields {
		p.Exprs = append(p.Exprs, function.FieldAt(g.node.Entry[0], k))
	}
	b.node = p
}
