package scheduler

import (
	"slices"
	"time"
)

// attempt is a task that is queued or running.
type attempt struct {
	piece       // of the stage
	job         *job
	chore       Chore
	fingerprint []uint64
	captured    []Captured

	// What it reads or computes:
	pinned, cached []piece
	shuffles       []*Node // map sides
	given          []Note
	bound          *Executor
	preferred      []*Executor

	// Once it is launched:
	id         uint64
	executor   *Executor
	began      time.Time
	sources    []*location // of the map output that it fetches
	peers      []*Executor // that it fetches cached partitions from
	twin       *attempt    // a speculative copy, or the original of one
	waitingFor string      // the server that the task is waiting for, if any
	cancelled  bool
	overtaken  bool // its twin has succeeded, so its own result is ignored
}

func (a *attempt) setActive(active bool) {
	a.place().active = active
	if active {
		a.node.active++
	} else {
		a.node.active--
	}
}

// replan works out afresh which tasks of some jobs can run. Stages whose output is
// held are skipped, and lost partitions found, by the same walk back from each action.
func (s *Scheduler) replan(jobs ...*job) {
	for _, j := range jobs {
		j.queue.clear()
	}
	for _, j := range jobs {
		if len(s.executors) == 0 || j.target != nil {
			continue
		}
		p := planner{Scheduler: s, job: j, ready: map[*Node]bool{}, seen: map[piece]bool{}}
		p.require(j.Action, slices.DeleteFunc(slices.Clone(j.Partitions), func(partition int) bool {
			_, missing := j.missing[partition]
			return !missing
		}))
	}
	s.dispatch()
}

// needing returns the jobs that have had to wait for some of these stages.
func (s *Scheduler) needing(stages ...*Node) []*job {
	return slices.DeleteFunc(slices.Clone(s.jobs), func(j *job) bool {
		return !slices.ContainsFunc(stages, func(n *Node) bool { return j.stages[n] != nil })
	})
}

type planner struct {
	*Scheduler
	job   *job
	ready map[*Node]bool // for each map side visited, whether all of its output is held
	seen  map[piece]bool // the partitions visited for the task that is being traced
	keeps bool           // the task that is being traced will cache a partition
}

// require queues the tasks for some of a stage's partitions, if their input is ready. For input that
// is missing, it queues the tasks of the earlier stages instead.
func (p *planner) require(stage *Node, partitions []int) {
	if len(partitions) > 0 && p.job.stages[stage] == nil {
		p.job.stages[stage] = &progress{}
	}
	consultable := true
	for table, demanded := range stage.demands {
		consultable = p.held(table, slices.Clone(demanded)) && consultable
	}
	var fingerprint []uint64
	var captured []Captured
	for _, partition := range partitions {
		if stage.place(partition).active {
			continue
		}
		a := p.trace(piece{stage, partition})
		ready := consultable
		for _, mapSide := range a.shuffles {
			ready = p.shuffled(mapSide) && ready
		}
		if !ready {
			continue
		}
		if fingerprint == nil && !p.Local() {
			fingerprint, captured = fingerprints(stage), capturedBy(stage)
		}
		a.fingerprint, a.captured = fingerprint, captured
		a.setActive(true)
		if p.job.Background {
			p.launch(a, a.bound)
		} else {
			p.job.queue.add(a)
		}
	}
}

func (p *planner) shuffled(mapSide *Node) bool {
	ready, visited := p.ready[mapSide]
	if !visited {
		ready = p.held(mapSide, mapSide.AllPartitions())
		p.ready[mapSide] = ready
	}
	return ready
}

// held reports whether workers hold the output of all the given map tasks. It calls require for those whose output is missing.
func (p *planner) held(mapSide *Node, partitions []int) bool {
	missing := slices.DeleteFunc(partitions, func(m int) bool { return mapSide.heldBy(m) != nil })
	if len(missing) > 0 {
		p.require(mapSide, missing)
	}
	return len(missing) == 0
}

// AllPartitions returns the numbers from 0 up to n.Partitions.
func (n *Node) AllPartitions() []int {
	all := make([]int, n.Partitions)
	for p := range all {
		all[p] = p
	}
	return all
}

// trace follows the narrow lineage of a task's partition, to see what it needs and
// where it should run.
func (p *planner) trace(of piece) *attempt {
	a := &attempt{job: p.job, piece: of}
	clear(p.seen)
	p.keeps = false
	p.visit(a, of)
	// A pinned or cached partition stays where it is computed, so such tasks are placed round-robin and not on whichever worker is free.
	inTurn := p.executors[of.partition%len(p.executors)]
	if a.bound == nil && (len(a.pinned) > 0 || p.job.Background) {
		a.bound = inTurn
	} else if a.preferred == nil && p.keeps {
		a.preferred = []*Executor{inTurn}
	}
	return a
}

// visit adds a partition's needs to the task, and then those of its narrow ancestors. It stops at a partition that is
// cached, or that is pinned on the task's worker. The first pinned partition that some worker holds binds the task to that
// worker. Without one, the task prefers the holders of the first cached partition.
func (p *planner) visit(a *attempt, at piece) {
	if p.seen[at] {
		return
	}
	p.seen[at] = true
	switch {
	case at.node.Pinned:
		a.pinned = append(a.pinned, at)
		if holder := at.heldBy(); holder != nil && (a.bound == nil || a.bound == holder) {
			a.bound = holder
			return
		}
	case at.node.Cache() == nil:
	case at.heldBy() == nil:
		p.keeps = true
	default:
		a.cached = append(a.cached, at)
		if len(a.cached) == 1 {
			a.preferred = slices.DeleteFunc([]*Executor{at.place().holder, at.place().replica}, func(e *Executor) bool { return !e.alive() })
		}
		return
	}
	if at.node.Give != nil {
		a.given = append(a.given, Note{at.part(), at.node.Give(at.partition)})
	}
	if at.node.Hosts != nil && a.preferred == nil {
		a.preferred = p.on(at.node.Hosts(at.partition))
	}
	for _, d := range at.node.Dependencies() {
		if d.Narrow != nil {
			for _, partition := range d.Narrow(at.partition) {
				p.visit(a, piece{d.Parent, partition})
			}
		} else if !slices.Contains(a.shuffles, d.Parent) {
			a.shuffles = append(a.shuffles, d.Parent)
		}
	}
}

// on returns the workers on any of some hosts.
func (s *Scheduler) on(hosts []string) (found []*Executor) {
	for _, e := range s.executors {
		if slices.ContainsFunc(e.Hosts, func(host string) bool { return slices.Contains(hosts, host) }) {
			found = append(found, e)
		}
	}
	return found
}

// demandsOneByOne is how many partitions of a map side a stage may ask for with Task.Consult before the
// driver computes all of them. It is small, because each demand restarts a task.
const demandsOneByOne = 2

// demand makes the stage's tasks wait for a map task's output, and tells them where it is.
func (n *Node) demand(table *Node, partition int) (added bool) {
	if slices.Contains(n.demands[table], partition) {
		return false
	}
	if n.demands == nil {
		n.demands = map[*Node][]int{}
	}
	n.demands[table] = append(n.demands[table], partition)
	if len(n.demands[table]) > demandsOneByOne {
		n.demands[table] = table.AllPartitions()
	}
	return true
}
