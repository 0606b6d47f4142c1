package scheduler

import (
	"slices"
	"time"
)

// Run is one task that succeeded.
type Run struct {
	Part
	Worker  string
	Took    time.Duration
	Efforts []Effort
}

// Status is what a scheduler is doing.
type Status struct {
	Workers []WorkerStatus
	// Tasks counts the tasks of the stages that the running jobs have begun, and Done counts those that have finished.
	Done, Tasks int
	// WaitingFor describes a server that does not answer a running task, if there is one.
	WaitingFor string
}

// WorkerStatus is what one worker is doing.
type WorkerStatus struct {
	Name        string
	Slots, Busy int
	Leaving     bool
}

// Status may be called from anywhere.
func (s *Scheduler) Status() (status Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.executors {
		status.Workers = append(status.Workers, WorkerStatus{e.Name, e.Slots, e.busy, e.dismiss != nil})
	}
	for _, j := range s.jobs {
		for stage, p := range j.stages {
			status.Done, status.Tasks = status.Done+p.done, status.Tasks+max(p.done, stage.Partitions)
		}
	}
	for _, a := range s.running {
		status.WaitingFor = max(status.WaitingFor, a.waitingFor)
	}
	return status
}

// WorkerChange is a worker's coming or going.
type WorkerChange uint8

// The changes.
const (
	WorkerJoined WorkerChange = iota
	WorkerLeft                // after it was dismissed
	WorkerLost
)

// ObserveWorkers calls f for each later change of the workers. A nil f stops the calls. The function must not block, nor call the Scheduler.
func (s *Scheduler) ObserveWorkers(f func(name string, change WorkerChange)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observer = f
}

func (s *Scheduler) tell(e *Executor, change WorkerChange) {
	if s.observer != nil {
		s.observer(e.Name, change)
	}
}

// Leave says that a worker has asked to stop. The scheduler removes the worker and then calls dismiss. It does so at once,
// unless the job has called Departures, in which case it waits for the job to call Dismiss.
func (s *Scheduler) Leave(e *Executor, dismiss func()) {
	s.mu.Lock()
	e.dismiss = dismiss
	departures := s.departures
	s.mu.Unlock()
	if departures == nil {
		s.Dismiss(s.Leaving())
		return
	}
	select {
	case departures <- struct{}{}:
	default:
	}
}

// Departures returns a channel that signals when a worker asks to stop. The job must then save what it
// needs from the workers that Leaving returns, and pass them to Dismiss.
func (s *Scheduler) Departures() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.departures == nil {
		s.departures = make(chan struct{}, 1)
	}
	return s.departures
}

// Leaving returns the workers that would like to stop.
func (s *Scheduler) Leaving() []*Executor {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.executors), func(e *Executor) bool { return e.dismiss == nil })
}

// Dismiss lets workers that are Leaving go.
func (s *Scheduler) Dismiss(leaving []*Executor) {
	for _, e := range leaving {
		s.remove(e, WorkerLeft)
		e.dismiss()
	}
}
