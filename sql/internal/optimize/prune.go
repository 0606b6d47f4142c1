package optimize

import (
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
)

// pruneColumns drops what nothing reads, all the way into the decoders. A shared plan keeps all its columns.
func pruneColumns(n plan.Node) plan.Node { return new(pruner).to(n, n.Columns()) }

// pruneColumnsOfShared is pruneColumns, but a shared plan keeps just the columns that any of its uses reads.
func pruneColumnsOfShared(n plan.Node) plan.Node {
	p := &pruner{shared: map[sharedColumn]bool{}}
	for {
		known := len(p.shared)
		pruned := p.to(n, n.Columns())
		if len(p.shared) == known {
			return pruned
		}
	}
}

type pruner struct {
	shared map[sharedColumn]bool // the columns of shared plans that some use reads; nil if all are kept
}

type sharedColumn struct {
	*plan.Identity
	position int
}

// to returns a node that has exactly the given columns of n.
func (p *pruner) to(n plan.Node, columns []*expr.Column) plan.Node {
	return plan.Pick(p.prune(n, columns), columns)
}

// ofShared records the columns that one use of a shared plan wants, and returns the columns that any use has wanted so far.
func (p *pruner) ofShared(n *plan.Shared, wanted []*expr.Column) (columns []*expr.Column) {
	if p.shared == nil {
		return n.Columns()
	}
	for i, c := range n.Columns() {
		if slices.Contains(wanted, c) {
			p.shared[sharedColumn{n.Identity, i}] = true
		}
		if p.shared[sharedColumn{n.Identity, i}] {
			columns = append(columns, c)
		}
	}
	return columns
}

// prune returns a node that has those of the wanted columns that n has, and perhaps more.
func (p *pruner) prune(n plan.Node, wanted []*expr.Column) plan.Node {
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
		// A decoder matches names in any letter case, unless another column that it reads has the
		// exact name. So of two columns that differ only in case, keep both.
		pruned, read := *n, expr.Schema(kept)
		pruned.Out = slices.DeleteFunc(slices.Clone(n.Out), func(c *expr.Column) bool { return !slices.Contains(kept, c) && !read.HasTwin(c.Name) })
		return &pruned
	case *plan.Cached:
		pruned := *n
		pruned.Out = kept
		return &pruned
	case *plan.Shared:
		n.Input = p.to(n.Input, p.ofShared(n, wanted))
		return n
	case *plan.Union:
		n.Out = kept
		return plan.MapInputs(n, func(part plan.Node) plan.Node {
			return p.to(part, record.Gather(nil, part.Columns(), at))
		})
	case *plan.Project:
		n.Out, n.Exprs = kept, record.Gather(nil, n.Exprs, at)
		n.Input = p.prune(n.Input, expr.Columns(n.Exprs...))
		if slices.Equal(n.Exprs, expr.Of(kept)) {
			return plan.Pick(n.Input, kept)
		}
		return n
	case *plan.Aggregate:
		// A stream keeps computing an aggregate that nothing reads, so that the aggregate has its history if an edit starts to read it.
		passed = nil
		if !plan.IsStream(n) {
			n.Measures = slices.DeleteFunc(slices.Clone(n.Measures), unwanted)
		}
	case *plan.Over:
		n.Measures = slices.DeleteFunc(slices.Clone(n.Measures), unwanted)
		if len(n.Measures) == 0 {
			return p.prune(n.Input, kept)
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
	return plan.MapInputs(n, func(input plan.Node) plan.Node { return p.prune(input, needed) })
}
