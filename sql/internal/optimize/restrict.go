package optimize

import (
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// A Restriction keeps the rows that have certain values in a column. As a query runs, the keys that one side of a join
// turns out to have become a restriction on the other side.
type Restriction struct {
	// Test returns the condition on a column. It cannot fail.
	Test func(*expr.Column) expr.Expr
	// Wanted returns a predicate that is true wherever the test is, given the column and its position in its table.
	Wanted func(c *expr.Column, position int) record.Predicate
}

// Apply restricts a column of an optimised plan, as near to the scans as it can. The plan's columns stay the same.
func (r Restriction) Apply(n plan.Node, c *expr.Column) plan.Node {
	restricted := r.beneath(n, c)
	if restricted != nil {
		return restricted
	}
	f, ok := n.(*plan.Filter)
	if !ok {
		f = &plan.Filter{Input: n, Condition: expr.True}
	}
	input := skipping(f.Input, func(number numbering) record.Predicate { return r.Wanted(c, number(c)) })
	return &plan.Filter{Input: input, Condition: function.And(r.Test(c), f.Condition), Keep: f.Keep}
}

// beneath applies the restriction to the inputs of n. It returns nil if that would change the rows that are kept.
func (r Restriction) beneath(n plan.Node, c *expr.Column) plan.Node {
	ofInput := func(c *expr.Column) plan.Node {
		return plan.MapInputs(n, func(input plan.Node) plan.Node { return r.Apply(input, c) })
	}
	switch n := n.(type) {
	case *plan.Filter:
		if len(plan.Inputs(n.Input)) > 0 {
			return ofInput(c)
		}
	case *plan.Project:
		if from := StoredAs(n.Exprs[slices.Index(n.Out, c)]); from != nil {
			return ofInput(from)
		}
	case *plan.Union:
		at := slices.Index(n.Out, c)
		return plan.MapInputs(n, func(part plan.Node) plan.Node { return r.Apply(part, part.Columns()[at]) })
	case *plan.Aggregate:
		if slices.Contains(n.Keys, c) {
			return ofInput(c)
		}
	case *plan.Over:
		if slices.Contains(n.Partition, c) {
			return ofInput(c)
		}
	case *plan.Generate:
		if slices.Contains(n.Input.Columns(), c) {
			return ofInput(c)
		}
	case *plan.Join:
		return r.beneathJoin(*n, c)
	}
	return nil
}

// beneathJoin restricts the side that has the column, unless that side is padded with nulls.
// If the column is a key, the other side's rows with other values could no longer match, so they go too.
func (r Restriction) beneathJoin(n plan.Join, c *expr.Column) plan.Node {
	var left, right *expr.Column
	switch {
	case slices.Contains(n.Left.Columns(), c) && n.Kind != syntax.Right && n.Kind != syntax.Full:
		left = c
	case slices.Contains(n.Right.Columns(), c) && (n.Kind == syntax.Inner || n.Kind == syntax.Right):
		right = c
	default:
		return nil
	}
	for _, pair := range plan.JoinKeys(&n).Pairs {
		if l, r := StoredAs(pair.Left), StoredAs(pair.Right); l != nil && r != nil && (l == left || r == right) {
			left, right = l, r
			break
		}
	}
	if left != nil {
		n.Left = r.Apply(n.Left, left)
	}
	if right != nil {
		n.Right = r.Apply(n.Right, right)
	}
	return &n
}
