package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/streamd/streamd/internal/memory"
	"github.com/streamd/streamd/shuffle"
)

// Task is one attempt at one partition of a stage, as one of its operators sees it. It
// belongs to one goroutine.
type Task struct {
	*execution
	computing Part
	tallies   []tally
}

// execution is what the operators of a task share.
type execution struct {
	ctx     context.Context
	worker  *Worker
	stage   *Node
	launch  *Launch
	result  Result
	began   time.Time
	doomed  error         // an error that fails the task even if its operators ignore it
	charged time.Duration // the time already attributed to cached partitions that the task computed
	stopwatch
}

// Context ends when the task's result is no longer wanted.
func (t *Task) Context() context.Context { return t.ctx }

// Stage returns the node that ends the task's stage.
func (t *Task) Stage() ID { return t.launch.Stage }

// Partition returns which partition of the stage the task computes.
func (t *Task) Partition() int { return t.launch.Partition }

// IsRepeat reports whether the driver has started a task for this partition of the stage before, whatever became of it.
func (t *Task) IsRepeat() bool { return t.launch.Repeat }

// Memory returns the budget of the task's process.
func (t *Task) Memory() *memory.Budget { return t.worker.links.Memory }

// Allowance returns how many bytes an operator may hold before it spills. The smallest worker at the time of the driver's first task sets
// it. It never changes after that, so a recomputed partition spills at the same points and keeps its order.
func (t *Task) Allowance() int { return int(t.launch.Allowance) }

// Compute calls f with the task as it computes one partition of a node.
func (t *Task) Compute(n *Node, partition int, f func(*Task) error) error {
	within := &Task{execution: t.execution, computing: Part{n.ID, partition}}
	err := cmp.Or(f(within), t.doomed)
	if err == nil {
		within.tell()
	}
	return err
}

// Given returns the data that Node.Give returned on the driver, for the partition that is being computed.
func (t *Task) Given() ([]byte, error) {
	for _, note := range t.launch.Given {
		if note.About == t.computing {
			return note.Value, nil
		}
	}
	return nil, Stale(fmt.Errorf("a cached or pinned partition is gone, and recomputing it needs partition %d of %s",
		t.computing.Partition, t.computing.Node))
}

// Tally is a value that an operator builds up while it computes a partition.
type Tally interface{ Encode() []byte }

type tally struct {
	node *Node
	Tally
}

// Tally returns the operator's tally for node n, and calls start to make one if there is none. Once the
// partition has been computed in full, the tally is sent to n.Hear on the driver.
func (t *Task) Tally(n *Node, start func() Tally) Tally {
	for _, known := range t.tallies {
		if known.node == n {
			return known.Tally
		}
	}
	t.tallies = append(t.tallies, tally{n, start()})
	return t.tallies[len(t.tallies)-1].Tally
}

func (t *Task) tell() {
	for _, tally := range t.tallies {
		t.result.Told = append(t.result.Told, Told{tally.node.ID, Note{t.computing, tally.Encode()}})
	}
}

// Keep tells the driver about a partition of a pinned or cached node.
func (t *Task) Keep(k Kept) { t.result.Kept = append(t.result.Kept, k) }

// Miss tells the driver that this worker lacks a partition of a cached node.
func (t *Task) Miss(p Part) {
	t.result.Missed = append(t.result.Missed, Holding{p, t.worker.links.Name})
}

// Time starts a timer, and returns the function that stops it. The result leaves out the time of timers nested within this one.
func (t *Task) Time() func() time.Duration {
	began, charged := time.Now(), t.charged
	return func() time.Duration {
		took := time.Since(began) - (t.charged - charged)
		t.charged += took
		return took
	}
}

// Note tells the driver something about a partition that has been computed in
// full. The driver keeps one note for each, however often it is computed.
func (t *Task) Note(about Part, value []byte) {
	t.result.Notes = append(t.result.Notes, Note{about, value})
}

// PutShuffle stores the output that write gives for a map task.
func (t *Task) PutShuffle(partitions int, write func(*shuffle.Output) error) error {
	out := shuffle.NewOutput(partitions, t.Memory().Output(), &t.Memory().Scratch)
	err := write(out)
	if err == nil {
		err = out.Seal()
	}
	if err != nil {
		out.Free()
		return err
	}
	t.stage.outputs.Store(t.Partition(), out)
	t.result.Output = Summary{out.Checksum(), out.Bytes(), time.Since(t.began) - t.charged}
	return nil
}

// Refusal is a panic that ends a task with an error which already names the user's line.
type Refusal struct{ Err error }

// InTask reports whether the calling goroutine runs a task.
func InTask() bool {
	run := reflect.ValueOf((*Task).run).Pointer()
	var callers [64]uintptr
	for skip, n := 0, len(callers); n == len(callers); skip += n {
		n = runtime.Callers(skip, callers[:])
		if slices.ContainsFunc(callers[:n], func(pc uintptr) bool { return runtime.FuncForPC(pc).Entry() == run }) {
			return true
		}
	}
	return false
}

// run turns a panic into an error that says where it happened.
func (t *Task) run() (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = Panicked(cause)
			if refusal, ok := cause.(Refusal); ok {
				err = refusal.Err
			}
		}
	}()
	cache := t.stage.Cache()
	defer t.timed()()
	switch {
	case t.launch.Chore == noChore:
		return t.Compute(t.stage, t.Partition(), func(t *Task) (err error) {
			t.result.Value, err = t.stage.Run(t)
			return err
		})
	case cache == nil:
		return Stale(ErrNotHeld)
	case t.launch.Chore == saveChore:
		return cache.Save(t, t.launch.Target)
	}
	if frames := t.FetchCached(t.stage, t.Partition()); frames != nil {
		return cache.Import(t, frames)
	}
	return nil
}

// Panicked describes a panic with the first file and line outside Go's own library,
// which panics on behalf of its caller. The function that recovered must call it.
func Panicked(cause any) error {
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	for {
		if f, more := frames.Next(); !more || !inLibrary(f) {
			err, isError := cause.(error)
			if !isError {
				err = fmt.Errorf("%v", cause)
			}
			return fmt.Errorf("panic at %s:%d: %w", f.File, f.Line, err)
		}
	}
}

// inLibrary reports whether a frame is in Go's standard library, whose source lies under one folder. With
// -trimpath that folder is unknown, so it looks for a path whose first element has no dot.
func inLibrary(f runtime.Frame) bool {
	pc := reflect.ValueOf(strings.Repeat).Pointer()
	known, _ := runtime.FuncForPC(pc).FileLine(pc)
	if root := strings.TrimSuffix(known, "strings/strings.go"); root != "" {
		return strings.HasPrefix(f.File, root)
	}
	module, _, _ := strings.Cut(f.File, "/")
	return !strings.Contains(module, ".") && !strings.HasPrefix(f.Function, "main.")
}
