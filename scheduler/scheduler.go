package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"

	"github.com/streamd/streamd/internal/memory"
)

// Executor is the driver's handle on a worker.
type Executor struct {
	Name      string        // by which other workers fetch from it; never reused
	Hosts     []string      // the names and addresses of its machine
	Slots     int           // how many tasks it runs at once
	Allowance int64         // the bytes that each of its operators may hold; see Task.Allowance
	Send      func(Message) // must not block, nor call the Scheduler

	lost    bool
	busy    int
	dismiss func()  // set by Leave, once the worker has asked to stop
	told    *roster // the last roster that was sent to the worker
	stalled int     // how many of its tasks were overtaken and have not ended
}

// Scheduler is the driver's side: it decides what runs where. Every change is an
// event, handled under one lock: a job starts or is given up, a task finishes,
// a worker comes or goes, or time passes.
type Scheduler struct {
	graph  Graph
	local  *Worker // the only worker, if tasks run in this process
	memory *memory.Budget

	mu         sync.Mutex
	executors  []*Executor
	roster     *roster         // numbers the executors, or is nil until it is needed
	departures chan struct{}   // nil unless the job has called Departures
	idle       []chan struct{} // to close once no task runs
	jobs       []*job
	running    map[uint64]*attempt
	launched   uint64
	allowance  int64
	sharing    Sharing
	ticking    bool
	observer   func(name string, change WorkerChange) // or nil
	journal    []*Entry
}

// New returns a scheduler that waits for executors to be added.
func New() *Scheduler { return &Scheduler{running: map[uint64]*attempt{}, memory: memory.New(0)} }

// NewLocal returns a scheduler that runs tasks in this process, so many at once.
func NewLocal(slots int) *Scheduler {
	s := New()
	host, _ := os.Hostname() // only a preference depends on it
	s.local = NewWorker(context.Background(), Links{Name: "local", Report: s.Finish, Memory: s.memory})
	s.local.graph, s.local.local = &s.graph, true
	s.Add(&Executor{Name: "local", Hosts: []string{host}, Slots: slots, Allowance: s.memory.Allowance(slots), Send: s.local.Deliver})
	return s
}

// Memory returns the budget of the driver's process.
func (s *Scheduler) Memory() *memory.Budget { return s.memory }

// SetMemory replaces the budget of the driver's process. Call it before the first job.
func (s *Scheduler) SetMemory(b *memory.Budget) {
	s.memory = b
	if s.Local() {
		s.local.links.Memory, s.executors[0].Allowance = b, b.Allowance(s.executors[0].Slots)
	}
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

// Allowance returns the value that tasks get from [Task.Allowance]. Until a worker has joined, it
// assumes one with the driver's memory and cores.
func (s *Scheduler) Allowance() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return int(s.leastAllowance())
}

func (s *Scheduler) leastAllowance() int64 {
	switch {
	case s.allowance != 0:
		return s.allowance
	case len(s.executors) == 0:
		return s.memory.Allowance(runtime.GOMAXPROCS(0))
	}
	return slices.MinFunc(s.executors, func(a, b *Executor) int { return cmp.Compare(a.Allowance, b.Allowance) }).Allowance
}

// Busy reports whether any task is running.
func (s *Scheduler) Busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.running) > 0
}

// Add puts a worker to use.
func (s *Scheduler) Add(e *Executor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range s.journal {
		e.Send(Message{Entry: entry})
	}
	s.executors, s.roster = append(s.executors, e), nil
	s.tell(e, WorkerJoined)
	s.replan(s.jobs...)
}

// maxLosses is how many workers may die under a task before it is given up.
const maxLosses = 6

// Remove says that a worker is gone, with its tasks and all that it held.
func (s *Scheduler) Remove(e *Executor) { s.remove(e, WorkerLost) }

func (s *Scheduler) remove(e *Executor, change WorkerChange) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !e.lost { // a worker that has left is removed again when its connection closes
		s.tell(e, change)
	}
	e.lost, s.roster = true, nil
	s.executors = slices.DeleteFunc(s.executors, func(other *Executor) bool { return other == e })
	for _, j := range s.jobs {
		j.queue.clear() // so that nothing planned around e is launched as jobs end
	}
	var died []*attempt
	for _, a := range s.running {
		if a.executor == e {
			s.retire(a)
			died = append(died, a)
		} else if a.fetchesFrom(e) {
			s.cancel(a) // otherwise its fetch could hang on a frozen worker
		}
	}
	for _, a := range died {
		if p := a.place(); a.chore != noChore {
			s.finishChore(a, &Failure{Stale: true})
		} else if p.losses++; p.losses >= maxLosses {
			s.end(a.job, fmt.Errorf("%d workers died while running partition %d of %s", p.losses, a.partition, a.node))
		}
	}
	s.replan(s.jobs...)
}
