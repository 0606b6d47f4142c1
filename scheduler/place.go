package scheduler

import (
	"cmp"
	"fmt"
	"slices"
)

// known is what the driver knows about a node.
type known struct {
	places  []place
	active  int             // how many of its tasks are queued or running
	located *location       // where its map output is, or nil after any of it has moved
	demands map[*Node][]int // the map partitions that its tasks have asked for with Task.Consult
}

// place is what the driver knows about one partition of a node.
type place struct {
	holder, replica *Executor // of the kept partition or the map output
	last            string    // the worker that computed it last, lost or not
	summary         Summary
	copied          [2]*Executor // the source and the target of the last attempt to make a replica

	// Of the task for this partition, if the node ends a stage:
	active, launched bool
	failures, losses int
}

func (n *Node) place(partition int) *place {
	if n.places == nil {
		n.places = make([]place, n.Partitions)
	}
	return &n.places[partition]
}

func (e *Executor) alive() bool { return e != nil && !e.lost }

// heldBy returns a live worker that holds a partition, or nil.
func (n *Node) heldBy(partition int) *Executor {
	p := n.place(partition)
	if !p.holder.alive() {
		p.holder, p.replica = p.replica, nil
	}
	if p.holder.alive() {
		return p.holder
	}
	return nil
}

// forget records that a worker no longer holds a partition. It reports whether the driver had thought that it did.
func (n *Node) forget(partition int, worker string) bool {
	p := n.place(partition)
	for _, e := range []**Executor{&p.holder, &p.replica} {
		if *e != nil && (*e).Name == worker {
			*e, n.located = nil, nil
			return true
		}
	}
	return false
}

// piece is one partition of a node.
type piece struct {
	node      *Node
	partition int
}

func (p piece) place() *place     { return p.node.place(p.partition) }
func (p piece) heldBy() *Executor { return p.node.heldBy(p.partition) }
func (p piece) part() Part        { return Part{p.node.ID, p.partition} }

// verify compares a partition with how it came out the first time.
func (p piece) verify(s Summary) error {
	if at := p.place(); at.last == "" {
		at.summary = s
	} else if at.summary.Checksum != s.Checksum {
		return fmt.Errorf("partition %d of %s came out differently when it was recomputed: "+
			"its functions must give the same rows in the same order, and not read variables that change; rdd.Broadcast freezes one", p.partition, p.node)
	}
	return nil
}

// hold records that the task's worker has computed a partition that nobody held.
func (a *attempt) hold(p piece) {
	at := p.place()
	if at.last != "" && !a.job.ended {
		a.job.outcome.Recomputed[at.last]++
	}
	at.holder, at.last, p.node.located = a.executor, a.executor.Name, nil
}

// learn records which partitions a task kept and missed, even if the task failed, so that kept partitions are not
// computed again. It reports whether a partition that the driver thought was kept is gone.
func (s *Scheduler) learn(a *attempt, r Result) (gone bool, err error) {
	for _, m := range r.Missed {
		if n := s.graph.Find(m.Node); n != nil && !a.filled(m.Part, r) && n.forget(m.Partition, m.Worker) {
			gone = true
		}
	}
	for _, k := range r.Kept {
		if at := slices.IndexFunc(a.pinned, func(p piece) bool { return p.part() == k.Part }); at >= 0 {
			if a.pinned[at].heldBy() == nil {
				a.hold(a.pinned[at])
			}
		} else if n := s.graph.Find(k.Node); n != nil && n.Cache() != nil {
			p := piece{n, k.Partition}
			if err != nil && p.place().last == "" {
				// An earlier partition failed its checksum, so this one may come from wrong rows. Store a checksum that it cannot match.
				p.place().last, p.place().summary.Checksum = a.executor.Name, ^k.Checksum
			} else if err = cmp.Or(err, p.verify(k.Summary)); err == nil {
				s.cached(a, p, k.Dropped)
			}
		}
	}
	for _, t := range r.Told {
		if n := s.graph.Find(t.Node); n != nil && err == nil {
			n.Hear(t.Note)
		}
	}
	return gone, err
}

// filled reports whether the task itself computed a cached partition that no worker held when the task was planned. The task's miss of that
// partition is then no sign of a loss, even if another task on the same worker has already reported the partition as kept.
func (a *attempt) filled(part Part, r Result) bool {
	return slices.ContainsFunc(r.Kept, func(k Kept) bool { return k.Part == part && !k.Dropped }) &&
		!slices.ContainsFunc(a.cached, func(p piece) bool { return p.part() == part })
}

func (s *Scheduler) cached(a *attempt, p piece, dropped bool) {
	switch at, holder := p.place(), p.heldBy(); {
	case dropped:
		at.last = a.executor.Name
		return
	case holder == nil:
		a.hold(p)
	case holder != a.executor && !at.replica.alive():
		at.replica = a.executor
	}
	if c := p.node.Cache(); c != nil && c.Replicated() && !a.job.ended {
		s.replicate(a.job, p)
	}
}

// Forget says that a node's partitions are no longer kept.
func (s *Scheduler) Forget(n *Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, p := range n.places {
		n.places[i] = place{summary: Summary{Took: p.summary.Took}} // recomputing a descendant still costs this time
	}
	s.replan(s.jobs...)
}

// Cost is what it took to compute a cached node or a map side.
type Cost struct {
	Summary     // the sums over its partitions
	Held    int // how many of them some worker holds
}

// Cost returns what the driver has measured of a node.
func (s *Scheduler) Cost(n *Node) (c Cost) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for partition, p := range n.places {
		c.Bytes, c.Took = c.Bytes+p.summary.Bytes, c.Took+p.summary.Took
		if n.heldBy(partition) != nil {
			c.Held++
		}
	}
	return c
}
