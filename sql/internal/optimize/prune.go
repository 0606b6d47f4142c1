package optimize

import (
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
)

// pruneColumns drops what nothing reads, all the way into the decoders.
func pruneColumns(n plan.Node) plan.Node { return plan.Pick(prune(n, n.Columns()), n.Columns()) }

// prune returns a node that has those of the wanted columns that n has, and perhaps more.
func prune(n plan.Node, wanted []*expr.Column) plan.Node {
	kept, at := []*expr.Column{}, []int32(nil)
	for i, c := range n.Columns() {
		if slices.Contains(wanted, c) {
			kept, at = append(kept, c), append(at, int32(i))
		}
	}
	unwanted := func(m plan.Measure) bool { return !slices.Contains(kept, m.Out) }
	passed := kept
	switch n = plan.MapInputs(n, func(input plan.Node) plan.Node { return input }); n := n.(type) {
	case *plan.Scan:
		pruned := *n
		pruned.Out = kept
		return &pruned
	case *plan.Cached:
		pruned := *n
		pruned.Out = kept
		return &pruned
	case *plan.Shared:
		n.Input = pruneColumns(n.Input)
		return n
	case *plan.Union:
		n.Out = kept
		return plan.MapInputs(n, func(part plan.Node) plan.Node {
			columns := record.Gather(nil, part.Columns(), at)
			return plan.Pick(prune(part, columns), columns)
		})
	case *plan.Project:
		n.Out, n.Exprs = kept, record.Gather(nil, n.Exprs, at)
		if n.Input = prune(n.Input, expr.Columns(n.Exprs...)); slices.Equal(n.Exprs, expr.Of(kept)) {
			return plan.Pick(n.Input, kept)
		}
		return n
	case *plan.Aggregate:
		// A stream keeps a measure that is not written now, so that it is whole if it is later.
		if passed = nil; !plan.IsStream(n) {
			n.Measures = slices.DeleteFunc(slices.Clone(n.Measures), unwanted)
		}
	case *plan.Over:
		if n.Measures = slices.DeleteFunc(slices.Clone(n.Measures), unwanted); len(n.Measures) == 0 {
			return prune(n.Input, kept)
		}
		n.Wanted = kept
	case *plan.Filter:
		n.Keep = kept
	case *plan.Distinct:
		n.Keep = kept
	case *plan.Join:
		n.Keep = kept
	case *plan.Generate:
		n.Keep = kept
	}
	needed := slices.Concat(passed, expr.Columns(plan.Reads(n)...))
	return plan.MapInputs(n, func(input plan.Node) plan.Node { return prune(input, needed) })
}
