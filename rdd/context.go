package rdd

import (
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/scheduler"
)

// Context is one process's part in a job. Every process runs the same job
// function with a Context of its own, and must build the same RDDs in the same
// order. A Context belongs to one goroutine.
type Context struct {
	driver     *scheduler.Scheduler // one of these two is nil
	worker     *scheduler.Worker
	graph      *scheduler.Graph
	partitions int
	scope      string
	built      int
}

// Local returns a context that runs tasks in this process, on every core.
func Local() *Context {
	cores := runtime.GOMAXPROCS(0)
	return OnDriver(scheduler.NewLocal(cores), cores)
}

// OnDriver returns the driver's context. Partitions is the default for shuffles.
func OnDriver(s *scheduler.Scheduler, partitions int) *Context {
	return &Context{driver: s, graph: s.Graph(), partitions: partitions}
}

// OnWorker returns a worker's context. Partitions must be as on the driver.
func OnWorker(w *scheduler.Worker, partitions int) *Context {
	return &Context{worker: w, graph: w.Graph(), partitions: partitions}
}

// Partitions returns how many partitions a shuffle has by default.
func (c *Context) Partitions() int { return c.partitions }

// Driver returns the scheduler, or nil on a worker.
func (c *Context) Driver() *scheduler.Scheduler { return c.driver }

// Worker returns the worker, or nil on the driver.
func (c *Context) Worker() *scheduler.Worker { return c.worker }

// Scope returns a context whose RDDs are numbered apart from all others, so that
// a process may skip building them. The name must not be used again in c.
func (c *Context) Scope(name string) *Context {
	scoped := *c
	scoped.scope, scoped.built = path.Join(c.scope, name), 0
	return &scoped
}

// Name returns the scope of the context's RDDs.
func (c *Context) Name() string { return c.scope }

// Outside runs f on the driver alone and gives its result to every process. The
// clock, the environment, files, random seeds and side effects all go through it.
// f must not build RDDs in c.
func Outside[T any](c *Context, f func() (T, error)) (T, error) {
	type entry struct {
		Value   T
		Failure *string
	}
	var e entry
	entries, err := codec.For[entry]()
	if err != nil {
		return e.Value, err
	}
	if c.driver != nil {
		if e.Value, err = f(); err != nil {
			e.Failure = new(err.Error())
		}
		if !c.driver.Local() {
			c.driver.Publish(entries.Encode(e))
		}
		return e.Value, err
	}
	encoded, err := c.worker.Next(true)
	if err == nil {
		e, err = entries.Decode(encoded)
	}
	if e.Failure != nil {
		err = errors.New(*e.Failure)
	}
	return e.Value, err
}

func (c *Context) node(name string, partitions int, parents ...scheduler.Dependency) *scheduler.Node {
	c.built++
	n := &scheduler.Node{ID: scheduler.ID{Scope: c.scope, N: c.built}, Name: name, Site: callSite(), Partitions: partitions}
	n.DependOn(parents...)
	return n
}

type callers [6]uintptr

var sites sync.Map // callers to string

// callSite returns the file and line that called into this package.
func callSite() string {
	var pcs callers
	n := runtime.Callers(3, pcs[:])
	if site, ok := sites.Load(pcs); ok {
		return site.(string)
	}
	for frames := runtime.CallersFrames(slices.Clone(pcs[:n])); ; {
		if f, more := frames.Next(); !more || !strings.Contains(f.Function, "/streamd/rdd.") {
			site := fmt.Sprintf("%s:%d", path.Base(f.File), f.Line)
			sites.Store(pcs, site)
			return site
		}
	}
}
