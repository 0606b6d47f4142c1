package scheduler

import (
	"slices"
	"time"
)

// Sharing is how concurrent jobs share the slots.
type Sharing uint8

// The ways to share.
const (
	FIFO Sharing = iota // a free slot goes to the earliest job that can use it
	Fair                // to the job with the fewest running tasks
)

// Share sets how jobs share the slots from now on.
func (s *Scheduler) Share(sharing Sharing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sharing = sharing
}

const (
	// localityWait is how long a job leaves slots idle for its tasks to run where they prefer.
	localityWait = 500 * time.Millisecond
	// A task is a straggler once half of its stage is done, and it has run both for stragglerTime and for
	// stragglerFactor times the mean time of the finished tasks.
	stragglerTime, stragglerFactor = time.Second, 3
	// tick is how often the scheduler checks the locality wait and looks for stragglers.
	tick = 50 * time.Millisecond
)

// queue holds a job's tasks that are ready to run. A task that prefers several workers is listed under
// each of them, and is skipped once it has been launched.
type queue struct {
	anywhere tasks
	bound    map[*Executor]*tasks
	near     map[*Executor]*tasks
	movable  tasks     // every task in near; these may run elsewhere after localityWait
	declined time.Time // when a movable task first passed up a free slot
}

type tasks []*attempt

// first returns the first task that has not been launched, or nil.
func (t *tasks) first() *attempt {
	for ; t != nil && len(*t) > 0; (*t)[0], *t = nil, (*t)[1:] {
		if a := (*t)[0]; a.executor == nil {
			return a
		}
	}
	return nil
}

func (q *queue) add(a *attempt) {
	list := func(lists *map[*Executor]*tasks, e *Executor) {
		if *lists == nil {
			*lists = map[*Executor]*tasks{}
		}
		if (*lists)[e] == nil {
			(*lists)[e] = new(tasks)
		}
		*(*lists)[e] = append(*(*lists)[e], a)
	}
	switch {
	case a.bound != nil:
		list(&q.bound, a.bound)
	case len(a.preferred) == 0:
		q.anywhere = append(q.anywhere, a)
	default:
		q.movable = append(q.movable, a)
		for _, e := range a.preferred {
			list(&q.near, e)
		}
	}
}

func (q *queue) clear() {
	queued := slices.Concat(q.anywhere, q.movable)
	for _, list := range q.bound {
		queued = append(queued, *list...)
	}
	for _, a := range queued {
		if a.executor == nil {
			a.setActive(false)
		}
	}
	*q = queue{}
}

// next returns the task to run on a free slot of e, or nil.
func (q *queue) next(e *Executor, onlyBound bool) *attempt {
	if a := q.bound[e].first(); a != nil || onlyBound {
		return a
	}
	if a := q.near[e].first(); a != nil {
		return a
	}
	if a := q.anywhere.first(); a != nil {
		return a
	}
	a := q.movable.first()
	if a != nil && q.declined.IsZero() {
		q.declined = time.Now()
	}
	if a != nil && time.Since(q.declined) >= localityWait {
		return a
	}
	return nil
}

// dispatch fills the free slots, a task for each worker in turn.
func (s *Scheduler) dispatch() { s.fill(s.executors...) }

// fill is dispatch for some workers, when nothing has changed for the others.
func (s *Scheduler) fill(executors ...*Executor) {
	for progress := true; progress; {
		progress = false
		for _, e := range executors {
			if e.busy >= e.Slots {
				continue
			}
			if a := s.next(e); a != nil {
				s.launch(a, e)
				progress = true
			}
		}
	}
	if !s.ticking && len(s.executors) > 1 && slices.ContainsFunc(s.jobs, func(j *job) bool { return j.Speculate || j.queue.movable.first() != nil }) {
		s.ticking = true
		time.AfterFunc(tick, s.onTick)
	}
}

func (s *Scheduler) next(e *Executor) (best *attempt) {
	// Avoid a worker that still runs overtaken stragglers. Its job function cannot move past their action
	// until they end, so new tasks would wait.
	avoid := e.stalled > 0 && slices.ContainsFunc(s.executors, func(other *Executor) bool { return other.stalled == 0 })
	for _, j := range s.jobs {
		if best != nil && (s.sharing == FIFO || j.running >= best.job.running) {
			continue
		}
		if a := j.queue.next(e, avoid); a != nil {
			best = a
		}
	}
	return best
}

func (s *Scheduler) onTick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ticking = false
	s.dispatch()
	for _, a := range s.running {
		if !a.straggles() {
			continue
		}
		canTakeTwin := func(e *Executor) bool { return e != a.executor && e.busy < e.Slots && e.stalled == 0 }
		if at := slices.IndexFunc(s.executors, canTakeTwin); at >= 0 && s.inputIsHeld(a) {
			a.twin = &attempt{
				piece: a.piece, job: a.job, twin: a,
				fingerprint: a.fingerprint, captured: a.captured,
				given: a.given, cached: a.cached, shuffles: a.shuffles,
			}
			s.launch(a.twin, s.executors[at])
		}
	}
}

// progress is a job's finished tasks of one stage.
type progress struct {
	done int
	took time.Duration
}

func (a *attempt) straggles() bool {
	if !a.job.Speculate || a.cancelled || a.twin != nil || a.chore != noChore || a.bound != nil {
		return false
	}
	p := a.job.stages[a.node]
	return p.done >= a.node.active && time.Since(a.began) >= max(stragglerTime, stragglerFactor*p.took/time.Duration(p.done))
}

func (s *Scheduler) inputIsHeld(a *attempt) bool {
	return !slices.ContainsFunc(a.shuffles, func(n *Node) bool { return !s.locate(n).complete })
}

func (a *attempt) takesSlot() bool { return !a.job.Background && a.chore == noChore }

func (s *Scheduler) launch(a *attempt, e *Executor) {
	s.launched++
	s.allowance = s.leastAllowance()
	a.id, a.executor, a.began = s.launched, e, time.Now()
	s.running[a.id] = a
	a.job.running++
	if a.takesSlot() {
		e.busy++
	}
	l := &Launch{
		Pipeline: a.job.pipeline, Task: a.id, Lane: a.job.Lane, Stage: a.node.ID, Partition: a.partition, Chore: a.chore, Target: a.job.target,
		Attempt: a.place().failures, Allowance: s.allowance, Operator: a.node.String(), Fingerprint: a.fingerprint, Captured: a.captured, Given: a.given,
	}
	if a.chore == noChore {
		l.Repeat, a.place().launched = a.place().launched, true
	}
	for _, mapSide := range a.shuffles {
		a.sources = append(a.sources, s.locate(mapSide))
	}
	for table := range a.node.demands {
		a.sources = append(a.sources, s.locate(table))
	}
	for _, at := range a.sources {
		l.Shuffles = append(l.Shuffles, &at.Sources)
	}
	if len(l.Shuffles) > 0 && e.told != s.roster {
		l.Workers, e.told = s.roster.names, s.roster
	}
	for _, p := range a.cached {
		if holder := p.heldBy(); holder != nil && holder != e && p.place().replica != e {
			l.Cached, a.peers = append(l.Cached, Holding{p.part(), holder.Name}), append(a.peers, holder)
		}
	}
	e.Send(Message{Launch: l})
}

// retire takes a task off its worker. Its twin, if it has one, carries on alone.
func (s *Scheduler) retire(a *attempt) {
	delete(s.running, a.id)
	s.tellIdle()
	a.job.running--
	if a.takesSlot() {
		a.executor.busy--
	}
	switch {
	case a.overtaken:
		a.executor.stalled--
	case a.twin != nil:
		a.twin.twin = nil
	case a.chore == noChore:
		a.setActive(false)
	}
}

// Idle returns a channel that is closed once no task runs. On a cluster, the tasks of a failed job may still run after the job has ended.
func (s *Scheduler) Idle() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	idle := make(chan struct{})
	s.idle = append(s.idle, idle)
	s.tellIdle()
	return idle
}

func (s *Scheduler) tellIdle() {
	for ; len(s.running) == 0 && len(s.idle) > 0; s.idle = s.idle[1:] {
		close(s.idle[0])
	}
}

func (s *Scheduler) cancel(a *attempt) {
	a.cancelled = true
	a.executor.Send(Message{Cancel: a.id})
}

// overtake cancels a task whose speculative twin has succeeded.
func (s *Scheduler) overtake(a *attempt) {
	a.overtaken = true
	a.executor.stalled++
	a.setActive(false)
	s.cancel(a)
}
