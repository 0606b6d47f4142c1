package rdd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/scheduler"
)

// WithCheckpoints says where checkpoints go: a folder that all workers share, or s3://bucket/prefix. A checkpoint
// serves only the run that wrote it, and is removed once that run no longer needs it.
func WithCheckpoints(location string) Option {
	return func(c *Context) { c.checkpoints.location = location }
}

// Checkpoint makes the driver write r to durable storage, in the background, after the first action that computes
// all of r. Once the write has finished, the next action to end cuts r's lineage. The rows come from the cache, so
// Checkpoint persists r as [MemoryThenDisk] unless it is persisted already.
func (r *RDD[T]) Checkpoint() *RDD[T] {
	if r.cache.Load() == nil {
		r.Persist(MemoryThenDisk)
	}
	if k := r.ctx.checkpoints; r.ctx.driver != nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		if !slices.Contains(k.wanted, r.node) && len(r.node.Dependencies()) > 0 {
			k.wanted = append(k.wanted, r.node)
		}
	}
	return r
}

// CheckpointWithin makes the driver choose persisted RDDs to checkpoint, so that recomputing an action's input after
// the loss of every worker would take no longer than target. A target of 0 turns this off.
func (c *Context) CheckpointWithin(target time.Duration) { c.checkpoints.target = target }

// AwaitCheckpoints waits for the checkpoints that are being written, and cuts the lineage
// behind them. Every process calls it.
func (c *Context) AwaitCheckpoints(ctx context.Context) error {
	return c.awaitCheckpoints(ctx, func(*scheduler.Node) bool { return true })
}

func (c *Context) finishCheckpoint(n *scheduler.Node) {
	// A failure to write has been logged, and leaves the lineage as it was.
	_ = c.awaitCheckpoints(context.Background(), func(saving *scheduler.Node) bool { return saving == n })
}

func (c *Context) awaitCheckpoints(ctx context.Context, wanted func(*scheduler.Node) bool) error {
	if c.lane.name != "" {
		return errors.New("checkpoints cannot be awaited inside rdd.Concurrently")
	}
	news, err := Outside(c, func() (news checkpointNews, err error) {
		for _, s := range c.checkpoints.saves {
			if !wanted(s.node) {
				continue
			}
			select {
			case <-s.done:
				err = errors.Join(err, s.err)
			case <-ctx.Done():
				return news, context.Cause(ctx)
			}
		}
		return checkpointNews{Ended: c.checkpoints.harvest()}, err
	})
	news.apply(c)
	return err
}

// checkpoints is the driver's record of wanted, running and stored checkpoints. Lineage is cut only from the job's
// first goroutine, between actions, so that every process cuts it at the same point.
type checkpoints struct {
	location string
	target   time.Duration
	saves    []*save

	mu     sync.Mutex
	wanted []*scheduler.Node
	stored map[checkpoint]bool
}

type save struct {
	checkpoint
	node   *scheduler.Node
	cancel context.CancelFunc
	done   chan struct{}
	saved  bool
	err    error
}

// checkpointNews lists the checkpoints that have started and ended. It is sent to every process with an action's result.
type checkpointNews struct {
	Started []scheduler.ID
	Ended   []endedSave
}

type endedSave struct {
	Node scheduler.ID
	In   *checkpoint // nil if it failed
}

// checkpointed is a cache of any type of row.
type checkpointed interface {
	startSaving()
	endSaving(*checkpoint)
}

func (news checkpointNews) apply(c *Context) {
	with := func(id scheduler.ID, f func(checkpointed)) {
		if n := c.graph.Find(id); n != nil && n.Cache() != nil {
			f(n.Cache().(checkpointed))
		}
	}
	for _, e := range news.Ended {
		with(e.Node, func(cache checkpointed) { cache.endSaving(e.In) })
	}
	for _, id := range news.Started {
		with(id, checkpointed.startSaving)
	}
}

// advance runs after an action. It collects the saves that have ended, and starts the saves that are now due.
func (k *checkpoints) advance(s *scheduler.Scheduler, action *scheduler.Node) (news checkpointNews, err error) {
	covered := map[*scheduler.Node]bool{}
	for _, save := range k.saves {
		covered[save.node] = true
	}
	news.Ended = k.harvest()
	var due []*scheduler.Node
	k.mu.Lock()
	k.wanted = slices.DeleteFunc(k.wanted, func(n *scheduler.Node) bool {
		if !covered[n] && wholeInCache(s, n) {
			covered[n], due = true, append(due, n)
		}
		return n.Cache() == nil || len(n.Dependencies()) == 0
	})
	k.mu.Unlock()
	if k.target > 0 {
		due = append(due, choose(s, action, covered, k.target*time.Duration(s.Slots()))...)
	}
	if len(due) > 0 && k.location == "" {
		return news, fmt.Errorf("there is nowhere to checkpoint %s: give the context rdd.WithCheckpoints", due[0])
	}
	for _, n := range due {
		k.start(s, n)
		news.Started = append(news.Started, n.ID)
	}
	return news, nil
}

func wholeInCache(s *scheduler.Scheduler, n *scheduler.Node) bool {
	return n.Cache() != nil && len(n.Dependencies()) > 0 && s.Cost(n).Held == n.Partitions
}

func (k *checkpoints) start(s *scheduler.Scheduler, n *scheduler.Node) {
	ctx, cancel := context.WithCancel(context.Background())
	in := checkpoint{k.location, "rdd-" + rand.Text(), n.Partitions}
	save := &save{checkpoint: in, node: n, cancel: cancel, done: make(chan struct{})}
	k.saves = append(k.saves, save)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.stored == nil {
		k.stored = map[checkpoint]bool{}
	}
	k.stored[in] = true
	// If the removal fails here, close tries it again and logs the error.
	runtime.AddCleanup(n, func(in checkpoint) { go func() { _ = k.remove(in) }() }, in)
	go func() {
		defer close(save.done)
		defer cancel()
		err := s.Save(ctx, n, codec.Must[checkpoint]().Encode(in))
		if err == nil {
			err = in.verify(ctx)
		}
		save.saved = err == nil
		if err != nil && !errors.Is(err, scheduler.ErrNotHeld) && ctx.Err() == nil {
			save.err = fmt.Errorf("checkpointing %s: %w", n, err)
			slog.Warn("a checkpoint failed, so its lineage is kept", "error", save.err)
		}
	}()
}

func (k *checkpoints) harvest() (ended []endedSave) {
	k.saves = slices.DeleteFunc(k.saves, func(s *save) bool {
		select {
		case <-s.done:
		default:
			return false
		}
		ended = append(ended, endedSave{Node: s.node.ID})
		if s.saved {
			ended[len(ended)-1].In = new(s.checkpoint)
		}
		return true
	})
	return ended
}

func (k *checkpoints) remove(in checkpoint) error {
	k.mu.Lock()
	stored := k.stored[in]
	k.mu.Unlock()
	if !stored {
		return nil
	}
	store, err := storage.Open(in.Location)
	for p := 0; p < in.Partitions && err == nil; p++ {
		err = store.Remove(context.Background(), in.file(p))
	}
	if err == nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.stored, in)
	}
	return err
}

func (k *checkpoints) close() {
	for _, s := range k.saves {
		s.cancel()
		<-s.done
	}
	k.mu.Lock()
	stored := slices.Collect(maps.Keys(k.stored))
	k.mu.Unlock()
	for _, in := range stored {
		if err := k.remove(in); err != nil {
			slog.Warn("a checkpoint could not be removed", "error", err)
		}
	}
}
