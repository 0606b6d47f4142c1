package plan

import (
	"cmp"

	"github.com/streamd/streamd/sql/internal/expr"
)

// NameOf returns the name that the query n gives to the column or the aggregate with a meaning, or "" if it has none.
// It prefers the outermost name, which is the likeliest to be the user's alias.
func NameOf(n Node, meaning string) string {
	var name string
	renamed := map[*expr.Column]string{} // the name that a column has in the projections above it
	nameOf := func(c *expr.Column) string { return cmp.Or(renamed[c], c.Name) }
	Any(n, func(n Node) bool {
		meanings := MeaningsOf(n)
		for _, c := range n.Columns() {
			if name == "" && meanings[c] == meaning {
				name = nameOf(c)
			}
		}
		switch n := n.(type) {
		case *Project:
			for i, e := range n.Exprs {
				if c, ok := e.(*expr.Column); ok {
					renamed[c] = nameOf(n.Out[i])
				}
			}
		case *Aggregate:
			for _, m := range n.Measures {
				if meanings.OfMeasure(m) == meaning {
					name = nameOf(m.Out)
				}
			}
		}
		return name != ""
	})
	return name
}
