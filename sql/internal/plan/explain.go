package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
)

// Explain draws a plan, one node to a line, each above its inputs.
func Explain(n Node) string { return draw(n, Describe) }

// Describe says in one line what n itself does.
func Describe(n Node) string { return describer{}.node(n) }

// Fingerprint is the same for two plans only if they compute the same, whatever
// their columns are called.
func Fingerprint(n Node) string {
	return draw(n, func(n Node) string {
		var inputs []*expr.Column
		for _, input := range Inputs(n) {
			inputs = append(inputs, input.Columns()...)
		}
		return describer{exact: func(c *expr.Column) string { return fmt.Sprint("#", slices.Index(inputs, c)) }}.node(n)
	})
}

func draw(root Node, line func(Node) string) string {
	var out strings.Builder
	var visit func(n Node, depth int)
	visit = func(n Node, depth int) {
		out.WriteString(strings.Repeat("  ", depth) + line(n) + "\n")
		for _, input := range Inputs(n) {
			visit(input, depth+1)
		}
	}
	visit(root, 0)
	return out.String()
}

// describer spells nodes. It names columns as the user does, unless exact is set. It then calls
// exact for each column, and gives a text that can identify the node.
type describer struct {
	exact       func(*expr.Column) string
	withoutKeep bool
}

func (d describer) expr(e expr.Expr) string      { return expr.Format(e, d.exact) }
func (d describer) column(c *expr.Column) string { return d.expr(c) }

func each[T any](items []T, spell func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = spell(item)
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func (d describer) node(n Node) string {
	switch n := n.(type) {
	case *Scan:
		return "Scan " + when(n.Stream, "STREAM ") + n.Table.Name + " " + each(n.Out, (*expr.Column).String) +
			n.Changes.describe() + d.skipping(n.Wanted, n.Table.Columns)
	case *Cached:
		return "Cached " + n.Name + " " + each(n.Out, (*expr.Column).String) + d.skipping(n.Wanted, expr.Schema(n.All))
	case *Values:
		if d.exact == nil {
			return fmt.Sprintf("Values %s, %d row%s", each(n.Out, d.column), len(n.Rows), when(len(n.Rows) != 1, "s"))
		}
		return "Values " + each(n.Rows, func(row []expr.Expr) string { return each(row, d.expr) })
	case *Range:
		return fmt.Sprintf("Range %d to %d by %d", n.Start, n.End, n.Step)
	case *Watermark:
		return fmt.Sprintf("Watermark %s, delay %s", d.expr(n.Time), n.Delay)
	case *Filter:
		return "Filter " + d.expr(n.Condition) + d.keep(n.Keep)
	case *Project:
		i := -1
		return "Project " + each(n.Exprs, func(e expr.Expr) string { i++; return d.named(d.expr(e), n.Out[i]) })
	case *Join:
		return fmt.Sprintf("Join %s on %s%s", n.Kind, d.expr(n.Condition), d.keep(n.Keep))
	case *Aggregate:
		return "Aggregate " + each(n.calls(), d.measure) + " by " + each(n.Keys, d.column)
	case *Distinct:
		within := ""
		if n.Time != nil {
			within = fmt.Sprintf(" within %s of %s", n.Within, d.expr(n.Time))
		}
		return "Distinct on " + each(n.Keys, d.column) + within + d.keep(n.Keep)
	case *Over:
		framed := func(m Measure) string { return d.measure(m) + d.frame(m.Frame) }
		return "Over " + each(n.Measures, framed) + " by " + each(n.Partition, d.column) + " in order " + each(n.Order, d.order) +
			when(n.Top > 0, fmt.Sprint(", top ", n.Top))
	case *Match:
		return d.match(n)
	case *Sort:
		return "Sort " + each(n.Order, d.order) + when(n.Top < Unlimited, fmt.Sprint(", top ", n.Top))
	case *Limit:
		return "Limit" + when(n.Count < Unlimited, fmt.Sprint(" ", n.Count)) + when(n.Offset > 0, fmt.Sprint(" after ", n.Offset))
	case *Shared:
		return "Shared " + n.Name
	case *Union:
		return "Union"
	case *Generate:
		return "Generate " + when(n.Position != nil, "pos") + "explode" + when(n.Outer, "_outer") + "(" + d.expr(n.List) + ")" + d.keep(n.Keep)
	}
	return fmt.Sprint(n)
}

// skipping names only the columns of a predicate, since its values may be secret.
func (d describer) skipping(wanted record.Predicate, table record.Schema) string {
	return when(!wanted.IsTrue() && d.exact == nil, ", skipping by "+each(wanted.Columns(), func(c int) string { return table[c].Name }))
}

func (c *Changes) describe() string {
	if c == nil {
		return ""
	}
	return ", changing" + when(len(c.Key) > 0, " by "+each(c.Key, strings.Clone))
}

func (d describer) named(text string, as *expr.Column) string {
	return text + when(d.exact == nil && text != as.Name, " AS "+as.Name)
}

func (d describer) keep(k Keep) string {
	return when(k != nil && !d.withoutKeep, ", keeping "+each(k, d.column))
}

func (d describer) measure(m Measure) string {
	return m.Call.Name + "(" + when(m.Distinct, "DISTINCT ") + strings.TrimPrefix(d.expr(m.Call), m.Call.Name+"(")
}

func (d describer) order(o Order) string {
	nulls := " NULLS LAST"
	if o.NullsFirst {
		nulls = " NULLS FIRST"
	}
	return d.expr(o.Column) + when(o.Descending, " DESC") + when(o.NullsFirst == o.Descending, nulls)
}

func (d describer) frame(f Frame) string {
	bound := func(b Bound) string {
		switch {
		case b.Unbounded:
			return "unbounded"
		case b.Value != nil:
			return d.expr(b.Value)
		}
		return fmt.Sprintf("%+d", b.Rows)
	}
	return when(f != Frame{}, when(f.Rows, " ROWS ")+when(!f.Rows, " RANGE ")+bound(f.From)+" to "+bound(f.To))
}
