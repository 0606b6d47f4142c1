package exec

import (
	"slices"

	"github.com/streamd/streamd/sql/expr"
	"github.com/streamd/streamd/sql/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// checkKey refuses a sink's key, given as the columns of n that it comes from, under which the groups of an aggregate would overwrite each other.
func (o Output) checkKey(n plan.Node, key []*expr.Column) {
	switch n := n.(type) {
	case *plan.Filter:
		o.checkKey(n.Input, key)
	case *plan.Project:
		var sources []expr.Expr
		for i, c := range n.Out {
			if slices.Contains(key, c) {
				sources = append(sources, n.Exprs[i])
			}
		}
		o.checkKey(n.Input, expr.Columns(sources...))
	case *plan.Union:
		for _, part := range n.Parts {
			o.checkKey(&plan.Project{Input: part, Out: n.Out, Exprs: expr.Of(part.Columns())}, key)
		}
	case *plan.Join:
		streams := slices.DeleteFunc([]plan.Node{n.Left, n.Right}, func(side plan.Node) bool { return !plan.IsStream(side) })
		if len(streams) == 1 {
			o.checkKey(streams[0], withEquals(key, n.Condition))
		}
	case *plan.Aggregate:
		if len(n.Measures) == 0 || slices.ContainsFunc(n.Measures, func(m plan.Measure) bool { return slices.Contains(key, m.Out) }) {
			return
		}
		groups := slices.Clip(n.Keys)
		if n.Window != nil {
			groups = append(groups, n.Window.Out)
		}
		if at := slices.IndexFunc(groups, func(c *expr.Column) bool { return !slices.Contains(key, c) }); at >= 0 {
			syntax.Failf(o.Pos, "the sink's key leaves out %s, which the query groups by, so one group's totals would overwrite another's; "+
				"add it to the option 'key', or give the sink on_conflict 'replace' if each key is to have just the last", groups[at].Name)
		}
	}
}

// withEquals adds to some columns those that a condition equates with them.
func withEquals(columns []*expr.Column, condition expr.Expr) []*expr.Column {
	all := slices.Clone(columns)
	for _, part := range expr.Conjuncts(condition) {
		if c, ok := part.(*expr.Call); ok && c.Name == "=" {
			for i, side := range c.Args {
				if read := expr.Columns(side); len(read) == 1 && slices.Contains(columns, read[0]) {
					all = append(all, expr.Columns(c.Args[1-i])...)
				}
			}
		}
	}
	return all
}
