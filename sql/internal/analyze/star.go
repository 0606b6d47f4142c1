package analyze

import (
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// star returns the columns that *, table.* or struct.* stands for.
func (b *block) star(s *syntax.Star) []item {
	table := strings.Join(s.Of, ".")
	items := b.columnsOf(s.Pos, table)
	for outer := b.outer; items == nil && table != "" && outer != nil; outer = outer.outer {
		if own, _ := b.column(&syntax.Name{Pos: s.Pos, Parts: s.Of}); own == nil {
			items = outer.columnsOf(s.Pos, table)
		}
	}
	if items == nil && table != "" {
		of := b.name(&syntax.Name{Pos: s.Pos, Parts: s.Of})
		if of.Type().Kind != record.Struct {
			syntax.Failf(s.Pos, "%s is %s; only a table or a struct has .*", table, of.Type())
		}
		items = structItems(s.Pos, of)
	}
	for _, except := range s.Except {
		items = b.without(items, except)
	}
	if len(items) == 0 && b.outer == nil {
		syntax.Failf(s.Pos, "* has no columns here")
	}
	markStarred(b.node, items)
	return items
}

// columnsOf returns the columns of a table in FROM, or of them all if its name is "".
func (b *block) columnsOf(at syntax.Pos, table string) (items []item) {
	for _, f := range b.fields {
		if f.isIn(table) {
			items, b.used[f.column] = append(items, item{at, f.name, f.value()}), at
		}
	}
	return items
}

func structItems(at syntax.Pos, of expr.Expr) (items []item) {
	for _, f := range of.Type().Fields {
		items = append(items, item{at, f.Name, fieldOf(at, of, f.Name)})
	}
	return items
}

// without applies one entry of * EXCEPT to items. The entry is a column, which may be qualified, or a field inside a column.
func (b *block) without(items []item, name *syntax.Name) []item {
	named := func(it item) bool { return strings.EqualFold(it.name, name.Parts[0]) }
	path := name.Parts[1:]
	if len(path) > 0 {
		if column, parts := b.column(name); parts > 1 {
			named, path = func(it item) bool { return it.value == column }, name.Parts[parts:]
		}
	}
	if !slices.ContainsFunc(items, named) {
		b.unknownColumn(name.Pos, name.Parts)
	}
	return withoutPath(name.Pos, items, named, path)
}

// withoutPath removes the items that pass named. With a path, it keeps those items and removes the nested field at that path from each.
func withoutPath(at syntax.Pos, items []item, named func(item) bool, path []string) []item {
	if len(path) == 0 {
		return slices.DeleteFunc(items, named)
	}
	for i, it := range items {
		if !named(it) {
			continue
		}
		if it.value.Type().Kind != record.Struct {
			syntax.Failf(at, "%s is %s; EXCEPT can leave out only the fields of a struct", it.name, it.value.Type())
		}
		fieldOf(at, it.value, path[0]) // fails if there is none
		var args []expr.Expr
		for _, kept := range withoutPath(at, structItems(at, it.value), func(f item) bool { return strings.EqualFold(f.name, path[0]) }, path[1:]) {
			args = append(args, expr.Text(kept.name), kept.value)
		}
		rest := apply(at, "named_struct", args...)
		items[i].value = function.Must("if", function.Must("isnull", it.value), expr.Null(rest.Type()), rest)
	}
	return items
}

// markStarred marks the tables whose own columns a * stands for.
func markStarred(n plan.Node, items []item) {
	switch n := n.(type) {
	case *plan.Project, *plan.Aggregate: // which name their columns
	case *plan.Scan:
		if slices.ContainsFunc(items, func(it item) bool { return len(n.Out) > 0 && it.value == n.Out[0] }) {
			n.Table.Starred = true
		}
	default:
		for _, input := range plan.Inputs(n) {
			markStarred(input, items)
		}
	}
}
