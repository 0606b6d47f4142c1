package scheduler

import "slices"

// place is what the driver knows about one partition of a node.
type place struct {
	holder   *Executor // of the kept partition or the map output
	last     string    // the worker that computed it last, lost or not
	checksum uint64

	// Of the task for this partition, if the node ends a stage:
	state            taskState
	failures, losses int
}

type taskState uint8

const (
	idle taskState = iota
	queued
	running
)

func (n *Node) place(partition int) *place {
	if n.places == nil {
		n.places = make([]place, n.Partitions)
	}
	return &n.places[partition]
}

// heldBy returns the live worker that holds a partition, or nil.
func (n *Node) heldBy(partition int) *Executor {
	if e := n.place(partition).holder; e != nil && !e.lost {
		return e
	}
	return nil
}

// attempt is a task that is queued or running.
type attempt struct {
	id          uint64
	job         *job
	stage       *Node
	partition   int
	fingerprint []uint64
	cancelled   bool

	executor   *Executor // nil while it may run anywhere
	persistent []piece   // that it reads or computes
	shuffles   []*Node   // map sides that it reads
}

type piece struct {
	node      *Node
	partition int
}

func (a *attempt) place() *place { return a.stage.place(a.partition) }

// trace follows the narrow lineage of the task's partition. The first kept
// partition that it meets decides where the task runs, and nothing behind a
// partition kept there is needed.
func (a *attempt) trace() {
	seen := map[piece]bool{}
	var visit func(piece)
	visit = func(p piece) {
		if seen[p] {
			return
		}
		seen[p] = true
		if p.node.Persistent {
			a.persistent = append(a.persistent, p)
			if holder := p.node.heldBy(p.partition); holder != nil && (a.executor == nil || a.executor == holder) {
				a.executor = holder
				return
			}
		}
		for _, d := range p.node.Dependencies() {
			if d.Narrow != nil {
				for _, partition := range d.Narrow(p.partition) {
					visit(piece{d.Parent, partition})
				}
			} else if !slices.Contains(a.shuffles, d.Parent) {
				a.shuffles = append(a.shuffles, d.Parent)
			}
		}
	}
	visit(piece{a.stage, a.partition})
}

// replan works out afresh which tasks can run. Stages whose output is held are
// skipped, and lost partitions found, by the same walk back from each action.
func (s *Scheduler) replan() {
	unqueue(&s.queue)
	for _, e := range s.executors {
		unqueue(&e.queue)
	}
	if len(s.executors) == 0 {
		return
	}
	for _, j := range s.jobs {
		p := planner{s, j, map[*Node]bool{}}
		p.require(j.Action, slices.DeleteFunc(slices.Clone(j.Partitions), func(partition int) bool {
			_, missing := j.missing[partition]
			return !missing
		}))
	}
	s.dispatch()
}

func unqueue(queue *[]*attempt) {
	for _, a := range *queue {
		a.place().state = idle
	}
	*queue = nil
}

type planner struct {
	*Scheduler
	job   *job
	ready map[*Node]bool // of the map sides visited, whether all output is held
}

// require queues the stage's tasks whose input is there, and those of its
// ancestors for the rest.
func (p planner) require(stage *Node, partitions []int) {
	var fingerprint []uint64
	for _, partition := range partitions {
		a := &attempt{job: p.job, stage: stage, partition: partition}
		if a.place().state != idle {
			continue
		}
		a.trace()
		ready := true
		for _, mapSide := range a.shuffles {
			ready = p.shuffled(mapSide) && ready
		}
		if !ready {
			continue
		}
		if fingerprint == nil {
			fingerprint = fingerprints(stage)
		}
		a.fingerprint = fingerprint
		p.enqueue(a)
	}
}

func (p planner) shuffled(mapSide *Node) bool {
	ready, visited := p.ready[mapSide]
	if !visited {
		var missing []int
		for partition := range mapSide.Partitions {
			if mapSide.heldBy(partition) == nil {
				missing = append(missing, partition)
			}
		}
		ready = len(missing) == 0
		p.ready[mapSide] = ready
		p.require(mapSide, missing)
	}
	return ready
}

func (s *Scheduler) enqueue(a *attempt) {
	// What a task keeps stays put, so it is spread evenly and not by who is free.
	if a.executor == nil && (len(a.persistent) > 0 || a.job.Background) {
		a.executor = s.executors[a.partition%len(s.executors)]
	}
	a.place().state = queued
	switch {
	case a.job.Background:
		s.launch(a, a.executor)
	case a.executor != nil:
		a.executor.queue = append(a.executor.queue, a)
	default:
		s.queue = append(s.queue, a)
	}
}

// dispatch fills the free slots, a task for each worker in turn.
func (s *Scheduler) dispatch() {
	for progress := true; progress; {
		progress = false
		for _, e := range s.executors {
			queue := &e.queue
			if len(*queue) == 0 {
				queue = &s.queue
			}
			if e.busy < e.Slots && len(*queue) > 0 {
				s.launch((*queue)[0], e)
				(*queue)[0], *queue, progress = nil, (*queue)[1:], true
			}
		}
	}
}

func (s *Scheduler) launch(a *attempt, e *Executor) {
	s.launched++
	a.id, a.executor, a.place().state = s.launched, e, running
	s.running[a.id] = a
	if !a.job.Background {
		e.busy++
	}
	l := &Launch{
		Task: a.id, Stage: a.stage.ID, Partition: a.partition, Attempt: a.place().failures,
		Operator: a.stage.String(), Fingerprint: a.fingerprint,
	}
	for _, mapSide := range a.shuffles {
		workers := make([]string, mapSide.Partitions)
		for m := range workers {
			workers[m] = mapSide.place(m).holder.Name
		}
		l.Shuffles = append(l.Shuffles, Sources{mapSide.ID, workers})
	}
	e.Send(Message{Launch: l})
}

func (s *Scheduler) retire(a *attempt) {
	delete(s.running, a.id)
	a.place().state = idle
	if !a.job.Background {
		a.executor.busy--
	}
}

func (a *attempt) fetchesFrom(e *Executor) bool {
	return slices.ContainsFunc(a.shuffles, func(mapSide *Node) bool {
		return slices.ContainsFunc(mapSide.places, func(p place) bool { return p.holder == e })
	})
}

func (a *attempt) hold(p *place) {
	if p.last != "" {
		a.job.outcome.Recomputed[p.last]++
	}
	p.holder, p.last = a.executor, a.executor.Name
}

func (a *attempt) recordKept(kept []Part) {
	for _, p := range a.persistent {
		if p.node.heldBy(p.partition) == nil && slices.Contains(kept, Part{p.node.ID, p.partition}) {
			a.hold(p.node.place(p.partition))
		}
	}
}

func (a *attempt) forgetKept() {
	for _, p := range a.persistent {
		if p.node.heldBy(p.partition) == a.executor {
			p.node.place(p.partition).holder = nil
		}
	}
}

func (a *attempt) forgetOutput(shuffle ID, holder string) {
	for _, mapSide := range a.shuffles {
		for m := range mapSide.Partitions {
			if e := mapSide.heldBy(m); mapSide.ID == shuffle && e != nil && e.Name == holder {
				mapSide.place(m).holder = nil
			}
		}
	}
}
