package rdd

import (
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/streamd/streamd/internal/memory"
	"github.com/streamd/streamd/scheduler"
)

// Context is one process's part in a job. Every process runs the same job
// function with a Context of its own, and must build the same RDDs in the same
// order. A Context belongs to one goroutine; see [Concurrently].
type Context struct {
	driver      *scheduler.Scheduler // one of these two is nil
	worker      *scheduler.Worker
	graph       *scheduler.Graph
	partitions  int
	checkpoints *checkpoints
	lane        *lane
	captures    *captures
	deck        *deck // nil unless the job is recorded or replayed
	observe     func(scheduler.Outcome)

	scope        string
	depth, built int
}

// An Option configures the driver.
type Option func(*Context)

// WithMemory sets the memory budget of the driver's process, in bytes. It covers the tasks too, if they run
// there. With 0 the budget is three quarters of the memory of the machine or the cgroup.
func WithMemory(bytes int64) Option {
	return func(c *Context) { c.driver.SetMemory(memory.New(bytes)) }
}

// Local returns a context that runs tasks in this process, on every core.
func Local(options ...Option) *Context {
	cores := runtime.GOMAXPROCS(0)
	return OnDriver(scheduler.NewLocal(cores), cores, options...)
}

// OnDriver returns the driver's context. Partitions is the default for shuffles.
func OnDriver(s *scheduler.Scheduler, partitions int, options ...Option) *Context {
	c := &Context{driver: s, graph: s.Graph(), partitions: partitions, checkpoints: &checkpoints{}, lane: &lane{}, captures: &captures{}}
	for _, apply := range options {
		apply(c)
	}
	return c
}

// OnWorker returns a worker's context. Partitions must be as on the driver.
func OnWorker(w *scheduler.Worker, partitions int) *Context {
	return &Context{worker: w, graph: w.Graph(), partitions: partitions, checkpoints: &checkpoints{}, lane: &lane{}, captures: &captures{}}
}

// Close removes the driver's spilled data and its checkpoints, once the job has ended.
func (c *Context) Close() error {
	if c.driver == nil {
		return nil
	}
	c.checkpoints.close()
	return c.Memory().Close()
}

// Partitions returns how many partitions a shuffle has by default.
func (c *Context) Partitions() int { return c.partitions }

// Driver returns the scheduler, or nil on a worker.
func (c *Context) Driver() *scheduler.Scheduler { return c.driver }

// Worker returns the worker, or nil on the driver.
func (c *Context) Worker() *scheduler.Worker { return c.worker }

// Memory returns this process's budget and its scratch folder. They differ from one
// process to the next, so the graph must not depend on them.
func (c *Context) Memory() *memory.Budget {
	if c.driver != nil {
		return c.driver.Memory()
	}
	return c.worker.Memory()
}

// Scope returns a context whose RDDs are numbered apart from all others, so that
// a process may skip building them. The name must not be used again in c.
func (c *Context) Scope(name string) *Context {
	scoped := *c
	scoped.scope, scoped.depth, scoped.built = path.Join(c.scope, name), c.depth+1, 0
	return &scoped
}

// Name returns the scope of the context's RDDs.
func (c *Context) Name() string { return c.scope }

// Observe makes the driver call f after every action, even a failed one, on an RDD of c or of a scope that is
// made from c later. It replaces any earlier function. The calls of f never overlap.
func (c *Context) Observe(f func(scheduler.Outcome)) {
	c.observe = nil
	if f != nil {
		var mu sync.Mutex
		c.observe = func(o scheduler.Outcome) {
			mu.Lock()
			defer mu.Unlock()
			f(o)
		}
	}
}

func (c *Context) node(name string, partitions int, parents ...scheduler.Dependency) *scheduler.Node {
	n := &scheduler.Node{ID: scheduler.ID{Scope: c.scope}, Name: name, Site: callSite(), Partitions: max(0, partitions)}
	if c.lane.usable() == nil {
		c.built++
		n.ID.N = c.built
	}
	n.DependOn(parents...)
	n.Watch(nil)
	return n
}

// inner returns the more deeply nested of two contexts. An RDD with parents in both must be built there, since some processes or
// goroutines skip the inner scope, and would otherwise number the outer scope's RDDs differently.
func inner(a, b *Context) *Context {
	if b.depth > a.depth {
		return b
	}
	return a
}

type callers [10]uintptr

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
