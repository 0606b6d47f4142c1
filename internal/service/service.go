// Package service runs many pipelines in one process, and shows any pipeline to its
// operators: an HTTP API, Prometheus metrics and a web page.
//
// A [Service] keeps what each pipeline should be doing in a folder, so that all come back
// after a restart:
//
//	pipelines/NAME@N    the N-th version of its definition; the last counts
//	checkpoints/NAME/   its checkpoint folder
package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream/engine"
)

// Definition is what a user submits.
type Definition struct {
	// One of these two is set.
	SQL string `json:"sql,omitempty"`
	Job string `json:"job,omitempty"` // built into the server's binary

	Settings           // an update keeps each setting that it does not give
	AcceptChanges bool `json:"accept_changes,omitempty"`
	Rebuild       bool `json:"rebuild,omitempty"`
	ShareSink     bool `json:"share_sink,omitempty"`
	KeepGoing     bool `json:"keep_going,omitempty"`
}

func (d Definition) options(defaults Settings) (engine.Options, error) {
	o := engine.Options{AcceptChanges: d.AcceptChanges, ShareSink: d.ShareSink, KeepGoing: d.KeepGoing}
	if d.Rebuild {
		o.Rebuild = engine.RebuildFirst
	}
	if (d.SQL == "") == (d.Job == "") {
		return o, errors.New(`a pipeline needs either "sql" or "job"`)
	}
	err := d.Or(defaults).Apply(&o)
	return o, err
}

// Work is a pipeline for a Runner.
type Work struct {
	Name string
	Definition
	Checkpoint string // its folder
	Options    engine.Options
}

// A Runner knows how to declare and run pipelines.
type Runner interface {
	// Check is as engine.Check.
	Check(ctx context.Context, w Work, connect bool) (engine.Review, error)
	// Run is as engine.Run, and attaches the monitor to the run.
	Run(ctx context.Context, w Work, m *Monitor) error
	// Unsubscribe is as engine.Unsubscribe.
	Unsubscribe(ctx context.Context, w Work) (dropped []string, err error)
}

// Service is a set of pipelines. It is safe for concurrent use.
type Service struct {
	location string
	store    storage.Store
	defaults Settings
	runner   Runner
	log      *slog.Logger

	mu        sync.Mutex
	pipelines map[string]*pipeline
	started   bool
}

// New returns the service that is kept at a location: a folder, or s3://bucket/prefix. The defaults
// are for the settings that a pipeline does not give.
func New(location string, defaults Settings, runner Runner, log *slog.Logger) (*Service, error) {
	store, err := storage.Open(location)
	return &Service{location: location, store: store, defaults: defaults, runner: runner, log: log, pipelines: map[string]*pipeline{}}, err
}

// Run brings back the stored pipelines, takes requests until ctx ends, and stops them all cleanly.
func (s *Service) Run(ctx context.Context) error {
	storage.MakePrivate(s.store, "pipelines", "checkpoints")
	files, err := s.store.List(ctx, "pipelines")
	if err != nil {
		return err
	}
	stored := map[string]*pipeline{}
	for _, file := range files { // sorted, so each name's last version comes last
		name, version, _ := strings.Cut(file, "@")
		if n, err := strconv.Atoi(version); err == nil && validName.MatchString(name) {
			stored[name] = s.newPipeline(name, n)
		}
	}
	for _, p := range stored {
		p.record, err = storage.GetJSON[entry](ctx, s.store, p.file())
		if err != nil {
			p.record.Desired = Paused // one damaged file does not keep the others from running
			p.monitor.Set(Paused, err)
		} else {
			p.start()
		}
	}
	s.mu.Lock()
	s.pipelines, s.started = stored, true
	s.mu.Unlock()

	<-ctx.Done()
	s.mu.Lock()
	all := slices.Collect(maps.Values(s.pipelines))
	s.started = false
	s.mu.Unlock()
	var stopping sync.WaitGroup
	for _, p := range all {
		stopping.Go(func() {
			p.changing.Lock()
			defer p.changing.Unlock()
			p.halt(patience)
			p.monitor.Flush()
			p.gone = true
		})
	}
	stopping.Wait()
	return nil
}

// Monitors returns the monitors of all pipelines, sorted by name.
func (s *Service) Monitors() (monitors []*Monitor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.pipelines)) {
		monitors = append(monitors, s.pipelines[name].monitor)
	}
	return monitors
}

// Ready reports whether the service takes requests.
func (s *Service) Ready() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.started
}

// Names are in one letter case, since they become folders.
var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)

func (s *Service) work(name string, d Definition) (Work, error) {
	if !validName.MatchString(name) {
		return Work{}, errors.New("a pipeline's name has up to 63 small letters, digits, '-' and '_', and starts with a letter or digit")
	}
	options, err := d.options(s.defaults)
	options.Log = s.log.With("pipeline", name)
	return Work{name, d, strings.TrimSuffix(s.location, "/") + "/checkpoints/" + name, options}, err
}

// review says what submitting a definition would do.
func (s *Service) review(ctx context.Context, name string, d Definition, connect bool) (engine.Review, error) {
	w, err := s.work(name, d)
	if err != nil {
		return engine.Review{}, problem{http.StatusBadRequest, err}
	}
	review, err := s.runner.Check(ctx, w, connect)
	if err != nil {
		return review, problem{http.StatusUnprocessableEntity, err}
	}
	return review, nil
}

// submit creates or updates a pipeline. If an update is refused, the pipeline keeps running as it was.
func (s *Service) submit(ctx context.Context, name string, d Definition, update bool) (engine.Review, error) {
	review, err := s.review(ctx, name, d, update)
	switch {
	case err != nil:
		return review, err
	case review.Refusal != nil && !d.AcceptChanges:
		return review, problem{http.StatusConflict, review.Refusal}
	case review.Unreachable != nil:
		return review, problem{http.StatusUnprocessableEntity, review.Unreachable}
	}
	if update {
		return review, s.change(ctx, name, func(r *entry) error {
			if r.Desired == Drained {
				return errDrained
			}
			d.Settings = d.Or(r.Settings)
			r.Next = nil
			if d.Rebuild && r.Desired == Running {
				r.Next = &d
			} else {
				r.Definition = d
			}
			return nil
		})
	}

	p := s.newPipeline(name, 0)
	p.changing.Lock()
	defer p.changing.Unlock()
	s.mu.Lock()
	_, exists := s.pipelines[name]
	if !exists && s.started {
		s.pipelines[name] = p
	}
	started := s.started
	s.mu.Unlock()
	if !started {
		return review, errNotReady
	} else if exists {
		return review, problem{http.StatusConflict, fmt.Errorf("there is a pipeline %q already; update it, or choose another name", name)}
	}
	if err := p.save(ctx, entry{Definition: d, Desired: Running}); err != nil {
		s.forget(p)
		return review, err
	}
	p.monitor.record(eventSubmitted, "The server has taken it.")
	p.start()
	return review, nil
}

var (
	errNotReady = problem{http.StatusServiceUnavailable, errors.New("the service is starting, standing by or stopping")}
	errDrained  = problem{http.StatusConflict, errors.New("the pipeline was drained, which is final")}
)

// hold returns a pipeline, locked against other changes.
func (s *Service) hold(name string) (*pipeline, error) {
	s.mu.Lock()
	p, started := s.pipelines[name], s.started
	s.mu.Unlock()
	if !started {
		return nil, errNotReady
	}
	if p != nil {
		p.changing.Lock()
		if !p.gone {
			return p, nil
		}
		p.changing.Unlock()
	}
	return nil, noSuchPipeline(name)
}

// change stores an edited record, and restarts the pipeline under it.
func (s *Service) change(ctx context.Context, name string, edit func(*entry) error) error {
	p, err := s.hold(name)
	if err != nil {
		return err
	}
	defer p.changing.Unlock()
	var before, after entry
	if err := p.edit(ctx, func(r *entry) error {
		before = *r
		defer func() { after = *r }()
		return edit(r)
	}); err != nil {
		return err
	}
	p.monitor.changed(before, after)
	forBatch := patience
	if p.desired() == Paused {
		forBatch = promptly
	}
	p.halt(forBatch)
	p.start()
	p.monitor.Flush()
	return nil
}

// want sets what a pipeline should be doing.
func (s *Service) want(ctx context.Context, name string, desired State) error {
	return s.change(ctx, name, func(r *entry) error {
		if r.Desired == Drained && desired != Draining {
			return errDrained
		}
		if r.Next != nil && desired == Draining {
			return problem{http.StatusConflict, errors.New("the pipeline is being rebuilt; wait for that, or end it with another update")}
		}
		r.Desired = desired
		return nil
	})
}

// remove stops a pipeline and forgets it. Its checkpoint stays.
func (s *Service) remove(ctx context.Context, name string) error {
	p, err := s.hold(name)
	if err != nil {
		return err
	}
	defer p.changing.Unlock()
	p.halt(promptly)
	if err := p.removeVersions(ctx, ""); err != nil {
		p.start()
		return err
	}
	s.unsubscribe(ctx, p)
	p.monitor.record(eventDeleted, "Its checkpoint stays.")
	p.monitor.Flush()
	s.forget(p)
	return nil
}

// unsubscribe drops a deleted pipeline's replication slots. A slot that is left behind would fill its
// server's disk, so any failure is reported in the API's answer.
func (s *Service) unsubscribe(ctx context.Context, p *pipeline) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	w, _ := s.work(p.name, p.record.Definition) // a damaged definition still has its checkpoint
	dropped, err := s.runner.Unsubscribe(ctx, w)
	if err != nil {
		s.log.Warn("a deleted pipeline may have left a replication slot", "pipeline", p.name, "error", err)
	}
	p.monitor.update(func(status *Status) {
		status.Dropped, status.Error = dropped, ""
		if err != nil {
			status.Error = err.Error()
		}
	})
}

func (s *Service) forget(p *pipeline) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p.gone = true
	delete(s.pipelines, p.name)
}
