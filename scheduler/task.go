package scheduler

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/streamd/streamd/shuffle"
)

// Task is one attempt at one partition of a stage. It belongs to one goroutine.
type Task struct {
	ctx    context.Context
	worker *Worker
	stage  *Node
	launch *Launch
	result Result
}

// Context ends when the task's result is no longer wanted.
func (t *Task) Context() context.Context { return t.ctx }

// Stage returns the node that ends the task's stage.
func (t *Task) Stage() ID { return t.launch.Stage }

// Partition returns which partition of the stage the task computes.
func (t *Task) Partition() int { return t.launch.Partition }

// Keep tells the driver that this worker holds a partition of a persistent node.
func (t *Task) Keep(n *Node, partition int) {
	t.result.Kept = append(t.result.Kept, Part{n.ID, partition})
}

// Note tells the driver something about a partition that has been computed in
// full. The driver keeps one note for each, however often it is computed.
func (t *Task) Note(about Part, value []byte) {
	t.result.Notes = append(t.result.Notes, Note{about, value})
}

// PutShuffle stores the output of a map task.
func (t *Task) PutShuffle(out *shuffle.Output) {
	t.stage.outputs.Store(t.Partition(), out)
	t.result.Checksum = out.Checksum()
}

// GetShuffle returns each map task's block for a reduce partition, in the order
// of the map tasks.
func (t *Task) GetShuffle(mapSide *Node, partition int) ([]shuffle.Block, error) {
	at := slices.IndexFunc(t.launch.Shuffles, func(s Sources) bool { return s.Shuffle == mapSide.ID })
	if at < 0 {
		return nil, &Failure{Message: fmt.Sprintf("a partition that was kept is gone, and needs %s", mapSide), Retry: true, Shuffle: mapSide.ID}
	}
	byHolder := map[string][]int{}
	for m, holder := range t.launch.Shuffles[at].Workers {
		byHolder[holder] = append(byHolder[holder], m)
	}
	blocks := make([]shuffle.Block, mapSide.Partitions)
	group, ctx := errgroup.WithContext(t.ctx)
	for holder, maps := range byHolder {
		group.Go(func() error {
			fetched, err := t.worker.fetchFrom(ctx, holder, Fetch{mapSide.ID, maps, partition})
			if err != nil {
				return &Failure{Message: fmt.Sprintf("fetching %s from %s: %v", mapSide, holder, err), Retry: true, Shuffle: mapSide.ID, Holder: holder}
			}
			for i, m := range maps {
				blocks[m] = fetched[i]
			}
			return nil
		})
	}
	return blocks, group.Wait()
}

// run turns a panic into an error that says where it happened.
func (t *Task) run() (value []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic at %s: %v", panicSite(), cause)
		}
	}()
	return t.stage.Run(t)
}

func panicSite() string {
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	for {
		f, more := frames.Next()
		if !more || !strings.HasPrefix(f.Function, "runtime.") && !strings.HasPrefix(f.Function, "internal/") {
			return fmt.Sprintf("%s:%d", f.File, f.Line)
		}
	}
}
