package exec

import (
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/engine"
)

// Flows declares queries whose rows go to a program and not to a sink. They share the rows of changing tables.
type Flows struct {
	pipeline *engine.Pipeline
	tables   map[*plan.Table]*heldTable
}

// NewFlows starts on a pipeline.
func NewFlows(p *engine.Pipeline) *Flows { return &Flows{p, map[*plan.Table]*heldTable{}} }

// Declare is [Declare] for one output that has no sink: it returns the rows, which have weights if changes are asked for.
func (f *Flows) Declare(o Output, changes bool) (_ *engine.Flow[*record.Batch], err error) {
	defer syntax.Catch(&err)
	if retractsAny([]Output{o}) && !changes {
		syntax.Failf(o.Pos, "a row of this query's result can change or go, and a stream of values cannot take a row back; use ToChanging")
	}
	d, want := newDeclarer(f.pipeline), o.demand()
	want.changes, d.tables = changes, f.tables
	// A later query may want any column of a changing table, and by then its operator has been declared.
	d.holdsAllColumns = true
	s := d.stage(o.Plan, want)
	o.checkStage(s)
	d.breakTies()
	return s.flow(), nil
}

// scan follows a table, or a stream that the program has declared.
func (d *declarer) scan(n *plan.Scan) (s stage) {
	t := n.Table
	if n.Changes != nil {
		return d.changingScan(n)
	}
	if t.Flow == nil {
		return stage{declare: func() *flow { return engine.Read(d.pipeline, input(n)) }}
	}
	s.changes = t.Weighted
	for _, c := range n.Out {
		if t.Timed && c.Name == stream.EventTimeColumn {
			s.clocks = clocks{c: {of: c}}
		}
	}
	s.declare = func() *flow {
		return engine.Derive(t.Flow, func(_ *engine.Batch, all *Rows) *Rows { return scanned(n, all) })
	}
	return s
}
