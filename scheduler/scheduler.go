package scheduler

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
)

// Executor is the driver's handle on a worker.
type Executor struct {
	Name  string        // by which other workers fetch from it; never reused
	Slots int           // how many tasks it runs at once
	Send  func(Message) // must not block, nor call the Scheduler

	lost  bool
	busy  int
	queue []*attempt // tasks that must run here
}

// Scheduler is the driver's side: it decides what runs where. Every change is an
// event, handled under one lock: a job starts or is given up, a task finishes,
// or a worker comes or goes.
type Scheduler struct {
	graph Graph

	mu        sync.Mutex
	executors []*Executor
	jobs      []*job
	queue     []*attempt // tasks that may run anywhere
	running   map[uint64]*attempt
	launched  uint64
	local     *Worker // the only worker, if tasks run in this process
	journal   [][]byte
}

// New returns a scheduler that waits for executors to be added.
func New() *Scheduler { return &Scheduler{running: map[uint64]*attempt{}} }

// NewLocal returns a scheduler that runs tasks in this process, so many at once.
func NewLocal(slots int) *Scheduler {
	s := New()
	e := &Executor{Name: "local", Slots: slots}
	s.local = NewWorker(context.Background(), Links{Name: e.Name, Report: s.Finish})
	s.local.graph, s.local.awaited = &s.graph, math.MaxInt
	e.Send = s.local.Deliver
	s.Add(e)
	return s
}

// Graph is where the job function adds its nodes.
func (s *Scheduler) Graph() *Graph { return &s.graph }

// Local reports whether tasks run in this process, so that nobody reads the journal.
func (s *Scheduler) Local() bool { return s.local != nil }

// Slots returns how many tasks can run at once.
func (s *Scheduler) Slots() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	slots := 0
	for _, e := range s.executors {
		slots += e.Slots
	}
	return slots
}

// Publish appends an entry to the journal, which every worker gets, late ones too.
func (s *Scheduler) Publish(entry []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Local() {
		return
	}
	s.journal = append(s.journal, entry)
	for _, e := range s.executors {
		e.Send(Message{Entry: &entry})
	}
}

// Published returns the length of the journal.
func (s *Scheduler) Published() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.journal)
}

// Abridge replaces all but the first keep entries, for the workers yet to come,
// with fewer that lead to the same graph.
func (s *Scheduler) Abridge(keep int, entries [][]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.journal = slices.Concat(s.journal[:keep], entries)
}

// Add puts a worker to use.
func (s *Scheduler) Add(e *Executor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range s.journal {
		e.Send(Message{Entry: &entry})
	}
	s.executors = append(s.executors, e)
	s.replan()
}

// A task is given up after this many failures that might pass, or lost workers.
const (
	maxFailures = 12
	maxLosses   = 6
)

// Remove says that a worker is gone, with its tasks and all that it held.
func (s *Scheduler) Remove(e *Executor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e.lost = true
	unqueue(&e.queue)
	s.executors = slices.DeleteFunc(s.executors, func(other *Executor) bool { return other == e })
	for _, a := range s.running {
		if a.executor != e {
			if a.fetchesFrom(e) {
				s.cancel(a) // or it would wait for a worker that is frozen
			}
			continue
		}
		s.retire(a)
		p := a.place()
		if p.losses++; p.losses >= maxLosses {
			s.end(a.job, fmt.Errorf("%d workers died while running partition %d of %s", p.losses, a.partition, a.stage))
		}
	}
	s.replan()
}

// Job is an action to run.
type Job struct {
	Action     *Node
	Partitions []int // which to compute
	// Background tasks take no slot. They are for work that mostly waits for the disk.
	Background bool
}

// Outcome is what a job gave.
type Outcome struct {
	Values [][]byte // for each of the job's partitions
	Notes  map[Part][]byte
	// Recomputed counts the partitions of map output and of persistent nodes that were
	// computed again, by the worker that had held them.
	Recomputed map[string]int
}

type job struct {
	Job
	outcome Outcome
	missing map[int]int // partition to its place in Values
	err     error
	done    chan struct{}
}

// Run computes an action, and whatever it needs that no worker holds. It may be
// called concurrently; earlier jobs go first.
func (s *Scheduler) Run(ctx context.Context, spec Job) (Outcome, error) {
	j := &job{Job: spec, missing: map[int]int{}, done: make(chan struct{})}
	j.outcome = Outcome{Values: make([][]byte, len(spec.Partitions)), Notes: map[Part][]byte{}, Recomputed: map[string]int{}}
	for i, p := range spec.Partitions {
		j.missing[p] = i
	}
	if len(j.missing) == 0 || ctx.Err() != nil {
		return j.outcome, context.Cause(ctx)
	}
	s.mu.Lock()
	s.jobs = append(s.jobs, j)
	s.replan()
	s.mu.Unlock()

	defer context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.end(j, context.Cause(ctx))
		s.replan()
	})()
	<-j.done
	return j.outcome, j.err
}

// end finishes a job, unless it has already ended.
func (s *Scheduler) end(j *job, err error) {
	at := slices.Index(s.jobs, j)
	if at < 0 {
		return
	}
	s.jobs, j.err = slices.Delete(s.jobs, at, at+1), err
	for _, a := range s.running {
		if a.job == j {
			s.cancel(a)
		}
	}
	s.release(j)
}

// release lets an ended job's caller go on. Tasks in this process share its
// variables, so it waits for the last of them.
func (s *Scheduler) release(j *job) {
	for _, a := range s.running {
		if a.job == j && s.Local() {
			return
		}
	}
	select {
	case <-j.done:
	default:
		close(j.done)
	}
}

func (s *Scheduler) cancel(a *attempt) {
	a.cancelled = true
	a.executor.Send(Message{Cancel: a.id})
}

// Finish takes the result of a task.
func (s *Scheduler) Finish(r Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a, ok := s.running[r.Task]
	if !ok {
		return // its worker was given up
	}
	s.retire(a)
	if !slices.Contains(s.jobs, a.job) {
		s.release(a.job)
		s.replan()
		return
	}
	a.recordKept(r.Kept)
	for _, n := range r.Notes {
		a.job.outcome.Notes[n.About] = n.Value
	}
	var err error
	if r.Failure == nil {
		err = a.succeed(r)
	} else if !a.cancelled {
		err = a.fail(r.Failure)
	}
	if err != nil || len(a.job.missing) == 0 {
		s.end(a.job, err)
	} else if r.Failure == nil && s.stageIsBusy(a.stage) {
		s.dispatch()
		return
	}
	s.replan()
}

func (s *Scheduler) stageIsBusy(stage *Node) bool {
	return slices.ContainsFunc(stage.places, func(p place) bool { return p.state != idle })
}

func (a *attempt) succeed(r Result) error {
	p := a.place()
	p.failures, p.losses = 0, 0
	if a.stage == a.job.Action {
		a.job.outcome.Values[a.job.missing[a.partition]] = r.Value
		delete(a.job.missing, a.partition)
		return nil
	}
	if p.last != "" && p.checksum != r.Checksum {
		return fmt.Errorf("partition %d of %s came out differently when it was recomputed: "+
			"its functions must give the same rows in the same order, and not read variables that change", a.partition, a.stage)
	}
	p.checksum = r.Checksum
	a.hold(p)
	return nil
}

func (a *attempt) fail(f *Failure) error {
	p := a.place()
	if p.failures++; !f.Retry {
		return errors.New(f.Message)
	} else if p.failures >= maxFailures {
		return fmt.Errorf("%w (tried %d times)", f, p.failures)
	}
	switch {
	case f.Holder != "":
		a.forgetOutput(f.Shuffle, f.Holder)
	case f.Shuffle != ID{}:
		a.forgetKept()
	}
	return nil
}
