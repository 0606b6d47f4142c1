package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/sql/internal/expr"
)

// Digest is a hash of all that a node computes, including the order and the types of its columns and the values of variables. Aliases, views,
// unread columns and the options of tables do not affect it. Checkpoints store it, so the algorithm must not change.
func Digest(n Node) string {
	d := digestOf(n)
	columns := n.Columns()
	if _, aggregates := n.(*Aggregate); !aggregates {
		// An operator that keeps rows keeps their columns in the order in which they come.
		for _, input := range Inputs(n) {
			columns = slices.Concat(columns, input.Columns())
		}
	}
	return hash(d.rows, each(columns, d.column))
}

func hash(parts ...string) string {
	return fmt.Sprintf("%016x", xxh3.HashString(strings.Join(parts, "\x00")))
}

// digest says which rows a node gives, and what each column of it and of its inputs holds.
type digest struct {
	rows    string
	columns map[*expr.Column]string
}

func (d digest) column(c *expr.Column) string { return d.columns[c] }

func digestOf(n Node) digest {
	d, inputs := digest{columns: map[*expr.Column]string{}}, Inputs(n)
	var rows []string
	var unionOf [][]string // each part's columns
	for i, input := range inputs {
		in := digestOf(input)
		rows, unionOf = append(rows, in.rows), append(unionOf, nil)
		for _, c := range input.Columns() {
			d.columns[c] = when(len(inputs) > 1, fmt.Sprint(i, ":")) + in.columns[c]
			unionOf[i] = append(unionOf[i], in.columns[c])
		}
	}
	spell := describer{exact: d.column, withoutKeep: true}
	switch n := n.(type) {
	case *Scan:
		d.rows = hash(strings.ToLower(n.Table.Name+n.Changes.describe()), when(n.Stream, "stream"))
		for _, c := range n.Out {
			d.columns[c] = hash(n.Table.Columns.Key(c.Name), expr.FormatType(c.T))
		}
	case *Project:
		d.rows = rows[0]
		computed := map[*expr.Column]string{}
		for i, e := range n.Exprs {
			computed[n.Out[i]] = spell.expr(e)
			if _, renames := e.(*expr.Column); !renames {
				computed[n.Out[i]] = hash(spell.expr(e), expr.FormatType(e.Type()), variables(e))
			}
			if expr.CanFail(e) { // a failure rejects the row, so the expression also decides which rows there are
				d.rows = hash(d.rows, computed[n.Out[i]])
			}
		}
		maps.Copy(d.columns, computed)
	case *Union:
		d.rows = hash(rows...)
		for i, c := range n.Out {
			d.columns[c] = hash(each(unionOf, func(part []string) string { return part[i] }))
		}
	default:
		d.rows = hash(append(rows, spell.node(n), variables(Reads(n)...))...)
		for i, c := range made(n) {
			d.columns[c] = hash(d.rows, fmt.Sprint(i), expr.FormatType(c.T))
		}
	}
	return d
}

// made returns the columns that a node adds to those of its inputs, whether it keeps them or not.
func made(n Node) []*expr.Column {
	switch n := n.(type) {
	case *Generate:
		return n.Made()
	case *Aggregate:
		return n.Columns()[len(n.Keys):]
	case *Over:
		return n.Columns()[len(n.Input.Columns()):]
	case *Match:
		return MatchColumns(n.Measured)
	case *Join:
		return slices.DeleteFunc([]*expr.Column{n.Matched}, func(c *expr.Column) bool { return c == nil })
	}
	if len(Inputs(n)) == 0 {
		return n.Columns()
	}
	return nil
}
