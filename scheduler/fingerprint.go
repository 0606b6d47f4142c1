package scheduler

import (
	"fmt"

	"github.com/zeebo/xxh3"
)

// operators lists the nodes of the stage that ends in last, parents first, with the map sides that the stage reads. It stays within last's
// scope, because the nodes of earlier scopes were compared when they ran, and may since have been cut from the lineage.
func operators(last *Node) []*Node {
	var nodes []*Node
	seen := map[*Node]bool{}
	var visit func(n *Node, descend bool)
	visit = func(n *Node, descend bool) {
		if seen[n] || n.ID.Scope != last.ID.Scope {
			return
		}
		seen[n] = true
		if descend {
			for _, d := range n.Dependencies() {
				visit(d.Parent, d.Narrow != nil)
			}
		}
		nodes = append(nodes, n)
	}
	visit(last, true)
	return nodes
}

func (n *Node) fingerprint() uint64 {
	return xxh3.HashStringSeed(n.Name, xxh3.HashStringSeed(n.Site, uint64(n.ID.N)<<32|uint64(n.Partitions)))
}

func fingerprints(last *Node) []uint64 {
	nodes := operators(last)
	prints := make([]uint64, len(nodes))
	for i, n := range nodes {
		prints[i] = n.fingerprint()
	}
	return prints
}

const sameGraphAdvice = "every process must build the same graph, so take the clock, the environment, files and random seeds through rdd.Outside"

// compare checks a worker's stage against the driver's fingerprints.
func compare(last *Node, driver []uint64) error {
	for i, n := range operators(last) {
		if i >= len(driver) || n.fingerprint() != driver[i] {
			return fmt.Errorf("this worker's graph differs from the driver's, first in %s: %s", n, sameGraphAdvice)
		}
	}
	return nil
}
