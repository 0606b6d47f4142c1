package service

import (
	"context"
	"errors"

	"github.com/streamd/streamd/stream/engine"
)

// An update with a rebuild waits in entry.Next while the earlier definition goes on running. Once the rebuild has nearly
// caught up, the new definition replaces the earlier one, and its own run finishes the rebuild.

// Rebuild is the progress of a rebuild.
type Rebuild struct {
	Pass string `json:"pass"`
	Read int64  `json:"read"`
	Left int64  `json:"left"`
	// Error says why it has failed. The pipeline is then as it was.
	Error string `json:"error,omitempty"`
}

func (m *Monitor) rebuilding(r engine.Rebuilding) {
	m.update(func(s *Status) { s.Rebuild = &Rebuild{Pass: r.Pass, Read: r.Read, Left: r.Left} })
}

// attachRebuild is Attach for a run that only prepares a rebuild, beside the pipeline's own.
func (m *Monitor) attachRebuild(o *engine.Options) {
	o.OnRebuild, o.Vars = m.rebuilding, m.watchVariables(o.Vars)
}

// prepare starts the rebuild for a definition, and returns the function that stops it and waits.
func (p *pipeline) prepare(next *Definition) (halt func()) {
	w, err := p.service.work(p.name, *next)
	w.Options.Rebuild = engine.PrepareRebuild
	ctx, stop := stoppable(&w.Options)
	done := make(chan struct{})
	p.monitor.rebuilding(engine.Rebuilding{Pass: "starting"})
	go func() {
		if err == nil {
			err = p.run(ctx, w)
		}
		close(done)
		select {
		case <-w.Options.Stop:
		default:
			p.prepared(next, err)
		}
	}()
	return func() {
		stop(0, func() { <-done })
		p.monitor.update(func(s *Status) { s.Rebuild = nil })
	}
}

var errSuperseded = errors.New("another request has replaced the rebuild")

// prepared puts a definition in place once its rebuild has caught up, or gives it up after a failure.
func (p *pipeline) prepared(next *Definition, failure error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	settle := func(r *entry) error {
		if r.Next != next {
			return errSuperseded
		}
		r.Next = nil
		if failure == nil {
			r.Definition = *next
		}
		return nil
	}
	if failure == nil {
		failure = p.service.change(ctx, p.name, settle)
	}
	if _, refused := errors.AsType[problem](failure); failure == nil || refused || errors.Is(failure, errSuperseded) {
		return // the service is stopping, or the pipeline is gone
	}
	p.service.log.Error("the rebuild has failed", "pipeline", p.name, "error", errors.Join(failure, p.edit(ctx, settle)))
	p.monitor.record(eventRebuildFailed, p.monitor.storable(failure.Error()))
	p.monitor.update(func(s *Status) { s.Rebuild = &Rebuild{Error: failure.Error()} })
}
