package rdd

import (
	"fmt"
	"strings"

	"github.com/streamd/streamd/scheduler"
)

// Lineage draws r and its ancestors, one to a line with its id and its number of
// partitions, each above its parents. A "+-" marks where a shuffle ends a stage.
func (r *RDD[T]) Lineage() string { return lineage(r.node) }

// Lineage is like [RDD.Lineage].
func (a *Action[V]) Lineage() string { return lineage(a.node) }

func lineage(last *scheduler.Node) string {
	var text strings.Builder
	seen := map[*scheduler.Node]bool{}
	var draw func(n *scheduler.Node, indent, mark string)
	draw = func(n *scheduler.Node, indent, mark string) {
		fmt.Fprintf(&text, "%s%s%s [%s] (%d)", indent, mark, n.Name, n.ID, n.Partitions)
		if n.Pinned || n.Cache() != nil {
			text.WriteString(" persisted")
		}
		if seen[n] {
			text.WriteString(", as above\n")
			return
		}
		seen[n] = true
		text.WriteByte('\n')
		for _, d := range n.Dependencies() {
			if d.Narrow == nil {
				draw(d.Parent, indent+"  ", "+- ")
			} else {
				draw(d.Parent, indent+"  ", "")
			}
		}
	}
	draw(last, "", "")
	return text.String()
}
