package optimize

import (
	"slices"

	"github.com/streamd/streamd/sql/internal/estimate"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// Batch optimises a batch query. Its columns stay the same. No state is stored under its plan, so it
// gets rules that [Stream] must not have, and may be planned differently as its tables grow.
func Batch(n plan.Node, sizes *estimate.Estimator) plan.Node {
	return apply(n,
		inlineUnshared,
		everywhere(dropTimeless),
		everywhere(foldConstants),
		everywhere(factorDisjunctions),
		narrowOuterJoins,
		pushFilters,
		avoidCrossJoins,
		everywhere(filterJoinInputs),
		everywhere(foldConstants),
		everywhere(dropEmpty),
		everywhere(sortOnlyTop),
		func(n plan.Node) plan.Node { return shareRepeats(n, sizes) },
		func(n plan.Node) plan.Node { return orderJoins(n, sizes) },
		everywhere(mergeProjections),
		everywhere(groupDistinctValues),
		pruneColumnsOfShared, // after the others, since they ignore plan.Keep
		skipUnreadFields,
		SkipInput,
	)
}

// factorDisjunctions copies out of each OR the conditions that all its branches have, so that they can become join
// keys or move toward a scan. For example, (a AND b) OR (a AND c) gains the conjunct a.
func factorDisjunctions(n plan.Node) plan.Node {
	factored := func(condition expr.Expr) expr.Expr {
		var parts []expr.Expr
		for _, e := range expr.Conjuncts(condition) {
			parts = append(append(parts, commonConjuncts(e)...), e)
		}
		return function.And(parts...)
	}
	switch n := n.(type) {
	case *plan.Filter:
		n.Condition = factored(n.Condition)
	case *plan.Join:
		if n.Kind != plan.AsOf {
			n.Condition = factored(n.Condition)
		}
	}
	return n
}

// filterJoinInputs filters each side of an inner join by what an OR in its condition implies about that side. From
// (a.x = 1 AND b.y = 2) OR (a.x = 3 AND b.y = 4), it follows that a.x = 1 OR a.x = 3.
func filterJoinInputs(n plan.Node) plan.Node {
	j, ok := n.(*plan.Join)
	if !ok || j.Kind != syntax.Inner {
		return n
	}
	var imply func(input plan.Node) plan.Node
	imply = func(input plan.Node) plan.Node {
		if isInnerJoin(input) {
			return plan.MapInputs(input, imply)
		}
		var implied []expr.Expr
		for _, e := range expr.Conjuncts(j.Condition) {
			part := impliedAbout(e, input.Columns())
			if part != nil && !expr.Within(part, nil) {
				implied = append(implied, part)
			}
		}
		if implied == nil {
			return input
		}
		return push(input, implied)
	}
	return plan.MapInputs(j, imply)
}

func isInnerJoin(n plan.Node) bool {
	j, ok := n.(*plan.Join)
	return ok && j.Kind == syntax.Inner
}

// impliedAbout returns a condition that e implies, that reads only the given columns and that cannot fail. It returns nil if it finds none.
func impliedAbout(e expr.Expr, columns []*expr.Column) expr.Expr {
	if expr.Within(e, columns) && !expr.CanFail(e) && !expr.IsRandom(e) {
		return e
	}
	c, ok := e.(*expr.Call)
	if !ok || c.Name != "and" && c.Name != "or" {
		return nil
	}
	a, b := impliedAbout(c.Args[0], columns), impliedAbout(c.Args[1], columns)
	switch {
	case a != nil && b != nil:
		return function.Must(c.Name, a, b)
	case c.Name == "or":
		return nil
	case a != nil:
		return a
	}
	return b
}

// narrowOuterJoins drops the padded rows of an outer join where a later condition would remove them all.
// That may make it an inner join, which can be filtered and reordered.
func narrowOuterJoins(root plan.Node) plan.Node {
	// Of the rows of n, only those with no null in the required columns are wanted.
	var visit func(n plan.Node, required []*expr.Column) plan.Node
	visit = func(n plan.Node, required []*expr.Column) plan.Node {
		switch n := n.(type) {
		case *plan.Filter:
			required = slices.Concat(required, nullRejected(n.Condition))
			return plan.MapInputs(n, func(input plan.Node) plan.Node { return visit(input, required) })
		case *plan.Join:
			j := *n
			j.Kind = narrowed(n.Kind, hasAny(n.Left, required), hasAny(n.Right, required))
			if j.Kind == syntax.Inner || j.Kind == syntax.Semi {
				required = slices.Concat(required, nullRejected(n.Condition))
			}
			// Removing a row from a side that is padded would add a padded row.
			var ofLeft, ofRight []*expr.Column
			if j.Kind != syntax.Right && j.Kind != syntax.Full {
				ofLeft = required
			}
			if j.Kind == syntax.Inner || j.Kind == syntax.Right {
				ofRight = required
			}
			j.Left, j.Right = visit(n.Left, ofLeft), visit(n.Right, ofRight)
			return &j
		}
		return plan.MapInputs(n, func(input plan.Node) plan.Node { return visit(input, nil) })
	}
	return visit(root, nil)
}

// narrowed returns the kind of join that remains once rows with a null left side, or a null right side, are known to be filtered out.
func narrowed(kind syntax.JoinKind, needsLeft, needsRight bool) syntax.JoinKind {
	switch {
	case kind == syntax.Left && needsRight, kind == syntax.Right && needsLeft, kind == syntax.Full && needsLeft && needsRight:
		return syntax.Inner
	case kind == syntax.Full && needsLeft:
		return syntax.Left
	case kind == syntax.Full && needsRight:
		return syntax.Right
	}
	return kind
}

func hasAny(n plan.Node, columns []*expr.Column) bool {
	return slices.ContainsFunc(n.Columns(), func(c *expr.Column) bool { return slices.Contains(columns, c) })
}

// nullRejected returns columns in which a null keeps a condition from being true.
func nullRejected(condition expr.Expr) (columns []*expr.Column) {
	var makesNull func(e expr.Expr)
	makesNull = func(e expr.Expr) {
		switch e := e.(type) {
		case *expr.Column:
			columns = append(columns, e)
		case *expr.Call:
			for i := 0; i < len(e.Args) && !e.Has(expr.SeesNulls); i++ {
				makesNull(e.Args[i])
			}
		}
	}
	for _, e := range expr.Conjuncts(condition) {
		makesNull(e)
	}
	return columns
}

// dropEmpty replaces a filter whose condition is FALSE by an empty table, so that its input is not computed.
func dropEmpty(n plan.Node) plan.Node {
	f, ok := n.(*plan.Filter)
	if ok && slices.ContainsFunc(expr.Conjuncts(f.Condition), func(e expr.Expr) bool { return expr.Equal(e, expr.False) }) {
		return &plan.Values{Out: n.Columns()}
	}
	return n
}
