package scheduler

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/streamd/streamd/shuffle"
)

// Fetch asks for the blocks that some map tasks wrote for one reduce partition.
type Fetch struct {
	Shuffle   ID
	Maps      []int
	Partition int
}

// Links connects a worker to the others.
type Links struct {
	Name   string       // as in the driver's Executor
	Report func(Result) // to the driver
	Fetch  func(ctx context.Context, holder string, f Fetch) ([]shuffle.Block, error)
}

// Worker runs one driver's tasks, and feeds its journal to the job function.
type Worker struct {
	ctx   context.Context
	links Links
	graph *Graph

	mu       sync.Mutex
	changed  sync.Cond
	entries  [][]byte // received, and not yet taken by the job function
	received int
	awaited  int   // how many entries the job function has asked for
	ended    error // set once the job function has returned
	tasks    map[uint64]admitted
}

type admitted struct {
	after  int // how many entries came before the task
	cancel context.CancelFunc
}

// NewWorker returns a worker that lives until ctx ends.
func NewWorker(ctx context.Context, links Links) *Worker {
	w := &Worker{ctx: ctx, links: links, graph: &Graph{}, tasks: map[uint64]admitted{}}
	w.changed.L = &w.mu
	context.AfterFunc(ctx, func() { w.update(func() {}) })
	return w
}

// Graph is where the job function adds its nodes.
func (w *Worker) Graph() *Graph { return w.graph }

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
			w.entries = append(w.entries, *m.Entry)
			w.received++
		case m.Launch != nil:
			ctx, cancel := context.WithCancel(w.ctx)
			w.tasks[m.Launch.Task] = admitted{w.received, cancel}
			go w.execute(ctx, m.Launch, w.received)
		default:
			if t, ok := w.tasks[m.Cancel]; ok {
				t.cancel()
			}
		}
	})
}

// Next returns the next entry of the journal. Tasks that were launched before
// that entry run only once the job function is here, having built their nodes.
// With drain set it also waits for them to end, so that the job function never
// runs beside them.
func (w *Worker) Next(drain bool) ([]byte, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.awaited++
	w.changed.Broadcast()
	for len(w.entries) == 0 || drain && w.hasTaskBefore(w.awaited) {
		if err := w.ctx.Err(); err != nil {
			return nil, err
		}
		w.changed.Wait()
	}
	entry := w.entries[0]
	w.entries[0], w.entries = nil, w.entries[1:]
	return entry, nil
}

func (w *Worker) hasTaskBefore(entry int) bool {
	for _, t := range w.tasks {
		if t.after < entry {
			return true
		}
	}
	return false
}

// End says that the job function has returned. Tasks that need more of it fail.
func (w *Worker) End(err error) {
	if err == nil {
		err = errors.New(sameGraphAdvice)
	}
	w.update(func() { w.ended = fmt.Errorf("the job ended early on worker %s: %w", w.links.Name, err) })
}

// Wait returns once no task is running.
func (w *Worker) Wait() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.tasks) > 0 {
		w.changed.Wait()
	}
}

// reach waits until the job function has built what follows from so many entries.
func (w *Worker) reach(ctx context.Context, entries int) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.awaited <= entries && w.ended == nil && ctx.Err() == nil {
		w.changed.Wait()
	}
	return errors.Join(w.ended, ctx.Err())
}

const retryPause = 25 * time.Millisecond

func (w *Worker) execute(ctx context.Context, l *Launch, after int) {
	t := &Task{ctx: ctx, worker: w, launch: l, result: Result{Task: l.Task}}
	if l.Attempt > 0 {
		select {
		case <-time.After(retryPause * time.Duration(l.Attempt*l.Attempt)):
		case <-ctx.Done():
		}
	}
	err := w.reach(ctx, after)
	if err == nil {
		t.stage, err = w.stageOf(l)
	}
	if err == nil {
		t.result.Value, err = t.run()
	}
	if err != nil {
		t.result.Failure = failureOf(err)
	}
	w.links.Report(t.result)
	w.update(func() {
		w.tasks[l.Task].cancel()
		delete(w.tasks, l.Task)
	})
}

func (w *Worker) stageOf(l *Launch) (*Node, error) {
	n := w.graph.find(l.Stage)
	if n == nil {
		return nil, fmt.Errorf("this worker's graph lacks %s: %s", l.Operator, sameGraphAdvice)
	}
	return n, compare(n, l.Fingerprint)
}

func failureOf(err error) *Failure {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f
	}
	var passing interface{ Retryable() bool }
	return &Failure{Message: err.Error(), Retry: errors.As(err, &passing) && passing.Retryable()}
}

// Blocks answers a fetch from the map output that this worker holds.
func (w *Worker) Blocks(f Fetch) ([]shuffle.Block, error) {
	n := w.graph.find(f.Shuffle)
	if n == nil {
		return nil, fmt.Errorf("shuffle %s is unknown", f.Shuffle)
	}
	blocks := make([]shuffle.Block, len(f.Maps))
	for i, m := range f.Maps {
		out, ok := n.output(m)
		if !ok || f.Partition < 0 || f.Partition >= out.Partitions() {
			return nil, fmt.Errorf("the output of map task %d is missing", m)
		}
		blocks[i] = out.Block(f.Partition)
	}
	return blocks, nil
}

func (w *Worker) fetchFrom(ctx context.Context, holder string, f Fetch) ([]shuffle.Block, error) {
	if holder == w.links.Name {
		return w.Blocks(f)
	}
	return w.links.Fetch(ctx, holder, f)
}
