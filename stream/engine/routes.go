package engine

import (
	"fmt"
	"slices"
	"sync"

	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/stream/ledger"
)

// A route is the path from one reader to the first stateful operator, or to an output if there is no such operator. Each route
// is a stage of its own, so a record may be rejected on one route and used on another.
type route struct {
	ledger.Route
	reader  *reader
	op      *operator // nil if it leads straight to its one output
	outputs []*output
	// forked says that a record takes it more than once, as in a union of a stream with itself.
	forked bool
	// tied says that it may share a stage with the reader's other routes, as behind a program's own RDDs.
	tied bool
}

// routeTable is all the routes of one source.
type routeTable struct {
	routes []route
	stored []ledger.Route
	digest string
}

// Label describes the last step of a flow. After an edit, the labels tell apart the routes by which one source reaches the same
// sink or state.
func Label[C any](f *Flow[C], text string) *Flow[C] {
	if len(f.direct) == 1 {
		f.direct[0].meaning = ledger.Digest(f.direct[0].meaning + text)
	}
	return f
}

// LastWins says that the flow's consumer keeps the row that arrives last, so that a retry could replace a newer value with an
// older one.
func LastWins[C any](f *Flow[C]) *Flow[C] {
	for _, r := range f.direct {
		r.lastWins = true
	}
	return f
}

// routeTables returns the routes of each source. The operators must already have their ids.
func (p *Pipeline) routeTables() map[string]*routeTable {
	tables, tied := map[string]*routeTable{}, map[*reader]bool{}
	add := func(in ancestry, op *operator, outputs []*output) {
		for i, r := range in.direct {
			if slices.Contains(in.direct[:i], r) {
				continue
			}
			if tables[r.source.name] == nil {
				tables[r.source.name] = &routeTable{}
			}
			t := tables[r.source.name]
			t.routes = append(t.routes, route{reader: r, op: op, outputs: outputs, forked: slices.Contains(in.direct[i+1:], r)})
			tied[r] = tied[r] || in.reshaped || in.netted || op == nil && outputs[0].sink == nil
		}
	}
	for _, op := range p.operators {
		add(op.input, op, p.outputsAfter(op))
	}
	for _, o := range p.outputs {
		add(o.ancestry, nil, []*output{o})
	}
	for _, t := range tables {
		for i := range t.routes {
			t.routes[i].describe(tied[t.routes[i].reader])
			t.stored = append(t.stored, t.routes[i].Route)
		}
		// Routes that look alike can be told apart only for as long as the program stays the same.
		for i, r := range t.routes {
			if slices.ContainsFunc(slices.Concat(t.routes[:i], t.routes[i+1:]), func(other route) bool { return sameRoute(r.Route, other.Route) }) {
				t.stored[i].Meaning = ledger.Digest(fmt.Sprint(p.program.version, i))
			}
		}
		t.digest = ledger.RoutesDigest(t.stored)
	}
	return tables
}

func (r *route) describe(tied bool) {
	r.tied, r.Meaning = tied, ledger.Digest(r.reader.meaning+r.reader.columns.String())
	if r.op != nil {
		r.State = r.op.id
	}
	r.Outputs = outputNames(r.outputs)
	slices.Sort(r.Outputs)
}

// sameEnd reports whether two routes lead to one state, or straight to one output.
func sameEnd(a, b ledger.Route) bool {
	return a.State == b.State && (a.State != "" || slices.Equal(a.Outputs, b.Outputs))
}

func sameRoute(a, b ledger.Route) bool { return sameEnd(a, b) && a.Meaning == b.Meaning }

// where returns the numbers of the routes of which something is true.
func where[R any](routes []R, holds func(R) bool) (numbers []int) {
	for i, r := range routes {
		if holds(r) {
			numbers = append(numbers, i)
		}
	}
	return numbers
}

// routeEnds has the nodes in which a batch's routes end. Tasks may look at it while the batch is still being built.
type routeEnds struct {
	mu       sync.Mutex
	added    sync.Cond
	states   map[*operator]*scheduler.Node
	writes   map[*output]*scheduler.Node
	complete bool
}

func newRouteEnds() *routeEnds {
	e := &routeEnds{states: map[*operator]*scheduler.Node{}, writes: map[*output]*scheduler.Node{}}
	e.added.L = &e.mu
	return e
}

func (e *routeEnds) change(f func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f()
	e.added.Broadcast()
}

func (e *routeEnds) addState(op *operator, n *scheduler.Node) { e.change(func() { e.states[op] = n }) }
func (e *routeEnds) addWrite(o *output, n *scheduler.Node)    { e.change(func() { e.writes[o] = n }) }
func (e *routeEnds) finish()                                  { e.change(func() { e.complete = true }) }

// routesOf returns the routes on which a stage has a reader's records.
func (e *routeEnds) routesOf(t *routeTable, r *reader, stage scheduler.ID) []int {
	all := where(t.routes, func(way route) bool { return way.reader == r })
	if len(all) == 1 || t.routes[all[0]].tied {
		return all
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for {
		if at := slices.IndexFunc(all, func(i int) bool { return e.isStageOf(t.routes[i], stage) }); at >= 0 {
			return all[at : at+1]
		}
		if e.complete { // the stage is on no route, but inspects a replayed batch
			return all
		}
		e.added.Wait()
	}
}

func (e *routeEnds) isStageOf(r route, stage scheduler.ID) bool {
	end, beyond := e.states[r.op], map[*scheduler.Node]bool{}
	if r.op == nil {
		end = e.writes[r.outputs[0]]
	}
	for op, n := range e.states {
		beyond[n] = op != r.op
	}
	return end != nil && descends(end, stage, beyond)
}
