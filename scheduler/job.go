package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/retry"
)

// Job is an action to run.
type Job struct {
	Action     *Node
	Partitions []int  // which to compute
	Lane       string // the lane of the journal in which the workers wait for the action's result
	// Background tasks take no slot. They are for work that mostly waits for the disk.
	Background bool
	// Speculate lets a straggler run on two workers at once, unless it touches a pinned node.
	Speculate bool
}

// Outcome is what a job gave.
type Outcome struct {
	Values [][]byte // for each of the job's partitions
	Notes  map[Part][]byte
	// Recomputed counts the partitions of map output and of pinned and cached nodes that were computed
	// again. Its keys are the workers that had held them before.
	Recomputed map[string]int
	Tasks      int // how many succeeded
	Runs       []Run
	Shuffled   int64 // the bytes that its map tasks wrote, before compression
}

type job struct {
	Job
	pipeline string // the name of the pipeline that the job belongs to, if any
	outcome  Outcome
	missing  map[int]int // partition to its place in Values
	stages   map[*Node]*progress
	queue    queue
	running  int
	copies   int    // replicas being made
	target   []byte // if its one task is to save a partition
	ended    bool
	err      error
	done     chan struct{}
}

func (j *job) complete() bool { return len(j.missing) == 0 && j.copies == 0 }

// Run computes an action, and whatever it needs that no worker holds. It may be
// called concurrently.
func (s *Scheduler) Run(ctx context.Context, spec Job) (Outcome, error) {
	return s.await(ctx, spec, func(j *job) { s.replan(j) })
}

func (s *Scheduler) await(ctx context.Context, spec Job, start func(*job)) (Outcome, error) {
	j := &job{
		Job:      spec,
		pipeline: retry.PipelineOf(ctx),
		missing:  make(map[int]int, len(spec.Partitions)),
		stages:   map[*Node]*progress{},
		done:     make(chan struct{}),
	}
	j.outcome = Outcome{Values: make([][]byte, len(spec.Partitions)), Notes: map[Part][]byte{}, Recomputed: map[string]int{}}
	for i, p := range spec.Partitions {
		if _, twice := j.missing[p]; twice || p < 0 || p >= spec.Action.Partitions {
			return j.outcome, fmt.Errorf("%s has %d partitions, and cannot compute %v", spec.Action, spec.Action.Partitions, spec.Partitions)
		}
		j.missing[p] = i
	}
	if len(j.missing) == 0 || ctx.Err() != nil {
		return j.outcome, context.Cause(ctx)
	}
	s.mu.Lock()
	s.jobs = append(s.jobs, j)
	start(j)
	s.mu.Unlock()

	defer context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.end(j, context.Cause(ctx))
	})()
	<-j.done
	return j.outcome, j.err
}

// end finishes a job, unless it has already ended. Other jobs that were waiting for its stages are
// planned again, and compute those stages themselves.
func (s *Scheduler) end(j *job, err error) {
	if j.ended {
		return
	}
	j.ended, j.err = true, err
	s.jobs = slices.DeleteFunc(s.jobs, func(other *job) bool { return other == j })
	j.queue.clear()
	for _, a := range s.running {
		if a.job == j && !a.cancelled {
			s.cancel(a)
		}
	}
	s.release(j)
	if len(s.jobs) > 0 {
		s.replan(s.needing(slices.Collect(maps.Keys(j.stages))...)...)
	}
}

// release wakes the caller of a job that has ended. In a local run it does so only after the job's
// last task has ended, since the tasks share the caller's variables.
func (s *Scheduler) release(j *job) {
	select {
	case <-j.done:
	default:
		if j.running == 0 || !s.Local() {
			close(j.done)
		}
	}
}

// Finish takes the result of a task.
func (s *Scheduler) Finish(r Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a, ok := s.running[r.Task]
	if !ok {
		return // its worker was given up
	}
	if r.WaitingFor != nil {
		a.waitingFor = *r.WaitingFor
		return
	}
	s.retire(a)
	j := a.job
	gone, err := s.learn(a, r)
	switch {
	case j.ended:
		s.release(j)
	case err != nil, a.overtaken:
	case a.chore != noChore:
		s.finishChore(a, r.Failure)
	case r.Failure == nil:
		err = s.succeed(a, r)
	case !a.cancelled:
		j.note(r)
		err = s.fail(a, r.Failure, gone)
	default:
		j.note(r)
	}
	if err != nil || j.complete() {
		s.end(j, err)
	}
	switch {
	case r.Failure != nil && r.Failure.Holder != "":
		s.replan(s.jobs...)
	case r.Failure != nil || j.ended || a.node.active == 0:
		s.replan(s.needing(a.node)...)
	case a.twin != nil:
		s.dispatch() // the workers that are avoided for their stragglers may have changed
	default:
		s.fill(a.executor)
	}
}

func (j *job) note(r Result) {
	for _, n := range r.Notes {
		j.outcome.Notes[n.About] = n.Value
	}
}

func (s *Scheduler) succeed(a *attempt, r Result) error {
	j, p := a.job, a.place()
	j.note(r)
	if a.twin != nil {
		s.overtake(a.twin)
	}
	p.failures, p.losses = 0, 0
	j.outcome.Tasks++
	j.outcome.Runs = append(j.outcome.Runs, Run{Part{a.node.ID, a.partition}, a.executor.Name, time.Since(a.began), r.Efforts})
	j.stages[a.node].done++
	j.stages[a.node].took += time.Since(a.began)
	if a.node == j.Action {
		j.outcome.Values[j.missing[a.partition]] = r.Value
		delete(j.missing, a.partition)
		return nil
	}
	if err := a.verify(r.Output); err != nil {
		return err
	}
	j.outcome.Shuffled += r.Output.Bytes
	a.hold(a.piece)
	return nil
}

// maxFailures is how many retryable failures of one task end its job.
const maxFailures = 12

// fail handles a task's failure. It returns the error that ends the job, or nil if the task is to be planned again. A failure does not count
// toward maxFailures if it told the driver something new: that a cached partition is gone (learnt), or that the task needs more map output.
func (s *Scheduler) fail(a *attempt, f *Failure, learnt bool) error {
	switch {
	case !f.Retry:
		return cmp.Or(f.Unwrap(), errors.New(f.Message))
	case f.Stale && learnt:
		return nil
	case f.Stale:
		for _, p := range a.pinned {
			p.node.forget(p.partition, a.executor.Name)
		}
	case f.Needs != nil:
		if table := s.graph.Find(f.Needs.Node); table != nil && a.node.demand(table, f.Needs.Partition) {
			return nil
		}
	case f.Holder != "":
		if mapSide := s.graph.Find(f.Shuffle); mapSide != nil {
			for m := range mapSide.Partitions {
				mapSide.forget(m, f.Holder)
			}
		}
	}
	p := a.place()
	p.failures++
	if p.failures >= maxFailures {
		return fmt.Errorf("%w (tried %d times)", f, p.failures)
	}
	return nil
}
