package exec

import (
	"slices"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// This file finds functional dependencies. For example, a table's primary key determines the table's other columns, so
// GROUP BY id, name has only one group for each id.

// determined returns the columns of n in which two of its rows are certain to agree if they agree in the known columns.
// Two nulls agree. Known columns that n does not have are ignored.
func determined(n plan.Node, known []*expr.Column) []*expr.Column {
	out := n.Columns()
	known = sets.Common(out, known)
	var found []*expr.Column
	switch n := n.(type) {
	case *plan.Scan:
		if isUnique(n, known) {
			return out
		}
	case *plan.Project:
		found = determinedInProjection(n, known)
	case *plan.Join:
		found = determinedInJoin(n, known)
	case *plan.Aggregate:
		found = determined(n.Input, known)
		if len(sets.Without(n.Keys, found)) == 0 && (n.Window == nil || slices.Contains(known, n.Window.Out)) {
			return out
		}
	case *plan.Distinct, *plan.Over:
		if isUnique(n, known) {
			return out
		}
		found = determined(plan.Inputs(n)[0], known)
	case *plan.Filter, *plan.Sort, *plan.Limit, *plan.Shared, *plan.Watermark:
		found = determined(plan.Inputs(n)[0], known)
	}
	return sets.Common(out, slices.Concat(known, found))
}

// follows reports whether the value of e depends only on the known columns.
func follows(e expr.Expr, known []*expr.Column) bool {
	return expr.Within(e, known) && !expr.IsVolatile(e)
}

func determinedInProjection(n *plan.Project, known []*expr.Column) (found []*expr.Column) {
	var beneath []*expr.Column
	for i, e := range n.Exprs {
		if c := columnOf(e); c != nil && slices.Contains(known, n.Out[i]) {
			beneath = append(beneath, c)
		}
	}
	beneath = determined(n.Input, beneath)
	for i, e := range n.Exprs {
		if follows(e, beneath) {
			found = append(found, n.Out[i])
		}
	}
	return found
}

// determinedInJoin applies each side's dependencies and the join's equalities, until they determine no more columns.
func determinedInJoin(n *plan.Join, known []*expr.Column) []*expr.Column {
	if !slices.Contains([]syntax.JoinKind{syntax.Inner, syntax.Left, syntax.Right, syntax.Full}, n.Kind) {
		return determined(n.Left, known)
	}
	sides, pairs := [2]plan.Node{n.Left, n.Right}, plan.JoinKeys(n).Pairs
	padded := [2]bool{n.Kind == syntax.Right || n.Kind == syntax.Full, n.Kind == syntax.Left || n.Kind == syntax.Full}
	asked := [2]int{-1, -1} // how many of each side's columns were known when its dependencies were last applied
	for before := -1; len(known) > before; {
		before = len(known)
		for i, side := range sides {
			// Rows that are only added keep the values that a lookup table had when they came, so they may disagree.
			outdated := !plan.IsStream(side) && plan.IsStream(sides[1-i]) && !isCertainToChange(sides[1-i])
			// Two rows that agree in all that the condition reads of the other side are both matched, or both padded with nulls.
			matchAlike := !padded[i] || !padded[1-i] && !outdated && follows(n.Condition, slices.Concat(known, side.Columns()))
			for _, pair := range pairs {
				equal := [2]expr.Expr{pair.Left, pair.Right}
				c := columnOf(equal[i])
				if c != nil && matchAlike && !padded[1-i] && follows(equal[1-i], known) && !slices.Contains(known, c) {
					known = append(known, c)
				}
			}
			own := sets.Common(side.Columns(), known)
			// A known column that is null only in padding also tells the padded rows from the side's own rows.
			showsPadding := func(c *expr.Column) bool {
				return isNeverNull(side, c) || !padded[1-i] && slices.ContainsFunc(pairs, func(p plan.KeyPair) bool {
					return !p.NullsMatch && (columnOf(p.Left) == c || columnOf(p.Right) == c)
				})
			}
			if !outdated && len(own) > asked[i] && (matchAlike || slices.ContainsFunc(own, showsPadding)) {
				more := sets.Without(determined(side, own), own)
				known, asked[i] = append(known, more...), len(own)+len(more)
			}
		}
	}
	return known
}

// isCertainToChange reports whether a stream's rows come from a changing table. A join of such rows to a lookup table is
// corrected whenever the lookup table changes.
func isCertainToChange(n plan.Node) bool {
	switch n := n.(type) {
	case *plan.Scan:
		return n.Stream && n.Changes != nil
	case *plan.Project, *plan.Filter, *plan.Shared, *plan.Join, *plan.Aggregate:
		return slices.ContainsFunc(plan.Inputs(n), isCertainToChange)
	}
	return false
}
