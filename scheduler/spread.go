package scheduler

import "slices"

// Uneven reports whether some worker holds two more of a pinned node's
// partitions than another does, as after a worker has joined.
func (s *Scheduler) Uneven(n *Node) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	from, _ := s.nextMove(n)
	return from != nil
}

// Spread evens out a pinned node whose lineage has been cut. A partition that
// moves is restored on its new worker by the next task that needs it.
func (s *Scheduler) Spread(n *Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for from, to := s.nextMove(n); from != nil; from, to = s.nextMove(n) {
		p := n.place(slices.IndexFunc(n.places, func(p place) bool { return p.holder == from }))
		p.holder, p.last = to, to.Name
	}
}

// nextMove returns the workers that hold most and least of n, if a move would help.
func (s *Scheduler) nextMove(n *Node) (from, to *Executor) {
	if len(s.executors) < 2 {
		return nil, nil
	}
	held := map[*Executor]int{}
	for partition := range n.Partitions {
		held[n.heldBy(partition)]++
	}
	from, to = s.executors[0], s.executors[0]
	for _, e := range s.executors {
		if held[e] > held[from] {
			from = e
		}
		if held[e] < held[to] {
			to = e
		}
	}
	if held[from]-held[to] < 2 {
		return nil, nil
	}
	return from, to
}
