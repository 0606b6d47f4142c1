package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
)

// entry is the record that is stored of a pipeline.
type entry struct {
	Definition
	Desired State `json:"desired"` // Running, Paused, Draining or Drained
	// Next is the definition that takes over once its rebuild has caught up.
	Next *Definition `json:"next,omitempty"`
}

// pipeline starts, stops and restarts one pipeline, so that it stays in the state that its stored entry asks for.
type pipeline struct {
	service *Service
	name    string
	monitor *Monitor

	changing sync.Mutex // held for the whole of a request that changes it
	gone     bool
	// halt stops the pipeline's run, if there is one, and waits for it. It abandons a batch that does not finish within the given time.
	halt func(time.Duration)

	saving  sync.Mutex // guards record, which both requests and the run edit
	record  entry
	version int
}

func (s *Service) newPipeline(name string, version int) *pipeline {
	monitor := NewMonitor(name, true)
	monitor.status.Submitted = true
	return &pipeline{service: s, name: name, monitor: monitor, version: version, halt: func(time.Duration) {}}
}

func (p *pipeline) file() string { return fmt.Sprintf("pipelines/%s@%09d", p.name, p.version) }

func (p *pipeline) desired() State {
	p.saving.Lock()
	defer p.saving.Unlock()
	return p.record.Desired
}

func (p *pipeline) save(ctx context.Context, r entry) error {
	return p.edit(ctx, func(old *entry) error {
		*old = r
		return nil
	})
}

func (p *pipeline) edit(ctx context.Context, change func(*entry) error) error {
	p.saving.Lock()
	defer p.saving.Unlock()
	r := p.record
	if err := change(&r); err != nil || r == p.record {
		return err
	}
	p.version++
	if err := storage.PutJSON(ctx, p.service.store, p.file(), r); err != nil {
		return err
	}
	p.record = r
	_ = p.removeVersions(ctx, p.file()) // older versions are ignored, and the next change tries again
	return nil
}

// removeVersions removes the pipeline's stored versions, except the file but. It removes the oldest
// first, so that after a failure no older version becomes the latest.
func (p *pipeline) removeVersions(ctx context.Context, but string) error {
	files, err := p.service.store.List(ctx, "pipelines")
	for i := 0; i < len(files) && err == nil; i++ {
		if file := "pipelines/" + files[i]; strings.HasPrefix(files[i], p.name+"@") && file != but {
			err = p.service.store.Remove(ctx, file)
		}
	}
	return err
}

const (
	firstPause, longestPause = time.Second, time.Minute
	// patience is how long a pipeline has to stop cleanly. It is then ended, as in a crash.
	patience = 20 * time.Second
	// promptly is how long a batch has to finish when its pipeline is paused or deleted.
	promptly = time.Second
)

// stoppable sets up the options so that a run can be stopped, and returns the run's context and a stop function. That function
// gives the current batch forBatch to finish, and returns when wait does. Call it at most once.
func stoppable(o *engine.Options) (_ context.Context, stop func(forBatch time.Duration, wait func())) {
	ctx, cancel := context.WithCancel(context.Background())
	givenUp, giveUp := context.WithCancel(ctx)
	stopping := make(chan struct{})
	o.Stop, o.GiveUp = stopping, givenUp
	return ctx, func(forBatch time.Duration, wait func()) {
		defer cancel()
		defer time.AfterFunc(patience, cancel).Stop()
		defer time.AfterFunc(forBatch, giveUp).Stop()
		close(stopping)
		wait()
	}
}

func (p *pipeline) start() {
	r := p.record
	w, err := p.service.work(p.name, r.Definition)
	p.monitor.update(func(s *Status) { s.Checkpoint = w.Checkpoint })
	p.monitor.Define(r.Definition)
	p.keepEvents(w)
	p.halt = func(time.Duration) {}
	if err != nil || r.Desired == Paused || r.Desired == Drained {
		p.monitor.Set(r.Desired, cmp.Or(err, p.recall(w)))
		return
	}
	ctx, stop := stoppable(&w.Options)
	done := make(chan struct{})
	haltRebuild := func() {}
	if r.Next != nil {
		haltRebuild = p.prepare(r.Next)
	}
	var once sync.Once
	p.halt = func(forBatch time.Duration) {
		once.Do(func() {
			stop(forBatch, func() {
				haltRebuild()
				<-done
			})
		})
	}
	state := Starting
	if r.Desired == Draining {
		w.Options.Until, state = engine.Drained, Draining
	}
	p.monitor.Set(state, nil)
	go func() {
		defer close(done)
		p.supervise(ctx, w, state)
	}()
}

// keepEvents has the events stored even if the pipeline never gets as far as its checkpoint folder.
func (p *pipeline) keepEvents(w Work) {
	if store, err := storage.Open(w.Checkpoint); err == nil { // the run reports a folder that cannot be opened
		p.monitor.events.keepIn(store, w.Options.Log)
	}
}

// recall shows how far a pipeline that does not run has come.
func (p *pipeline) recall(w Work) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	store, err := storage.Open(w.Checkpoint)
	if err != nil {
		return err
	}
	return p.monitor.Recall(ctx, store)
}

// supervise starts the pipeline again after each failure, with a growing pause.
func (p *pipeline) supervise(ctx context.Context, w Work, state State) {
	// AcceptChanges and Rebuild apply only to the edit that they came with, so they are cleared once that edit has taken effect.
	w.Options.OnPlan = func(engine.Standing) {
		if w.Options.AcceptChanges || w.Options.Rebuild != engine.NoRebuild {
			w.Options.AcceptChanges, w.Options.Rebuild = false, engine.NoRebuild
			p.amend(ctx, w, func(r *entry) { r.AcceptChanges, r.Rebuild = false, false })
		}
	}
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		began := time.Now()
		err := p.run(ctx, w)
		if time.Since(began) > longestPause {
			pause = firstPause
		}
		select {
		case <-w.Options.Stop:
			p.monitor.Ended(err, false, nil)
			return
		default:
		}
		retry := time.Now().Add(pause).UTC()
		p.monitor.Ended(err, true, &retry)
		if err == nil || errors.Is(err, engine.ErrMostlyLate) {
			p.amend(ctx, w, func(r *entry) { r.Desired = Drained })
			p.monitor.Set(Drained, err)
			return
		} else if errors.Is(err, ledger.ErrFenced) {
			w.Options.Log.Error("stopped", "error", err)
			p.monitor.Set(Fenced, err)
			return
		}
		w.Options.Log.Error("failed", "error", err, "retry", pause)
		p.monitor.update(func(s *Status) { s.RetryAt = &retry })
		p.monitor.Set(Failed, err)
		select {
		case <-w.Options.Stop:
			return
		case <-time.After(time.Until(retry)):
		}
		p.monitor.update(func(s *Status) { s.State, s.Restarts, p.monitor.unattached = state, s.Restarts+1, time.Now() })
	}
}

// amend edits the record, unless a request has just replaced the definition.
func (p *pipeline) amend(ctx context.Context, w Work, change func(*entry)) {
	if err := p.edit(ctx, func(r *entry) error {
		if r.SQL == w.SQL && r.Job == w.Job {
			change(r)
		}
		return nil
	}); err != nil {
		w.Options.Log.Warn("cannot store the pipeline's record", "error", err)
	}
}

// run keeps a panic in one pipeline from ending the others.
func (p *pipeline) run(ctx context.Context, w Work) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			w.Options.Log.Error("panic", "stack", string(debug.Stack()))
			err = scheduler.Panicked(cause)
		}
	}()
	return p.service.runner.Run(ctx, w, p.monitor)
}
