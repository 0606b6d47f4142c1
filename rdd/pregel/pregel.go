// Package pregel runs graph algorithms in supersteps. In each, every vertex that is awake or
// has mail computes a new value and sends messages, which arrive in the next. The run ends
// when all vertices have voted to halt and no message is on its way.
//
// The vertices are partitioned once and stay put: only messages are shuffled.
package pregel

import (
	"context"
	"slices"

	"github.com/streamd/streamd/rdd"
)

// Edge leads to a vertex, and has a value of type E.
type Edge[ID comparable, E any] struct {
	To    ID
	Value E
}

// Node is what a graph has for each id: a value of type V, and the edges that lead from it.
type Node[ID comparable, V, E any] struct {
	Value V
	Edges []Edge[ID, E]
}

// Vertex is a node during one superstep, and may send messages of type M. Value and Edges may
// be assigned to, but what they refer to belongs to the superstep before, and must not change.
type Vertex[ID comparable, V, E, M any] struct {
	ID        ID
	Superstep int // from 0
	Node[ID, V, E]

	halted bool
	sent   []rdd.Pair[ID, letter[ID, V, E, M]]
}

// letter is either a message, or a request to remove or add a vertex.
type letter[ID comparable, V, E, M any] struct {
	message M
	remove  bool
	add     *Node[ID, V, E]
}

// Send sends a message to any vertex.
func (v *Vertex[ID, V, E, M]) Send(to ID, message M) {
	v.sent = append(v.sent, rdd.KV(to, letter[ID, V, E, M]{message: message}))
}

// VoteToHalt lets the vertex sleep until it has a message.
func (v *Vertex[ID, V, E, M]) VoteToHalt() { v.halted = true }

// AddEdge adds an edge from this vertex.
func (v *Vertex[ID, V, E, M]) AddEdge(to ID, value E) {
	v.Edges = append(slices.Clip(v.Edges), Edge[ID, E]{to, value})
}

// RemoveEdges removes this vertex's edges to another.
func (v *Vertex[ID, V, E, M]) RemoveEdges(to ID) {
	v.Edges = slices.DeleteFunc(slices.Clone(v.Edges), func(e Edge[ID, E]) bool { return e.To == to })
}

// RemoveVertex removes any vertex, with the edges from it, before the next superstep.
func (v *Vertex[ID, V, E, M]) RemoveVertex(id ID) {
	v.sent = append(v.sent, rdd.KV(id, letter[ID, V, E, M]{remove: true}))
}

// AddVertex adds a vertex after the removals, unless there is one with this id. Of several
// requests, the same one wins in every run.
func (v *Vertex[ID, V, E, M]) AddVertex(id ID, node Node[ID, V, E]) {
	v.sent = append(v.sent, rdd.KV(id, letter[ID, V, E, M]{add: &node}))
}

// Program is a graph algorithm. Only Compute is needed.
type Program[ID comparable, V, E, M any] struct {
	// Compute must keep neither of its arguments.
	Compute func(v *Vertex[ID, V, E, M], messages []M)
	// Combine makes one message of two to the same vertex, before and after the shuffle. It may
	// change its first argument and return it.
	Combine func(a, b M) M
	// Missing gives the value of a new vertex, when a message is sent to an id that has none. If Missing is nil, such a message is dropped.
	Missing func(ID) V
	// MaxSupersteps ends the run early. What the last superstep sent is dropped.
	MaxSupersteps int
	// CheckpointEvery is the number of supersteps between checkpoints, or 0 for none. A checkpoint frees the earlier messages.
	CheckpointEvery int
}

// run is a Program at work.
type run[ID comparable, V, E, M any] struct {
	Program[ID, V, E, M]
	copyOf func(M) M
}

// state is a vertex after a superstep.
type state[ID comparable, V, E, M any] struct {
	node   Node[ID, V, E]
	halted bool
	sent   []rdd.Pair[ID, letter[ID, V, E, M]]
}

// inbox is the letters to one id.
type inbox[ID comparable, V, E, M any] struct {
	messages []M
	remove   bool
	add      *Node[ID, V, E]
}

// Run runs the program on a graph with one row for each id. It returns the graph at the end,
// which is cached, and the number of supersteps.
func (p Program[ID, V, E, M]) Run(ctx context.Context, graph *rdd.RDD[rdd.Pair[ID, Node[ID, V, E]]]) (*rdd.RDD[rdd.Pair[ID, Node[ID, V, E]]], int, error) {
	before := rdd.MapValues(rdd.PartitionBy(graph, rdd.PartitionerOf(graph)), func(n Node[ID, V, E]) state[ID, V, E, M] {
		return state[ID, V, E, M]{node: n}
	})
	mail := rdd.FromSlice(graph.Context(), []rdd.Pair[ID, letter[ID, V, E, M]]{}, 1)
	running := run[ID, V, E, M]{p, rdd.Copier[M]()}
	for done := 1; ; done++ {
		after := running.superstep(done-1, before, mail).Persist(rdd.MemoryThenDisk)
		if p.CheckpointEvery > 0 && done%p.CheckpointEvery == 0 {
			after.Checkpoint()
		}
		busy, err := rdd.Count(ctx, rdd.Filter(after, func(v rdd.Pair[ID, state[ID, V, E, M]]) bool { return !v.Value.halted || len(v.Value.sent) > 0 }))
		if err != nil {
			return nil, done - 1, err
		}
		before.Unpersist()
		if busy == 0 || done == p.MaxSupersteps {
			return rdd.MapValues(after, func(s state[ID, V, E, M]) Node[ID, V, E] { return s.node }), done, nil
		}
		before, mail = after, rdd.FlatMap(after, func(v rdd.Pair[ID, state[ID, V, E, M]], emit func(rdd.Pair[ID, letter[ID, V, E, M]])) {
			for _, l := range v.Value.sent {
				emit(l)
			}
		})
	}
}

func (p run[ID, V, E, M]) superstep(
	number int,
	before *rdd.RDD[rdd.Pair[ID, state[ID, V, E, M]]],
	mail *rdd.RDD[rdd.Pair[ID, letter[ID, V, E, M]]],
) *rdd.RDD[rdd.Pair[ID, state[ID, V, E, M]]] {
	type (
		input  = rdd.Pair[ID, rdd.Joined[rdd.Maybe[state[ID, V, E, M]], rdd.Maybe[inbox[ID, V, E, M]]]]
		output = rdd.Pair[ID, state[ID, V, E, M]]
	)
	by := rdd.PartitionerOf(before)
	inboxes := rdd.CombineByKey(mail, rdd.Combiner[letter[ID, V, E, M], inbox[ID, V, E, M]]{
		Start: func(l letter[ID, V, E, M]) inbox[ID, V, E, M] { return p.deliver(inbox[ID, V, E, M]{}, l) },
		Add:   p.deliver, Merge: p.merge,
	}, by)
	return rdd.Partitioned(rdd.Transform(rdd.FullJoin(before, inboxes), "superstep", func(t *rdd.Task, in rdd.Partition[input], emit rdd.Emit[output]) error {
		var v Vertex[ID, V, E, M]
		return rdd.Expand(t, in, emit, func(row input, emit func(output)) {
			box := row.Value.Right.Value
			s, exists := p.mutate(row.Key, row.Value.Left, box)
			if !exists {
				return
			}
			v = Vertex[ID, V, E, M]{ID: row.Key, Superstep: number, Node: s.node, halted: s.halted && len(box.messages) == 0, sent: v.sent[:0]}
			if !v.halted {
				p.Compute(&v, box.messages)
			}
			emit(rdd.KV(row.Key, state[ID, V, E, M]{v.Node, v.halted, slices.Clone(v.sent)}))
		})
	}), by)
}

// mutate returns a vertex as the requests in its inbox leave it.
func (p run[ID, V, E, M]) mutate(id ID, old rdd.Maybe[state[ID, V, E, M]], box inbox[ID, V, E, M]) (s state[ID, V, E, M], exists bool) {
	switch {
	case old.OK && !box.remove:
		return old.Value, true
	case box.add != nil:
		s.node = *box.add
	case len(box.messages) > 0 && p.Missing != nil:
		s.node.Value = p.Missing(id)
	default:
		return s, false
	}
	return s, true
}

func (p run[ID, V, E, M]) deliver(box inbox[ID, V, E, M], l letter[ID, V, E, M]) inbox[ID, V, E, M] {
	switch {
	case l.remove || l.add != nil:
		return p.merge(box, inbox[ID, V, E, M]{remove: l.remove, add: l.add})
	case p.Combine != nil && len(box.messages) > 0:
		box.messages[0] = p.Combine(box.messages[0], l.message)
	case p.Combine != nil: // The message is cached with its sender, and may have gone to other vertices too.
		box.messages = append(box.messages, p.copyOf(l.message))
	default:
		box.messages = append(box.messages, l.message)
	}
	return box
}

func (p run[ID, V, E, M]) merge(box, later inbox[ID, V, E, M]) inbox[ID, V, E, M] {
	box.remove = box.remove || later.remove
	if box.add == nil {
		box.add = later.add
	}
	for _, message := range later.messages {
		box = p.deliver(box, letter[ID, V, E, M]{message: message})
	}
	return box
}
