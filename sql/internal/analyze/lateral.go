package analyze

import (
	"slices"

	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// lateralJoin pairs each row of left with the rows that the right side has for it.
func (a analyzer) lateralJoin(j *syntax.Join, left relation, written syntax.Relation) relation {
	if j.Kind != syntax.Inner && j.Kind != syntax.Left || j.Natural || j.Using != nil || j.AsOf {
		syntax.Failf(j.Pos, "LATERAL goes after a comma, or in an inner, cross or left join with ON")
	}
	always := j.On == nil || isTrue(j.On)
	view := a.asLateralView(written)
	if view != nil && (j.Kind == syntax.Inner || always) {
		view.Outer = j.Kind == syntax.Left
		return a.filtered(a.lateralView(left, view), j.On, "ON")
	}
	b, inner := a.block(left), a
	inner.outer = b
	right := inner.relation(written)
	fields := slices.Concat(left.fields, right.fields)
	if j.Kind == syntax.Inner || always && (hasOneRow(right.node) || isTotals(right.node)) {
		return a.filtered(relation{b.correlation(j.Pos, right.node).beside(right.node), fields}, j.On, "ON")
	}
	n := &plan.Join{Pos: j.Pos, View: a.named, Kind: syntax.Left}
	n.Right, n.Condition = b.decorrelate(j.Pos, right.node)
	n.Left = b.node
	if !always {
		on := a.block(relation{n, fields})
		n.Condition = function.And(n.Condition, on.joinCondition(on.condition(j.On, "ON"), n))
	}
	return relation{n, fields}
}

func isTrue(e syntax.Expr) bool {
	l, ok := e.(*syntax.Literal)
	if !ok {
		return false
	}
	value, err := function.Literal(l)
	return err == nil && expr.Equal(value, expr.True)
}

// asLateralView returns the LATERAL VIEW that equals a relation which is just a call of a generator. For any other relation it returns nil.
func (a analyzer) asLateralView(written syntax.Relation) *syntax.LateralView {
	view := &syntax.LateralView{}
	if alias, ok := written.(*syntax.Alias); ok {
		written, view.Table, view.Columns = alias.Of, alias.Name, alias.Columns
	}
	f, ok := written.(*syntax.TableFunc)
	if !ok || f.Name == "range" || !a.isBuiltIn(f.Call, function.Generator) {
		return nil
	}
	view.Call = f.Call
	return view
}

func (a analyzer) lateralView(of relation, view *syntax.LateralView) relation {
	b := a.block(of)
	made := b.generate(view.Call, view.Outer)
	b.finishGenerators()
	return relation{b.node, slices.Concat(b.fields, renamed(view.Pos, view.Table, made, expr.Schema(made).Names(), view.Columns))}
}

// hasOneRow reports whether n is a SELECT without FROM or WHERE.
func hasOneRow(n plan.Node) bool {
	switch n := n.(type) {
	case *plan.Project:
		return hasOneRow(n.Input)
	case *plan.Values:
		return len(n.Rows) == 1 && len(n.Out) == 0
	}
	return false
}

// beside joins each row of the block to the rows that the correlated subquery n gives for it. Row-wise operators
// are applied directly to the block's plan, so they need no join, and on a stream no state.
func (c correlation) beside(n plan.Node) plan.Node {
	if _, isValues := n.(*plan.Values); isValues && hasOneRow(n) {
		return c.block.node
	}
	if c.affects(n) || hasOneRow(n) {
		switch n := n.(type) {
		case *plan.Project:
			input := c.beside(n.Input)
			return passing(n, input, c.block.node.Columns())
		case *plan.Filter, *plan.Generate:
			return plan.MapInputs(n, c.beside)
		case *plan.Aggregate:
			if joined := c.withTotals(n); joined != nil {
				return joined
			}
		case *plan.Join:
			if n.Kind != syntax.Right && n.Kind != syntax.Full && !c.affects(n.Right) {
				joined := *n
				joined.Left = c.beside(n.Left)
				return &joined
			}
		}
	}
	right, on := c.block.decorrelate(c.Pos, n)
	return &plan.Join{Pos: c.Pos, View: c.block.named, Kind: syntax.Inner, Left: c.block.node, Right: right, Condition: on}
}
