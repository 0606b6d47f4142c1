// Package optimize rewrites a plan into one that gives the same rows for less
// work. Which side of a join to broadcast is chosen later, as the query runs.
package optimize

import (
	"slices"

	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
)

// Stream optimises a plan that reads a stream. Its columns stay the same. Stored state is identified by the
// optimised plan, so a new rule here must not change any plan that a release could run.
func Stream(n plan.Node) plan.Node {
	return apply(n,
		inlineUnshared,
		everywhere(dropTimeless),
		everywhere(foldConstants),
		pushFilters,
		avoidCrossJoins,
		everywhere(mergeProjections),
		everywhere(sortOnlyTop),
		everywhere(groupDistinctValues),
		pruneColumns, // after the others, since they ignore plan.Keep
		skipUnreadFields,
	)
}

// apply applies rules once each, in order.
func apply(n plan.Node, rules ...func(plan.Node) plan.Node) plan.Node {
	for _, rule := range rules {
		n = rule(n)
	}
	return n
}

func everywhere(rule func(plan.Node) plan.Node) func(plan.Node) plan.Node {
	return func(n plan.Node) plan.Node { return plan.Rewrite(n, rule) }
}

// inlineUnshared removes the Shared node of a common table expression that is used only once, so that the other rules can rewrite it.
func inlineUnshared(root plan.Node) plan.Node {
	uses := map[*plan.Identity]int{}
	plan.Any(root, func(n plan.Node) bool {
		if s, ok := n.(*plan.Shared); ok {
			uses[s.Identity]++
		}
		return false
	})
	return plan.Rewrite(root, func(n plan.Node) plan.Node {
		if s, ok := n.(*plan.Shared); ok && uses[s.Identity] == 1 {
			return s.Input
		}
		return n
	})
}

const maxLiteralBytes = 1<<20 + 1<<10

// foldConstants replaces constant expressions by their values. It leaves an expression that fails, since no row may ever reach it.
func foldConstants(n plan.Node) plan.Node {
	folded := map[expr.Expr]expr.Expr{} // so that shared parts stay shared
	calls := map[*expr.Literal]expr.Expr{}
	var fold func(expr.Expr) expr.Expr
	fold = func(e expr.Expr) expr.Expr {
		if folded[e] == nil {
			folded[e] = expr.MapArgs(e, fold)
			if c, ok := folded[e].(*expr.Call); ok && !slices.ContainsFunc(c.Args, isCall) {
				if l, err := expr.Constant(c); err == nil {
					folded[e], calls[l] = l, c
				}
			}
		}
		return folded[e]
	}
	// Evaluation repeats a literal for each row of a batch, with no limit on size. So a huge one stays a call.
	var unfoldHuge func(expr.Expr) expr.Expr
	unfoldHuge = func(e expr.Expr) expr.Expr {
		if l, ok := e.(*expr.Literal); ok && calls[l] != nil && l.Value.Size() > maxLiteralBytes {
			e = calls[l]
		}
		return expr.MapArgs(e, unfoldHuge)
	}
	switch n := n.(type) {
	case *plan.Filter:
		n.Condition = unfoldHuge(fold(n.Condition))
	case *plan.Join:
		n.Condition = unfoldHuge(fold(n.Condition))
	case *plan.Project:
		n.Exprs = mapped(mapped(n.Exprs, fold), unfoldHuge)
	}
	return n
}

func isCall(e expr.Expr) bool {
	_, ok := e.(*expr.Call)
	return ok
}

func mapped[T, U any](items []T, f func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}

// mergeProjections joins two projections in a row, if one of them only picks and renames.
func mergeProjections(n plan.Node) plan.Node {
	outer, ok := n.(*plan.Project)
	if !ok {
		return n
	}
	inner, ok := outer.Input.(*plan.Project)
	if !ok || slices.ContainsFunc(inner.Exprs, isCall) && slices.ContainsFunc(outer.Exprs, isCall) {
		return n
	}
	inline := func(e expr.Expr) expr.Expr { return expr.Substitute(e, inner.Out, inner.Exprs) }
	return &plan.Project{Input: inner.Input, Out: outer.Out, Exprs: mapped(outer.Exprs, inline)}
}

// sortOnlyTop tells a sort beneath a limit how many rows are wanted.
func sortOnlyTop(n plan.Node) plan.Node {
	limit, ok := n.(*plan.Limit)
	if !ok {
		return n
	}
	var bound func(plan.Node) plan.Node
	bound = func(n plan.Node) plan.Node {
		switch n := n.(type) {
		case *plan.Project:
			return plan.MapInputs(n, bound)
		case *plan.Sort:
			top := *n
			top.Top = min(n.Top, limit.Offset+limit.Count)
			return &top
		}
		return n
	}
	return plan.MapInputs(limit, bound)
}
