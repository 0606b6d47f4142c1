package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/streamd/streamd/internal/capture"
	"github.com/streamd/streamd/internal/memory"
	"github.com/streamd/streamd/internal/portable"
	"github.com/streamd/streamd/internal/retry"
	"github.com/streamd/streamd/shuffle"
)

// Links connects a worker to its process and to the others.
type Links struct {
	Name   string       // as in the driver's Executor
	Report func(Result) // to the driver
	// Fetch gives what the holder's Worker.Serve sends, until ctx ends.
	Fetch  func(ctx context.Context, holder string, f Fetch) (*shuffle.Receiver, error)
	Memory *memory.Budget
}

// Worker runs one driver's tasks, and feeds its journal to the job function.
type Worker struct {
	ctx   context.Context
	links Links
	graph *Graph
	local bool // it shares the driver's graph, and has no job function to wait for

	mu      sync.Mutex
	changed sync.Cond
	lanes   map[string]*lane
	ended   error // set once the job function has returned
	tasks   map[uint64]admitted
	workers []string // as the driver last listed them
}

type admitted struct {
	lane   *lane // nil if the task runs beside the job function
	after  int   // how many of the lane's entries came before the task
	cancel context.CancelFunc
}

// NewWorker returns a worker that lives until ctx ends.
func NewWorker(ctx context.Context, links Links) *Worker {
	w := &Worker{ctx: ctx, links: links, graph: &Graph{}, lanes: map[string]*lane{}, tasks: map[uint64]admitted{}}
	w.changed.L = &w.mu
	context.AfterFunc(ctx, func() { w.update(func() {}) })
	return w
}

// Graph is where the job function adds its nodes.
func (w *Worker) Graph() *Graph { return w.graph }

// Memory returns the budget of the worker's process.
func (w *Worker) Memory() *memory.Budget { return w.links.Memory }

func (w *Worker) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	w.changed.Broadcast()
}

// Deliver takes the driver's next message. It does not block.
func (w *Worker) Deliver(m Message) {
	w.update(func() {
		switch {
		case m.Entry != nil:
			l := w.lane(m.Entry.Lane)
			l.entries = append(l.entries, m.Entry.Value)
			l.received++
		case m.Launch != nil:
			if len(m.Launch.Workers) > 0 {
				w.workers = m.Launch.Workers
			}
			m.Launch.Workers = w.workers
			ctx, cancel := context.WithCancel(w.ctx)
			a := admitted{cancel: cancel}
			if !w.local && m.Launch.Chore != saveChore {
				a.lane = w.lane(m.Launch.Lane)
				a.after = a.lane.received
			}
			w.tasks[m.Launch.Task] = a
			go w.execute(ctx, m.Launch, a)
		default:
			if t, ok := w.tasks[m.Cancel]; ok {
				t.cancel()
			}
		}
	})
}

// End says that the job function has returned. Tasks that need more of it fail.
func (w *Worker) End(err error) { w.update(func() { w.ended = w.endedEarly(err) }) }

func (w *Worker) endedEarly(err error) error {
	return fmt.Errorf("the job ended early on worker %s: %w", w.links.Name, cmp.Or(err, errors.New(sameGraphAdvice)))
}

// Wait returns once no task is running.
func (w *Worker) Wait() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.tasks) > 0 {
		w.changed.Wait()
	}
}

// Busy reports whether any task is running.
func (w *Worker) Busy() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.tasks) > 0
}

// reach waits until the job function has built what the task needs.
func (w *Worker) reach(ctx context.Context, a admitted) error {
	if a.lane == nil {
		return ctx.Err()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for a.lane.awaited <= a.after && w.ended == nil && a.lane.ended == nil && ctx.Err() == nil {
		w.changed.Wait()
	}
	return cmp.Or(a.lane.ended, w.ended, ctx.Err())
}

const retryPause = 25 * time.Millisecond

func (w *Worker) execute(ctx context.Context, l *Launch, a admitted) {
	ctx = retry.Observe(retry.ForPipeline(ctx, l.Pipeline), func(server string) { w.links.Report(Result{Task: l.Task, WaitingFor: &server}) })
	t := &Task{execution: &execution{ctx: ctx, worker: w, launch: l, result: Result{Task: l.Task}}}
	if l.Attempt > 0 {
		select {
		case <-time.After(retryPause * time.Duration(l.Attempt*l.Attempt)):
		case <-ctx.Done():
		}
	}
	err := w.reach(ctx, a)
	if err == nil {
		t.stage, err = w.stageOf(l)
	}
	if err == nil {
		capture.NoteTask()
		err = t.run()
	}
	if err != nil {
		t.result.Failure = failureOf(err)
	}
	w.links.Report(t.result)
	a.cancel()
	w.update(func() { delete(w.tasks, l.Task) })
}

func (w *Worker) stageOf(l *Launch) (*Node, error) {
	switch n := w.graph.Find(l.Stage); {
	case n == nil && l.Chore != noChore:
		return nil, Stale(ErrNotHeld)
	case n == nil:
		return nil, fmt.Errorf("this worker's graph lacks %s: %s", l.Operator, sameGraphAdvice)
	case w.local || l.Chore != noChore:
		return n, nil
	default:
		return n, cmp.Or(compare(n, l.Fingerprint), compareCaptured(n, l.Captured))
	}
}

func failureOf(err error) *Failure {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f
	}
	var passing interface{ Retryable() bool }
	return &Failure{Message: err.Error(), Cause: &portable.Error{Err: err}, Retry: errors.As(err, &passing) && passing.Retryable()}
}

// Stale returns the error of a task that was planned around a cached or pinned partition which is gone. The driver plans the task again.
func Stale(cause error) error { return &Failure{Message: cause.Error(), Retry: true, Stale: true} }
