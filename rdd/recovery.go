package rdd

import (
	"time"

	"github.com/streamd/streamd/scheduler"
)

// choose returns the cached nodes to checkpoint so that recomputing an action's input would take no more work than target. Covered holds
// the nodes that already have a checkpoint under way, and choose adds to it. If a single node is enough to reach the target, it takes the
// smallest such node. Otherwise it takes the node that saves the most time per byte, and repeats.
func choose(s *scheduler.Scheduler, action *scheduler.Node, covered map[*scheduler.Node]bool, target time.Duration) (chosen []*scheduler.Node) {
	costs := map[*scheduler.Node]scheduler.Cost{}
	var candidates []*scheduler.Node
	walk(action, covered, func(n *scheduler.Node) {
		costs[n] = s.Cost(n)
		if wholeInCache(s, n) {
			candidates = append(candidates, n)
		}
	})
	work := func() (total time.Duration) {
		walk(action, covered, func(n *scheduler.Node) { total += costs[n].Took })
		return total
	}
	for before := work(); before > target; before = work() {
		var best *scheduler.Node
		var bestScore float64
		for _, n := range candidates {
			if covered[n] {
				continue
			}
			covered[n] = true
			after, size := work(), float64(costs[n].Bytes+1)
			delete(covered, n)
			score := float64(before-max(after, target)) / size
			if after <= target {
				score += float64(before) // outscores every node that does not reach the target
			}
			if score > bestScore {
				best, bestScore = n, score
			}
		}
		if best == nil {
			break
		}
		covered[best], chosen = true, append(chosen, best)
	}
	return chosen
}

// walk calls f with a node and each of its ancestors once, parents first. It passes over
// the nodes to skip, and those behind them.
func walk(last *scheduler.Node, skip map[*scheduler.Node]bool, f func(*scheduler.Node)) {
	seen := map[*scheduler.Node]bool{}
	var visit func(*scheduler.Node)
	visit = func(n *scheduler.Node) {
		if seen[n] || skip[n] {
			return
		}
		seen[n] = true
		for _, d := range n.Dependencies() {
			visit(d.Parent)
		}
		f(n)
	}
	visit(last)
}
