package rdd

import (
	"fmt"

	"github.com/streamd/streamd/internal/capture"
	"github.com/streamd/streamd/scheduler"
)

// captures is what one process knows of the values that a job's functions capture.
type captures struct {
	capture.Tracker
	declared []*capture.Watch // by Context.Watch, and not yet checked
}

// watch registers a new node's arguments, and the variables that its functions capture, so that actions can check them for changes.
func (c *Context) watch(n *scheduler.Node, arguments ...any) {
	n.Watch(c.captures.Watch(n, arguments...))
}

func (r *RDD[T]) watch(arguments ...any) *RDD[T] {
	r.ctx.watch(r.node, arguments...)
	return r
}

func (a *Action[V]) watch(arguments ...any) *Action[V] {
	a.ctx.watch(a.node, arguments...)
	return a
}

// declaration is an operator that is not an RDD.
type declaration struct{ name, site string }

func (d declaration) String() string { return fmt.Sprintf("%s at %s", d.name, d.site) }

// Watch is for a library, such as package stream, that takes a user's functions once and
// builds RDDs from them later. It notes what they capture, for [Context.CheckWatched].
func (c *Context) Watch(operator string, arguments ...any) {
	w := c.captures.Watch(declaration{operator, capture.Caller()}, arguments...)
	if w != nil {
		c.captures.declared = append(c.captures.declared, w)
	}
}

// CheckWatched returns an error if something that was given to [Context.Watch] has changed since, or
// differs between this process and the driver. Every process calls it.
func (c *Context) CheckWatched() error {
	watches := c.captures.declared
	c.captures.declared = nil
	if len(watches) == 0 {
		return nil
	}
	changed := c.captures.Release(watches)
	driver, err := Outside(c, func() (prints [][]capture.Print, _ error) {
		for _, w := range watches {
			prints = append(prints, w.Prints())
		}
		return prints, changed
	})
	for i := 0; i < min(len(watches), len(driver)) && err == nil; i++ {
		err = watches[i].Compare(driver[i])
	}
	return err
}

// CheckCaptured returns an error if a variable that a function in r's lineage captures has changed since the function was passed in. Actions
// make this check themselves, except for [Action.Submit]: every process must call CheckCaptured before the driver submits.
func (r *RDD[T]) CheckCaptured() error {
	watches, _ := r.node.Watches()
	return r.ctx.captures.Release(watches)
}
