package rdd

import (
	"fmt"
	"slices"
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

// stage is the nodes that one task computes, parents first, and the stages whose output it reads.
type stage struct {
	nodes []*scheduler.Node
	reads []int
}

// stagesOf lists the stages behind a node, each after those that it reads.
func stagesOf(last *scheduler.Node) (stages []stage) {
	numbers := map[*scheduler.Node]int{}
	var add func(last *scheduler.Node)
	add = func(last *scheduler.Node) {
		var s stage
		var visit func(*scheduler.Node)
		visit = func(n *scheduler.Node) {
			if slices.Contains(s.nodes, n) {
				return
			}
			for _, d := range n.Dependencies() {
				if d.Narrow != nil {
					visit(d.Parent)
					continue
				}
				if numbers[d.Parent] == 0 {
					add(d.Parent)
				}
				s.reads = append(s.reads, numbers[d.Parent])
			}
			s.nodes = append(s.nodes, n)
		}
		visit(last)
		stages = append(stages, s)
		numbers[last] = len(stages)
	}
	add(last)
	return stages
}

// Stages lists the stages of an action on r, one to a line, as they would run if nothing were
// cached or shuffled yet.
func (r *RDD[T]) Stages() string {
	var text strings.Builder
	for i, s := range stagesOf(r.node) {
		var names []string
		for _, n := range s.nodes {
			names = append(names, n.Name)
		}
		fmt.Fprintf(&text, "stage %d (%d tasks)", i+1, s.nodes[len(s.nodes)-1].Partitions)
		if len(s.reads) > 0 {
			fmt.Fprintf(&text, " after %v", s.reads)
		}
		fmt.Fprintf(&text, ": %s\n", strings.Join(names, ", "))
	}
	return text.String()
}

// Graphviz draws r's lineage for dot, with a box round each stage. Shuffles are dashed, and
// persisted RDDs are shaded. An RDD that several stages compute is drawn in each.
func (r *RDD[T]) Graphviz() string {
	var text strings.Builder
	text.WriteString("digraph lineage {\n  node [shape=box]\n")
	stages, ends := stagesOf(r.node), map[*scheduler.Node]string{}
	for i, s := range stages {
		id := func(n *scheduler.Node) string { return fmt.Sprintf("s%dn%d", i+1, slices.Index(s.nodes, n)) }
		ends[s.nodes[len(s.nodes)-1]] = id(s.nodes[len(s.nodes)-1])
		fmt.Fprintf(&text, "  subgraph cluster_%d {\n    label=\"stage %[1]d\"\n", i+1)
		for _, n := range s.nodes {
			fmt.Fprintf(&text, "    %s [label=\"%s (%d)\"", id(n), dotEscaper.Replace(n.Name), n.Partitions)
			if n.Pinned || n.Cache() != nil {
				text.WriteString(" style=filled")
			}
			text.WriteString("]\n")
		}
		text.WriteString("  }\n")
		for _, n := range s.nodes {
			for _, d := range n.Dependencies() {
				if d.Narrow != nil {
					fmt.Fprintf(&text, "  %s -> %s\n", id(d.Parent), id(n))
				} else {
					fmt.Fprintf(&text, "  %s -> %s [style=dashed]\n", ends[d.Parent], id(n))
				}
			}
		}
	}
	return text.String() + "}\n"
}

var dotEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "&", "&amp;")
