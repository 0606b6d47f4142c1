package scheduler

import (
	"iter"
	"slices"

	"github.com/streamd/streamd/internal/capture"
)

// Captured describes what the functions of a node capture on the driver.
type Captured struct {
	Node   ID
	Prints []capture.Print
}

// captures is a node's part in checking what functions capture.
type captures struct {
	watch   *capture.Watch
	watched bool // it or an ancestor has a watch
}

// Watch sets the watch on the variables that a node's functions capture, or nil for none. Call it before the node has children.
func (n *Node) Watch(w *capture.Watch) {
	n.watch = w
	n.watched = w != nil || slices.ContainsFunc(n.Dependencies(), n.leadsToWatch)
}

// leadsToWatch reports whether a parent or one of its ancestors has a watch. It does not follow an edge to a
// pinned node of another scope, which is the state of a stream's earlier batch.
func (n *Node) leadsToWatch(d Dependency) bool {
	return d.Parent.watched && (!d.Parent.Pinned || d.Parent.ID.Scope == n.ID.Scope)
}

// watchedLineage gives last and those of its ancestors that lead to a watch, along the edges that follow accepts.
func watchedLineage(last *Node, follow func(Dependency) bool) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		if !last.watched {
			return
		}
		seen := map[*Node]bool{}
		for nodes := []*Node{last}; len(nodes) > 0 && yield(nodes[0]); nodes = nodes[1:] {
			for _, d := range nodes[0].Dependencies() {
				if !seen[d.Parent] && nodes[0].leadsToWatch(d) && follow(d) {
					seen[d.Parent] = true
					nodes = append(nodes, d.Parent)
				}
			}
		}
	}
}

// Watches returns the watches of the functions that computing n calls. It stops at shuffles and cached nodes that
// have been computed, since their checksums already reveal a partition that is recomputed differently. Call computed
// once n has been computed, with whole set if all of its partitions were.
func (n *Node) Watches() (watches []*capture.Watch, computed func(whole bool)) {
	nodes := slices.Collect(watchedLineage(n, func(d Dependency) bool { return !d.Parent.stored.Load() }))
	for _, n := range nodes {
		if n.watch != nil {
			watches = append(watches, n.watch)
		}
	}
	return watches, func(whole bool) {
		for _, n := range nodes {
			n.stored.Store(n.Run != nil || whole && n.Cache() != nil)
		}
	}
}

func isNarrow(d Dependency) bool { return d.Narrow != nil }

// capturedBy describes the functions of the stage that ends in last.
func capturedBy(last *Node) (all []Captured) {
	for n := range watchedLineage(last, isNarrow) {
		if n.watch != nil {
			all = append(all, Captured{n.ID, n.watch.Prints()})
		}
	}
	return all
}

// compareCaptured checks the captured values of a worker's stage against the driver's. It skips nodes
// that only one side has, since either side may have cut its lineage first.
func compareCaptured(last *Node, driver []Captured) error {
	for n := range watchedLineage(last, isNarrow) {
		at := slices.IndexFunc(driver, func(c Captured) bool { return c.Node == n.ID })
		if n.watch == nil || at < 0 {
			continue
		}
		err := n.watch.Compare(driver[at].Prints)
		if err != nil {
			return err
		}
		driver = driver[at+1:]
	}
	return nil
}
