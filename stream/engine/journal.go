package engine

import (
	"context"

	"github.com/streamd/streamd/scheduler"
)

// driverGraph is the graph on the driver, which publishes each step to the workers in the scheduler's journal.
type driverGraph struct {
	graph
	scheduler  *scheduler.Scheduler
	firstEntry int // this graph's first entry in the journal
}

func newDriverGraph(p *Pipeline) *driverGraph {
	s := p.rc.Driver()
	return &driverGraph{graph: graph{Pipeline: p}, scheduler: s, firstEntry: s.Published()}
}

// step publishes a step to the workers, and then applies it on the driver. The workers come first, since building a batch may
// run a program's own actions.
func (g *driverGraph) step(ctx context.Context, s step) {
	if g.scheduler.Local() {
		g.take(ctx, s)
		return
	}
	at := g.scheduler.Published()
	g.scheduler.Publish(steps.Encode(s.forWorkers()))
	g.take(ctx, s)
	if s.Run != nil {
		g.batches[len(g.batches)-1].entry = at
	} else if s.Start != nil || s.Saved != nil {
		g.abridge()
	}
}

// abridge shortens the journal, so that a worker which joins later starts from the last checkpoint.
func (g *driverGraph) abridge() {
	end := g.scheduler.Published()
	if len(g.batches) > 0 {
		end = g.batches[0].entry
	}
	g.scheduler.Abridge(g.firstEntry, end, steps.Encode(step{Start: &g.start}))
	for _, b := range g.batches {
		b.entry -= end - g.firstEntry - 1
	}
}

// end tells the workers, including any that join later, that the pipeline has ended.
func (g *driverGraph) end(ctx context.Context) {
	g.step(ctx, step{})
	if !g.scheduler.Local() {
		g.scheduler.Abridge(g.firstEntry, g.scheduler.Published(), steps.Encode(step{}))
	}
}
