// Package scheduler runs a graph of partitioned nodes as stages of tasks, in one
// process or many, and recomputes from the graph whatever a lost worker held.
//
// Go cannot send a closure, so every process runs the same job function and
// builds the same [Graph]; a task names a node and a partition. What only the
// driver can know, such as an action's result, it publishes in a journal that the
// workers follow. The driver's side is a [Scheduler], and the other a [Worker].
//
// A stage ends in a node that can be run: an action, or the map side of a
// shuffle. Its tasks compute the narrow ancestors of that node along the way.
//
// What is known about a node's partitions is kept in the node, and the graph
// refers to its nodes weakly, so all of it is freed once the job lets go of them.
package scheduler

import (
	"fmt"
	"iter"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/streamd/streamd/shuffle"
)

// ID names a node, the same in every process: the N-th one built in its scope.
type ID struct {
	Scope string
	N     int
}

func (id ID) String() string { return fmt.Sprintf("%s#%d", id.Scope, id.N) }

// Node is an operator, as far as scheduling needs to know it.
type Node struct {
	ID         ID
	Name       string
	Site       string // the file and line that built it
	Partitions int

	// Pinned nodes keep a partition for good where it was computed, and say so with
	// Task.Keep. Tasks that need the partition run there and nowhere else.
	Pinned bool

	// Hosts, if set, names the machines where a partition is best computed.
	Hosts func(partition int) []string

	// Give, if set, is called on the driver, and returns data that is sent with the task for one partition. The task
	// reads it with Task.Given. Unlike a journal entry, the data goes to no other worker.
	Give func(partition int) []byte

	// Run is set on the node that ends a stage. On the map side of a shuffle it
	// calls Task.PutShuffle; in an action its result goes to the driver.
	Run func(*Task) ([]byte, error)

	// Hear, if set, is called on the driver with each Tally that a task made for this node. It must not call the Scheduler.
	Hear func(Note)

	dependencies atomic.Pointer[[]Dependency]
	cache        atomic.Pointer[Cache]
	stored       atomic.Bool // its map output or all its cached partitions have been computed
	captures
	discarded bool     // Discard has visited it
	outputs   sync.Map // in a worker: map partition to *shuffle.Output
	known              // in the driver, under its lock
}

// Cache is one process's cached partitions of a node. It reports what it holds through Task.Keep, and may evict any of it. A
// task prefers the worker that has cached its input, but can also fetch the input from there.
type Cache interface {
	// Replicated reports whether a second worker should hold each partition.
	Replicated() bool
	// Export gives a partition as frames, which never change.
	Export(partition int) iter.Seq2[[]byte, error]
	// Import keeps the task's partition, as another process exported it.
	Import(t *Task, frames iter.Seq2[[]byte, error]) error
	// Save writes the task's partition to durable storage, and computes nothing.
	Save(t *Task, target []byte) error
}

// Cache returns the node's cache, or nil.
func (n *Node) Cache() Cache {
	if c := n.cache.Load(); c != nil {
		return *c
	}
	return nil
}

// SetCache gives the node a cache, or takes it away.
func (n *Node) SetCache(c Cache) {
	n.cache.Store(&c)
	n.stored.Store(false)
}

// Dependency is an edge to a parent.
type Dependency struct {
	Parent *Node
	// Narrow gives the parent's partitions that a partition is computed from. It is
	// nil for a shuffle, whose parent is the map side.
	Narrow func(partition int) []int
}

// OneToOne is the dependency of each partition on the parent's of the same number.
func OneToOne(parent *Node) Dependency {
	return Dependency{parent, func(partition int) []int { return []int{partition} }}
}

// Dependencies returns the edges to the node's parents.
func (n *Node) Dependencies() []Dependency {
	if d := n.dependencies.Load(); d != nil {
		return *d
	}
	return nil
}

// DependOn replaces the node's parents. With none, it cuts the lineage.
func (n *Node) DependOn(d ...Dependency) { n.dependencies.Store(&d) }

func (n *Node) String() string { return fmt.Sprintf("%s at %s", n.Name, n.Site) }

// output returns what a map task left in this process.
func (n *Node) output(partition int) (*shuffle.Output, error) {
	o, ok := n.outputs.Load(partition)
	if !ok {
		return nil, fmt.Errorf("the output of map task %d is missing", partition)
	}
	return o.(*shuffle.Output), nil
}

// Graph finds nodes by their ids. The zero value is empty, and it is safe
// for concurrent use.
type Graph struct {
	nodes sync.Map // ID to weak.Pointer[Node]
}

// Add makes a node known, for as long as something else refers to it.
func (g *Graph) Add(n *Node) {
	id, ref := n.ID, weak.Make(n)
	g.nodes.Store(id, ref)
	runtime.AddCleanup(n, func(id ID) { g.nodes.CompareAndDelete(id, ref) }, id)
}

// Find returns a node that was added, or nil.
func (g *Graph) Find(id ID) *Node {
	if ref, ok := g.nodes.Load(id); ok {
		return ref.(weak.Pointer[Node]).Value()
	}
	return nil
}
