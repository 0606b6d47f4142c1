package optimize

import (
	"fmt"

	"github.com/streamd/streamd/sql/internal/estimate"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
)

// maxSharedRows is the most rows that are worth trying to keep, rather than computing them again.
const maxSharedRows = 4e6

// shareRepeats marks the joins and aggregates that a query has more than once, so that each is computed once. They
// come from common table expressions and views, and from the outer query of a correlated subquery.
func shareRepeats(root plan.Node, sizes *estimate.Estimator) plan.Node {
	names, uses := map[plan.Node]string{}, map[string]int{}
	var count func(n, parent plan.Node)
	count = func(n, parent plan.Node) {
		// Sharing a part of a tree of joins would fix its order.
		if isWorthSharing(n) && (!isInnerJoin(n) || !isInnerJoin(parent)) {
			names[n] = identify(n)
			uses[names[n]]++
			if uses[names[n]] > 1 {
				return
			}
		}
		for _, input := range plan.Inputs(n) {
			count(input, n)
		}
	}
	count(root, nil)

	identities := map[string]*plan.Identity{}
	var mark func(n plan.Node) plan.Node
	mark = func(n plan.Node) plan.Node {
		name, marked := names[n], plan.MapInputs(n, mark)
		if uses[name] < 2 || sizes.Rows(n) > maxSharedRows {
			return marked
		}
		if identities[name] == nil {
			identities[name] = &plan.Identity{Name: fmt.Sprint("#", len(identities)+1)}
		}
		return &plan.Shared{Identity: identities[name], Input: marked}
	}
	return mark(root)
}

func isWorthSharing(n plan.Node) bool {
	switch n.(type) {
	case *plan.Join, *plan.Aggregate, *plan.Over:
		return !plan.IsRandom(n)
	}
	return false
}

// identify returns a text that is equal for two plans only if they give the same rows. It includes
// the tables' addresses, since tables that a Go program makes may share a name.
func identify(n plan.Node) string {
	var tables []string
	plan.Any(n, func(n plan.Node) bool {
		switch n := n.(type) {
		case *plan.Scan:
			tables = append(tables, fmt.Sprintf("%p", n.Table))
		case *plan.Cached:
			tables = append(tables, fmt.Sprintf("%p", n.Of))
		}
		return false
	})
	types := expr.Schema(n.Columns())
	for i := range types {
		types[i].Name = ""
	}
	return fmt.Sprint(plan.Fingerprint(n), tables, types)
}
