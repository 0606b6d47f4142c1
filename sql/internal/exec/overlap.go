package exec

import (
	"cmp"
	"slices"
	"strings"

	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// A branch is one INSERT, or one part of its union, as the sink's key sees it.
type branch struct {
	totals bool
	// values lists, for each column of the key, the constants that the column can hold. An entry is nil if they are not known.
	values [][]expr.Expr
}

// checkOverlaps refuses two branches that could write the same column under the same key, if either writes totals. deletes
// names the sinks that get deletes. A delete removes the whole row, so there any shared key is a clash.
func checkOverlaps(outputs []Output, deletes map[string]bool) {
	type written struct {
		branch
		by Output
	}
	earlier := map[string][]written{}
	for _, o := range outputs {
		if !o.Unique || o.Key == nil {
			continue
		}
		table, key := o.target()
		for _, b := range branchesOf(o.Plan, expr.Of(key)) {
			clashes := func(w written) bool {
				return b.overlaps(w.branch) && (deletes[o.Name] || deletes[w.by.Name] || o.sharesColumn(w.by))
			}
			if slices.ContainsFunc(earlier[table], clashes) {
				syntax.Failf(o.Pos, "two INSERTs, or two parts of a union, may write the same key to %s, so one's totals could overwrite the other's; "+
					"give each a constant of its own in a column of the key, or aggregate their union. "+
					"If their keys never meet, or the last row is to win, give the sink on_conflict 'replace'", o.Name)
			}
			earlier[table] = append(earlier[table], written{b, o})
		}
	}
}

// target returns a text that is equal for outputs to the same table and key, whatever SQL
// calls the table. It also returns the key's columns, sorted by name.
func (o Output) target() (table string, key []*expr.Column) {
	table, key = cmp.Or(o.Sink.Properties(expr.Schema(o.Plan.Columns())).Location, o.Name), o.keyColumns()
	slices.SortFunc(key, func(a, b *expr.Column) int { return strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) })
	for _, column := range key {
		table += "\x00" + strings.ToLower(column.Name)
	}
	return table, key
}

// sharesColumn reports whether two outputs to one table are one sink, or write the same column outside the key.
func (o Output) sharesColumn(other Output) bool {
	theirs := expr.Schema(other.Plan.Columns())
	for at, column := range o.Plan.Columns() {
		if !slices.Contains(o.Key, at) && theirs.Index(column.Name) >= 0 {
			return true
		}
	}
	return o.Name == other.Name
}

func (b branch) overlaps(other branch) bool {
	for i, ours := range b.values {
		theirs := other.values[i]
		if ours != nil && theirs != nil && !slices.ContainsFunc(ours, sinkKey(theirs).has) {
			return false
		}
	}
	return b.totals || other.totals
}

// branchesOf follows the key's columns down to each part of the unions that no aggregate merges again.
func branchesOf(n plan.Node, key []expr.Expr) (branches []branch) {
	beneath := func(columns []*expr.Column, exprs []expr.Expr) (lower []expr.Expr) {
		for _, part := range key {
			part = expr.Substitute(part, columns, exprs)
			if expr.Larger(part, maxKeyPart) {
				part = &expr.Column{T: part.Type()}
			}
			lower = append(lower, part)
		}
		return lower
	}
	switch n := n.(type) {
	case *plan.Project:
		return branchesOf(n.Input, beneath(n.Out, n.Exprs))
	case *plan.Union:
		for _, part := range n.Parts {
			branches = append(branches, branchesOf(part, beneath(n.Out, expr.Of(part.Columns())))...)
		}
		return branches
	case *plan.Filter:
		branches = branchesOf(n.Input, key)
		for _, b := range branches {
			b.narrow(key, n.Condition)
		}
		return branches
	case *plan.Aggregate:
		return []branch{merged(branchesOf(n.Input, key), len(n.Measures) > 0)}
	case *plan.Distinct:
		return []branch{merged(branchesOf(n.Input, key), false)}
	case *plan.Over:
		if n.Top == 1 || slices.ContainsFunc(n.Measures, func(m plan.Measure) bool { return sinkKey(key).reads(m.Out) }) {
			return []branch{merged(branchesOf(n.Input, key), false)}
		}
	case *plan.Join:
		if plan.IsStream(n.Left) != plan.IsStream(n.Right) {
			return branchesOf(plan.Inputs(n)[slices.IndexFunc(plan.Inputs(n), plan.IsStream)], key)
		}
	}
	if inputs := plan.Inputs(n); len(inputs) == 1 {
		return branchesOf(inputs[0], key)
	}
	b := branch{totals: plan.Any(n, hasMeasures), values: make([][]expr.Expr, len(key))}
	for i, part := range key {
		if constant, err := expr.Constant(part); err == nil {
			b.values[i] = []expr.Expr{constant}
		}
	}
	return []branch{b}
}

func hasMeasures(n plan.Node) bool {
	a, ok := n.(*plan.Aggregate)
	return ok && len(a.Measures) > 0
}

// merged combines the branches beneath an operator, such as an aggregate, that gives one row for a key whichever branch the input came from.
func merged(branches []branch, totals bool) branch {
	all := branch{totals: totals, values: branches[0].values}
	for _, b := range branches {
		all.totals = all.totals || b.totals
	}
	for _, b := range branches[1:] {
		for i, values := range b.values {
			if values == nil || all.values[i] == nil {
				all.values[i] = nil
			} else {
				all.values[i] = slices.Concat(all.values[i], values)
			}
		}
	}
	return all
}

// narrow notes the values that a condition such as region = 'eu' or region IN ('eu', 'uk') leaves for the key.
func (b branch) narrow(key []expr.Expr, condition expr.Expr) {
	for i, part := range key {
		if b.values[i] == nil {
			b.values[i] = valuesWhere(function.WithoutNotNull(part), condition)
		}
	}
}

// valuesWhere returns all the values that a part of the key can have under a condition, or nil if they are not known.
func valuesWhere(part, condition expr.Expr) (values []expr.Expr) {
	c, ok := condition.(*expr.Call)
	switch {
	case !ok:
	case c.Name == "and":
		for i := 0; i < len(c.Args) && values == nil; i++ {
			values = valuesWhere(part, c.Args[i])
		}
	case c.Name == "or":
		for _, arg := range c.Args {
			some := valuesWhere(part, arg)
			if some == nil {
				return nil
			}
			values = append(values, some...)
		}
	case c.Name == "=" && isLiteral(c.Args[0]) && expr.Equal(part, c.Args[1]):
		return c.Args[:1]
	case c.Name == "=" || c.Name == "in":
		if expr.Equal(part, c.Args[0]) && !slices.ContainsFunc(c.Args[1:], func(e expr.Expr) bool { return !isLiteral(e) }) {
			return c.Args[1:]
		}
	}
	return values
}

func isLiteral(e expr.Expr) bool {
	_, ok := e.(*expr.Literal)
	return ok
}
